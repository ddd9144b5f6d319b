"""Selecting, for one continued item, between its old weights and its new ones."""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np

from equinet.annotations.records import compute_new_data_weight
from equinet.evaluation import metrics
from equinet.evaluation.bootstrap import Estimate, Statistic
from equinet.evaluation.calibration import (
    calibrate_confidence,
    calibrate_item,
    grade_out_of_fold,
    interpolate_thresholds,
)
from equinet.evaluation.significance import compute_paired_significance
from equinet.geometry.arrays import BoolArray, FloatArray
from equinet.stage import MIN_VALIDATION_ROWS
from equinet.storage.history import TrainingChange, TrainingEffect
from equinet.storage.item_calibration import MIN_KAPPA, ItemCalibration
from equinet.storage.label_sources import get_weakest_source
from equinet.training.model_selection import select_by_one_standard_error

_HALF_WEIGHT_ANIMAL_COUNT = 10  # With this many, thresholds move half-way to the fitted ones.
_MIN_REFUTING_LABEL_COUNT = 10  # Of labels other than the majority grade.


class _Version(IntEnum):
    """The candidates, from the least changed to the most."""

    OLD = 0
    NEW_THRESHOLDS = 1
    NEW_WEIGHTS = 2


@dataclass(frozen=True)
class ItemLabels:
    """One item's reference grades.

    Attributes:
        grades: (records,) NaN where there is none.
        groups: (records,) each record's animal.
        source: The weakest `label_source` of the grades that the new weights were trained on.
        is_cross_validated: Whether the new scores of training records come from cross-validation.
    """

    name: str
    grades: FloatArray
    groups: list[str]
    max_grade: int
    source: str
    is_cross_validated: bool

    def calibrate_scores(
        self, scores: FloatArray, rounds_scores: bool, is_cross_validated: bool
    ) -> ItemCalibration:
        """Return `calibrate_item` of (records,) `scores`, which are NaN on unusable records."""
        return calibrate_item(
            scores, self.grades, self.groups, self.max_grade, rounds_scores, is_cross_validated
        )

    def build_kappa(self, predicted_grades: FloatArray, mask: BoolArray) -> Statistic:
        """Return the kappa of `predicted_grades`, which has one value per record in `mask`."""
        rows = metrics.build_confusion_rows(self.grades[mask], predicted_grades, self.max_grade + 1)
        return Statistic(rows, metrics.compute_quadratic_kappa)


class ItemResult(NamedTuple):
    """An item's calibration, and what the run says about it.

    Attributes:
        has_old_weights: Whether the item's weights must be restored to those of --init.
        gain: The kappa of the new weights minus that of the old item, if it could be measured.
    """

    calibration: ItemCalibration
    change: TrainingChange
    has_old_weights: bool = False
    gain: Estimate | None = None


