"""Choosing how a run is evaluated: on one test set, by cross-validation, or not at all."""

from dataclasses import replace
from typing import Literal, NamedTuple

from equinet.annotations.records import LabelSet, partition_by_group
from equinet.data.splits import TEST_ONLY, assign_splits, build_cross_validation_splits
from equinet.datamodule import EquineDataModule

_MIN_ANIMALS_FOR_TEST_SET = 30
_DEFAULT_FOLD_COUNT = 5
_MIN_ANIMAL_COUNT = 3
_MIN_RECORD_COUNT = 10


class SplitPlan(NamedTuple):
    """The splits of a run.

    Attributes:
        final: The labels of the run's model. It has no test records if there are `folds`.
        folds: The labels of each cross-validation model.
        note: Why the run does not use one test set, unless the user asked for that.
    """

    final: LabelSet
    folds: list[LabelSet]
    note: str = ""


def choose_splits(data: EquineDataModule, folds: int | Literal["animals"] | None) -> SplitPlan:
    """Return the split of `data`, unless `folds` is set or the animals are too few."""
    note = ""
    if folds is None and data.test and not _has_fixed_test_set(data):
        folds, note = _choose_protocol(data)
    if not folds and not note:
        return SplitPlan(data.labels, [])
    source_labels, fold_labels = data.source_labels, []
    if folds:
        # Filtering by species first would give runs on one species and on both different folds.
        # Leaving one animal out has no such choice, and must not make folds of the other species.
        labels = source_labels.filter_by_species(data.species if folds == "animals" else None)
        fold_labels = build_cross_validation_splits(labels, folds, data.val, data.split_seed)
    unsplit_records = tuple(replace(record, split=None) for record in source_labels.records)
    final_labels = assign_splits(
        replace(source_labels, records=unsplit_records),
        data.val,
        0,
        data.split_seed,
        data.allowed_splits,
    )
    return SplitPlan(
        final_labels.filter_by_species(data.species),
        [labels.filter_by_species(data.species) for labels in fold_labels],
        note,
    )


def _has_fixed_test_set(data: EquineDataModule) -> bool:
    """Return whether the sheet states splits, or --init held out some of these animals."""
    return any(
        record.split or data.allowed_splits.get(record.group) == TEST_ONLY
        for record in data.source_labels.filter_by_species(data.species).records
        if not record.is_background
    )


def _choose_protocol(data: EquineDataModule) -> tuple[int, str]:
    """Return the number of folds, and the reason if one test set is not used."""
    records = [record for record in data.labels.records if not record.is_background]
    animal_count = len(partition_by_group(records))
    if animal_count < _MIN_ANIMAL_COUNT or len(records) < _MIN_RECORD_COUNT:
        return 0, (
            f"{len(records)} photos of {animal_count} animal(s) are too few to evaluate a model, "
            f"so its accuracy is unknown; that takes {_MIN_RECORD_COUNT} photos of "
            f"{_MIN_ANIMAL_COUNT} animals at the very least"
        )
    # Animals that --init was fitted on cannot be tested, in one test set or in folds.
    testable_count = len(partition_by_group(records).keys() - data.allowed_splits.keys())
    if animal_count < _MIN_ANIMALS_FOR_TEST_SET:
        subject = f"{animal_count} animals"
    elif _MIN_ANIMAL_COUNT <= testable_count < _MIN_ANIMALS_FOR_TEST_SET:
        subject = f"{testable_count} animals that are new to --init"
    else:
        return 0, ""
    fold_count = min(_DEFAULT_FOLD_COUNT, animal_count)
    return fold_count, (
        f"{subject} are too few to trust one test set, so the run "
        f"cross-validates by animal in {fold_count} folds; --split.folds 0 turns that off"
    )
