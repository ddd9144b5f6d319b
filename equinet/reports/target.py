"""Report the results for a `--target` column as sentences and ROC curves."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from equinet.evaluation.evaluator import ALL_SUBSET, Evaluation
from equinet.evaluation.significance import Significance
from equinet.evaluation.target import compute_auc_significance, compute_roc_curve
from equinet.reports.metric_tables import TARGET_AGGREGATION_LABELS, TARGET_CLASSIFIER_LABELS
from equinet.reports.verdict import format_with_interval


@dataclass(frozen=True)
class RocCurve:
    """One classifier's curve in a ROC plot.

    Attributes:
        label: The legend entry.
        css_class: A class of plots.css.
        points: (points, 2) false-positive and true-positive rates.
    """

    label: str
    css_class: str
    points: list[list[float]]


def summarize_target_results(evaluation: Evaluation) -> list[str]:
    """Return one paragraph on the target and its control, or [] if no target was evaluated."""
    sentences = list(_describe_target(evaluation))
    return [" ".join(sentences)] if sentences else []


def _describe_target(evaluation: Evaluation) -> Iterator[str]:
    calibration = evaluation.model_directory.target_calibration
    if not calibration or not (auc := evaluation.metrics[ALL_SUBSET].get("target.auc")):
        return
    significance = _compute_classifier_significance(evaluation, "target")
    is_significant = significance.sign > 0
    yield (
        f"{calibration.target} {_describe_significance(significance)}: "
        f"AUC {format_with_interval(auc)} on {auc.n} photos, where 0.5 is chance."
    )
    # Species are tested only if the pooled result is significant, to limit multiple comparisons.
    if is_significant and len(evaluation.species_subsets) > 1:
        yield from _describe_each_species(evaluation)
    yield from _describe_control(evaluation, is_significant)
    yield "This is a research result on your labels, and no diagnosis."


def _describe_each_species(evaluation: Evaluation) -> Iterator[str]:
    for species, subset in evaluation.species_subsets.items():
        if auc := evaluation.metrics[subset].get("target.auc"):
            significance = _compute_classifier_significance(evaluation, "target", subset)
            yield (
                f"For {species} alone, it {_describe_significance(significance)}: "
                f"AUC {format_with_interval(auc)}."
            )


def _describe_control(evaluation: Evaluation, is_face_significant: bool) -> Iterator[str]:
    auc = evaluation.metrics[ALL_SUBSET].get("control.auc")
    if not auc:
        return
    yield f"With the head blanked out, the same classifier reaches {format_with_interval(auc)}."
    is_control_significant = _compute_classifier_significance(evaluation, "control").sign > 0
    statistics = evaluation.statistics
    face_gain = evaluation.compute_significance(statistics["control.auc"], statistics["target.auc"])
    if (is_face_significant or is_control_significant) and face_gain.sign <= 0:
        yield (
            "The face is not clearly better than that, so the model may be reading the "
            "stall, the light or the camera, and not the animal."
        )
    elif is_control_significant:
        yield "The face does better, but the surroundings also give the condition away."


def _compute_classifier_significance(
    evaluation: Evaluation, classifier: str, subset: str = ALL_SUBSET
) -> Significance:
    """Test the per-image AUC of `classifier`, which is "target" or "control", against 0.5."""
    statistic = evaluation.statistics[f"{classifier}.auc"]
    row_indices = np.flatnonzero(statistic.row_mask & evaluation.subsets[subset])
    _, labels, ranks = np.nonzero(statistic.rows[row_indices])
    groups = [evaluation.groups[index] for index in row_indices]
    return compute_auc_significance(
        labels.astype(float), ranks.astype(float), groups, evaluation.is_cross_validated
    )


def _describe_significance(significance: Significance) -> str:
    if significance.sign > 0:
        return "can be told from the face"
    if significance.is_underpowered:
        return f"was tested on too few animals to tell ({significance.animal_count})"
    return "may be no better than chance"


def build_roc_curves(evaluation: Evaluation) -> dict[str, list[RocCurve]]:
    """Return the curves of the face classifier and the control, by the title of their plot."""
    metrics = evaluation.metrics[ALL_SUBSET]
    curves_by_title: dict[str, list[RocCurve]] = {}
    for suffix, title in TARGET_AGGREGATION_LABELS.items():
        if f"target{suffix}.auc" not in metrics:
            continue
        curves_by_title[title] = []
        for classifier, label in TARGET_CLASSIFIER_LABELS.items():
            metric_name = f"{classifier}{suffix}.auc"
            if auc := metrics.get(metric_name):
                points = compute_roc_curve(evaluation.statistics[metric_name]).tolist()
                curve = RocCurve(f"{label}: AUC {auc.value:.2f}", classifier, points)
                curves_by_title[title].append(curve)
    return curves_by_title
