"""Arrange an evaluation's metrics as tables, for the terminal and for reports."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence

from equinet.anatomy.pose import POSES
from equinet.evaluation.bootstrap import Estimate, PairedEstimate
from equinet.evaluation.comparison import ComparisonResult
from equinet.evaluation.evaluator import ALL_SUBSET, Evaluation
from equinet.reports.tables import Table

_BASELINE_LABEL = "micro-F1 of always giving the most frequent grade"
SUMMARY_METRICS = {
    "heads found": "detection.recall",
    "false detections": "detection.false_heads",
    "pose F1": "pose.f1",
    "landmark error": "landmarks.error",
    "landmark success": "landmarks.success",
    "grade kappa, mean of items": "grades.kappa",
    "grade coverage": "grades.coverage",
    "grade micro-F1": "grades.micro_f1",
    _BASELINE_LABEL: "majority.micro_f1",
    "kappa between raters": "raters.kappa",
    "kappa of the model with one rater": "with_raters.kappa",
    "sum of grades, ICC": "totals.icc",
    "sum of grades, mean absolute error": "totals.mae",
}
"""Metric names, by row label."""
TARGET_CLASSIFIER_LABELS = {"target": "face", "control": "head blanked out"}
"""Display labels, by the `classifier` in a metric name `<classifier><suffix>.<metric>`."""
TARGET_AGGREGATION_LABELS = {"": "per photo", ".per_animal": "per animal and condition"}
"""Display labels, by the `suffix` in such a name."""
_COVERAGE_NOTE = (
    "Grade figures count withheld grades too, so withholding cannot raise them. Coverage is the "
    "share of labelled items that were graded and not withheld."
)
# With intervals in these columns too, the item table would be wider than the page.
_COLUMNS_WITHOUT_INTERVAL = ("coverage", _BASELINE_LABEL)

EstimateFormatter = Callable[[Estimate | None], str]


def format_estimate(estimate: Estimate | None, include_interval: bool = True) -> str:
    """Return `estimate` as in `0.500 (0.310 to 0.680)`, or "" for None."""
    if estimate is None:
        return ""
    return str(estimate) if include_interval else f"{estimate.value:.3f}"


def format_estimate_with_count(estimate: Estimate | None) -> str:
    """Return `estimate` as in `0.500 (0.310 to 0.680; n=20)`, or "" for None."""
    if estimate is None:
        return ""
    interval = "" if estimate.low is None else f"{estimate.low:.3f} to {estimate.high:.3f}; "
    return f"{estimate.value:.3f} ({interval}n={estimate.n})"


def build_terminal_tables(evaluation: Evaluation) -> list[Table]:
    """Return the nonempty target, summary and item tables, narrow enough for a terminal."""
    tables = [
        _build_target_table(evaluation),
        _build_summary_table(evaluation),
        _build_item_table(evaluation, evaluation.metrics[ALL_SUBSET], include_intervals=False),
    ]
    return [table for table in tables if table.rows]


def build_main_tables(evaluation: Evaluation) -> list[Table]:
    """Return the nonempty tables that report.html shows expanded."""
    tables = [
        _build_target_table(evaluation, format_estimate_with_count),
        _build_item_table(evaluation, evaluation.metrics[ALL_SUBSET]),
        _build_rater_table(evaluation),
        _build_summary_table(evaluation, format_estimate_with_count),
    ]
    return [table for table in tables if table.rows]


def build_detail_tables(evaluation: Evaluation) -> list[Table]:
    """Return the nonempty tables by species, pose and region, which report.html shows collapsed."""
    metrics_by_species = _get_metrics_by_species(evaluation)
    metrics_by_pose = {
        pose.replace("_", " "): metrics
        for pose, metrics in _get_subset_metrics(evaluation, "pose").items()
    }
    # Within one pose, the precision of that pose is 1 by construction.
    metric_names = {label: name for label, name in SUMMARY_METRICS.items() if name != "pose.f1"}
    tables = [
        _build_metric_table(
            "By pose", metrics_by_pose, metric_names, formatter=format_estimate_with_count
        ),
        *(_build_pose_table(species, metrics) for species, metrics in metrics_by_species.items()),
        _build_region_table(evaluation),
    ]
    for subset, metrics in (metrics_by_species | metrics_by_pose).items():
        if metrics is not evaluation.metrics[ALL_SUBSET]:  # That one is among the main tables.
            tables.append(_build_item_table(evaluation, metrics, f"Grades: {subset}"))
    return [table for table in tables if table.rows]


def build_before_after_table(
    pairs: Mapping[str, PairedEstimate], formatter: EstimateFormatter = format_estimate
) -> Table:
    """Return the summary metrics before and after fine-tuning, from `pairs` by metric name."""
    columns = {
        "before": {name: pair.first for name, pair in pairs.items()},
        "after": {name: pair.second for name, pair in pairs.items()},
        "change": {name: pair.difference for name, pair in pairs.items()},
    }
    note = (
        "Before is the model that training started from. Each figure is over the test labels that "
        "count for both models."
    )
    return _build_metric_table("Before and after", columns, SUMMARY_METRICS, note, formatter)


def build_model_comparison_table(
    results: Mapping[str, ComparisonResult],
    item_names: Iterable[str],
    formatter: EstimateFormatter = format_estimate,
) -> Table:
    """Return a column for each model, and one for each difference from the first model.

    Args:
        results: By model name.
        item_names: The items whose kappa follows the summary metrics.
        formatter: Formats each cell.
    """
    reference_name, *other_names = results
    columns = {name: result.metrics for name, result in results.items()}
    columns |= {f"{name} minus {reference_name}": results[name].differences for name in other_names}
    item_kappas = {f"{item} kappa": f"ungated.{item}.kappa" for item in item_names}
    note = (
        "Each figure is over the labels that count for every model that has it, and differences "
        f"are paired. {_get_coverage_note(results[reference_name].metrics)}"
    ).strip()
    return _build_metric_table(
        "Models side by side", columns, SUMMARY_METRICS | item_kappas, note, formatter
    )


def _build_metric_table(
    title: str,
    metrics_by_column: Mapping[str, Mapping[str, Estimate]],
    metric_names_by_row: Mapping[str, str],
    note: str = "",
    formatter: EstimateFormatter = format_estimate,
) -> Table:
    rows = [
        [label, *(formatter(metrics.get(name)) for metrics in metrics_by_column.values())]
        for label, name in metric_names_by_row.items()
    ]
    return Table(title, ["", *metrics_by_column], _drop_empty_rows(rows), note)


def _drop_empty_rows(rows: Sequence[list[str]]) -> list[list[str]]:
    """Return the rows that have a value after their label."""
    return [row for row in rows if any(row[1:])]


def _get_coverage_note(metric_names: Container[str]) -> str:
    return _COVERAGE_NOTE if "grades.coverage" in metric_names else ""


def _get_subset_metrics(evaluation: Evaluation, category: str) -> dict[str, dict[str, Estimate]]:
    """Return the metrics by each value of `category`, which is "species", "view" or "pose"."""
    prefix = f"{category} "
    return {
        subset.removeprefix(prefix): metrics
        for subset, metrics in evaluation.metrics.items()
        if subset.startswith(prefix)
    }


def _get_metrics_by_species(evaluation: Evaluation) -> dict[str, dict[str, Estimate]]:
    """Return the overall metrics and each species'. A single species labels the overall ones."""
    overall_metrics = evaluation.metrics[ALL_SUBSET]
    metrics_by_species = _get_subset_metrics(evaluation, "species")
    if len(evaluation.species) == 1:
        return {next(iter(metrics_by_species), ALL_SUBSET): overall_metrics}
    return {ALL_SUBSET: overall_metrics, **metrics_by_species}


