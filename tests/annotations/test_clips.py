import numpy as np
import pytest
from PIL import Image

from equinet.annotations.sheets.reader import read_sheet
from equinet.data.validation import load_dataset
from tests.annotations.format_builders import (
    LEFT_BOX,
    LEFT_POINTS,
    ShapeSpec,
    build_coco_json,
    build_cvat_image,
    build_deeplabcut_csv,
)
from tests.annotations.import_helpers import (
    import_rows,
    write_annotation_file,
    write_blank_images,
    write_file,
)

HEAD_SHAPES = [ShapeSpec("head", LEFT_BOX)]
FRAMES = [f"labeled-data/{video}/img{index}.png" for video in ("walk", "trot") for index in (0, 1)]
CLIP_IDS = dict(zip(FRAMES, ["walk", "walk", "trot", "trot"], strict=True))


def import_clip_ids(directory, source, *options):
    return {row["image"]: row.get("clip_id") for row in import_rows(directory, source, *options)}


@pytest.fixture
def project(tmp_path):
    write_blank_images(tmp_path, *FRAMES)
    for video_frames in (FRAMES[:2], FRAMES[2:]):
        sheet = (tmp_path / video_frames[0]).with_name("CollectedData_ann.csv")
        write_file(sheet, build_deeplabcut_csv({frame: [LEFT_POINTS] for frame in video_frames}))
    return tmp_path


def test_deeplabcut_directory_is_clip(project):
    assert import_clip_ids(project, project) == CLIP_IDS


def test_imported_clips_are_groups(project):
    for seed, frame in enumerate(FRAMES):  # Identical images would be grouped as duplicates.
        pixels = np.random.default_rng(seed).integers(0, 256, (200, 400, 3), np.uint8)
        Image.fromarray(pixels).save(project / frame)
    import_rows(project, project)
    records = load_dataset([project / "out0"], one_photo_per_animal=True).records
    assert records[0].group == records[1].group != records[2].group == records[3].group


def test_deeplabcut_path_names_clip_of_moved_frame(tmp_path):
    write_blank_images(tmp_path, "img0.png")
    sheet = write_file(
        tmp_path / "a.csv", build_deeplabcut_csv({"labeled-data\\walk\\img0.png": [LEFT_POINTS]})
    )
    assert import_clip_ids(tmp_path, sheet) == {"img0.png": "walk"}


def test_frame_with_only_scores_joins_its_clip(project):
    write_blank_images(project, "labeled-data/walk/img9.png")
    scores = write_file(project / "s.csv", "image,ears\nimg9.png,1\n")
    clip_ids = import_clip_ids(project, project, "--scores", scores)
    assert clip_ids == CLIP_IDS | {"labeled-data/walk/img9.png": "walk"}


def test_user_clip_id_extends_to_other_frames(project):
    scores = write_file(project / "s.csv", f"image,Clip ID\n{FRAMES[1]},mine\n")
    import_rows(project, project, "--scores", scores)
    records = read_sheet(project / "out0")[0].records
    assert sorted(record.clip_id for record in records) == ["mine", "mine", "trot", "trot"]


def test_rename_drops_clip_id(project):
    assert import_clip_ids(project, project, "--rename clip_id=") == dict.fromkeys(FRAMES)


@pytest.mark.parametrize("key", ["video_id", "vid_id", "seq_id"])
def test_coco_video_id_is_clip(tmp_path, key):
    write_blank_images(tmp_path, "a.jpg", "b.jpg", "c.jpg", "d.jpg")
    content = build_coco_json(HEAD_SHAPES) | {"videos": [{"id": 0, "name": "walk.mp4"}]}
    content["images"][0][key] = 0
    content["images"] += [
        {"id": 2, "file_name": "b.jpg", key: 0},
        {"id": 3, "file_name": "c.jpg", key: 7},
        {"id": 4, "file_name": "d.jpg"},
    ]
    clip_ids = import_clip_ids(tmp_path, write_annotation_file(tmp_path, content))
    assert clip_ids == {"a.jpg": "walk.mp4", "b.jpg": "walk.mp4", "c.jpg": "video 7", "d.jpg": None}


VIDEO_TASK_XML = "<task><id>1</id><mode>interpolation</mode><source>walk.mp4</source></task>"
IMAGE_TASK_XML = "<task><id>2</id><mode>annotation</mode></task>"


@pytest.mark.parametrize(
    ("meta", "attribute", "expected_clip_id"),
    [
        (VIDEO_TASK_XML, "", "walk.mp4"),
        (IMAGE_TASK_XML, "", None),
        ("<job><id>5</id><mode>interpolation</mode></job>", "", "job 5"),
        (
            f"<project><tasks>{VIDEO_TASK_XML}{IMAGE_TASK_XML}</tasks></project>",
            "task_id='1'",
            "walk.mp4",
        ),
        (
            f"<project><tasks>{VIDEO_TASK_XML}{IMAGE_TASK_XML}</tasks></project>",
            "task_id='2'",
            None,
        ),
    ],
)
def test_cvat_video_task_is_clip(tmp_path, meta, attribute, expected_clip_id):
    write_blank_images(tmp_path, "a.jpg")
    image = build_cvat_image(HEAD_SHAPES, image_attributes=attribute)
    source = write_annotation_file(
        tmp_path, f"<annotations><meta>{meta}</meta>{image}</annotations>"
    )
    assert import_clip_ids(tmp_path, source) == {"a.jpg": expected_clip_id}
