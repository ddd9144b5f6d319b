"""Calibrating a fitted scorer item by item, on the scores of held-out animals."""

from dataclasses import replace
from itertools import compress
from statistics import fmean
from typing import NamedTuple

import numpy as np

from equinet.annotations.records import Record, Split
from equinet.evaluation.bootstrap import Estimate
from equinet.geometry.arrays import FloatArray
from equinet.pipeline.grading import Grader
from equinet.stage import Scorer
from equinet.storage.history import TrainingChange, TrainingEffect
from equinet.storage.label_sources import get_weakest_source
from equinet.storage.model_directory import ModelDirectory
from equinet.storage.provenance import Provenance
from equinet.training.item_selection import (
    ItemLabels,
    ItemResult,
    ItemSelector,
    describe_withheld_item,
)


class CalibrationResult(NamedTuple):
    """The result of `calibrate_scorer`.

    Attributes:
        changes: What happened to each item.
        is_harmful: Whether a tuned backbone, which serves all the items, must be rejected.
    """

    grader: Grader
    changes: list[TrainingChange]
    is_harmful: bool


def calibrate_scorer(
    scorer: Scorer, records: list[Record], base: ModelDirectory, inherited_provenance: Provenance
) -> CalibrationResult:
    """Fit each item's thresholds, and restore the weights of continued items that did not improve.

    Args:
        scorer: Just fitted on `records`.
        base: The model whose scorer it may have continued.
        inherited_provenance: What the weights that it started from have seen.
    """
    transfer = scorer.fit_result.item_transfer
    # Grades that equinet predicted show neither how good a scorer is, nor how common a grade is.
    is_predicted = np.array([record.has_predicted_grades for record in records])[:, None]
    scores = _mask_rows(get_held_out_scores(scorer, len(records)), is_predicted)
    all_grades = np.array([record.head.grades for record in records])
    has_reference = np.isfinite(_mask_rows(all_grades, is_predicted)).any(axis=0)
    all_labels = _build_item_labels(
        scorer, records, _mask_rows(all_grades, is_predicted & has_reference)
    )
    is_unseen = ~inherited_provenance.compute_seen_mask(records)

    results = []
    for index, labels in enumerate(all_labels):
        if transfer and index in transfer.source_indices:
            old_name = base.scale.item_names[transfer.source_indices[index]]
            old_scores = _mask_rows(transfer.initial_scores, is_predicted)[:, index]
            selector = ItemSelector(
                labels, base.item_calibrations[old_name], old_scores, scores[:, index], is_unseen
            )
            results.append(selector.select_version(transfer.is_backbone_tuned))
        else:
            is_usable = scorer.fit_result.has_independent_heads | is_unseen
            item_scores = np.where(is_usable, scores[:, index], np.nan)
            results.append(_calibrate_new_item(labels, item_scores, scorer.rounds_scores))

    is_harmful = False
    if transfer and transfer.is_backbone_tuned:
        is_every_item_tested = has_reference[list(transfer.source_indices)].all()
        gains = [result.gain for result in results if result.gain]
        is_harmful = not is_every_item_tested or _is_loss(gains)
    elif transfer:
        transfer.restore_items([i for i, result in enumerate(results) if result.has_old_weights])
    grader = Grader(scorer.scheme, scorer.scale, tuple(result.calibration for result in results))
    return CalibrationResult(grader, [result.change for result in results], is_harmful)


def get_held_out_scores(scorer: Scorer, record_count: int) -> FloatArray:
    """Return (records, items) `FitResult.held_out_scores`; all NaN if `fit` reported none."""
    scores = scorer.fit_result.held_out_scores
    return np.full((record_count, len(scorer.scale.items)), np.nan) if scores is None else scores


def _mask_rows(values: FloatArray, mask: np.ndarray) -> FloatArray:
    return np.where(mask, np.nan, values)


def _build_item_labels(
    scorer: Scorer, records: list[Record], grades: FloatArray
) -> list[ItemLabels]:
    """`grades` are the (records, items) reference grades."""
    groups = [record.group for record in records]
    is_training = np.array([record.split is Split.TRAIN for record in records])
    training_scores = get_held_out_scores(scorer, len(records))[is_training]
    is_cross_validated = bool(np.isfinite(training_scores).any())
    # Predicted grades validate nothing, but the weights are still learnt from them.
    is_labelled = np.isfinite(np.array([record.head.grades for record in records], dtype=float))
    return [
        ItemLabels(
            name,
            grades[:, index],
            groups,
            scorer.scale.max_grade,
            get_weakest_source(r.label_source for r in compress(records, is_labelled[:, index])),
            is_cross_validated,
        )
        for index, name in enumerate(scorer.scale.item_names)
    ]


def _calibrate_new_item(labels: ItemLabels, scores: FloatArray, rounds_scores: bool) -> ItemResult:
    calibration = labels.calibrate_scores(scores, rounds_scores, labels.is_cross_validated)
    calibration = replace(calibration, label_source=labels.source)
    if calibration.withheld_reason:
        return ItemResult(calibration, describe_withheld_item(labels.name, calibration))
    detail = f"kappa {calibration.kappa:.2f}"
    return ItemResult(calibration, TrainingChange(labels.name, TrainingEffect.LEARNED, detail))


def _is_loss(gains: list[Estimate]) -> bool:
    """Return False only if kappa does not fall on average, and clearly falls for no item."""
    if not gains:
        return True
    return fmean(gain.value for gain in gains) < 0 or any((gain.high or 0) < 0 for gain in gains)