def _build_summary_table(
    evaluation: Evaluation, formatter: EstimateFormatter = format_estimate
) -> Table:
    note = _get_coverage_note(evaluation.metrics[ALL_SUBSET])
    columns = _get_metrics_by_species(evaluation)
    return _build_metric_table("Summary", columns, SUMMARY_METRICS, note, formatter)


def _build_item_table(
    evaluation: Evaluation,
    metrics: Mapping[str, Estimate],
    title: str = "Grades",
    include_intervals: bool = True,
) -> Table:
    """Return a row for each labelled item. `include_intervals` also adds the label counts."""
    scale = evaluation.model_directory.scale
    name_templates = {
        "kappa": "ungated.{}.kappa",
        "coverage": "grades.{}.coverage",
        "kappa where not withheld": "grades.{}.kappa",
        "micro-F1": "ungated.{}.micro_f1",
        _BASELINE_LABEL: "majority.{}.micro_f1",
        "macro-F1": "ungated.{}.macro_f1",
        f"recall of grade {scale.max_grade}": "ungated.{}.top_recall",
    }
    rows = []
    for item in scale.item_names:
        if f"grades.{item}.coverage" not in metrics:
            continue
        row = [item]
        if include_intervals:
            accuracy = metrics.get(f"ungated.{item}.micro_f1")
            row.append(str(accuracy.n if accuracy else 0))
        for column, name_template in name_templates.items():
            include_interval = include_intervals and column not in _COLUMNS_WITHOUT_INTERVAL
            row.append(format_estimate(metrics.get(name_template.format(item)), include_interval))
        rows.append(row)
    leading_columns = ["item", "labels"] if include_intervals else ["item"]
    return Table(title, [*leading_columns, *name_templates], rows)


