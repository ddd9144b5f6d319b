"""Each item's accuracy against the majority-class baseline of the evaluated labels."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from equinet.anatomy.scale import Item
from equinet.evaluation import metrics
from equinet.evaluation.bootstrap import Statistic
from equinet.evaluation.evaluator import ALL_SUBSET, Evaluation
from equinet.evaluation.significance import Significance


class BaselineVerdict(StrEnum):
    """A model's accuracy relative to the baseline's."""

    BETTER = "better"
    INSIGNIFICANTLY_BETTER = "ahead, but it may be chance"
    EQUAL = "no better"
    INSIGNIFICANTLY_WORSE = "behind, but it may be chance"
    WORSE = "worse"


@dataclass(frozen=True)
class BaselineComparison:
    """One item against the baseline.

    Attributes:
        item: The item of the scale.
        majority_grade: The most frequent labelled grade. Of several, it is the lowest.
        significance: The test of the model's accuracy minus that of always giving that grade.
    """

    item: Item
    majority_grade: int
    significance: Significance

    @property
    def verdict(self) -> BaselineVerdict:
        """The sign of the difference in accuracy, and whether it is significant."""
        gain, is_significant = self.significance.estimate, bool(self.significance.sign)
        if gain > 0:
            return (
                BaselineVerdict.BETTER if is_significant else BaselineVerdict.INSIGNIFICANTLY_BETTER
            )
        if gain < 0:
            return (
                BaselineVerdict.WORSE if is_significant else BaselineVerdict.INSIGNIFICANTLY_WORSE
            )
        return BaselineVerdict.EQUAL


def compare_with_baseline(
    evaluation: Evaluation, subset: str = ALL_SUBSET
) -> list[BaselineComparison]:
    """Return a comparison for each item with labels in `subset`, a key of `evaluation.subsets`."""
    comparisons = []
    for item in evaluation.model_directory.scale.items:
        accuracy = evaluation.statistics[f"ungated.{item.name}.micro_f1"]
        labels = accuracy.rows.sum(axis=-1)  # (rows, grades), one-hot
        label_counts = labels[evaluation.subsets[subset]].sum(axis=0)
        if label_counts.any():
            majority_grade = int(label_counts.argmax())
            baseline_rows = labels[..., None] * (np.arange(len(label_counts)) == majority_grade)
            baseline = Statistic(baseline_rows, metrics.compute_accuracy)
            significance = evaluation.compute_significance(baseline, accuracy, subset)
            comparisons.append(BaselineComparison(item, majority_grade, significance))
    return comparisons
