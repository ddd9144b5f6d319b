"""Paired comparison of models that were evaluated on one dataset, on their common labels."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from equinet.annotations.records import Stage
from equinet.evaluation.bootstrap import Estimate, PairedEstimate, Statistic
from equinet.evaluation.evaluator import ALL_SUBSET, Evaluation
from equinet.evaluation.outcomes import RecordOutcome
from equinet.evaluation.significance import Significance, compute_paired_significance

TESTED_METRICS = (
    "grades.kappa",
    "detection.recall",
    "detection.false_heads",
    "pose.f1",
    "landmarks.error",
)
"""The metrics whose differences get a significance test."""


@dataclass(frozen=True)
class ComparisonResult:
    """One model's result in a comparison. Each attribute is keyed by metric name.

    Attributes:
        metrics: The model's metrics on the common labels.
        differences: Its paired differences from the first model. Empty for the first model.
        significance: The tests of the differences in `TESTED_METRICS`.
    """

    metrics: dict[str, Estimate] = field(default_factory=dict)
    differences: dict[str, Estimate] = field(default_factory=dict)
    significance: dict[str, Significance] = field(default_factory=dict)


def compare_evaluations(evaluations: Sequence[Evaluation]) -> list[ComparisonResult]:
    """Return a result for each of `evaluations`, of which the first is the reference.

    Each metric is computed on the same rows, items and points for every model that has it.
    """
    aligned_evaluations = _restrict_to_common_labels(evaluations)
    if not aligned_evaluations:
        return [ComparisonResult() for _ in evaluations]
    return _compare_subset(aligned_evaluations, ALL_SUBSET)


def compare_by_species(evaluations: Sequence[Evaluation]) -> list[dict[str, ComparisonResult]]:
    """Like `compare_evaluations`, keyed by `ALL_SUBSET` and, if there are several, by species."""
    aligned_evaluations = _restrict_to_common_labels(evaluations)
    if not aligned_evaluations:
        return [{ALL_SUBSET: ComparisonResult()} for _ in evaluations]
    subsets = {ALL_SUBSET: ALL_SUBSET}
    if len(species_subsets := aligned_evaluations[0].species_subsets) > 1:
        subsets |= species_subsets
    results = {key: _compare_subset(aligned_evaluations, subset) for key, subset in subsets.items()}
    return [
        {key: results[key][model_index] for key in subsets}
        for model_index in range(len(evaluations))
    ]


def compute_paired_estimates(first: Evaluation, second: Evaluation) -> dict[str, PairedEstimate]:
    """Return a paired estimate for each metric that both evaluations have, by metric name."""
    return build_paired_estimates(*compare_evaluations([first, second]))


def build_paired_estimates(
    first: ComparisonResult, second: ComparisonResult
) -> dict[str, PairedEstimate]:
    """Pair the metrics of the reference model, `first`, with those of `second`, by metric name."""
    return {
        name: PairedEstimate(first.metrics[name], second.metrics[name], difference)
        for name, difference in second.differences.items()
    }


def exclude_init_predictions(
    init_evaluation: Evaluation, tuned_evaluation: Evaluation
) -> Evaluation:
    """Return `tuned_evaluation` without the labels that are predictions of the `--init` model.

    Only that model's evaluation can tell which of its predicted points were never corrected.
    """
    self_labelled_outcomes = {
        outcome.record.source_location: outcome
        for outcome in init_evaluation.outcomes
        if outcome.self_labelled_stages
    }
    if not self_labelled_outcomes:
        return tuned_evaluation

    def exclude_labels(outcome: RecordOutcome) -> RecordOutcome:
        init_outcome = self_labelled_outcomes.get(outcome.record.source_location)
        if init_outcome is None:
            return outcome
        outcome = replace(outcome, excluded_point_mask=init_outcome.excluded_point_mask)
        return outcome.exclude_self_labelled_stages(init_outcome.self_labelled_stages)

    return replace(tuned_evaluation, outcomes=list(map(exclude_labels, tuned_evaluation.outcomes)))


def _compare_subset(evaluations: Sequence[Evaluation], subset: str) -> list[ComparisonResult]:
    """Compare `evaluations`, which have the same rows, on the rows of `subset`."""
    reference = evaluations[0]
    results = [ComparisonResult() for _ in evaluations]
    for name in dict.fromkeys(name for evaluation in evaluations for name in evaluation.statistics):
        statistics = {
            model_index: statistic
            for model_index, evaluation in enumerate(evaluations)
            if (statistic := evaluation.statistics.get(name)) and statistic.row_mask.any()
        }
        row_masks = [statistic.row_mask for statistic in statistics.values()]
        row_mask = np.all([reference.subsets[subset], *row_masks], axis=0)
        for model_index, statistic in statistics.items():
            evaluation, result = evaluations[model_index], results[model_index]
            if estimate := reference.bootstrap.estimate_metric(statistic, row_mask):
                result.metrics[name] = estimate
            if model_index == 0 or 0 not in statistics:
                continue
            pair = reference.bootstrap.estimate_difference(statistics[0], statistic, row_mask)
            if pair is None:
                continue
            result.differences[name] = pair.difference
            if name in TESTED_METRICS:
                first, second = _align_statistics(reference, evaluation, name)
                result.significance[name] = compute_paired_significance(
                    first, second, reference.groups, row_mask, evaluation.is_cross_validated
                )
    return results


def _align_statistics(first: Evaluation, second: Evaluation, name: str) -> list[Statistic]:
    """Return the statistic `name` of both, with rows of one shape even if their scales differ."""
    statistics = [evaluation.statistics[name] for evaluation in (first, second)]
    if name != "grades.kappa":
        return statistics
    scales = first.model_directory.scale, second.model_directory.scale
    common_items = [item for item in scales[0].item_names if item in scales[1].item_names]
    max_grade = max(scale.max_grade for scale in scales)
    aligned_statistics = []
    for statistic, scale in zip(statistics, scales, strict=True):
        confusions = statistic.rows[:, [scale.item_names.index(item) for item in common_items]]
        padding = (0, max_grade - scale.max_grade)
        rows = np.pad(confusions, [(0, 0), (0, 0), padding, padding])
        aligned_statistics.append(Statistic(rows, statistic.reduce))
    return aligned_statistics


def _restrict_to_common_labels(evaluations: Sequence[Evaluation]) -> list[Evaluation]:
    """Drop the rows, items and points that any evaluation lacks. Return [] if no row remains."""
    outcomes_by_location = [
        {outcome.record.source_location: outcome for outcome in evaluation.outcomes}
        for evaluation in evaluations
    ]
    common_rows = [
        _restrict_to_common_points(
            [outcomes[location] for outcomes in outcomes_by_location], evaluations
        )
        for location in outcomes_by_location[0]
        if all(location in outcomes for outcomes in outcomes_by_location)
    ]
    if not common_rows:
        return []
    evaluated_scales = [
        evaluation.model_directory.scale
        for evaluation in evaluations
        if any(Stage.PAIN in outcome.evaluated_stages for outcome in evaluation.outcomes)
    ]
    aligned_evaluations = []
    for model_index, evaluation in enumerate(evaluations):
        item_mask = [
            all(name in scale.item_names for scale in evaluated_scales)
            for name in evaluation.model_directory.scale.item_names
        ]
        outcomes = [_mask_labelled_grades(row[model_index], item_mask) for row in common_rows]
        aligned_evaluations.append(replace(evaluation, outcomes=outcomes))
    return aligned_evaluations


def _restrict_to_common_points(
    outcomes: list[RecordOutcome], evaluations: Sequence[Evaluation]
) -> list[RecordOutcome]:
    """Exclude the points that any model excludes. `outcomes` has each model's outcome of a row."""
    excluded_masks = {}
    for outcome, evaluation in zip(outcomes, evaluations, strict=True):
        distances = outcome.compute_landmark_distances(evaluation.model_directory.scheme)
        if np.isfinite(distances.point_errors_px).any():
            excluded_masks[outcome] = np.isnan(distances.point_errors_px)
    union_mask = np.any(list(excluded_masks.values()), axis=0)
    return [
        replace(outcome, excluded_point_mask=union_mask) if outcome in excluded_masks else outcome
        for outcome in outcomes
    ]


def _mask_labelled_grades(outcome: RecordOutcome, item_mask: list[bool]) -> RecordOutcome:
    """Return `outcome` with NaN labels for the items where `item_mask` is False."""
    head = outcome.record.head
    if head.grades is None or all(item_mask):
        return outcome
    head = replace(head, grades=np.where(item_mask, head.grades, np.nan))
    return replace(outcome, record=replace(outcome.record, head=head))
