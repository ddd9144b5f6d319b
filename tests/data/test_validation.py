import json

from PIL import Image

from equinet.data.validation import check_dataset
from tests.support import read_dataset_rows, run_command, write_csv_rows


def test_all_issues_are_listed_with_row_and_column(small_dataset, tmp_path, capsys):
    rows = read_dataset_rows(small_dataset)[:6]
    rows[0]["ears"] = "3"
    rows[1]["image"] = "missing.jpg"
    rows[2]["pose"] = "up"
    rows[3]["lips_x"] = "9000"
    rows[4]["animal_id"] = ""
    sheet = write_csv_rows(tmp_path / "a.csv", rows)
    run_command("check --json", sheet, expected_status=2)
    report = json.loads(capsys.readouterr().out)
    assert {(issue["place"], issue["column"]) for issue in report["problems"]} == {
        (f"{sheet}, row 2", "ears"),
        (f"{sheet}, row 3", "image"),
        (f"{sheet}, row 4", "pose"),
        (f"{sheet}, row 5", "lips_x"),
        (f"{sheet}, row 6", "animal_id"),
    }
    assert report["counts"]["rows"] == 6


def test_split_column_cannot_divide_animal_or_duplicate_image(small_dataset, tmp_path):
    rows = [row | {"split": "train"} for row in read_dataset_rows(small_dataset)[:6]]
    rows[1]["split"] = "test"
    Image.open(rows[2]["image"]).resize((280, 252)).save(tmp_path / "copy.jpg", quality=75)
    rows.append(rows[2] | {"image": "copy.jpg", "animal_id": "other", "split": "test"})
    _, issues = check_dataset([write_csv_rows(tmp_path / "a.csv", rows)])
    assert [issue.column for issue in issues] == ["split", "split"]
    assert "drawn_1_horse_0" in issues[0].message
    assert "two names" in issues[1].message
