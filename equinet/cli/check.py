"""`equinet check`: validate a dataset, count its labels and compare its raters."""

import json
from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path

from equinet.anatomy.definitions import DefinitionError
from equinet.cli import options
from equinet.errors import EquinetError
from equinet.io.json_keys import to_json

_MAX_JSON_LIST_LENGTH = 1000


def _build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        "equinet check",
        description="List every problem in a data set, count its labels, and compare its raters.",
    )
    parser.add_argument(
        "data", nargs="+", type=Path, metavar="PATH", help="a sheet, or a folder with labels.csv"
    )
    parser.add_argument(
        "--json", action="store_true", help="print one object with `counts` and `problems`"
    )
    image_options = parser.add_mutually_exclusive_group()
    image_options.add_argument(
        "--out", metavar="DIR", help="also draw the labels on a contact sheet there"
    )
    image_options.add_argument(
        "--no-photos", action="store_true", help="check the sheet and compare its raters only"
    )
    options.add_one_photo_per_animal_argument(parser)
    return parser


def main(args: Sequence[str]) -> int:
    """Run the command with `args`. Return 2 if the dataset has issues, and otherwise 0."""
    arguments = _build_parser().parse_args(args)

    # Imported after parsing, so that `--help` does not load NumPy.
    from equinet.annotations.records import MAX_LISTED_ISSUES, ValidationIssue, truncate_issues
    from equinet.data.deduplication import find_duplicates
    from equinet.data.label_validation import describe_insufficient_training_data
    from equinet.data.validation import check_dataset, check_sheets
    from equinet.evaluation.agreement import compute_rater_agreement
    from equinet.io.files import resolve_output_directory
    from equinet.reports.agreement import build_agreement_tables, serialize_agreement
    from equinet.reports.contact_sheet import write_contact_sheet
    from equinet.reports.dataset import build_count_tables, count_labels
    from equinet.reports.tables import print_tables

    output_directory = resolve_output_directory(arguments.out, "check") if arguments.out else None
    try:
        if arguments.no_photos:
            dataset, issues = check_sheets(arguments.data)
        else:
            dataset, issues = check_dataset(arguments.data, arguments.one_photo_per_animal)
    except (EquinetError, DefinitionError, OSError) as error:
        if arguments.json:
            issue = ValidationIssue(", ".join(map(str, arguments.data)), "", str(error))
            print(json.dumps({"counts": {}, "problems": [to_json(issue)], "problem_count": 1}))
        raise

    counts = count_labels(dataset, arguments.one_photo_per_animal)
    duplicates = find_duplicates(dataset.records)
    tables = build_count_tables(dataset, counts)
    if agreement := compute_rater_agreement(dataset):
        tables += build_agreement_tables(agreement, dataset.scale)
    notes = list(dataset.notes)
    if not arguments.no_photos:
        if not issues:
            notes += describe_insufficient_training_data(dataset)
        if agreement and not any(record.fingerprint for record in dataset.records):
            notes.append("No photo could be opened. To compare the raters only, pass --no-photos.")
    lines = [*notes, *map(str, duplicates[:MAX_LISTED_ISSUES])]
    if omitted_count := len(duplicates[MAX_LISTED_ISSUES:]):
        lines.append(f"{omitted_count} more photos occur twice; --json lists them.")

    contact_sheet_path = None
    if output_directory:
        disagreements = agreement.disagreements if agreement else []
        contact_sheet_path = write_contact_sheet(
            dataset, tables, lines, issues, disagreements, output_directory
        )
    if arguments.json:
        report = {
            "scheme": dataset.scheme.name,
            "scale": dataset.scale.name,
            "label_source": dataset.label_source,
            "counts": counts,
            "agreement": (
                serialize_agreement(agreement, dataset.scale, _MAX_JSON_LIST_LENGTH)
                if agreement
                else None
            ),
            "notes": notes,
            "duplicates": to_json(duplicates),
            "problems": to_json(truncate_issues(issues, _MAX_JSON_LIST_LENGTH)),
            "problem_count": len(issues),
        }
        print(json.dumps(report, indent=1))
    else:
        lines += map(str, truncate_issues(issues))
        lines.append(f"{len(issues)} problem(s)." if issues else "No problems.")
        if contact_sheet_path:
            lines.append(f"Contact sheet: {contact_sheet_path}")
        print_tables(tables, lines)
    return 2 if issues else 0
