"""The bar chart of each item's accuracy, beside the majority-class baseline and the raters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from equinet.anatomy.scale import Item, Scale
from equinet.evaluation.baseline import BaselineVerdict, compare_with_baseline
from equinet.evaluation.bootstrap import Estimate
from equinet.evaluation.comparison import ComparisonResult
from equinet.evaluation.evaluator import ALL_SUBSET, Evaluation


@dataclass(frozen=True)
class Bar:
    """One bar. `css_class` is a class of evaluation.css and of plots.css."""

    label: str
    css_class: str
    accuracy: Estimate


@dataclass(frozen=True)
class BarGroup:
    """The bars of one item and species. A comparison of models has no `baseline_result`."""

    title: str
    bars: list[Bar]
    baseline_result: BaselineVerdict | None = None


class _Series(NamedTuple):
    """A bar of each group, which shows the metric `<metric_prefix>.<item>.micro_f1`."""

    label: str
    css_class: str
    metric_prefix: str


_MODEL_SERIES = _Series("the model", "model", "ungated")
_BASELINE_SERIES = _Series("always giving the most frequent grade", "majority", "majority")
_RATER_SERIES = _Series("one rater against another", "raters", "raters")
_MODEL_RATER_SERIES = _Series("the model against one rater", "with-raters", "with_raters")


def build_accuracy_plot(evaluation: Evaluation) -> list[BarGroup]:
    """Return a group of bars for each labelled item and species, ordered by item."""
    subsets = evaluation.species_subsets
    groups_by_item: dict[str, list[BarGroup]] = {
        name: [] for name in evaluation.model_directory.scale.item_names
    }
    for species, subset in subsets.items():
        for comparison in compare_with_baseline(evaluation, subset):
            item = comparison.item
            baseline_series = _BASELINE_SERIES._replace(
                label=f"always {comparison.majority_grade}, the most frequent grade"
            )
            series = _MODEL_SERIES, baseline_series, _RATER_SERIES, _MODEL_RATER_SERIES
            bars = _build_bars(item, evaluation.metrics[subset], series)
            title = f"{item.title}, {species}" if len(subsets) > 1 else item.title
            groups_by_item[item.name].append(BarGroup(title, bars, comparison.verdict))
    return [group for groups in groups_by_item.values() for group in groups]


def build_comparison_plot(
    results_by_model: Mapping[str, Mapping[str, ComparisonResult]], scale: Scale
) -> list[BarGroup]:
    """Return a group of bars for each item of `scale` and species, with a bar for each model.

    Args:
        results_by_model: Each model's result of `compare_by_species`, by model name.
        scale: The scale of the first model.
    """
    reference_results = next(iter(results_by_model.values()))
    species_keys = [key for key in reference_results if key != ALL_SUBSET] or [ALL_SUBSET]
    groups = []
    for item, species in product(scale.items, species_keys):
        bars = []
        for model_name, results in results_by_model.items():
            model_series = _MODEL_SERIES._replace(label=model_name)
            bars += _build_bars(item, results[species].metrics, [model_series])
        if bars:
            reference_metrics = reference_results[species].metrics
            bars += _build_bars(item, reference_metrics, [_BASELINE_SERIES, _RATER_SERIES])
            title = item.title if species == ALL_SUBSET else f"{item.title}, {species}"
            groups.append(BarGroup(title, bars))
    return groups


def _build_bars(
    item: Item, metrics: Mapping[str, Estimate], series: Sequence[_Series]
) -> list[Bar]:
    return [
        Bar(label, css_class, accuracy)
        for label, css_class, metric_prefix in series
        if (accuracy := metrics.get(f"{metric_prefix}.{item.name}.micro_f1"))
    ]
