"""Keeping each animal in the split that it had when the model of `--init` was trained."""

from collections import defaultdict
from pathlib import Path

from equinet.annotations.identity import compute_fuzzy_id_key
from equinet.annotations.records import LabelSet, Split
from equinet.data.splits import AllowedSplits
from equinet.io.table import read_table
from equinet.storage.model_directory import ModelDirectory

SPLITS_FILE_NAME = "splits.csv"


def inherit_splits(model: ModelDirectory, dataset: LabelSet) -> AllowedSplits:
    """Return the splits that are allowed for the animals of `dataset` that `model` has used.

    An animal that the model was fitted on cannot test it or its successor. If the model is still
    in its run directory, the animals in that run's splits.csv keep their exact split.
    """
    is_fitted_mask = model.read_combined_provenance().compute_seen_mask(dataset.records)
    allowed_splits = {
        record.group: frozenset([Split.TRAIN, Split.VAL])
        for record, is_fitted in zip(dataset.records, is_fitted_mask, strict=True)
        if is_fitted
    }
    previous_splits = _read_previous_splits(model)
    splits_by_group: dict[str, set[Split]] = defaultdict(set)
    for record in dataset.records:
        key = _compute_row_key(record.animal_id, record.image_path)
        if key in previous_splits:
            splits_by_group[record.group].add(previous_splits[key])
    for group, splits in splits_by_group.items():
        # New rows can join two animals of different splits into one group.
        if len(splits) == 1 and splits <= allowed_splits.get(group, splits):
            allowed_splits[group] = frozenset(splits)
    return allowed_splits


def _read_previous_splits(model: ModelDirectory) -> dict[str, Split]:
    """Return the splits in the splits.csv beside `model`, by `_compute_row_key`."""
    path = model.path.parent / SPLITS_FILE_NAME
    if model.path.name != "model" or not path.exists():
        return {}
    table = read_table(path, ["image"])
    splits = {}
    for cells in table.rows.values():
        row = dict(zip(table.header, cells, strict=False))
        if row.get("split") in tuple(Split):
            key = _compute_row_key(row.get("animal_id"), path.parent / row["image"])
            splits[key] = Split(row["split"])
    return splits


def _compute_row_key(animal_id: str | None, image_path: Path) -> str:
    """Return the normalized `animal_id`, or the absolute `image_path` of a row without one."""
    return compute_fuzzy_id_key(animal_id) if animal_id else str(image_path.resolve())
