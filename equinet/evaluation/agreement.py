"""Inter-rater agreement of a dataset, per item, per rater and per head."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from equinet.anatomy.scale import Scale
from equinet.annotations.records import LabelSet, Record
from equinet.evaluation.bootstrap import Bootstrap, Estimate, Statistic, build_item_mean_statistic
from equinet.evaluation.icc import compute_icc, compute_icc_terms
from equinet.evaluation.metrics import compute_accuracy, compute_quadratic_kappa, compute_ratio
from equinet.evaluation.raters import compute_rater_confusions
from equinet.evaluation.significance import compute_paired_significance
from equinet.geometry.arrays import FloatArray
from equinet.io.json_keys import declare_json_key

MIN_BOOTSTRAP_ANIMALS = 10
"""With fewer animals, bootstrap confidence intervals are too narrow."""

_TENDENCY_BY_SIGN = {1: "higher", -1: "lower", 0: None}


@dataclass(frozen=True)
class ItemAgreement:
    """Agreement on one item, or its mean over several. An undefined metric is None.

    Attributes:
        head_count: The number of heads that two or more raters graded.
        exact_agreement: The fraction of rater pairs with equal grades.
        kappa: Quadratic weighted kappa over all rater pairs.
        icc: ICC(2,1).
    """

    head_count: int = declare_json_key("heads")
    exact_agreement: Estimate | None = declare_json_key("same_grade")
    kappa: Estimate | None = declare_json_key("kappa")
    icc: Estimate | None = declare_json_key("icc")


@dataclass(frozen=True)
class RaterAgreement:
    """Agreement of one rater with the other raters of the same heads.

    Attributes:
        head_count: The number of heads that this rater and another one graded.
        kappa: Quadratic weighted kappa, averaged over the items.
        mean_difference: The rater's grade minus the others' mean grade, averaged over all grades.
        tendency: "higher" or "lower" if `mean_difference` is significant, and otherwise None.
    """

    head_count: int = declare_json_key("heads")
    kappa: Estimate | None = declare_json_key("kappa")
    mean_difference: Estimate | None = declare_json_key("difference")
    tendency: str | None = declare_json_key("tendency")


@dataclass(frozen=True)
class RaterDisagreement:
    """A head with unequal grades.

    Attributes:
        record: The head's record, with its `ratings`.
        grade_distance: The mean absolute difference of two raters' grades, summed over the items.
    """

    record: Record
    grade_distance: float


@dataclass(frozen=True)
class InterRaterAgreement:
    """Agreement over the heads on which two or more raters graded the same item.

    Attributes:
        head_count: The number of those heads.
        animal_count: The number of their animals.
        items: By item name, for the items that two raters graded on at least one head.
        mean: The mean over `items`.
        total_icc: ICC(2,1) of the sum of `items`, where a rater graded all of them.
        raters: By rater name.
        disagreements: In descending order of `grade_distance`.
    """

    head_count: int = declare_json_key("heads")
    animal_count: int = declare_json_key("animals")
    items: dict[str, ItemAgreement] = declare_json_key("items")
    mean: ItemAgreement = declare_json_key("mean")
    total_icc: Estimate | None = declare_json_key("total_icc")
    raters: dict[str, RaterAgreement] = declare_json_key("raters")
    disagreements: list[RaterDisagreement] = declare_json_key("disputes")


def compute_rater_agreement(dataset: LabelSet) -> InterRaterAgreement | None:
    """Return the agreement in `dataset`, or None if no two raters graded one item of one head."""
    scale = dataset.scale
    multi_rater_records = [record for record in dataset.records if len(record.ratings) > 1]
    confusions = compute_rater_confusions(multi_rater_records, scale)
    row_indices = np.flatnonzero(confusions.any(axis=(1, 2, 3))).tolist()
    if not row_indices:
        return None
    records = [multi_rater_records[index] for index in row_indices]
    confusions = confusions[row_indices]
    bootstrap = Bootstrap([record.group for record in records])
    rater_names, grades = _stack_grades_by_rater(records, scale)
    icc_terms = compute_icc_terms(grades)

    def compute_item_agreement(item_indices: list[int]) -> ItemAgreement:
        item_confusions = confusions[:, item_indices]
        accuracy = build_item_mean_statistic(item_confusions, compute_accuracy)
        kappa = build_item_mean_statistic(item_confusions, compute_quadratic_kappa)
        icc = build_item_mean_statistic(icc_terms[:, item_indices], compute_icc)
        return ItemAgreement(
            head_count=int(item_confusions.any(axis=(1, 2, 3)).sum()),
            exact_agreement=bootstrap.estimate_metric(accuracy),
            kappa=bootstrap.estimate_metric(kappa),
            icc=bootstrap.estimate_metric(icc),
        )

    item_indices = np.flatnonzero(confusions.any(axis=(0, 2, 3))).tolist()
    totals = grades[:, item_indices].sum(axis=1)  # (records, raters), NaN if an item is missing.
    return InterRaterAgreement(
        head_count=len(records),
        animal_count=len({record.group for record in records}),
        items={scale.item_names[index]: compute_item_agreement([index]) for index in item_indices},
        mean=compute_item_agreement(item_indices),
        total_icc=bootstrap.estimate_metric(Statistic(compute_icc_terms(totals), compute_icc)),
        raters={name: _compare_rater(name, records, scale, bootstrap) for name in rater_names},
        disagreements=_rank_disagreements(records, confusions),
    )


def _stack_grades_by_rater(records: Sequence[Record], scale: Scale) -> tuple[list[str], FloatArray]:
    """Return the rater names and (records, items, raters) grades. Repeated grades are averaged."""
    rater_names = list(dict.fromkeys(name for record in records for name, _ in record.ratings))
    sums, counts = np.zeros((2, len(records), len(scale.items), len(rater_names)))
    for row_index, record in enumerate(records):
        for rater_name, grades in record.ratings:
            is_graded, rater_index = np.isfinite(grades), rater_names.index(rater_name)
            sums[row_index, is_graded, rater_index] += grades[is_graded]
            counts[row_index, is_graded, rater_index] += 1
    return rater_names, compute_ratio(np.stack([sums, counts], axis=-1))


def _rank_disagreements(
    records: Sequence[Record], confusions: FloatArray
) -> list[RaterDisagreement]:
    """Sort the records with unequal grades by their (records, items, grades, grades) confusions."""
    grades = np.arange(confusions.shape[-1])
    distances = (confusions * np.abs(grades[:, None] - grades)).sum(axis=(1, 2, 3)).round(9)
    return [
        RaterDisagreement(records[index], float(distances[index]))
        for index in np.argsort(-distances, stable=True)
        if distances[index]
    ]


def _compare_rater(
    rater_name: str, records: Sequence[Record], scale: Scale, bootstrap: Bootstrap
) -> RaterAgreement:
    confusions = compute_rater_confusions(records, scale, second_rater=rater_name)
    grades = np.arange(scale.max_grade + 1)
    difference_sums = (confusions * (grades - grades[:, None])).sum(axis=(1, 2, 3))
    grade_counts = confusions.sum(axis=(1, 2, 3))
    difference = Statistic(np.column_stack([difference_sums, grade_counts]), compute_ratio)
    zero_difference = Statistic(difference.rows * [0, 1], compute_ratio)
    groups = [record.group for record in records]
    significance = compute_paired_significance(zero_difference, difference, groups)
    kappa = build_item_mean_statistic(confusions, _compute_symmetric_kappa)
    return RaterAgreement(
        head_count=int(difference.row_mask.sum()),
        kappa=bootstrap.estimate_metric(kappa),
        mean_difference=bootstrap.estimate_metric(difference),
        tendency=_TENDENCY_BY_SIGN[significance.sign],
    )


def _compute_symmetric_kappa(confusion: FloatArray) -> FloatArray:
    """Return a kappa that is defined if either rater's grades vary: neither is the reference."""
    return np.fmax(
        compute_quadratic_kappa(confusion), compute_quadratic_kappa(confusion.swapaxes(-2, -1))
    )
