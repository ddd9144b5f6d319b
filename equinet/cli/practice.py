"""The `equinet practice` command."""

from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path

from equinet.cli import options


def main(args: Sequence[str]) -> int:
    """Write the grading page for the command-line arguments `args`, and return the exit status."""
    parser = ArgumentParser(
        "equinet practice",
        description="Build a page on which people grade photos: against other people's grades "
        "where there are any, and otherwise to collect theirs.",
    )
    parser.add_argument(
        "data", type=Path, metavar="DATA", help="a sheet, a folder with labels.csv, or of photos"
    )
    parser.add_argument(
        "--collect", action="store_true", help="show no reference, as for a second rater"
    )
    parser.add_argument(
        "--scale", help="a name or a YAML file; by default the data's or the model's"
    )
    options.add_model_argument(parser, "finds the regions to enlarge: ")
    options.add_output_argument(parser)
    options.add_device_argument(parser)
    arguments = parser.parse_args(args)

    # Deferred, so that --help does not import NumPy.
    from equinet.anatomy.scale import Scale
    from equinet.io.files import resolve_output_directory
    from equinet.pipeline.pipeline import Pipeline
    from equinet.reports.practice import load_practice_dataset, write_practice_page

    output_directory = resolve_output_directory(arguments.out, "practice")
    pipeline = Pipeline.load(arguments.model, arguments.device)
    scale = Scale.load(arguments.scale) if arguments.scale else None
    dataset = load_practice_dataset(arguments.data, pipeline.model_directory, scale)
    messages = write_practice_page(
        dataset, pipeline, arguments.collect, output_directory, arguments.model
    )
    print(*messages, sep="\n")
    return 0
