"""Measure the robustness of a model's grades to occlusion, rotation, infrared and small heads."""

from argparse import ArgumentParser
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from equinet import Pipeline
from equinet.anatomy.head import Head
from equinet.anatomy.regions import compute_eye_nostril_distance
from equinet.anatomy.scheme import Scheme
from equinet.annotations.records import Record, Split, Stage
from equinet.data.splits import assign_splits
from equinet.data.validation import load_dataset
from equinet.geometry import boxes
from equinet.geometry.arrays import FloatArray, compute_nanmean, is_finite_point
from equinet.io.image import ImagePyramid
from equinet.pipeline.matching import match_head
from equinet.reports.tables import Table
from scripts.head_sizes import measure_head_sizes
from scripts.perturbations import (
    PerturbedImage,
    generate_global_perturbations,
    generate_region_degradations,
)

_PARTS = ("ear", "eye", "nostril", "mouth")
_REGION_MARGIN_FRACTION = 0.06  # Of the eye-nostril distance.
_CONFIDENCE_INTERVALS = ((0, 1.01), (0, 0.6), (0.6, 0.8), (0.8, 1.01))  # Upper bounds exclusive.
_UNDEFINED_CELL = "-"
_TABLE_HEADER = [
    "",
    "grades before",
    "still given",
    "of those, changed",
    "largest shift of an item's mean",
]


class GradePrediction(NamedTuple):
    """The (items,) grades of a head and their confidences; NaN where there is no grade."""

    grades: FloatArray
    confidences: FloatArray


def load_record_image(record: Record) -> Image.Image:
    """Decode the record's image as the pipeline does."""
    return Image.fromarray(ImagePyramid.from_file(record.image_path).pixels)


def predict_grades(pipeline: Pipeline, image: Image.Image, head_box: FloatArray) -> GradePrediction:
    """Run `pipeline` on `image`, and return the grades of the head that matches `head_box`."""
    heads = [head_prediction.head for head_prediction in pipeline.predict(image)[0].heads]
    head = match_head(heads, head_box)
    if head is None or head.grades is None:
        missing_values = np.full(len(pipeline.model_directory.scale.items), np.nan)
        return GradePrediction(missing_values, missing_values)
    return GradePrediction(head.grades, np.asarray(head.grade_conf))


def measure_robustness(
    pipeline: Pipeline, reference_predictions: Mapping[Record, GradePrediction]
) -> Table:
    """Return a table that compares the grades before and after each perturbation.

    Each record has one part degraded, in rotation, and only that part's items are then compared.

    Args:
        pipeline: The pipeline to evaluate.
        reference_predictions: Its predictions on the unperturbed images. Every record must have a
            box, a pose and landmarks.
    """
    scheme, scale = pipeline.model_directory.scheme, pipeline.model_directory.scale
    rng = np.random.default_rng(0)
    grade_pairs: dict[str, list[tuple[FloatArray, FloatArray]]] = defaultdict(list)

    def add_grade_pair(reference_grades: FloatArray, perturbed: PerturbedImage) -> None:
        perturbed_grades = predict_grades(pipeline, perturbed.image, perturbed.head_box).grades
        grade_pairs[perturbed.name].append((reference_grades, perturbed_grades))

    for record_index, (record, reference) in enumerate(reference_predictions.items()):
        image, head_box = load_record_image(record), record.head.box
        assert head_box is not None
        for perturbed in generate_global_perturbations(image, head_box, rng):
            add_grade_pair(reference.grades, perturbed)

        part = _PARTS[record_index % len(_PARTS)]
        if region_boxes := _compute_region_boxes(record.head, part, scheme):
            is_part_item = [item.part == part for item in scale.items]
            part_grades = np.where(is_part_item, reference.grades, np.nan)
            for perturbed in generate_region_degradations(image, head_box, region_boxes, rng):
                add_grade_pair(part_grades, perturbed)

    rows = [[name, *_format_grade_changes(pairs)] for name, pairs in grade_pairs.items()]
    return Table("", _TABLE_HEADER, rows)


