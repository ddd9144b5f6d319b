"""End-to-end imports of files that reproduce the edge cases of each tool's output."""

import json

import numpy as np
import pytest
from PIL import Image

from equinet.anatomy.scheme import Scheme
from equinet.annotations.sheets.reader import read_sheet
from tests.annotations.import_helpers import get_import_error, write_file
from tests.support import read_csv_rows, run_command

POINT_NAMES = Scheme.load("face28").point_names
VISIBLE_POINTS = {"chin": (20, 90), "lips": (10, 80), "left_ear_tip": (100, 5)}


@pytest.fixture
def workspace(tmp_path):
    """A directory with two images of 200 by 100 pixels in `img`."""
    (tmp_path / "img").mkdir()
    for name in ("a b.JPG", "c.png"):
        Image.new("RGB", (200, 100)).save(tmp_path / "img" / name)
    return tmp_path


def import_records(workspace, file_name, content, *options):
    """Write `content` to `file_name`, import it, and return the records of the output."""
    source = write_file(workspace / file_name, content)
    run_command("import", source, "--out", workspace / "out", *options)
    dataset, issues = read_sheet(workspace / "out")
    assert not issues
    assert all(record.image_path.is_file() for record in dataset.records)
    return dataset.records


def get_content_error(workspace, file_name, content, capsys, *options):
    return get_import_error(workspace, write_file(workspace / file_name, content), capsys, *options)


def get_visible_points(record):
    points = zip(POINT_NAMES, record.head.landmarks.tolist(), strict=True)
    return {name: tuple(point) for name, point in points if not np.isnan(point[0])}


def build_coco(
    point_names=("Chin", "left jaw", "lips", "right_jaw", "left_ear_tip"),
    head_count=1,
    **image_fields,
):
    points = [20, 90, 2, 0, 0, 0, 10, 80, 2, 50, 50, 1, 100, 5, 2]
    head = {"image_id": 7, "category_id": 3, "keypoints": points}
    return {
        "images": [
            {"id": 7, "file_name": "C:\\x\\a b.JPG", "width": 200, "height": 100} | image_fields
        ],
        "categories": [{"id": 3, "name": "horse", "keypoints": point_names}],
        "annotations": [
            head | {"id": n, "bbox": [5 + 60 * n, 2, 100, 90]} for n in range(head_count)
        ],
    }


def test_coco_named_points_and_visibility(workspace):
    (record,) = import_records(workspace, "annotations/train.json", build_coco())
    assert get_visible_points(record) == VISIBLE_POINTS
    assert record.head.box.tolist() == [5, 2, 105, 92]


def test_coco_unnamed_points_use_scheme_order(workspace):
    content = build_coco(point_names=[])
    points = [(10 + 3 * n, 5 + 20 * (n % 5)) for n in range(28)]
    visibilities = [0, 1] + [2] * 26
    content["annotations"][0]["keypoints"] = (
        np.column_stack([points, visibilities]).ravel().tolist()
    )
    (record,) = import_records(workspace, "a.json", content)
    assert get_visible_points(record) == dict(zip(POINT_NAMES[2:], points[2:], strict=True))


def test_annotation_file_in_image_directory_is_reported(workspace, capsys):
    (workspace / "img/labels.json").write_text(json.dumps(build_coco()))
    run_command("import", workspace / "img", "--out", workspace / "out")
    assert "name it in the command, or give it as --scores): labels.json" in capsys.readouterr().out


def test_unknown_point_names_require_rename(workspace, capsys):
    content = build_coco(("kin", "left_jaw", "lips", "tail", "left_ear_tip"))
    assert "kin, tail: not points of scheme face28" in get_content_error(
        workspace, "a.json", content, capsys
    )
    (record,) = import_records(workspace, "a.json", content, "--rename kin=chin --rename tail=")
    assert get_visible_points(record) == VISIBLE_POINTS


