from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from equinet.anatomy.head import Head
from equinet.anatomy.pose import POSES
from equinet.anatomy.scale import Scale
from equinet.anatomy.scheme import Scheme
from equinet.annotations.records import LabelSet, Record, Split, partition_by_group
from equinet.data.splits import (
    assign_folds,
    assign_splits,
    build_cross_validation_splits,
    compute_split_position,
)

SCHEME, SCALE = Scheme.load("face28"), Scale.load("utrecht")
# Each row is an (animal, pose) pair.
row_lists = st.lists(st.tuples(st.integers(0, 25), st.sampled_from(POSES)), min_size=1, max_size=80)
row_lists_with_three_animals = row_lists.filter(lambda rows: len(dict(rows)) >= 3)


def build_dataset(rows, first_row_split=None):
    records = (
        Record(
            Path(),
            "",
            str(row_index),
            Head(pose=pose),
            group=str(animal),
            split=first_row_split if row_index == 0 else None,
        )
        for row_index, (animal, pose) in enumerate(rows)
    )
    return LabelSet(tuple(records), SCHEME, SCALE)


def list_splits(dataset):
    return [record.split for record in dataset.records]


def is_animal_disjoint(dataset):
    groups = partition_by_group(dataset.records).values()
    return all(len({record.split for record in records}) == 1 for records in groups)


@given(row_lists, st.integers(0, 99), st.sampled_from([None, *Split]))
def test_splits_are_animal_disjoint_and_deterministic(rows, seed, explicit_split):
    dataset = assign_splits(build_dataset(rows, explicit_split), 0.2, 0.2, seed)
    repeated_dataset = assign_splits(build_dataset(rows, explicit_split), 0.2, 0.2, seed)
    assert is_animal_disjoint(dataset)
    assert None not in list_splits(dataset)
    assert list_splits(dataset) == list_splits(repeated_dataset)
    if explicit_split is Split.TEST:
        assert list_splits(dataset)[0] is Split.TEST


@given(row_lists_with_three_animals, st.integers(0, 99))
def test_cross_validation_tests_every_row_once(rows, seed):
    folds = build_cross_validation_splits(build_dataset(rows), 3, 0.2, seed)
    assert all(map(is_animal_disjoint, folds))
    for row_splits in zip(*map(list_splits, folds), strict=True):
        assert row_splits.count(Split.TEST) == 1


def get_splits_by_animal(dataset):
    return {record.group: record.split for record in dataset.records}


@pytest.mark.parametrize("id_format", ["animal h {}", "animal {} b", "animal {} 7"])
@pytest.mark.parametrize("seed", range(5))
def test_split_is_stable_when_rows_are_added_and_reordered(id_format, seed):
    rng = np.random.default_rng(seed)
    rows = [(id_format.format(animal), POSES[animal % 5]) for animal in range(200)]
    first_rows = [rows[index] for index in rng.choice(200, 100, replace=False)]
    all_rows = [rows[index] for index in rng.permutation(600) % 200]
    first_splits, second_splits = (
        get_splits_by_animal(assign_splits(build_dataset(row_subset), 0.15, 0.2, seed))
        for row_subset in (first_rows, all_rows)
    )
    assert set(first_splits.values()) == set(Split)
    assert first_splits.items() <= second_splits.items()


@given(st.integers(0, 2**32 - 1))
def test_serial_ids_are_split_in_exact_proportions(seed):
    dataset = build_dataset([(f"animal h {animal}", POSES[0]) for animal in range(50)])
    counts = Counter(list_splits(assign_splits(dataset, 0.25, 0.2, seed)))
    assert counts == {Split.TRAIN: 30, Split.VAL: 10, Split.TEST: 10}


@pytest.mark.parametrize("id_format", ["animal {}0", "animal {}00", "animal {} 1", "photo {:x}f"])
def test_split_positions_are_uniform_for_strided_ids(id_format):
    positions = [compute_split_position(id_format.format(index), 0) for index in range(2000)]
    assert np.abs(np.histogram(positions, 5, (0, 1))[0] / 2000 - 0.2).max() < 0.04


def test_each_split_seed_selects_other_test_animals():
    dataset = build_dataset([(animal, POSES[0]) for animal in range(30)])
    test_sets = {
        frozenset(
            r.group for r in assign_splits(dataset, 0.15, 0.2, seed).records if r.split == "test"
        )
        for seed in range(10)
    }
    assert len(test_sets) == 10


@given(st.sets(st.text("abc", min_size=1), min_size=4, max_size=8), st.integers(0, 99))
def test_no_split_is_empty_with_few_animals(animal_ids, seed):
    dataset = build_dataset([(name, POSES[0]) for name in animal_ids])
    assert set(list_splits(assign_splits(dataset, 0.15, 0.2, seed))) == set(Split)


@given(st.integers(0, 99))
def test_allowed_splits_override_the_seed(seed):
    dataset = build_dataset([(animal, POSES[0]) for animal in range(40)])
    allowed_splits = {str(animal): frozenset([Split.TRAIN, Split.VAL]) for animal in range(20)}
    allowed_splits |= {"20": frozenset([Split.TEST]), "21": frozenset([Split.VAL])}
    splits = get_splits_by_animal(assign_splits(dataset, 0.15, 0.2, seed, allowed_splits))
    assert all(splits[group] in allowed_splits[group] for group in allowed_splits)
    assert Split.TEST not in list_splits(assign_splits(dataset, 0.15, 0, seed, allowed_splits))


@given(st.integers(0, 99))
def test_folds_are_stratified_by_rare_grade(seed):
    records = [
        Record(Path(), "", "", Head(grades=np.array([2.0 * (i < 10), i % 2])), group=str(i))
        for i in range(100)
    ]
    assert Counter(assign_folds(records, 5, seed)[:10]) == dict.fromkeys(range(5), 2)


@given(row_lists_with_three_animals, st.integers(0, 99))
def test_no_fold_is_empty(rows, seed):
    fold_count = min(len(dict(rows)), 5)
    assert set(assign_folds(build_dataset(rows).records, fold_count, seed)) == set(
        range(fold_count)
    )
