"""`equinet import`: convert other tools' annotations to a native dataset."""

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Sequence
from pathlib import Path

from equinet.cli import options


def main(args: Sequence[str]) -> int:
    """Run the command with the command-line `args`, and return the exit status."""
    arguments = _build_parser().parse_args(args)

    from equinet.anatomy.scale import Scale
    from equinet.anatomy.scheme import Scheme
    from equinet.annotations.importer import DatasetImporter
    from equinet.io.files import resolve_output_directory

    output_directory = resolve_output_directory(arguments.out, "import")
    importer = DatasetImporter(
        source_paths=arguments.sources,
        image_directory=arguments.photos,
        score_sheet_path=arguments.scores,
        scheme=Scheme.load(arguments.scheme) if arguments.scheme else None,
        scale=Scale.load(arguments.scale) if arguments.scale else None,
        rename_map=dict(arguments.rename),
        label_source=arguments.label_source,
    )
    row_count, notes = importer.write_dataset(output_directory)
    for note in notes:
        print(note)
    sheet_path = output_directory / "labels.csv"
    print(f"Wrote {row_count} rows to {sheet_path}. Next: equinet check {output_directory}")
    return 0


def _build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        "equinet import",
        description="Write a native data set from the Utrecht layout, COCO keypoints, CVAT XML, "
        "Label Studio JSON, DeepLabCut CSV, point files or plain photos, joined with a "
        "score sheet.",
    )
    parser.add_argument("sources", nargs="+", type=Path, metavar="FILE|FOLDER")
    parser.add_argument(
        "--photos", type=Path, metavar="DIR", help="where the photos are, if not with the labels"
    )
    parser.add_argument(
        "--scores", type=Path, metavar="SHEET", help="grades and animals, joined by photo name"
    )
    parser.add_argument("--scheme", help="a name or a YAML file; by default, what the points fit")
    parser.add_argument("--scale", help="a name or a YAML file; by default, what the columns fit")
    parser.add_argument(
        "--rename",
        action="append",
        type=_parse_rename_option,
        default=[],
        metavar="OLD=NEW",
        help="rename a shape, a point or an attribute; `OLD=` leaves it out. May be repeated",
    )
    parser.add_argument(
        "--label-source",
        choices=["observer", "model", "drawn"],
        help="who gave the grades, where the files do not say; by default, observer",
    )
    options.add_output_argument(parser)
    return parser


def _parse_rename_option(text: str) -> tuple[str, str]:
    old_name, separator, new_name = text.rpartition("=")
    if not separator:
        raise ArgumentTypeError(f"{text!r} is not OLD=NEW")
    return old_name, new_name
