import json
import re
import shutil
from pathlib import Path
from urllib.parse import parse_qs, urlsplit
from xml.etree import ElementTree

import pytest

from tests.annotations.import_helpers import drop_empty_cells, write_file
from tests.support import FORMAT_1_DIRECTORY, read_csv_rows, run_command, write_csv_rows


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """A directory with `photos`, `predicted` and `export`, whose names and cells need escaping."""
    directory = tmp_path_factory.mktemp("exported")
    (directory / "photos/sub").mkdir(parents=True)
    (directory / "predicted").mkdir()
    rows = read_csv_rows(FORMAT_1_DIRECTORY / "predictions.csv")[::-1]
    image_names = ["=1+1.jpg", "<b> é&d=%20.jpg", "sub/=1+1.jpg", "wall.jpg"]
    for row, image_name in zip(rows, image_names, strict=True):
        shutil.copy(FORMAT_1_DIRECTORY / row["image"], directory / "photos" / image_name)
        row["image"] = f"../photos/{image_name}"
    rows.append(rows[0] | {"head": "1", "box_x0": "1", "ear_angle": "-3.5"})
    write_csv_rows(directory / "predicted/predictions.csv", [row | {"vet": "'=A1"} for row in rows])
    run_command("export", directory / "predicted", "--out", directory / "export")
    return directory


@pytest.fixture
def tasks(workspace):
    return json.loads((workspace / "export/label_studio.json").read_text())


def read_sorted_rows(path):
    rows = map(drop_empty_cells, read_csv_rows(path))
    return sorted(rows, key=lambda row: (row["image"], row.get("head")))


@pytest.mark.parametrize("file_name", ["coco.json", "label_studio.json"])
def test_export_import_round_trip(workspace, file_name):
    output_directory = workspace / file_name
    run_command("import", workspace / "export" / file_name, "--out", output_directory)
    expected_rows = read_sorted_rows(workspace / "predicted/predictions.csv")
    assert read_sorted_rows(output_directory / "labels.csv") == expected_rows


def test_tasks_are_sorted_by_confidence(tasks):
    scores = [task["predictions"][0]["score"] for task in tasks]
    assert scores == sorted(scores)
    assert scores[0] < scores[-1]


def test_results_match_labeling_config(workspace, tasks):
    config = ElementTree.parse(workspace / "export/label_studio.xml")
    for result in tasks[-1]["predictions"][0]["result"]:
        control = config.find(f".//*[@name='{result['from_name']}']")
        assert control.tag.lower() == result["type"]
        assert result["value"][result["type"]][0] in [option.get("value") for option in control]


def test_point_corrections_preserve_label_source(workspace, tasks, tmp_path):
    task = tasks[-1]
    results = task["predictions"][0]["result"]
    moved_point, deleted_point = [r for r in results if r["type"] == "keypointlabels"][:2]
    moved_point["value"]["x"] = 50
    results.remove(deleted_point)
    source = write_file(tmp_path / "a.json", [task | {"annotations": [{"result": results}]}])
    run_command("import", source, "--photos", workspace / "photos", "--out", tmp_path / "out")
    row = read_csv_rows(tmp_path / "out/labels.csv")[0]
    assert row[f"{moved_point['value']['keypointlabels'][0]}_x"] == "160"
    assert not row.get(f"{deleted_point['value']['keypointlabels'][0]}_x")
    assert row["label_source"] == "model"


def test_storage_is_below_document_root(workspace, tmp_path, capsys):
    run_command("export", workspace / "predicted", "--out", tmp_path / "out")
    stdout = capsys.readouterr().out
    document_root = Path(re.search("DOCUMENT_ROOT=(.*)", stdout)[1])
    assert document_root == workspace
    assert f"\n  {workspace / 'photos'}\n" in stdout
    tasks = json.loads((tmp_path / "out/label_studio.json").read_text())
    queries = [parse_qs(urlsplit(task["data"]["image"]).query) for task in tasks]
    served_paths = {document_root / query["d"][0] for query in queries}
    assert served_paths == set((workspace / "photos").rglob("*.jpg"))
