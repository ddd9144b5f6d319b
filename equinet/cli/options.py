"""Arguments that several commands share."""

from argparse import ArgumentParser


def add_output_argument(parser: ArgumentParser) -> None:
    """Add `--out`, the output directory."""
    parser.add_argument(
        "--out", metavar="DIR", help="the output directory; by default a new one under runs/"
    )


def add_model_argument(parser: ArgumentParser, purpose: str = "") -> None:
    """Add `--model`. `purpose` starts its help text, and says what the command uses it for."""
    parser.add_argument(
        "--model", default="starter", help=f"{purpose}a run's directory, or `starter` (the default)"
    )


def add_device_argument(parser: ArgumentParser) -> None:
    """Add `--device`."""
    parser.add_argument("--device", default="auto", help="auto (the default), cpu or cuda")


def add_one_photo_per_animal_argument(parser: ArgumentParser) -> None:
    """Add `--one-photo-per-animal`."""
    parser.add_argument(
        "--one-photo-per-animal",
        action="store_true",
        help="state that each photo or clip without an animal_id shows a different animal",
    )
