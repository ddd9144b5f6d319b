"""Measure a model's minimum head sizes on downscaled images, with detection and landmarks rerun.

Training measures them on downscaled crops, which is cheaper but keeps the full-size landmarks.
Rows of the `test` split are not used.
"""

from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from equinet import Pipeline
from equinet.annotations.records import Record, Split
from equinet.annotations.sheets.reader import read_sheet
from equinet.evaluation.min_head_size import HEAD_SIZES, GradeChanges, measure_min_sizes
from equinet.geometry import boxes
from equinet.geometry.arrays import FloatArray
from equinet.io.image import ImagePyramid
from equinet.pipeline.matching import match_head
from equinet.reports.tables import Table
from equinet.results.head_prediction import HeadPrediction

_BOX_SIZES_PX = (320, 256, 224, 192, 160, 128, 112, 96, 64, 48)  # Long side of the head box.
_TABLE_HEADER = [
    "box, pixels",
    "heads",
    "grades above 0",
    "still given",
    "given as 0",
    "fraction given as 0",
    "fraction of all grades given",
]


def grade_scaled_image(
    pipeline: Pipeline, record: Record, scale_factor: float
) -> tuple[FloatArray, float]:
    """Run `pipeline` on the record's image, resized by `scale_factor`.

    Returns:
        The (items,) grades and the eye-nostril distance in pixels of the head that matches the
        record's box. Missing values are NaN.
    """
    image = Image.fromarray(ImagePyramid.from_file(record.image_path).pixels)
    image = image.resize((round(image.width * scale_factor), round(image.height * scale_factor)))
    heads = [head_prediction.head for head_prediction in pipeline.predict(image)[0].heads]
    head = match_head(heads, np.asarray(record.head.box) * scale_factor)
    if head is None or head.grades is None:
        return np.full(len(pipeline.model_directory.scale.items), np.nan), np.nan
    measurements = HeadPrediction(head, pipeline.model_directory).measurements
    return head.grades, measurements.head_size_px or np.nan


def load_without_min_sizes(model: str | Path) -> Pipeline:
    """Load a pipeline whose minimum head size is 0 for every item."""
    pipeline = Pipeline.load(model)
    item_count = len(pipeline.grader.item_calibrations)
    pipeline.grader = pipeline.grader.replace_min_sizes([0.0] * item_count)
    return pipeline


def measure_head_sizes(pipeline: Pipeline, records: Sequence[Record]) -> Table:
    """Return, per box size, how many grades above 0 at full size become 0 after downscaling.

    Each size counts only the heads that are larger. The reference is graded without minimum sizes.
    """
    unrestricted_pipeline = load_without_min_sizes(pipeline.model_directory.path)
    reference_grades, head_sizes_px = _grade_full_size_images(unrestricted_pipeline, records)
    box_sizes_px = np.array(
        [boxes.compute_long_side(np.asarray(record.head.box)) for record in records]
    )
    note = _describe_full_size_coverage(pipeline, records, reference_grades, head_sizes_px)

    rows = []
    for target_size_px in _BOX_SIZES_PX:
        indices = np.flatnonzero(box_sizes_px > target_size_px).tolist()
        if not indices:
            continue
        downscaled_grades = [
            grade_scaled_image(pipeline, records[index], target_size_px / box_sizes_px[index])[0]
            for index in indices
        ]
        cells = _format_grade_changes(reference_grades[indices], np.array(downscaled_grades))
        rows.append([str(target_size_px), str(len(indices)), *cells])
    return Table("", _TABLE_HEADER, rows, note)


def _grade_full_size_images(
    pipeline: Pipeline, records: Sequence[Record]
) -> tuple[FloatArray, FloatArray]:
    """Return the (records, items) grades and the (records,) eye-nostril distances in pixels."""
    results = [grade_scaled_image(pipeline, record, 1) for record in records]
    grades, head_sizes_px = zip(*results, strict=True)
    return np.array(grades), np.array(head_sizes_px)


def _format_grade_changes(reference_grades: FloatArray, downscaled_grades: FloatArray) -> list[str]:
    """Return the last five columns of `_TABLE_HEADER`, from two (heads, items) arrays."""
    changes = GradeChanges.from_grades(reference_grades, downscaled_grades)
    nonzero_count = float(changes.nonzero_counts.sum())
    false_zero_count = changes.false_zero_counts.sum()
    reference_count = int(np.isfinite(reference_grades).sum())
    return [
        f"{nonzero_count:.0f}",
        f"{changes.nonzero_graded_counts.sum():.0f}",
        f"{false_zero_count:.0f}",
        f"{false_zero_count / max(nonzero_count, 1):.3f}",
        f"{changes.graded_counts.sum() / max(reference_count, 1):.3f}",
    ]


def _describe_full_size_coverage(
    pipeline: Pipeline,
    records: Sequence[Record],
    reference_grades: FloatArray,
    head_sizes_px: FloatArray,
) -> str:
    """State the fraction of `reference_grades` that pass the minimum sizes of `pipeline`."""
    restricted_grades, _ = _grade_full_size_images(pipeline, records)
    restricted_counts = np.isfinite(restricted_grades).sum(axis=0)
    reference_counts = np.isfinite(reference_grades).sum(axis=0)
    fractions = restricted_counts / np.maximum(reference_counts, 1)
    item_names = pipeline.model_directory.scale.item_names
    item_summary = ", ".join(
        f"{name} {fraction:.2f}" for name, fraction in zip(item_names, fractions, strict=True)
    )
    return (
        f"At full size (median {np.nanmedian(head_sizes_px):.0f} pixels from eye to nostril), the "
        f"minimums keep {restricted_counts.sum()} of {reference_counts.sum()} grades: "
        f"{item_summary}"
    )


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("sheet", type=Path, help="boxes of heads outside the scorer's training set")
    parser.add_argument("--model", default="starter")
    arguments = parser.parse_args()

    pipeline = load_without_min_sizes(arguments.model)
    records = [
        record
        for record in read_sheet(arguments.sheet)[0].records
        if record.split is not Split.TEST and record.head.box is not None
    ]
    reference_grades, head_sizes_px = _grade_full_size_images(pipeline, records)
    min_sizes_px = measure_min_sizes(
        head_sizes_px,
        reference_grades,
        lambda index, scale_factor: grade_scaled_image(pipeline, records[index], scale_factor)[0],
        [HEAD_SIZES[0]] * reference_grades.shape[1],
    )
    print(dict(zip(pipeline.model_directory.scale.item_names, min_sizes_px, strict=True)))


if __name__ == "__main__":
    main()
