"""Write the output files of an evaluation, and of a comparison of models."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from equinet.evaluation.bootstrap import PairedEstimate
from equinet.evaluation.comparison import (
    ComparisonResult,
    build_paired_estimates,
    compare_by_species,
    exclude_init_predictions,
)
from equinet.evaluation.evaluator import ALL_SUBSET, Evaluation, describe_reference_labels
from equinet.evaluation.outcomes import RecordOutcome
from equinet.io.files import format_relative_path, write_json
from equinet.io.json_keys import to_json
from equinet.io.table import Cell, make_unique_name, write_table
from equinet.reports.animals import build_per_animal_table
from equinet.reports.failure_cases import FailureCase, select_failure_cases
from equinet.reports.item_plot import build_accuracy_plot, build_comparison_plot
from equinet.reports.metric_tables import (
    build_before_after_table,
    build_detail_tables,
    build_main_tables,
    build_model_comparison_table,
    format_estimate_with_count,
)
from equinet.reports.pages import write_page
from equinet.reports.provenance_line import format_provenance_line
from equinet.reports.tables import Table
from equinet.reports.target import build_roc_curves, summarize_target_results
from equinet.reports.verdict import describe_changes, summarize_evaluation
from equinet.results.columns import list_prediction_columns
from equinet.results.prediction import Prediction

_UNMATCHED_STATUS = "unmatched"
_METRIC_COLUMNS = ("subset", "figure", "value", "low", "high", "n")


def write_evaluation(
    evaluation: Evaluation,
    model_name: str,
    output_directory: Path,
    failure_cases: Mapping[str, list[FailureCase]] | None = None,
    initial_evaluation: Evaluation | None = None,
    change_descriptions: Sequence[str] = (),
) -> None:
    """Write metrics.json, predictions.csv, figures.csv and report.html.

    Args:
        evaluation: The evaluation to report.
        model_name: The model's display name.
        output_directory: The directory of the files.
        failure_cases: The result of `select_failure_cases`, if it was already computed.
        initial_evaluation: That of the `--init` model, for a before-and-after comparison.
        change_descriptions: Sentences on what training changed, which open the report.
    """
    if initial_evaluation:
        evaluation = exclude_init_predictions(initial_evaluation, evaluation)
    summary = {"model": model_name, **evaluation.to_dict()}
    if change_descriptions:
        summary["outcome"] = list(change_descriptions)
    paragraphs = [
        *change_descriptions,
        *summarize_target_results(evaluation),
        *summarize_evaluation(evaluation),
    ]
    main_tables, detail_tables = build_main_tables(evaluation), build_detail_tables(evaluation)
    if initial_evaluation:
        before, after = compare_by_species([initial_evaluation, evaluation])
        if pairs := build_paired_estimates(before[ALL_SUBSET], after[ALL_SUBSET]):
            summary["before_and_after"] = _serialize_before_after(pairs)
            main_tables.insert(0, build_before_after_table(pairs, format_estimate_with_count))
            sentences = describe_changes("This model", "the one that it started from", after)
            paragraphs.append(" ".join(sentences))
    animal_table = build_per_animal_table(evaluation)
    is_leave_one_animal_out = evaluation.fold_count >= len(animal_table.rows)
    (main_tables if is_leave_one_animal_out else detail_tables).append(animal_table)

    write_json(output_directory / "metrics.json", summary)
    _write_predictions_csv(evaluation, output_directory)
    _write_metrics_csv(evaluation, output_directory)
    write_page(
        output_directory / "report.html",
        "evaluation.html",
        title=f"Evaluation of {model_name}",
        notes=(),
        provenance_line=format_provenance_line(evaluation.dataset, [model_name]),
        summary_paragraphs=paragraphs,
        label_warnings=describe_reference_labels(evaluation.dataset),
        bar_groups=build_accuracy_plot(evaluation),
        evaluation_notes=evaluation.notes,
        main_tables=main_tables,
        detail_tables=detail_tables,
        roc_curves=build_roc_curves(evaluation),
        confusion_matrices=evaluation.compute_confusion_matrices(),
        failure_cases=select_failure_cases(evaluation) if failure_cases is None else failure_cases,
    )


def _serialize_before_after(pairs: Mapping[str, PairedEstimate]) -> dict[str, object]:
    return {
        name: to_json({"before": pair.first, "after": pair.second, "change": pair.difference})
        for name, pair in pairs.items()
    }


def _write_metrics_csv(evaluation: Evaluation, output_directory: Path) -> None:
    rows = (
        {"subset": subset, "figure": name, **to_json(estimate)}
        for subset, estimates in evaluation.metrics.items()
        for name, estimate in estimates.items()
    )
    write_table(output_directory / "figures.csv", _METRIC_COLUMNS, rows)


def _write_predictions_csv(evaluation: Evaluation, output_directory: Path) -> None:
    """Write the columns of `predict`, each row's fold and labels, and the user's columns."""
    model, outcomes = evaluation.model_directory, evaluation.outcomes
    user_columns = tuple(
        dict.fromkeys(column for outcome in outcomes for column in outcome.record.user_columns)
    )
    fold_column = make_unique_name("fold", user_columns)
    label_columns = [
        make_unique_name(f"{item}_reference", user_columns) for item in model.scale.item_names
    ]

    def build_row(outcome: RecordOutcome) -> dict[str, Cell]:
        row = _build_prediction_row(outcome, output_directory)
        row[fold_column] = outcome.fold_number or None
        if (labels := outcome.record.head.grades) is not None:
            row.update(zip(label_columns, labels.tolist(), strict=False))
        return row

    extra_columns = ("moment_id", fold_column, *label_columns, *user_columns)
    columns = list_prediction_columns(model, extra_columns)
    write_table(output_directory / "predictions.csv", columns, map(build_row, outcomes))


def _build_prediction_row(outcome: RecordOutcome, output_directory: Path) -> dict[str, Cell]:
    record = outcome.record
    heads = (outcome.head_prediction,) if outcome.head_prediction else ()
    image_name = format_relative_path(record.image_path, output_directory)
    (row,) = Prediction.from_heads(image_name, heads).iter_rows()
    if heads:
        row["head"] = outcome.head_index
    elif reason := outcome.unmatched_reason:
        # The file can be trained on, so the status is `no_head` only if the label agrees.
        row["status"], row["note"] = _UNMATCHED_STATUS, reason
    return {**record.user_columns, **record.identity_cells, **row}


def write_comparison(
    evaluations: Mapping[str, Evaluation], output_directory: Path
) -> tuple[Table, list[str]]:
    """Write each model's files to `model_<number>/`, and a joint metrics.json and report.html.

    Args:
        evaluations: By model name. The first is the reference for the differences.
        output_directory: The directory of the files.

    Returns:
        The comparison table, and the paragraphs to print with it.
    """
    for model_number, (name, evaluation) in enumerate(evaluations.items(), start=1):
        write_evaluation(evaluation, name, output_directory / f"model_{model_number}")
    reference_name, *other_names = evaluations
    reference = evaluations[reference_name]
    results_by_species = dict(
        zip(evaluations, compare_by_species(list(evaluations.values())), strict=True)
    )
    results = {name: by_species[ALL_SUBSET] for name, by_species in results_by_species.items()}
    paragraphs = [
        " ".join(describe_changes(name, reference_name, results_by_species[name]))
        for name in other_names
    ]
    notes = [
        f"{name}: {note}" for name, evaluation in evaluations.items() for note in evaluation.notes
    ]
    item_names = [
        item
        for evaluation in evaluations.values()
        for item in evaluation.model_directory.scale.item_names
    ]
    write_json(output_directory / "metrics.json", _serialize_comparison(evaluations, results))
    write_page(
        output_directory / "report.html",
        "comparison.html",
        title="Comparison of models",
        notes=(),
        provenance_line=format_provenance_line(reference.dataset, evaluations),
        summary_paragraphs=paragraphs,
        label_warnings=describe_reference_labels(reference.dataset),
        bar_groups=build_comparison_plot(results_by_species, reference.model_directory.scale),
        evaluation_notes=notes,
        main_tables=[build_model_comparison_table(results, item_names, format_estimate_with_count)],
        model_names=list(evaluations),
    )
    return build_model_comparison_table(results, item_names), [*paragraphs, *notes]


def _serialize_comparison(
    evaluations: Mapping[str, Evaluation], results: Mapping[str, ComparisonResult]
) -> dict[str, object]:
    reference_name, *other_names = evaluations
    return {
        "models": {name: evaluation.to_dict() for name, evaluation in evaluations.items()},
        "compared": {name: to_json(result.metrics) for name, result in results.items()},
        "differences_from": reference_name,
        "differences": {name: to_json(results[name].differences) for name in other_names},
    }
