"""Benchmark common commands on real images, upsampled to a phone camera's 12 megapixels."""

import math
import shutil
from argparse import ArgumentParser
from pathlib import Path

import numpy as np
from PIL import Image

from equinet.anatomy.head import Head
from equinet.anatomy.scheme import Scheme
from equinet.annotations.records import Record
from equinet.annotations.sheets.columns import (
    BOX_COLUMNS,
    list_landmark_columns,
    serialize_head_to_cells,
)
from equinet.data.validation import load_dataset
from equinet.io.image import ImagePyramid
from equinet.io.table import write_table
from equinet.reports.tables import Table
from scripts.timing import add_case_argument, add_sensor_noise, measure_command, write_panning_video

_IMAGE_COUNT = 500
_PIXELS_PER_IMAGE = 12e6
_VIDEO_DURATION_S = 60
_SUBSET_SIZES = (20, 50)  # The difference between their times is the cost of the descriptors.
_VGG16_OPTIONS = (
    "--stages [pain] --pain.method svr --pain.svr.descriptors [vgg16] "
    "--pain.labelled_landmarks true --split.folds 0 --split.test 0 --out OUT"
)
_COMMAND_BY_CASE = {
    "check": "equinet check scores.csv",
    "train on grades, fast": "equinet train --data scores.csv --config fast --out OUT",
    "train on grades, vgg16": "equinet train --data scores.csv --out OUT",
    # `train` rejects an image as --data only after all its imports, so this measures import time.
    "what training imports": "equinet-invalid-input train --data originals/0.jpg",
    **{
        f"VGG16 descriptors, {size}": f"equinet train --data first_{size}.csv {_VGG16_OPTIONS}"
        for size in _SUBSET_SIZES
    },
    "predict the photos at their own size": "equinet predict originals --out OUT",
    "predict one photo at its own size": "equinet predict originals/0.jpg --out OUT",
    "predict one photo": "equinet predict photos/0.jpg --out OUT",
    "100 photos, one by one from Python": "api-predict-each photos",
    "predict --report": "equinet predict photos --report --out OUT",
    "predict video": "equinet predict clip.mp4 --out OUT",
    "predict video --report --overlays": "equinet predict clip.mp4 --report --overlays --out OUT",
}


def write_inputs(dataset_path: Path, input_directory: Path) -> None:
    """Write the benchmark's inputs from a random sample of a dataset.

    Args:
        dataset_path: A dataset of real images.
        input_directory: Receives `originals/`, the upsampled `photos/`, `labels.csv` with all
            labels, its prefixes `first_N.csv`, `scores.csv` with only the grades, and `clip.mp4`.
    """
    dataset = load_dataset([dataset_path])
    scheme, scale = dataset.scheme, dataset.scale
    (input_directory / "photos").mkdir(parents=True)
    (input_directory / "originals").mkdir()

    rows = []
    record_indices = np.random.default_rng(0).permutation(len(dataset.records))[:_IMAGE_COUNT]
    for image_index, record_index in enumerate(record_indices):
        record = dataset.records[record_index]
        shutil.copy(record.image_path, input_directory / f"originals/{image_index}.jpg")
        relative_path = f"photos/{image_index}.jpg"
        head = _write_upsampled_image(record, scheme, input_directory / relative_path)
        rows.append(
            {"image": relative_path, "label_source": record.label_source}
            | record.identity_cells
            | serialize_head_to_cells(head, scheme, scale)
        )

    grade_columns = ["image", "animal_id", "label_source", *scale.item_names]
    all_columns = [*grade_columns, "pose", *BOX_COLUMNS, *list_landmark_columns(scheme)]
    write_table(input_directory / "labels.csv", all_columns, rows)
    for subset_size in _SUBSET_SIZES:
        write_table(input_directory / f"first_{subset_size}.csv", all_columns, rows[:subset_size])
    write_table(input_directory / "scores.csv", grade_columns, rows)
    write_panning_video(
        input_directory / "clip.mp4", input_directory / "photos/0.jpg", _VIDEO_DURATION_S
    )


def _write_upsampled_image(record: Record, scheme: Scheme, output_path: Path) -> Head:
    """Write the record's image at `_PIXELS_PER_IMAGE`, and return its labels at that size."""
    image = ImagePyramid.from_file(record.image_path)
    scale_factor = math.sqrt(_PIXELS_PER_IMAGE / math.prod(image.size))
    upsampled_image = image.resample_region(image.box, scale_factor)
    Image.fromarray(add_sensor_noise(upsampled_image.pixels)).save(output_path, quality=92)
    return record.head.apply_transform(upsampled_image.pixel_transform, scheme)


def _measure_case(case: str, input_directory: Path, reference_checkout: Path | None) -> list[str]:
    """Return a table row: the case, its usage, the usage of the reference, and the speedup."""
    command = _COMMAND_BY_CASE[case]
    usage = measure_command(command, input_directory)
    if reference_checkout is None:
        return [case, str(usage), "", ""]
    reference_usage = measure_command(command, input_directory, reference_checkout)
    speedup = reference_usage.wall_time_s / usage.wall_time_s
    return [case, str(usage), str(reference_usage), f"{speedup:.2f}"]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path, help="a dataset of real images")
    parser.add_argument(
        "input_directory", type=Path, help="receives the generated inputs; reused if it exists"
    )
    add_case_argument(parser, _COMMAND_BY_CASE)
    parser.add_argument("--against", type=Path, help="also benchmark this checkout of equinet")
    arguments = parser.parse_args()

    if not arguments.input_directory.exists():
        write_inputs(arguments.dataset, arguments.input_directory)
    rows = [
        _measure_case(case, arguments.input_directory, arguments.against) for case in arguments.only
    ]
    workload = f"{_IMAGE_COUNT} photos, or {_VIDEO_DURATION_S} s of video"
    print(Table("", ["", workload, "the other", "times as fast"], rows).to_markdown())


if __name__ == "__main__":
    main()
