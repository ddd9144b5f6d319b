import pytest

from equinet.annotations.records import partition_by_group
from equinet.data.validation import check_dataset, load_dataset
from equinet.reports.dataset import count_labels

BOX_HEADER = "box_x0,box_y0,box_x1,box_y1"
LANDMARK_HEADER = "lips_x,lips_y,chin_x,chin_y,left_jaw_x,left_jaw_y"


def list_image_names_by_group(dataset):
    return [
        [record.name for record in group] for group in partition_by_group(dataset.records).values()
    ]


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("pose", "frontal"),
        (BOX_HEADER, "1,1,50,50"),
        (LANDMARK_HEADER, "1,2,20,9,5,20"),
        ("ears", "1"),
    ],
)
def test_any_label_requires_animal_id(write_sheet, header, cells):
    sheet = write_sheet(f"image,clip_id,{header}", f"p0.png,a,{cells}")
    dataset, (issue,) = check_dataset([sheet])
    assert issue.column == "animal_id"
    assert "--one-photo-per-animal" in issue.message
    assert count_labels(dataset)["animals"] == 0
    assert check_dataset([sheet], one_photo_per_animal=True)[1] == []


def test_rows_without_equine_or_label_require_no_animal_id(write_sheet):
    assert check_dataset([write_sheet("image,status", "p0.png,no_head", "p1.png,")])[1] == []


def test_clip_is_one_group_with_one_photo_per_animal(write_sheet):
    rows = (f"p{index}.png,{clip},frontal" for index, clip in enumerate(["a", "A", "b", "", ""]))
    dataset = load_dataset([write_sheet("image,Clip ID,pose", *rows)], one_photo_per_animal=True)
    assert list_image_names_by_group(dataset) == [
        ["p0.png", "p1.png"],
        ["p2.png"],
        ["p3.png"],
        ["p4.png"],
    ]
    assert count_labels(dataset, one_photo_per_animal=True)["animals"] == 4
    assert (dataset.records[0].clip_id, dataset.records[0].user_columns) == ("a", {"Clip ID": "a"})


def test_clip_joins_different_animals(write_sheet):
    sheet = write_sheet("image,animal_id,clip_id", "p0.png,x,a", "p1.png,y,a", "p2.png,y,b")
    dataset = load_dataset([sheet])
    assert list_image_names_by_group(dataset) == [["p0.png", "p1.png", "p2.png"]]
    assert "share a clip_id stay on one side of a split: 'a'" in dataset.notes[0]


def test_split_column_cannot_divide_clip(write_sheet):
    sheet = write_sheet("image,clip_id,split", "p0.png,a,train", "p1.png,a,test")
    _, (issue,) = check_dataset([sheet])
    assert issue.message.startswith("clip 'a' is in")


@pytest.mark.parametrize("column", ["animal_id", "species", "rater", "moment_id", "clip_id"])
@pytest.mark.parametrize(
    "cell", ["idem", "Same", "same horse", "Same as above", "as above", "ditto", "''", "\u3003"]
)
def test_ditto_is_rejected_in_identity_columns(write_sheet, column, cell):
    _, (issue,) = check_dataset([write_sheet(f"image,{column}", "p0.png,a", f"p1.png,{cell}")])
    assert (issue.location[-5:], issue.column) == ("row 3", column)
    assert "refers to another row" in issue.message


@pytest.mark.parametrize("name", ["Same Old", "Sam", "Ida", "ID 7", "Unknown 2", "Rise Above"])
def test_names_similar_to_ditto_are_accepted(write_sheet, name):
    dataset = load_dataset([write_sheet("image,animal_id", f"p0.png,{name}")])
    assert dataset.records[0].animal_id == name
