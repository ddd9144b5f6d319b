"""Animal-disjoint splits and cross-validation folds.

An animal's split depends only on its own id and the seed, so it stays the same when rows are added,
removed, reordered or relabelled. Folds test every animal, so they are stratified instead.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from hashlib import sha256
from typing import Literal

import numpy as np

from equinet.annotations.records import LabelSet, Record, Split, partition_by_group
from equinet.errors import EquinetError
from equinet.geometry.arrays import IntArray

type AllowedSplits = Mapping[str, frozenset[Split]]
"""By `Record.group`, the splits that an animal may be assigned to. Other animals may go to any."""
TEST_ONLY = frozenset([Split.TEST])

_MAX_BALANCING_PASSES = 20
_BLOCK_SIZE = 10
_LAST_NUMBER_PATTERN = re.compile(r"[0-9]{1,30}(?=[^0-9]*$)")


def compute_split_position(group: str, seed: int) -> float:
    """Return a pseudo-random number in [0, 1) that depends only on `group` and `seed`.

    This is permuted-block randomization: ids that differ only in the last digit of their number,
    such as H20 to H29, fall into different tenths of the range. Serially numbered animals are
    therefore split in the requested proportions, and other ids are so on average.
    """
    match = _LAST_NUMBER_PATTERN.search(group)
    block_index, index_in_block = divmod(int(match[0]) if match else 0, _BLOCK_SIZE)
    block_name = _LAST_NUMBER_PATTERN.sub(f"#{block_index}", group)

    def hash_to_fraction(label: str) -> float:
        digest = sha256(ascii((seed, block_name, label)).encode()).digest()
        return int.from_bytes(digest[:6]) / 2**48

    sort_keys = [hash_to_fraction(f"rank {index}") for index in range(_BLOCK_SIZE)]
    rank = sorted(sort_keys).index(sort_keys[index_in_block])
    return (rank + hash_to_fraction(f"offset {index_in_block}")) / _BLOCK_SIZE


def assign_splits(
    dataset: LabelSet,
    val_fraction: float,
    test_fraction: float,
    seed: int,
    allowed_splits: AllowedSplits | None = None,
) -> LabelSet:
    """Return `dataset` with a split on every record. The `split` column takes precedence.

    Args:
        dataset: Its records must have `group` set.
        val_fraction: Fraction of the training animals that is held out for validation, unless the
            sheet has validation rows.
        test_fraction: Fraction of the animals without an explicit split that is held out for
            testing, unless the sheet has test rows.
        seed: Selects the animals.
        allowed_splits: Restricts animals that an earlier model has used. A restriction that
            contradicts the sheet, or that allows only a split of size 0, is ignored.
    """
    explicit_splits = {record.group: record.split for record in dataset.records if record.split}
    groups = partition_by_group(dataset.records)
    # Background images often come from a separate sheet, with or without a split column.
    strata: dict[bool, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for group, records in groups.items():
        is_background = all(record.is_background for record in records)
        strata[is_background][min(record.species or "" for record in records)].append(group)

    def get_candidate_splits(group: str, fractions: Mapping[Split, float]) -> frozenset[Split]:
        explicit_split = explicit_splits.get(group)
        restriction = (allowed_splits or {}).get(group)
        if explicit_split in (Split.TEST, Split.VAL):
            return frozenset([explicit_split])
        if not explicit_split and test_fraction and restriction == TEST_ONLY:
            return TEST_ONLY
        candidates = frozenset([Split.TRAIN, *(split for split in fractions if fractions[split])])
        if explicit_split is Split.TRAIN:
            candidates -= {Split.TEST}
        if restriction and candidates & restriction:
            return candidates & restriction
        return candidates

    splits: dict[str, Split] = {}
    for groups_by_species in strata.values():
        splits_in_sheet = {
            explicit_splits.get(group)
            for species_groups in groups_by_species.values()
            for group in species_groups
        }
        fractions = {
            Split.TEST: 0 if Split.TEST in splits_in_sheet else test_fraction,
            Split.VAL: 0 if Split.VAL in splits_in_sheet else val_fraction,
        }
        for species_groups in groups_by_species.values():
            candidates = {group: get_candidate_splits(group, fractions) for group in species_groups}
            splits |= _assign_stratum_splits(candidates, fractions, seed)
    records_with_split = (replace(record, split=splits[record.group]) for record in dataset.records)
    return replace(dataset, records=tuple(records_with_split))


def _assign_stratum_splits(
    candidates: Mapping[str, frozenset[Split]], fractions: Mapping[Split, float], seed: int
) -> dict[str, Split]:
    """Assign the animals of one species: low positions to test, and high ones to validation."""
    positions = {group: compute_split_position(group, seed) for group in candidates}
    splits = {}
    for group, group_candidates in candidates.items():
        test_fraction = fractions[Split.TEST] if Split.TEST in group_candidates else 0
        if len(group_candidates) == 1:
            (splits[group],) = group_candidates
        elif positions[group] < test_fraction:
            splits[group] = Split.TEST
        elif positions[group] >= 1 - fractions[Split.VAL] * (1 - test_fraction):
            splits[group] = Split.VAL
        else:
            splits[group] = Split.TRAIN

    # With very few animals a split can be empty by chance. It then takes the nearest animal.
    anchor_positions = {Split.TRAIN: 0.5, Split.TEST: 0.0, Split.VAL: 1.0}
    for split, anchor in anchor_positions.items():
        split_sizes = Counter(splits.values())
        is_required = split is Split.TRAIN or fractions[split] * len(candidates) >= 0.5
        movable_groups = [
            group
            for group in candidates
            if split in candidates[group]
            and (split_sizes[splits[group]] > 1 or split is Split.TRAIN)
        ]
        if is_required and not split_sizes[split] and movable_groups:
            splits[min(movable_groups, key=lambda group: abs(positions[group] - anchor))] = split
    return splits


def assign_folds(records: Sequence[Record], fold_count: int, seed: int) -> IntArray:
    """Return the fold index of each record, with all records of an animal in one fold.

    Animals start in random folds. Then each in turn moves to the fold where it brings the counts
    of every stratum closest to equal, by the chi-squared distance.

    scikit-learn's StratifiedGroupKFold balances one label only, and orders animals by their counts,
    so that its seed hardly matters when they have different numbers of photos.
    """
    groups = sorted(partition_by_group(records).items())
    stratum_counters = [
        Counter(stratum for record in group_records for stratum in _list_strata(record))
        for _, group_records in groups
    ]
    strata = sorted({stratum for counter in stratum_counters for stratum in counter})
    counts = np.array(
        [[counter[stratum] for stratum in strata] for counter in stratum_counters], float
    )
    expected_counts = counts.sum(axis=0) / fold_count
    rng = np.random.default_rng(seed)
    folds = rng.integers(fold_count, size=len(groups))
    fold_counts = np.array([counts[folds == fold].sum(axis=0) for fold in range(fold_count)])
    for _ in range(_MAX_BALANCING_PASSES):
        previous_folds = folds.copy()
        for group_index in rng.permutation(len(groups)):
            group_counts = counts[group_index]
            fold_counts[folds[group_index]] -= group_counts
            folds[group_index] = ((fold_counts / expected_counts) @ group_counts).argmin()
            fold_counts[folds[group_index]] += group_counts
        if (folds == previous_folds).all():
            break
    fold_by_group = {name: fold for (name, _), fold in zip(groups, folds, strict=True)}
    return np.array([fold_by_group[record.group] for record in records], dtype=int)


def build_cross_validation_splits(
    dataset: LabelSet, folds: int | Literal["animals"], val_fraction: float, seed: int
) -> list[LabelSet]:
    """Return one split per fold, so that every animal is tested once. Explicit splits are ignored.

    Args:
        dataset: Its records must have `group` set.
        folds: The number of folds, or `animals` to leave out one animal at a time.
        val_fraction: Fraction of each fold's training animals that is held out for validation.
        seed: Selects the folds and the validation animals.
    """
    animals = sorted(
        partition_by_group([record for record in dataset.records if not record.is_background])
    )
    fold_count = len(animals) if folds == "animals" else folds
    if not 2 <= fold_count <= len(animals):
        raise EquinetError(
            f"split.folds is {fold_count}; it must be from 2 up to the {len(animals)} animals in "
            "the data"
        )
    record_folds = assign_folds(dataset.records, fold_count, seed).tolist()
    if folds == "animals":  # Background images keep their stratified fold.
        fold_by_animal = {name: index for index, name in enumerate(animals)}
        record_folds = [
            fold_by_animal.get(record.group, fold)
            for record, fold in zip(dataset.records, record_folds, strict=True)
        ]
    splits = []
    for test_fold in range(fold_count):
        records = tuple(
            replace(record, split=Split.TEST if fold == test_fold else Split.TRAIN)
            for record, fold in zip(dataset.records, record_folds, strict=True)
        )
        splits.append(assign_splits(replace(dataset, records=records), val_fraction, 0, seed))
    return splits


def _list_strata(record: Record) -> list[str]:
    """Return the strata that `record` counts in: all rows, its species, pose, target and grades."""
    grades = [] if record.head.grades is None else record.head.grades.tolist()
    strata = ["row", f"{record.species}", f"{record.species} {record.head.pose}"]
    if record.target is not None:
        strata.append(f"target {record.target}")
    return strata + [f"item {index} {grade}" for index, grade in enumerate(grades) if grade >= 0]
