"""`equinet export`: write predictions as COCO and Label Studio files, for correction."""

from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path

from equinet.cli import options


def main(args: Sequence[str]) -> int:
    """Run the command with the command-line `args`. The exit status is 1 if rows were skipped."""
    arguments = _build_parser().parse_args(args)

    from equinet.annotations.exporter import export_annotations
    from equinet.annotations.sheets.reader import Sheet
    from equinet.io.files import resolve_output_directory
    from equinet.storage.model_directory import ModelDirectory

    output_directory = resolve_output_directory(arguments.out, "export")
    predictions_path = arguments.sheet / "predictions.csv"
    sheet_path = predictions_path if predictions_path.exists() else arguments.sheet
    model = ModelDirectory.from_path(arguments.model) if arguments.model else None
    scheme, scale = (model.scheme, model.scale) if model else (None, None)
    sheet = Sheet.read_and_log_notes(sheet_path, scheme, scale)
    result = export_annotations(sheet, output_directory)
    print(
        *result.diagnostics.format_notes(),
        f"Wrote coco.json, label_studio.json and label_studio.xml to {output_directory}.",
        "Start Label Studio with these in its environment:",
        "  LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED=true",
        f"  LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT={result.document_root}",
        "Add this to its project as a source storage of local files, without syncing it:",
        *(f"  {directory}" for directory in result.storage_directories),
        f"In CVAT, name the task's skeleton `{result.category_name}`.",
        sep="\n",
    )
    return 1 if result.diagnostics.skipped else 0


def _build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        "equinet export",
        description="Write predictions as COCO keypoints and as Label Studio tasks, the least "
        "confident first, to be corrected and imported again.",
    )
    parser.add_argument(
        "sheet", type=Path, metavar="PATH", help="predictions.csv, its folder, or any data set"
    )
    parser.add_argument(
        "--model", help="the model that predicted, if its scheme or scale is your own"
    )
    options.add_output_argument(parser)
    return parser
