"""The thresholds, confidence model and validation result that are stored for each item."""

from dataclasses import dataclass, replace

import numpy as np

from equinet.anatomy.scale import Item
from equinet.anatomy.withheld_reason import WithheldKind, WithheldReason
from equinet.geometry.arrays import FloatArray, compute_softmax
from equinet.io.json_keys import declare_json_key

MIN_KAPPA = 0.2
"""An item with a lower quadratic kappa on held-out animals is withheld."""

_LOGIT_EPSILON = 0.02  # Keeps the logit of the lowest and the highest score finite.
# Eye-nostril distances in pixels, by part: the starter's minimums, capped at 64 so that an
# unmeasured value does not withhold items on heads of ordinary size.
_DEFAULT_MIN_SIZES_PX = {"ear": 40.0, "nostril": 56.0, "mouth": 64.0, "eye": 64.0}


def get_default_min_size(item: Item) -> float:
    """Return the minimum eye-nostril distance, in pixels, for an `item` without a measured one."""
    return _DEFAULT_MIN_SIZES_PX.get(item.part, _DEFAULT_MIN_SIZES_PX["mouth"])


def apply_thresholds(scores: FloatArray, thresholds: FloatArray) -> FloatArray:
    """Return the grade of each score: the count of `thresholds` that it exceeds. NaN stays NaN."""
    return np.where(np.isnan(scores), np.nan, (scores[..., None] > thresholds).sum(axis=-1))


def compute_score_logit(scores: FloatArray | float, max_grade: int) -> FloatArray:
    """Return the logit of `scores`, expected grades that saturate near 0 and near `max_grade`."""
    clipped = np.clip(scores, 0, max_grade)
    return np.asarray(np.log((clipped + _LOGIT_EPSILON) / (max_grade - clipped + _LOGIT_EPSILON)))


@dataclass(frozen=True)
class ItemCalibration:
    """The mapping from one item's scores to grades and confidences, fitted on held-out animals.

    Attributes:
        grade_counts: (grades,) the number of training examples of each grade.
        thresholds: (grades - 1,) the scores that separate consecutive grades.
        slopes: (grades,) the weights of a multinomial logistic regression of grade on score.
        intercepts: (grades,) the biases of that regression.
        held_out_count: The number of held-out labels.
        kappa: The quadratic kappa on the held-out labels; None if they were too few.
        min_head_size: The minimum eye-nostril distance, in pixels; 0 if it was not measured.
        kappa_lower_bound: The lower confidence bound of `kappa`, over animals. None in older
            models.
        held_out_mean_score: The mean score of the held-out animals. None in older models.
        inherited_grade_counts: As `grade_counts`, for the runs that the item was fine-tuned from.
        label_source: Who gave the item's training grades; None means the model's label source.
        uses_score_logit: Whether the regression takes `compute_score_logit` of the score.
    """

    grade_counts: list[int] = declare_json_key("counts")
    thresholds: list[float] = declare_json_key("cuts")
    slopes: list[float] = declare_json_key("slopes")
    intercepts: list[float] = declare_json_key("intercepts")
    held_out_count: int = declare_json_key("held_out")
    kappa: float | None = declare_json_key("kappa")
    min_head_size: float = declare_json_key("least_pixels", default=0.0)
    kappa_lower_bound: float | None = declare_json_key("kappa_low", default=None)
    held_out_mean_score: float | None = declare_json_key("usual", default=None)
    inherited_grade_counts: list[int] | None = declare_json_key("earlier_counts", default=None)
    label_source: str | None = declare_json_key("label_source", default=None)
    uses_score_logit: bool = declare_json_key("stretch", default=False)

    @property
    def total_grade_counts(self) -> list[int]:
        """(grades,) the training examples of each grade, over this run and the earlier ones."""
        return list(map(int, np.add(self.grade_counts, self.inherited_grade_counts or 0)))

    @property
    def reference_score(self) -> float:
        """The item's typical score: `held_out_mean_score`, or else the mean training grade."""
        if self.held_out_mean_score is not None:
            return self.held_out_mean_score
        grade_sum = np.arange(len(self.grade_counts)) @ self.grade_counts
        return float(grade_sum / max(sum(self.grade_counts), 1))

    @property
    def withheld_reason(self) -> WithheldReason | None:
        """Why the model never grades this item; None if it does grade it."""
        if self.kappa is None:
            return WithheldReason(WithheldKind.NOT_VALIDATED)
        if self.kappa < MIN_KAPPA:
            return WithheldReason(WithheldKind.LOW_KAPPA, {"kappa": self.kappa})
        if self.kappa_lower_bound is not None and self.kappa_lower_bound <= 0:
            return WithheldReason(WithheldKind.INSIGNIFICANT_KAPPA, {"kappa": self.kappa})
        return None

    def add_grade_counts(self, counts: list[int]) -> ItemCalibration:
        """Return the calibration after another run, which had `counts` examples of each grade."""
        if not any(counts):
            return self
        return replace(
            self,
            grade_counts=counts,
            inherited_grade_counts=self.total_grade_counts,
            held_out_mean_score=self.reference_score,
        )

    def grade_scores(self, scores: FloatArray) -> FloatArray:
        """Return the grade of each of `scores`, in the same shape. NaN stays NaN."""
        return apply_thresholds(scores, np.array(self.thresholds))

    def compute_grade_probability(self, score: float, grade: float) -> float:
        """Return the probability of `grade` given `score`; NaN without held-out labels."""
        if np.isnan(score) or not self.held_out_count:
            return np.nan
        max_grade = len(self.thresholds)
        regressor = compute_score_logit(score, max_grade) if self.uses_score_logit else score
        probabilities = compute_softmax(np.array(self.slopes) * regressor + self.intercepts)
        return float(probabilities[int(grade)])
