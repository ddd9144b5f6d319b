"""Tables 1 and 2 of Jonkers 2018, its grade distributions, and its results on image pairs."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from equinet.anatomy.scale import Scale
from equinet.annotations.records import Record
from equinet.baseline.arfap.features import FRONT_FACING, ITEMS_BY_FACING, SIDE_FACING, get_facing
from equinet.baseline.arfap.validation import ItemFeatures
from equinet.experiments.published import build_table_with_published
from equinet.geometry.arrays import FloatArray, compute_nanmean
from equinet.reports.tables import Table

type _FacingAndItem = tuple[str, str]

_FOLD_COUNTS = range(1, 11)
_FOLD_COLUMNS = ["1: fit to the training data", *map(str, _FOLD_COUNTS[1:])]
_ACCURACY_NOTE = (
    "Percent right, by the number of folds of animals. Total is the share with every "
    "labelled item right."
)


def build_thesis_tables(
    records: list[Record],
    item_features: Mapping[_FacingAndItem, ItemFeatures],
    scale: Scale,
    seed: int,
) -> list[Table]:
    """Cross-validate the ARFAP classifiers with 1 to 10 folds, and tabulate their accuracy.

    Args:
        records: Records with grades on `scale`.
        item_features: The features extracted from `records`, by facing and item name.
        scale: The `arfap` scale.
        seed: Seed of the assignment of animals to folds.

    Returns:
        The grade distributions, a table for each facing that has features, and a table for the
        moments with both a front and a side image, if there are any.
    """
    labels = np.array([record.head.grades for record in records])
    correctness = {
        (facing, item_name): _compute_correctness(
            features, records, labels[:, scale.item_names.index(item_name)], seed
        )
        for (facing, item_name), features in item_features.items()
    }

    tables = [_build_distribution_table(item_features)]
    for table_number, facing in enumerate(ITEMS_BY_FACING, start=1):
        correctness_by_item = {
            item_name: values
            for (item_facing, item_name), values in correctness.items()
            if item_facing == facing
        }
        if correctness_by_item:
            title = f"Thesis Table {table_number}: {facing} photos"
            accuracies = _format_accuracies(correctness_by_item)
            tables.append(
                build_table_with_published(facing, title, _FOLD_COLUMNS, accuracies, _ACCURACY_NOTE)
            )
    if pairs := _find_front_side_pairs(records):
        tables.append(_build_pair_table(correctness, pairs))
    return tables


def _compute_correctness(
    features: ItemFeatures, records: list[Record], item_labels: FloatArray, seed: int
) -> FloatArray:
    """Return (fold counts, records): 1 if correct, 0 if not, NaN without a label or prediction."""
    predictions = np.stack(
        [
            features.predict_validation_grades(records, fold_count, seed)
            for fold_count in _FOLD_COUNTS
        ]
    )
    errors: FloatArray = predictions - item_labels
    return np.asarray(np.where(np.isnan(errors), np.nan, errors == 0))


def _build_distribution_table(item_features: Mapping[_FacingAndItem, ItemFeatures]) -> Table:
    rows = []
    for (facing, item_name), features in item_features.items():
        grade_counts = [str((features.grades == grade).sum()) for grade in range(3)]
        rows.append([f"{facing} {item_name}", *grade_counts])
    return Table("Thesis: score distributions", ["", "grade 0", "grade 1", "grade 2"], rows)


def _build_pair_table(
    correctness: Mapping[_FacingAndItem, FloatArray], pairs: list[dict[str, int]]
) -> Table:
    pair_correctness = {
        f"{facing} {item_name}": values[:, [pair[facing] for pair in pairs]]
        for (facing, item_name), values in correctness.items()
    }
    accuracies = _format_accuracies(pair_correctness) if pair_correctness else {}
    rows = [[row_name, *cells] for row_name, cells in accuracies.items()]
    title = f"Thesis: {len(pairs)} moments with a front and a side photo"
    return Table(title, ["", *_FOLD_COLUMNS], rows, _ACCURACY_NOTE)


def _format_accuracies(correctness: Mapping[str, FloatArray]) -> dict[str, list[str]]:
    """Return percentages per fold count: for each item, their mean, and for all items jointly."""
    accuracies = {name: compute_nanmean(values, axis=1) for name, values in correctness.items()}
    accuracies["Average"] = compute_nanmean(np.stack(list(accuracies.values())))
    all_items_correct = np.fmin.reduce(np.stack(list(correctness.values())))  # Ignores NaN.
    accuracies["Total"] = compute_nanmean(all_items_correct, axis=1)
    return {
        row_name: ["" if np.isnan(accuracy) else f"{100 * accuracy:.1f}" for accuracy in row]
        for row_name, row in accuracies.items()
    }


def _find_front_side_pairs(records: list[Record]) -> list[dict[str, int]]:
    """Return the first record index of each facing, for every moment that has both facings."""
    indices_by_moment: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
    for record_index, record in enumerate(records):
        if record.moment_id and record.head.pose:
            facing = get_facing(record.head.pose.view)
            indices_by_moment[record.group, record.moment_id].setdefault(facing, record_index)
    return [
        index_by_facing
        for index_by_facing in indices_by_moment.values()
        if FRONT_FACING in index_by_facing and SIDE_FACING in index_by_facing
    ]
