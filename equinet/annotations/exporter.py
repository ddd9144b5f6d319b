"""Export a native sheet to COCO and Label Studio files, the least confident image first."""

import os
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from equinet.annotations.coco_export import build_coco_document, get_category_name
from equinet.annotations.diagnostics import ImportDiagnostics
from equinet.annotations.head_annotation import HeadAnnotation
from equinet.annotations.label_studio_export import build_label_studio_tasks, build_labeling_config
from equinet.annotations.native_sheet import convert_row_to_annotation
from equinet.annotations.sheets.reader import Sheet
from equinet.errors import EquinetError
from equinet.io.files import format_relative_path, write_json, write_text
from equinet.io.image_decoding import UnreadableImageError, read_image_size

_BROWSER_UNSUPPORTED_SUFFIXES = (".tif", ".tiff", ".heic", ".heif", ".hif")


@dataclass(frozen=True)
class ExportResult:
    """The values that the user needs to configure an annotation tool.

    Attributes:
        document_root: The directory that the image URLs in the Label Studio tasks are relative to.
        storage_directories: The directories to add to Label Studio as source storages. It rejects
            the document root itself as a storage.
        category_name: The name of the head category in coco.json.
        diagnostics: The skipped rows and other notes.
    """

    document_root: Path
    storage_directories: list[Path]
    category_name: str
    diagnostics: ImportDiagnostics


def export_annotations(sheet: Sheet, output_directory: Path) -> ExportResult:
    """Write coco.json, label_studio.json and label_studio.xml to `output_directory`.

    Raises:
        EquinetError: If `sheet` has invalid rows, or no readable image.
    """
    diagnostics = ImportDiagnostics()
    annotations_by_image = _read_annotations_by_image(sheet, diagnostics)
    diagnostics.raise_for_issues()
    if not annotations_by_image:
        message = f"{sheet.path} names no readable photo."
        raise EquinetError(" ".join([message, *diagnostics.format_notes()]))

    image_root = Path(os.path.commonpath([path.parent for path in annotations_by_image]))
    for path, annotations in annotations_by_image.items():
        if path.suffix.lower() in _BROWSER_UNSUPPORTED_SUFFIXES:
            note = "Most browsers cannot show these photos in Label Studio"
            diagnostics.add_note(note, path.name)
        for annotation in annotations:
            annotation.image_path = path.relative_to(image_root).as_posix()
            annotation.cells["image"] = format_relative_path(path, output_directory)
    annotations_per_image = sorted(
        annotations_by_image.values(), key=lambda heads: min(head.confidence for head in heads)
    )

    coco_document = build_coco_document(annotations_per_image, sheet.scheme)
    write_json(output_directory / "coco.json", coco_document)
    tasks = build_label_studio_tasks(annotations_per_image, sheet.scale, Path(image_root.name))
    write_json(output_directory / "label_studio.json", tasks)
    labeling_config = build_labeling_config(sheet.scheme, sheet.scale)
    write_text(output_directory / "label_studio.xml", labeling_config)

    document_root = image_root.parent
    storage_directories = {
        document_root / path.relative_to(document_root).parts[0] for path in annotations_by_image
    }
    category_name = get_category_name(annotations_per_image)
    return ExportResult(document_root, sorted(storage_directories), category_name, diagnostics)


def _read_annotations_by_image(
    sheet: Sheet, diagnostics: ImportDiagnostics
) -> dict[Path, list[HeadAnnotation]]:
    """Return the valid rows of `sheet` that have a readable image, by resolved image path."""
    annotations_by_image = defaultdict(list)
    for row in sheet.iter_rows(diagnostics.issues):
        if row.cells.get("status") == "unreadable":
            diagnostics.skipped.record_skip("row", row.source_location, "its photo was unreadable")
            continue
        record = row.parse_record(sheet.path.parent, sheet.scheme, sheet.scale, sheet.label_source)
        if record is None:
            continue
        annotation = convert_row_to_annotation(row, sheet.scheme, sheet.scale)
        annotation.cells["label_source"] = record.label_source
        annotation.box = record.head.box
        try:
            annotation.image_size = read_image_size(record.image_path)
        except UnreadableImageError as error:
            diagnostics.skipped.record_skip("row", record.image_path, str(error))
        else:
            annotations_by_image[record.image_path.resolve()].append(annotation)
    return annotations_by_image
