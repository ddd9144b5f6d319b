"""Summarize an evaluation's metrics and significance tests as sentences."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from equinet.evaluation.baseline import BaselineComparison, BaselineVerdict, compare_with_baseline
from equinet.evaluation.bootstrap import Estimate
from equinet.evaluation.comparison import ComparisonResult
from equinet.evaluation.evaluator import ALL_SUBSET, Evaluation
from equinet.evaluation.significance import MIN_ANIMAL_COUNT, Significance

# By display label: the metric's name, and 1 if higher is better or -1 if lower is.
_COMPARED_METRICS = {
    "grade kappa": ("grades.kappa", 1),
    "heads found": ("detection.recall", 1),
    "false detections": ("detection.false_heads", -1),
    "pose F1": ("pose.f1", 1),
    "landmark error": ("landmarks.error", -1),
}
_TOO_FEW_ANIMALS = "too few animals to tell"
# By the sign of a significant improvement, 0 if there is none, or None for an underpowered test.
_DIFFERENCE_PHRASES = {
    1: "is better in",
    -1: "is worse in",
    0: "shows no clear difference in",
    None: f"has {_TOO_FEW_ANIMALS} in",
}
_RATER_COMPARISON_PHRASES = {1: "more than", -1: "less than", 0: "not clearly more or less than"}


def summarize_evaluation(evaluation: Evaluation) -> list[str]:
    """Return paragraphs in order of importance.

    Each species has its own, since pooled metrics could hide a failure on one of them.
    """
    subsets = evaluation.species_subsets
    comparisons = {
        species: compare_with_baseline(evaluation, subset) for species, subset in subsets.items()
    }
    paragraphs = [_summarize_baseline_comparisons(comparisons)]
    for species, subset in subsets.items():
        metrics = evaluation.metrics[subset]
        baseline_sentences = list(_describe_baseline_comparisons(comparisons[species], metrics))
        metric_sentences = [
            *_describe_grade_metrics(metrics),
            *_describe_rater_comparison(evaluation, subset),
            *_describe_localization_metrics(metrics),
        ]
        for sentences in (baseline_sentences, metric_sentences):
            if text := " ".join(sentences):
                paragraphs.append(f"{species.capitalize()}. {text}" if species else text)
    if false_positive_rate := evaluation.metrics[ALL_SUBSET].get("detection.false_heads"):
        paragraphs.append(
            f"It saw a head in {_format_as_count(false_positive_rate)} photos without one."
        )
    return [paragraph for paragraph in paragraphs if paragraph]


def describe_changes(
    model_name: str, reference_name: str, comparisons: Mapping[str, ComparisonResult]
) -> list[str]:
    """Describe the differences between a model and a reference model.

    Args:
        model_name: The subject of the sentences.
        reference_name: The name of the model that it is compared with.
        comparisons: The model's result, under `ALL_SUBSET` and under the name of each species.

    Returns:
        A sentence for each key of `comparisons`.
    """
    sentences = []
    for species, comparison in comparisons.items():
        if species == ALL_SUBSET:
            subject = f"{model_name}, compared with {reference_name},"
        else:
            subject = f"For {species}, it"
        sentences.append(f"{subject} {_describe_differences(comparison.significance)}.")
    return sentences


def format_with_interval(estimate: Estimate) -> str:
    """Return `estimate` with two decimals, as in `0.50 (0.31 to 0.68)`."""
    interval = "" if estimate.low is None else f" ({estimate.low:.2f} to {estimate.high:.2f})"
    return f"{estimate.value:.2f}{interval}"


def _format_as_count(rate: Estimate) -> str:
    """Return a fraction of rows as in `3 of 20`."""
    return f"{rate.value * rate.n:.0f} of {rate.n}"


def _describe_differences(significance_by_metric: Mapping[str, Significance]) -> str:
    differences_by_sign = defaultdict(list)
    for label, (name, direction) in _COMPARED_METRICS.items():
        if significance := significance_by_metric.get(name):
            sign = None if significance.is_underpowered else direction * significance.sign
            difference = significance.estimate + 0  # Turns -0.0 into 0.0.
            differences_by_sign[sign].append(f"{label} ({difference:+.3f})")
    clauses = [
        f"{phrase} {', '.join(differences_by_sign[sign])}"
        for sign, phrase in _DIFFERENCE_PHRASES.items()
        if differences_by_sign[sign]
    ]
    return "; it ".join(clauses) or "has no labels in common with it"


def _summarize_baseline_comparisons(
    comparisons_by_species: Mapping[str, Sequence[BaselineComparison]],
) -> str:
    """Return a sentence that counts the items on which the model beats the baseline, or ""."""
    count_phrases = []
    for species, comparisons in comparisons_by_species.items():
        if comparisons:
            verdicts = [comparison.verdict for comparison in comparisons]
            better_count = verdicts.count(BaselineVerdict.BETTER)
            suffix = f" ({species})" if len(comparisons_by_species) > 1 else ""
            count_phrases.append(f"{better_count} of {len(comparisons)} items{suffix}")
    if not count_phrases:
        return ""
    return (
        f"On {' and '.join(count_phrases)}, the model is clearly right more often than always "
        "giving the most frequent grade of these labels."
    )


def _describe_baseline_comparisons(
    comparisons: Sequence[BaselineComparison], metrics: Mapping[str, Estimate]
) -> Iterator[str]:
    def describe_item(comparison: BaselineComparison) -> str:
        item = comparison.item
        accuracy = metrics[f"ungated.{item.name}.micro_f1"].value
        baseline_accuracy = metrics[f"majority.{item.name}.micro_f1"].value
        return (
            f"{item.title} ({accuracy:.0%} against {baseline_accuracy:.0%} for always "
            f"{comparison.majority_grade})"
        )

    for verdict in BaselineVerdict:
        if descriptions := [describe_item(c) for c in comparisons if c.verdict is verdict]:
            yield f"{verdict.capitalize()}: {', '.join(descriptions)}."
    if titles := [c.item.title for c in comparisons if c.significance.is_underpowered]:
        scope = "" if len(titles) == len(comparisons) else f" for {', '.join(titles)}"
        yield f"There are {_TOO_FEW_ANIMALS}{scope}: that takes at least {MIN_ANIMAL_COUNT}."


def _describe_grade_metrics(metrics: Mapping[str, Estimate]) -> Iterator[str]:
    if kappa := metrics.get("grades.kappa"):
        yield (
            f"Its mean kappa on {kappa.n} heads is {format_with_interval(kappa)}, where 1 is full "
            "agreement with the labels, and always giving one grade gets 0."
        )
    if coverage := metrics.get("grades.coverage"):
        yield f"It graded {coverage.value:.0%} of the labelled items, and left the rest empty."


def _describe_rater_comparison(evaluation: Evaluation, subset: str) -> Iterator[str]:
    metrics, statistics = evaluation.metrics[subset], evaluation.statistics
    rater_kappa, model_kappa = metrics.get("raters.kappa"), metrics.get("with_raters.kappa")
    if not rater_kappa or not model_kappa:
        return
    significance = evaluation.compute_significance(
        statistics["raters.kappa"], statistics["with_raters.kappa"], subset
    )
    caveat = f", with {_TOO_FEW_ANIMALS}" if significance.is_underpowered else ""
    yield (
        f"It agrees with a rater {_RATER_COMPARISON_PHRASES[significance.sign]} the raters agree "
        f"with each other: kappa {model_kappa.value:.2f} against {rater_kappa.value:.2f}, on "
        f"{rater_kappa.n} heads{caveat}."
    )


def _describe_localization_metrics(metrics: Mapping[str, Estimate]) -> Iterator[str]:
    """Yield a sentence each for the detector, the pose classifier and the landmarks."""
    if detection_recall := metrics.get("detection.recall"):
        yield f"It found {_format_as_count(detection_recall)} heads."
    if pose_recall := metrics.get("pose.recall"):
        yield f"It gave the labelled pose to {_format_as_count(pose_recall)} heads."
    if error := metrics.get("landmarks.error"):
        yield f"Its landmarks are off by {error.value:.1%} of the distance from eye to nostril."
