"""The arguments of `equinet predict`."""

from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path

from equinet.cli import options


def main(args: Sequence[str]) -> int:
    """Run `equinet predict` with the command-line `args`, and return the exit status."""
    parser = ArgumentParser(
        "equinet predict",
        description="Find, measure and grade the heads in photos and videos.",
    )
    parser.add_argument("inputs", nargs="+", type=Path, metavar="PHOTO|VIDEO|FOLDER|SHEET")
    options.add_model_argument(parser)
    parser.add_argument(
        "--report", action="store_true", help="also write a page that shows each head by its grades"
    )
    parser.add_argument(
        "--overlays", action="store_true", help="also write each input with its heads drawn on it"
    )
    parser.add_argument(
        "--fps", type=float, help="frames to grade a second of video (5 by default)"
    )
    options.add_output_argument(parser)
    parser.add_argument(
        "--resume", action="store_true", help="finish the interrupted run whose folder is --out"
    )
    options.add_device_argument(parser)
    arguments = parser.parse_args(args)

    # Imported after parsing, so that --help does not load NumPy.
    from equinet.cli.predict_run import run_prediction

    return run_prediction(arguments)
