import json
from operator import methodcaller
from pathlib import Path

import pytest
from PIL import Image

from equinet.annotations.records import Record
from equinet.data.splits import assign_splits
from equinet.data.validation import check_dataset, load_dataset
from equinet.storage.provenance import Provenance
from tests.support import read_dataset_rows, write_csv_rows


def crop_margins(image, left=0, top=0, right=0, bottom=0):
    """Remove the given fraction of the width or height from each edge."""
    width, height = image.size
    return image.crop((left * width, top * height, width - right * width, height - bottom * height))


COPY_TRANSFORMS = {
    **{method.name: methodcaller("transpose", method) for method in Image.Transpose},
    "cropped on all edges": lambda image: crop_margins(image, 0.03, 0.03, 0.03, 0.03),
    "cropped on one edge": lambda image: crop_margins(image, left=0.06),
    "cropped and rotated": lambda image: crop_margins(image, top=0.04, right=0.03).rotate(
        90, expand=True
    ),
}


@pytest.fixture(scope="module", params=COPY_TRANSFORMS)
def check_result(request, small_dataset, tmp_path_factory):
    """The result of `check_dataset` for an image, an unrelated image and a copy of the first."""
    directory = tmp_path_factory.mktemp("copy")
    original_path, unrelated_path = (row["image"] for row in read_dataset_rows(small_dataset)[:2])
    transform = COPY_TRANSFORMS[request.param]
    transform(Image.open(original_path)).save(directory / "copy.jpg", quality=80)
    splits = {original_path: "train", unrelated_path: "val", "copy.jpg": "test"}
    rows = [{"image": image, "split": split} for image, split in splits.items()]
    return check_dataset([write_csv_rows(directory / "a.csv", rows)])


def test_copy_in_another_split_is_an_issue(check_result):
    _, (issue,) = check_result
    assert "a copy of it" in issue.message


def test_copy_matches_stored_fingerprint(check_result):
    dataset, _ = check_result
    original, unrelated, copy = dataset.records
    serialized = json.loads(json.dumps(Provenance.from_records([original]).to_dict()))
    provenance = Provenance.from_dict(serialized)
    assert provenance.compute_seen_mask([unrelated, copy]).tolist() == [False, True]


def test_duplicate_background_images_get_one_split(small_dataset, tmp_path):
    image = read_dataset_rows(small_dataset)[0]["image"]
    rows = [{"image": image, "status": "no_head", "split": split} for split in ("train", "test")]
    dataset = load_dataset([write_csv_rows(tmp_path / "a.csv", rows)])
    assert "training uses one side" in dataset.notes[0]
    assert len({record.split for record in assign_splits(dataset, 0, 0, seed=0).records}) == 1


def test_distinct_images_have_distinct_ids(small_dataset):
    records = load_dataset([small_dataset]).records
    assert len({record.image_id for record in records}) == len(records)


def test_stored_ids_and_species_are_normalized():
    provenance = Provenance.from_dict(
        Provenance().to_dict() | {"animals": ["Bella", "007"], "species": ["horses", "unknown"]}
    )
    records = [
        Record(Path(), "", "", animal_id=animal_id, group=animal_id)
        for animal_id in ("BELLA", "7.0", "70")
    ]
    assert provenance.compute_seen_mask(records).tolist() == [True, True, False]
    assert provenance.species == {"horse", "unknown"}