@pytest.mark.parametrize(
    ("file_name", "content", "expected_message"),
    [
        ("a.json", build_coco(width=100, height=200), "when upright"),
        ("a.json", build_coco(file_name="gone.jpg"), "annotation 0: no photo 'gone.jpg'"),
        ("a.json", build_coco(("chin",)), "5 points, where its category names 1"),
        ("a.json", '{"images": [', "line 1"),
        pytest.param("a.json", "[" * 100_000, "nested too deeply", id="nested"),
        (
            "a.json",
            build_coco() | {"images": build_coco()["images"] * 2},
            "several images have the id 7",
        ),
        (
            "a.json",
            build_coco() | {"categories": build_coco()["categories"] * 2},
            "categories have the id 3",
        ),
        ("a.json", build_coco(id=8), "no image has the id 7"),
        ("a.json", [{"image": "c.png"}], "JSON-MIN"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY b "c">]><annotations>&b;</annotations>', "entities"),
        ("a.xml", "<annotations><track/></annotations>", "CVAT for images"),
        ("a.csv", "image,ears\nc.png,1\n", "--scores"),
        ("c.pts", "version: 1\nn_points: 28\n{\n1 2\n}", "header says 28"),
        ("c.pts", "1 2\n3 x\n", "line 2"),
        ("c.pts", "1 2\n3 1e999\n", "exceeds the limit of 1,000,000 pixels"),
        ("c.pts", "1 2\n3 4\n", "2 points, where scheme face28 has 28"),
    ],
)
def test_invalid_file_error_names_file_and_cause(
    workspace, capsys, file_name, content, expected_message
):
    stderr = get_content_error(workspace, file_name, content, capsys)
    assert file_name in stderr
    assert expected_message in stderr


def test_cvat_skeletons_and_loose_points(workspace, capsys):
    def build_points_xml(attributes=""):
        return "".join(
            f'<points label="{n}" points="{x},{y}" {attributes}/>'
            for n, (x, y) in VISIBLE_POINTS.items()
        )

    hidden_points_xml = """<points label="left_jaw" outside="1" occluded="0" points="3,3"/>
        <points label="right_jaw" outside="0" occluded="1" points="4,4"/>"""
    skeleton, loose_points, box_only = import_records(
        workspace,
        "annotations.xml",
        f"""<annotations><version>1.1</version><meta/>
        <image id="0" name="a b.JPG" width="200" height="100">
          <box label="Horse head" xtl="1" ytl="2" xbr="110" ybr="95"/>
          <skeleton label="face">{build_points_xml()}{hidden_points_xml}
            <attribute name="Ears">2</attribute></skeleton>
        </image>
        <image id="1" name="c.png" width="200" height="100">
          {build_points_xml('occluded="0"')}
          <box label="head" xtl="0" ytl="0" xbr="105" ybr="95">
            <attribute name="pose">left side</attribute>
          </box>
          <box label="head" xtl="120" ytl="0" xbr="190" ybr="95"/>
          <box label="eye" xtl="0" ytl="0" xbr="9" ybr="9"/>
        </image></annotations>""",
    )
    assert get_visible_points(skeleton) == get_visible_points(loose_points) == VISIBLE_POINTS
    assert (skeleton.head.box.tolist(), skeleton.head.grades[0]) == ([1, 2, 110, 95], 2)
    assert (loose_points.head.pose, box_only.head.landmarks) == ("profile_left", None)
    assert "Skipped 1 shape ('eye' is part of a head" in capsys.readouterr().out


def test_label_studio_percentages_uploads_and_raters(workspace, capsys):
    def build_annotation(rater, ears):
        size = {"original_width": 200, "original_height": 100}
        points = [
            size
            | {"type": "keypointlabels", "value": {"x": x / 2, "y": y, "keypointlabels": [name]}}
            for name, (x, y) in VISIBLE_POINTS.items()
        ]
        choice = {"type": "choices", "from_name": "ears", "value": {"choices": [ears]}}
        return {"completed_by": rater, "result": [*points, choice]}

    tasks = [
        {
            "data": {"img": "/data/upload/4/0a1b2c3d-a%20b.JPG"},
            "annotations": [build_annotation(1, "0"), build_annotation(2, "1")],
            "predictions": [17],
        },
        {"id": 9, "data": {"image": "c.png"}, "annotations": [{"was_cancelled": True}]},
    ]
    first, second = import_records(workspace, "project.json", tasks)
    assert get_visible_points(first) == VISIBLE_POINTS
    assert [(r.rater, r.head.grades[0]) for r in (first, second)] == [("1", 0), ("2", 1)]
    assert "Skipped 1 task (it was skipped in Label Studio): c.png" in capsys.readouterr().out