@dataclass(frozen=True)
class ItemSelector:
    """Compares the old item, the old weights with new thresholds, and the new weights.

    Animals that the old scorer saw favor its weights, so they may take part in the selection. Only
    unseen animals can show that the selected version is reliable.

    Attributes:
        old_scores, new_scores: (records,) held-out scores of the old and the new weights.
        is_unseen: (records,) whether the old scorer has never seen the animal.
    """

    labels: ItemLabels
    old_calibration: ItemCalibration
    old_scores: FloatArray
    new_scores: FloatArray
    is_unseen: BoolArray

    def select_version(self, is_backbone_tuned: bool) -> ItemResult:
        """Return the selected version. A tuned backbone leaves only the new weights."""
        name, mask = self.labels.name, self._is_scored
        grades_by_version = (
            self.old_calibration.grade_scores(self.old_scores[mask]),
            self._grade_out_of_fold(self.old_scores),
            self._grade_out_of_fold(self.new_scores),
        )
        kappas = [self.labels.build_kappa(grades, mask) for grades in grades_by_version]
        selection = select_by_one_standard_error(kappas, self._groups)
        version = _Version(selection.selected_index if selection else _Version.OLD)
        version = _Version.NEW_WEIGHTS if is_backbone_tuned else version
        validation = self._validate_grades(grades_by_version[version], version)
        calibration = self.old_calibration.add_grade_counts(validation.grade_counts)
        if not selection:
            detail = "" if mask.any() else "no labels to learn from"
            change = TrainingChange(name, TrainingEffect.RETAINED_UNTESTED, detail)
            return ItemResult(calibration, change, has_old_weights=True)

        detail = f"kappa {selection.metric_values[_Version.OLD]:.2f}"
        effect = TrainingEffect.RETAINED_NO_GAIN
        if version is not _Version.OLD:
            calibration = self._refit_calibration(calibration, version, validation)
            detail += f" to {selection.metric_values[version]:.2f}"
            effect = self._classify_gain(kappas, version)
        change = TrainingChange(name, effect, detail)
        # The old validation result stands, unless these labels confirm the item or refute it.
        if not validation.withheld_reason or _is_refuted(validation):
            calibration = replace(
                calibration,
                kappa=validation.kappa,
                kappa_lower_bound=validation.kappa_lower_bound,
                held_out_count=validation.held_out_count,
            )
            if validation.withheld_reason:
                change = describe_withheld_item(name, validation)
        return ItemResult(calibration, change, version is not _Version.NEW_WEIGHTS, selection.gain)

    @cached_property
    def _is_scored(self) -> BoolArray:
        """(records,) whether a record has a label and both scores."""
        return np.isfinite(self.labels.grades + self.old_scores + self.new_scores)

    @cached_property
    def _groups(self) -> list[str]:
        return list(compress(self.labels.groups, self._is_scored))

    @cached_property
    def _is_used_for_thresholds(self) -> BoolArray:
        """(records,) whether a record's label is new to the old scorer; all False if too few are.

        On labels that it was trained on, its scores are too good to represent other animals. If its
        kappa on seen animals is below its validation kappa, they were graded by another standard.
        """
        is_seen, old_kappa = self._is_scored & ~self.is_unseen, self.old_calibration.kappa
        seen_grades = self.old_calibration.grade_scores(self.old_scores[is_seen])
        seen_kappa = self.labels.build_kappa(seen_grades, is_seen)
        is_regraded = (
            old_kappa is not None and seen_kappa.reduce(seen_kappa.rows.sum(axis=0)) < old_kappa
        )
        is_new = self._is_scored if is_regraded else self._is_scored & self.is_unseen
        return is_new if is_new.sum() >= MIN_VALIDATION_ROWS else np.zeros_like(is_new)

    def _fit_thresholds(self, scores: FloatArray, subset: BoolArray | bool = True) -> FloatArray:
        """Move the old thresholds towards those that fit `subset` of the scored records."""
        old_thresholds, mask = self.old_calibration.thresholds, self._is_scored
        is_used = self._is_used_for_thresholds[mask] & subset
        if not is_used.any():
            return np.array(old_thresholds)
        groups = list(compress(self.labels.groups, self._is_used_for_thresholds))
        weight = compute_new_data_weight(groups, _HALF_WEIGHT_ANIMAL_COUNT)
        grades = self.labels.grades[mask][is_used]
        return interpolate_thresholds(old_thresholds, scores[mask][is_used], grades, weight)

    def _grade_out_of_fold(self, scores: FloatArray) -> FloatArray:
        return grade_out_of_fold(
            scores[self._is_scored],
            self._groups,
            lambda subset: self._fit_thresholds(scores, subset),
        )

    def _is_cross_validated(self, version: _Version) -> bool:
        return version is _Version.NEW_WEIGHTS and self.labels.is_cross_validated

    def _validate_grades(self, scored_grades: FloatArray, version: _Version) -> ItemCalibration:
        """Measure the kappa of the grades that `version` gives, on the unseen animals."""
        grades = np.full(len(self.is_unseen), np.nan)
        grades[self._is_scored] = scored_grades
        unseen_grades = np.where(self.is_unseen, grades, np.nan)
        return self.labels.calibrate_scores(unseen_grades, True, self._is_cross_validated(version))

    def _refit_calibration(
        self, calibration: ItemCalibration, version: _Version, validation: ItemCalibration
    ) -> ItemCalibration:
        """Return `calibration` with the thresholds, confidences and label source of `version`."""
        has_new_weights, mask = version is _Version.NEW_WEIGHTS, self._is_used_for_thresholds
        if mask.any():
            scores = self.new_scores if has_new_weights else self.old_scores
            thresholds, grades = self._fit_thresholds(scores), self.labels.grades[mask]
            calibration = calibrate_confidence(calibration, thresholds, scores[mask], grades)
        # New labels become the sole source only of weights that they trained and validated.
        sources, old_source = [self.labels.source], self.old_calibration.label_source
        if old_source and (validation.withheld_reason or not has_new_weights):
            sources.append(old_source)
        return replace(calibration, label_source=get_weakest_source(sources))

    def _classify_gain(self, kappas: list[Statistic], version: _Version) -> TrainingEffect:
        significance = compute_paired_significance(
            kappas[_Version.OLD],
            kappas[version],
            self._groups,
            cross_validated=self._is_cross_validated(version),
        )
        is_significant = significance.sign > 0
        if version is _Version.NEW_WEIGHTS:
            return (
                TrainingEffect.IMPROVED if is_significant else TrainingEffect.NO_SIGNIFICANT_CHANGE
            )
        return TrainingEffect.IMPROVED_BY_THRESHOLDS if is_significant else TrainingEffect.REPLACED


def describe_withheld_item(name: str, calibration: ItemCalibration) -> TrainingChange:
    """Return why the item `name` failed validation."""
    if not any(calibration.grade_counts):
        detail = "no labels"
    elif calibration.kappa is None:
        detail = "too few labels, or all of one grade"
    elif calibration.kappa >= MIN_KAPPA:
        detail = f"kappa {calibration.kappa:.2f}, which may be chance"
    else:
        detail = f"kappa {calibration.kappa:.2f}"
    return TrainingChange(name, TrainingEffect.WITHHELD, detail)


def _is_refuted(validation: ItemCalibration) -> bool:
    """Return whether enough labels show that the item's kappa is below `MIN_KAPPA`."""
    if validation.kappa is None or validation.kappa_lower_bound is None:
        return False
    upper_bound = 2 * validation.kappa - validation.kappa_lower_bound
    minority_count = sum(validation.grade_counts) - max(validation.grade_counts)
    return upper_bound < MIN_KAPPA and minority_count >= _MIN_REFUTING_LABEL_COUNT
