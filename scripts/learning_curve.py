"""Measure learning curves for a lab with its own grading standard, from the starter and ImageNet.

The starter was trained on the field images, so a proxy replaces it: a scorer with the starter's
settings, trained only on the pool's other animals and without one item.
"""

from argparse import ArgumentParser
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np

from equinet.annotations.records import LabelSet, Record, Split, Stage
from equinet.cli.settings import parse_config
from equinet.data.splits import assign_splits
from equinet.data.validation import load_dataset
from equinet.evaluation.evaluator import ALL_SUBSET, evaluate_pipeline
from equinet.evaluation.outcomes import GroundTruthLevel
from equinet.pipeline.pipeline import Pipeline
from equinet.reports.tables import Table
from equinet.training.run import train_without_evaluation
from scripts.donkey_curve import sample_records_by_animal

_IMAGE_COUNTS = (25, 50, 100, 200, 300, 500)
_NEW_ITEM = "nostrils"
# The simulated lab's grades for 0, 1 and 2: it is lenient on one item and strict on two.
_LAB_GRADE_MAPS = {"ears": (0, 0, 1), "orbital": (0, 2, 2), "mouth": (0, 2, 2)}
# The removed grades of the new item must not teach the proxy that its region is unreadable.
_PROXY_ARGS = ["--config", "starter", "--pain.empty_is_unreadable", "false"]
_ARGS_BY_INITIALIZATION = {
    "starter": [],
    "ImageNet": ["--config", "fast", "--pain.from_init", "false"],
}
_METRIC_BY_COLUMN = {"all items": "ungated.kappa", "the new item": f"ungated.{_NEW_ITEM}.kappa"}


def map_grades(labels: LabelSet, grade_maps: Mapping[str, tuple[float, ...]]) -> LabelSet:
    """Return the graded records, with each item's `grade` replaced by `grade_maps[item][grade]`."""

    def map_record_grades(record: Record) -> Record:
        grades = np.array(record.head.grades, float)
        for item_index, item_name in enumerate(labels.scale.item_names):
            if item_name in grade_maps and grades[item_index] >= 0:  # False for NaN.
                grades[item_index] = grade_maps[item_name][int(grades[item_index])]
        return replace(record, head=replace(record.head, grades=grades))

    graded_records = (record for record in labels.records if record.has_labels_for(Stage.PAIN))
    return replace(labels, records=tuple(map(map_record_grades, graded_records)))


def load_field_and_pool(field_path: Path, pool_path: Path) -> tuple[LabelSet, LabelSet]:
    """Return the field records, and the training records of the animals that only the pool has."""
    labels = load_dataset([field_path, pool_path])
    field_records = tuple(r for r in labels.records if field_path in r.image_path.parents)
    field_groups = {record.group for record in field_records}
    pool_records = tuple(
        r for r in labels.records if r.group not in field_groups and r.split is Split.TRAIN
    )
    return replace(labels, records=field_records), replace(labels, records=pool_records)


def fit_pain_stage(labels: LabelSet, run_directory: Path, training_args: list[str]) -> Pipeline:
    """Train the scorer on `labels`, or resume the run that is in `run_directory`."""
    config = parse_config(
        [*training_args, "--stages", "[pain]", "--resume", "--out", str(run_directory)]
    )
    labels = assign_splits(labels, config.split.val, 0, config.split.seed)
    return train_without_evaluation(config, labels, run_directory)


def compute_metric_cells(pipelines: list[Pipeline], labels: LabelSet) -> list[str]:
    """Return each column's metric on the test split of `labels`, averaged over `pipelines`."""
    metrics_per_pipeline = [
        evaluate_pipeline(pipeline, labels, GroundTruthLevel.BOX).metrics[ALL_SUBSET]
        for pipeline in pipelines
    ]
    return [
        f"{fmean(metrics[metric_name].value for metrics in metrics_per_pipeline):.3f}"
        for metric_name in _METRIC_BY_COLUMN.values()
    ]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("field", type=Path, help="the dataset that simulates the lab's")
    parser.add_argument("pool", type=Path, help="the dataset that the proxy is trained on")
    parser.add_argument("out", type=Path, help="the directory for the runs; existing ones are kept")
    parser.add_argument(
        "--draws", type=int, default=2, help="random samples of the lab's animals for each size"
    )
    args = parser.parse_args()
    field_labels, pool_labels = load_field_and_pool(args.field, args.pool)
    proxy_labels = map_grades(pool_labels, {_NEW_ITEM: (np.nan,) * 3})
    proxy_directory = args.out / "base"
    proxy_pipeline = fit_pain_stage(proxy_labels, proxy_directory, _PROXY_ARGS)
    lab_labels = map_grades(field_labels, _LAB_GRADE_MAPS)
    training_records = [record for record in lab_labels.records if record.split is Split.TRAIN]

    rows = [["0", *compute_metric_cells([proxy_pipeline], lab_labels), "", ""]]
    for image_count in _IMAGE_COUNTS:
        row = [str(image_count)]
        for initialization, initialization_args in _ARGS_BY_INITIALIZATION.items():
            training_args = [*initialization_args, "--init", str(proxy_directory)]
            pipelines = []
            for seed in range(args.draws):
                records = sample_records_by_animal(training_records, image_count, seed)
                labels = replace(lab_labels, records=records)
                run_directory = args.out / f"{initialization}_{image_count}_{seed}"
                pipelines.append(fit_pain_stage(labels, run_directory, training_args))
            row += compute_metric_cells(pipelines, lab_labels)
        rows.append(row)
    metric_columns = [
        f"{initialization}, {column}"
        for initialization in _ARGS_BY_INITIALIZATION
        for column in _METRIC_BY_COLUMN
    ]
    print(Table("", ["photos", *metric_columns], rows).to_markdown())


if __name__ == "__main__":
    main()
