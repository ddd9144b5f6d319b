"""equinet evaluate"""

from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path

from equinet.cli import options


def _create_parser() -> ArgumentParser:
    parser = ArgumentParser(
        "equinet evaluate",
        description="Score models on the test rows, or without a split on all rows that they have "
        "not seen.",
    )
    parser.add_argument(
        "--model",
        action="append",
        help="a run's directory or `starter` (the default); repeat it to compare models",
    )
    parser.add_argument(
        "--data",
        action="append",
        type=Path,
        required=True,
        metavar="PATH",
        help="a sheet, or a directory with labels.csv",
    )
    parser.add_argument("--species", help="score only this species, such as horse or donkey")
    parser.add_argument(
        "--split",
        choices=["test", "unseen"],
        default="test",
        help="score the `test` rows, or all rows that the model has not seen, whatever their split",
    )
    parser.add_argument(
        "--given",
        choices=["nothing", "box", "pose", "landmarks"],
        default="nothing",
        help="up to which stage labels replace predictions",
    )
    options.add_output_argument(parser)
    options.add_device_argument(parser)
    parser.add_argument(
        "--precision",
        choices=["32-true", "16-mixed", "bf16-mixed"],
        default="32-true",
        help="as in training",
    )
    options.add_one_photo_per_animal_argument(parser)
    return parser


def main(args: Sequence[str]) -> int:
    """Evaluate one model or compare several, and return the exit status."""
    arguments = _create_parser().parse_args(args)

    from equinet.datamodule import EquineDataModule
    from equinet.evaluation.evaluator import evaluate_pipeline
    from equinet.evaluation.outcomes import GroundTruthLevel
    from equinet.io.files import resolve_output_directory
    from equinet.models.runtime import Runtime
    from equinet.pipeline.pipeline import Pipeline
    from equinet.reports.evaluation import write_comparison, write_evaluation
    from equinet.reports.metric_tables import build_terminal_tables
    from equinet.reports.tables import print_tables
    from equinet.reports.target import summarize_target_results
    from equinet.reports.verdict import summarize_evaluation
    from equinet.storage.model_directory import ModelDirectory

    output_directory = resolve_output_directory(arguments.out, "evaluate")
    runtime = Runtime(arguments.device, arguments.precision)
    pipelines = {
        name: Pipeline(ModelDirectory.from_path(name), runtime).load_all_stages()
        for name in arguments.model or ["starter"]
    }
    data = EquineDataModule(
        arguments.data,
        model=next(iter(pipelines)),
        one_photo_per_animal=arguments.one_photo_per_animal,
    )
    evaluations = {
        name: evaluate_pipeline(
            pipeline,
            data.source_labels,
            GroundTruthLevel(arguments.given),
            arguments.species,
            arguments.split,
        )
        for name, pipeline in pipelines.items()
    }
    if len(evaluations) == 1:
        ((name, evaluation),) = evaluations.items()
        write_evaluation(evaluation, name, output_directory)
        print_tables([], [*summarize_target_results(evaluation), *summarize_evaluation(evaluation)])
        print_tables(build_terminal_tables(evaluation), evaluation.notes)
    else:
        table, notes = write_comparison(evaluations, output_directory)
        print_tables([table], notes)
    print(f"Report: {output_directory / 'report.html'}")
    return 0