def _build_rater_table(evaluation: Evaluation) -> Table:
    metrics = evaluation.metrics[ALL_SUBSET]
    rows = [
        [
            item,
            format_estimate_with_count(metrics.get(f"raters.{item}.kappa")),
            format_estimate_with_count(metrics.get(f"with_raters.{item}.kappa")),
        ]
        for item in evaluation.model_directory.scale.item_names
    ]
    header = ["item", "kappa between raters", "kappa of the model with one rater"]
    note = "Both are on the items that several raters graded, withheld or not."
    return Table("Raters", header, _drop_empty_rows(rows), note)


def _build_target_table(
    evaluation: Evaluation, formatter: EstimateFormatter = format_estimate
) -> Table:
    metrics = evaluation.metrics[ALL_SUBSET]
    calibration = evaluation.model_directory.target_calibration
    rows = []
    for suffix, aggregation_label in TARGET_AGGREGATION_LABELS.items():
        for classifier, classifier_label in TARGET_CLASSIFIER_LABELS.items():
            if f"{classifier}{suffix}.auc" in metrics:
                cells = [
                    formatter(metrics.get(f"{classifier}{suffix}.{name}"))
                    for name in ("auc", "sensitivity", "specificity")
                ]
                rows.append([f"{classifier_label}, {aggregation_label}", *cells])
    header = ["", "AUC", "sensitivity", "specificity"]
    note = "Sensitivity and specificity are at the threshold that weighs both values alike."
    return Table(f"Target {calibration and calibration.target}", header, rows, note)


def _build_pose_table(species: str, metrics: Mapping[str, Estimate]) -> Table:
    prefixes_by_row = {pose.replace("_", " "): f"pose.{pose}" for pose in POSES}
    prefixes_by_row["weighted mean"] = "pose"
    rows = []
    for label, prefix in prefixes_by_row.items():
        estimates = [metrics.get(f"{prefix}.{name}") for name in ("precision", "recall", "f1")]
        rows.append([label, *map(format_estimate, estimates)])
    header = ["pose", "precision", "recall", "F1"]
    note = f"Of {metrics['pose.f1'].n} heads." if "pose.f1" in metrics else ""
    return Table(f"Pose: {species}", header, _drop_empty_rows(rows), note)


def _build_region_table(evaluation: Evaluation) -> Table:
    parts = evaluation.model_directory.scheme.min_crop_sizes
    return _build_metric_table(
        "Landmark error by region",
        _get_metrics_by_species(evaluation) | _get_subset_metrics(evaluation, "view"),
        {part: f"landmarks.{part}.error" for part in parts},
        "In eye-nostril distances.",
        format_estimate_with_count,
    )