def _compute_region_boxes(head: Head, part: str, scheme: Scheme) -> list[FloatArray]:
    """Return a box with a margin for each labelled region of `part`; empty without a head size."""
    assert head.pose and head.landmarks is not None
    layout = scheme.get_layout(head.pose)
    margin_px = _REGION_MARGIN_FRACTION * compute_eye_nostril_distance(layout, head.landmarks)
    if np.isnan(margin_px) or margin_px <= 0:
        return []
    regions = layout.get_part_regions(part)
    region_points = [head.landmarks[list(region.points)] for region in regions]
    return [
        boxes.expand_box(boxes.compute_bounding_box(points), margin_px)
        for points in region_points
        if is_finite_point(points).any()
    ]


def _format_grade_changes(grade_pairs: list[tuple[FloatArray, FloatArray]]) -> list[str]:
    """Return the last four columns of `_TABLE_HEADER`, from (reference, perturbed) grades.

    A value that is undefined, because there is no grade to compare, is `_UNDEFINED_CELL`.
    """
    reference_grades, perturbed_grades = np.stack(grade_pairs, axis=1)
    differences = perturbed_grades - reference_grades
    has_both_grades = np.isfinite(differences)
    reference_count, paired_count = np.isfinite(reference_grades).sum(), has_both_grades.sum()
    coverage_cell = f"{paired_count / reference_count:.2f}" if reference_count else _UNDEFINED_CELL
    if not paired_count:
        return [str(reference_count), coverage_cell, _UNDEFINED_CELL, _UNDEFINED_CELL]
    changed_count = (differences[has_both_grades] != 0).sum()
    max_mean_shift = np.nanmax(abs(compute_nanmean(differences)))
    return [
        str(reference_count),
        coverage_cell,
        f"{changed_count / paired_count:.2f}",
        f"{max_mean_shift:.2f}",
    ]


def print_calibration(predictions: Mapping[Record, GradePrediction]) -> None:
    """Print the mean confidence and the accuracy: overall, then in three confidence bins."""
    grades = np.array([prediction.grades for prediction in predictions.values()])
    confidences = np.array([prediction.confidences for prediction in predictions.values()])
    labels = np.array([record.head.grades for record in predictions])
    is_comparable = np.isfinite(grades) & np.isfinite(labels)
    is_correct = grades == labels
    for lower_bound, upper_bound in _CONFIDENCE_INTERVALS:
        bin_mask = is_comparable & (confidences >= lower_bound) & (confidences < upper_bound)
        if bin_mask.any():
            print(
                f"{bin_mask.sum()} grades: stated {confidences[bin_mask].mean():.3f}, "
                f"right {is_correct[bin_mask].mean():.3f}"
            )


def _load_graded_records(dataset_paths: list[Path], val_fraction: float | None) -> list[Record]:
    """Return the graded records of the validation split, or of the test split if there is none."""
    dataset = assign_splits(load_dataset(dataset_paths), val_fraction or 0, 0.2, seed=0)
    split = Split.VAL if val_fraction else Split.TEST
    return [
        record
        for record in dataset.records
        if record.split is split and record.has_labels_for(Stage.PAIN)
    ]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("datasets", type=Path, nargs="+", help="datasets with landmarks and grades")
    parser.add_argument("--model", default="starter")
    parser.add_argument(
        "--val", type=float, help="use the validation rows of a run with this split.val"
    )
    parser.add_argument("--every", type=int, default=1, help="use every n-th row")
    parser.add_argument("--sizes-only", action="store_true", help="measure only small heads")
    arguments = parser.parse_args()

    records = _load_graded_records(arguments.datasets, arguments.val)[:: arguments.every]
    pipeline = Pipeline.load(arguments.model)
    predictions = {
        record: predict_grades(pipeline, load_record_image(record), np.asarray(record.head.box))
        for record in records
    }
    for sheet_path in dict.fromkeys(record.sheet_path for record in records):
        print(sheet_path)
        sheet_records = [record for record in records if record.sheet_path == sheet_path]
        print_calibration({record: predictions[record] for record in sheet_records})

    size_table = measure_head_sizes(pipeline, list(predictions))
    print(size_table.to_markdown(), size_table.note, sep="\n\n")
    if arguments.sizes_only:
        return
    predictions_with_landmarks = {
        record: prediction
        for record, prediction in predictions.items()
        if record.head.pose and record.head.landmarks is not None
    }
    print(measure_robustness(pipeline, predictions_with_landmarks).to_markdown())


if __name__ == "__main__":
    main()