@pytest.mark.parametrize("path_template", ["labeled-data\\img\\{}", "labeled-data,img,{}"])
@pytest.mark.parametrize("has_individuals", [False, True])
def test_deeplabcut_path_layouts_and_unlabeled_first_row(workspace, path_template, has_individuals):
    padding = "," * path_template.count(",")
    lines = [
        f"scorer{padding}" + ",me" * 8,
        f"bodyparts{padding},chin,chin,left_jaw,left_jaw,lips,lips,left_ear_tip,left_ear_tip",
        f"coords{padding}" + ",x,y" * 4,
        path_template.format("c.png") + "," * 8,
        path_template.format("a b.JPG") + ",20.0,90.0,,,10,80,100,5",
    ]
    if has_individuals:
        lines.insert(1, f"individuals{padding}" + ",one" * 8)
    unlabeled, record = import_records(workspace, "img/CollectedData_me.csv", "\n".join(lines))
    assert (unlabeled.image_path.name, unlabeled.head.landmarks) == ("c.png", None)
    assert get_visible_points(record) == VISIBLE_POINTS


def test_point_file_directory(workspace):
    points = np.random.default_rng(0).integers(1, 99, (28, 2))
    lines = "\r\n".join(f"{x} {y}" for x, y in points)
    (workspace / "c.pts").write_text(f"version: 1\r\nn_points:  28\r\n{{\r\n{lines}\r\n}}\r\n")
    run_command("import", workspace, "--out", workspace / "out")
    (record,) = read_sheet(workspace / "out")[0].records
    np.testing.assert_array_equal(record.head.landmarks, points - 0.5)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_coincident_points_yield_no_pose(workspace):
    (record,) = import_records(workspace, "c.txt", "5 5\n" * 45)
    assert (record.head.pose, record.head.landmarks) == (None, None)


def test_scores_join_ignores_case_suffix_and_directory(workspace, capsys):
    (workspace / "s.csv").write_text("Photo;Animal;Ears;vet\nA B;007;2;=x\n")
    run_command(
        "import", workspace / "img", "--scores", workspace / "s.csv", "--out", workspace / "out"
    )
    scored, unscored = read_sheet(workspace / "out")[0].records
    assert (scored.animal_id, scored.head.grades[0]) == ("007", 2)
    assert scored.user_columns == {"vet": "=x"}
    assert unscored.head.grades is None
    assert "photos have no row of scores: c.png" in capsys.readouterr().out


def test_scores_do_not_join_ambiguous_head(workspace, capsys):
    (workspace / "s.csv").write_text("image,ears\na b.jpg,2\n")
    import_records(workspace, "a.json", build_coco(head_count=2), "--scores", workspace / "s.csv")
    rows = read_csv_rows(workspace / "out/labels.csv")
    assert sorted((row["ears"], row["box_x0"]) for row in rows) == [
        ("", "5"),
        ("", "65"),
        ("2", ""),
    ]


def test_ambiguous_image_and_invalid_grade_are_reported(workspace, capsys):
    (workspace / "more").mkdir()
    Image.new("RGB", (9, 9)).save(workspace / "more/c.png")
    (workspace / "s.csv").write_text("image,ears\nc.png,1\nmore/C,3\n")
    stderr = get_import_error(workspace, workspace, capsys, "--scores", workspace / "s.csv")
    assert "row 2: 'c.png' could be" in stderr
    assert "row 3, column ears" in stderr
