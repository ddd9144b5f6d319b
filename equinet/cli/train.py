"""`equinet train`: train a model, and evaluate it on held-out animals."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from equinet.cli.allocator import configure_malloc_thresholds
from equinet.cli.settings import parse_config
from equinet.errors import EquinetError
from equinet.training.config import Config

if TYPE_CHECKING:
    from equinet.training.distillation import Teacher
    from equinet.training.run import TrainingResult

_DESCRIPTION = "Fit the stages that the data has labels for, then evaluate them."


def main(args: Sequence[str]) -> int:
    """Run the command with the arguments `args`, and return its exit status."""
    return train_and_print_results(parse_config(args, "train", _DESCRIPTION))


def train_and_print_results(config: Config, teacher: Teacher | None = None) -> int:
    """Run a training, print its results, and return the exit status.

    Args:
        config: The settings of the run.
        teacher: A model whose pseudo-labels are added to the training rows.

    Raises:
        EquinetError: If the trained model withholds every item. It has been saved nonetheless.
    """
    config.require_data()
    configure_malloc_thresholds()
    from equinet.training.run import run_training

    result = run_training(config, teacher)
    if result is None:  # In a distributed run, only rank zero has a result.
        return 0
    _print_results(result)
    if result.withholds_all_items:
        raise EquinetError(
            f"the model in {result.output_directory} grades nothing, since it did not beat chance "
            "on held-out animals for any item. Add animals, or fine-tune with --init starter"
        )
    return 0


def _print_results(result: TrainingResult) -> None:
    """Print what the run changed, its test metrics and its output paths."""
    from equinet.evaluation.comparison import compute_paired_estimates
    from equinet.reports.metric_tables import build_before_after_table, build_terminal_tables
    from equinet.reports.tables import print_tables
    from equinet.reports.target import summarize_target_results
    from equinet.reports.verdict import summarize_evaluation

    print_tables([], result.change_descriptions)
    tables = []
    notes = [f"Note: {result.evaluation_note}."] if result.evaluation_note else []
    if evaluation := result.evaluation:
        print_tables([], [*summarize_target_results(evaluation), *summarize_evaluation(evaluation)])
        tables = build_terminal_tables(evaluation)
        if result.init_evaluation:
            paired_estimates = compute_paired_estimates(result.init_evaluation, evaluation)
            if paired_estimates:
                tables.append(build_before_after_table(paired_estimates))
        notes += [*evaluation.notes, f"Report: {result.output_directory / 'report.html'}"]
    print_tables(tables, [*notes, f"Model: {result.output_directory}"])
