"""Fine-tune a horse model on growing subsets of donkeys, and evaluate each on the same test set."""

from argparse import ArgumentParser
from pathlib import Path

import numpy as np

from equinet.annotations.records import LabelSet, Record, Split, partition_by_group
from equinet.cli.settings import parse_config
from equinet.data.splits import assign_splits
from equinet.data.validation import load_dataset
from equinet.evaluation.evaluator import ALL_SUBSET, evaluate_pipeline
from equinet.evaluation.outcomes import GroundTruthLevel
from equinet.pipeline.pipeline import Pipeline
from equinet.reports.metric_tables import format_estimate
from equinet.reports.tables import Table
from equinet.training.run import train_without_evaluation

_MAX_IMAGE_COUNTS = (0, 10, 25, 50, None)
_METRIC_BY_COLUMN = {
    "landmark error": (GroundTruthLevel.BOX, "landmarks.error"),
    "pose F1": (GroundTruthLevel.BOX, "pose.f1"),
    "kappa, nothing withheld": (GroundTruthLevel.BOX, "ungated.kappa"),
    "grade coverage": (GroundTruthLevel.BOX, "grades.coverage"),
    "heads found": (GroundTruthLevel.NOTHING, "detection.recall"),
}


def sample_records_by_animal(
    records: list[Record], max_record_count: int | None, seed: int = 0
) -> tuple[Record, ...]:
    """Return the records of random whole animals, up to `max_record_count` (None: no limit)."""
    records_per_animal = list(partition_by_group(records).values())
    sample: list[Record] = []
    for animal_index in np.random.default_rng(seed).permutation(len(records_per_animal)):
        animal_records = records_per_animal[animal_index]
        if max_record_count is None or len(sample) + len(animal_records) <= max_record_count:
            sample += animal_records
    return tuple(sample)


def compute_metric_cells(pipeline: Pipeline, labels: LabelSet) -> list[str]:
    """Evaluate `pipeline` on the test split of `labels`, and format each column's metric."""
    metrics_by_level = {
        level: evaluate_pipeline(pipeline, labels, level).metrics[ALL_SUBSET]
        for level in (GroundTruthLevel.BOX, GroundTruthLevel.NOTHING)
    }
    return [
        format_estimate(metrics_by_level[level].get(metric_name))
        for level, metric_name in _METRIC_BY_COLUMN.values()
    ]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a dataset with training and test donkeys")
    parser.add_argument("model", help="a model that was not trained on donkeys")
    parser.add_argument("out", type=Path, help="the directory for the runs")
    args = parser.parse_args()
    donkeys = load_dataset([args.data]).filter_by_species("donkey")
    training_records = [record for record in donkeys.records if record.split is Split.TRAIN]
    config = parse_config(["--init", args.model])

    rows = []
    for max_image_count in _MAX_IMAGE_COUNTS:
        records = sample_records_by_animal(training_records, max_image_count)
        if records:
            labels = LabelSet(records, donkeys.scheme, donkeys.scale)
            labels = assign_splits(labels, config.split.val, 0, config.split.seed)
            pipeline = train_without_evaluation(config, labels, args.out / str(len(records)))
        else:
            pipeline = Pipeline.load(args.model)
        rows.append([str(len(records)), *compute_metric_cells(pipeline, donkeys)])
    print(Table("", ["donkey photos", *_METRIC_BY_COLUMN], rows).to_markdown())


if __name__ == "__main__":
    main()
