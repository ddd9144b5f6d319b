"""Write the model card, card.md."""

import re

from equinet.annotations.records import Stage
from equinet.evaluation.evaluator import Evaluation
from equinet.io.files import write_text
from equinet.reports.metric_tables import build_terminal_tables
from equinet.reports.tables import Table
from equinet.storage.item_calibration import MIN_KAPPA
from equinet.storage.model_directory import ModelDirectory
from equinet.storage.target_calibration import TargetCalibration

_KAPPA_DETAIL_PATTERN = re.compile(r" \(kappa [^)]*\)")


def write_model_card(
    model: ModelDirectory, description: str, evaluation: Evaluation | None
) -> None:
    """Write card.md in the directory of `model`.

    Args:
        model: The model to describe.
        description: The user's text, which may be empty.
        evaluation: The test results, or None to omit that section.
    """
    blocks = [
        "# Model card",
        description.strip(),
        "This model is for research. It makes no diagnosis.",
        f"Landmark scheme: `{model.scheme.name}`. Grimace scale: `{model.scale.name}`.",
    ]
    tables = [_build_provenance_table(model)]
    if model.has_stage(Stage.PAIN):
        blocks.append(model.describe_label_sources())
        tables.append(build_calibration_table(model))
    if model.target_calibration:
        blocks.append(_describe_target(model.target_calibration))
    for table in tables:
        blocks += [f"## {table.title}", table.to_markdown(), table.note]
    blocks += ["## The training runs that it was built on", _format_history(model)]
    if evaluation:
        blocks += ["## Test figures", "\n".join(f"- {note}" for note in evaluation.notes)]
        for table in build_terminal_tables(evaluation):
            blocks += [table.to_markdown(), table.note]
    write_text(model.path / "card.md", "\n\n".join(filter(None, blocks)) + "\n")


def _build_provenance_table(model: ModelDirectory) -> Table:
    rows = []
    for stage in filter(model.has_stage, Stage):
        provenance = model.read_provenance(stage)
        rows.append(
            [
                stage,
                model.read_stage_kind(stage),
                str(len(provenance.fingerprints)),
                str(len(provenance.animal_ids)),
                ", ".join(sorted(provenance.species)),
            ]
        )
    header = ["stage", "kind", "photos", "named animals", "species"]
    return Table("What each stage was fitted and validated on", header, rows)


def _describe_target(calibration: TargetCalibration) -> str:
    target, withheld_reason = calibration.target, calibration.withheld_reason
    caveat = f"It is withheld: {withheld_reason}." if withheld_reason else "It is no diagnosis."
    return f"It was taught the probability of {target}, against {target.negative_value}. {caveat}"


def _format_history(model: ModelDirectory) -> str:
    """Return a numbered list of the training runs.

    Their kappas are removed: they are of earlier weights or other data, and the calibration table
    has the current ones.
    """
    return "\n".join(
        f"{run_number}. {_KAPPA_DETAIL_PATTERN.sub('', str(run))}"
        for run_number, run in enumerate(model.read_history(), start=1)
    )


def build_calibration_table(model: ModelDirectory) -> Table:
    """Return each item's training label counts, validation kappa and minimum head size."""
    rows = [
        [
            name,
            *map(str, calibration.total_grade_counts),
            "unknown" if calibration.kappa is None else f"{calibration.kappa:.2f}",
            "no" if calibration.withheld_reason else "yes",
            f"{calibration.min_head_size:.0f}",
            model.get_label_source(name),
        ]
        for name, calibration in model.item_calibrations.items()
    ]
    grade_columns = [f"grade {grade}" for grade in range(model.scale.max_grade + 1)]
    note = (
        "Kappa was measured on validation animals. An item is always withheld if its kappa is "
        f"under {MIN_KAPPA}, or may be due to chance. It is also withheld on a head with fewer "
        "than the minimum pixels from eye to nostril."
    )
    header = ["item", *grade_columns, "kappa", "graded", "minimum pixels", "label source"]
    return Table("Training examples and validation", header, rows, note)
