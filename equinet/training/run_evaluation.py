"""Evaluating a run's models, and that of --init, on the test animals."""

import logging
from collections.abc import Sequence

from equinet.annotations.records import LabelSet, Stage, ValidationIssue
from equinet.evaluation.comparison import exclude_init_predictions
from equinet.evaluation.evaluator import (
    Evaluation,
    NothingToEvaluateError,
    evaluate_pipeline,
    merge_fold_evaluations,
)
from equinet.models.runtime import Runtime
from equinet.pipeline.matching import build_unmatched_issue
from equinet.pipeline.pipeline import Pipeline
from equinet.storage.model_directory import ModelDirectory

log = logging.getLogger(__name__)

type ModelTest = tuple[ModelDirectory, LabelSet]
"""A model, and the labels on whose test records it is evaluated."""


def evaluate_run(
    tests: Sequence[ModelTest], init: ModelDirectory | None, runtime: Runtime
) -> tuple[Evaluation | None, Evaluation | None]:
    """Return the evaluation of the run and that of `init`; None where no record can be scored.

    Args:
        tests: One for each fold, or a single one. Their results are pooled.
    """
    evaluation = _evaluate_tests(tests, runtime, "the model is trained, but")
    if not evaluation or not init:
        return evaluation, None
    init_tests = [(init, labels) for _, labels in tests]
    if init_evaluation := _evaluate_tests(init_tests, runtime, "for --init"):
        evaluation = exclude_init_predictions(init_evaluation, evaluation)
    return evaluation, init_evaluation


def list_undetected_records(evaluation: Evaluation) -> list[ValidationIssue]:
    """Return an issue for each test record that has no box and was matched to no head."""
    return [
        build_unmatched_issue(outcome.record, outcome.detection_count)
        for outcome in evaluation.outcomes
        if not outcome.head_prediction and not outcome.record.has_labels_for(Stage.DETECTOR)
    ]


def _evaluate_tests(
    tests: Sequence[ModelTest], runtime: Runtime, warning_prefix: str
) -> Evaluation | None:
    is_cross_validation, evaluations = len(tests) > 1, []
    for fold_number, (model, labels) in enumerate(tests, start=1):
        try:
            evaluation = evaluate_pipeline(Pipeline(model, runtime), labels)
        except NothingToEvaluateError as error:
            log.warning("%s there is %s", warning_prefix, error)
            continue
        evaluations.append(
            evaluation.assign_fold(fold_number) if is_cross_validation else evaluation
        )
    if not evaluations:
        return None
    return merge_fold_evaluations(evaluations) if is_cross_validation else evaluations[0]
