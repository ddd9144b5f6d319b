"""The HTML report of `equinet check`: validation issues, and every head with its labels."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from equinet.anatomy.scale import Scale
from equinet.annotations.records import LabelSet, Record, ValidationIssue, truncate_issues
from equinet.annotations.sheets.reader import Sheet
from equinet.evaluation.agreement import RaterDisagreement
from equinet.geometry import boxes
from equinet.io.cores import get_thread_count
from equinet.io.image import ImagePyramid
from equinet.io.progress import track_progress
from equinet.reports.agreement import MAX_LISTED_DISAGREEMENTS, format_grade_disagreements
from equinet.reports.images import ImageWriter
from equinet.reports.pages import write_page
from equinet.reports.provenance_line import format_provenance_line
from equinet.reports.tables import Table
from equinet.visualization.overlay import draw_label_comparison

_THUMBNAIL_SIZE_PX = 320
_ENLARGED_SIZE_PX = 640


@dataclass(frozen=True)
class _Tile:
    """One head in the gallery. Its HTML id is `picture-<index>`."""

    index: int
    thumbnail_url: str
    enlarged_url: str
    record: Record
    caption: str
    issues: list[ValidationIssue]


def write_contact_sheet(
    dataset: LabelSet,
    tables: Sequence[Table],
    notes: Sequence[str],
    issues: Sequence[ValidationIssue],
    disagreements: Sequence[RaterDisagreement],
    output_directory: Path,
) -> Path:
    """Write report.html, with the labels drawn on every head whose image can be decoded.

    Args:
        dataset: The validated dataset.
        tables: The label counts and the inter-rater agreement.
        notes: Remarks that are not validation issues.
        issues: The validation issues. Heads that have one are shown first.
        disagreements: The heads that raters graded differently, largest disagreement first.
        output_directory: Receives the page, its images and its tables as CSV files.

    Returns:
        The path of the page.
    """
    readable_records = [record for record in dataset.records if record.fingerprint]
    records_by_location = _index_records_by_location(dataset, issues)
    tile_index_by_location = _map_locations_to_tiles(readable_records, records_by_location)
    issues_by_tile_index = defaultdict(list)
    for issue in issues:
        issues_by_tile_index[tile_index_by_location.get(issue.location)].append(issue)
    tiles = _write_tiles(
        readable_records,
        issues_by_tile_index,
        dataset.scale,
        ImageWriter(output_directory / "pictures"),
    )
    tile_by_record = {tile.record: tile for tile in tiles}
    disagreement_tiles = [
        (
            tile_by_record[disagreement.record],
            format_grade_disagreements(disagreement, dataset.scale),
        )
        for disagreement in disagreements[:MAX_LISTED_DISAGREEMENTS]
        if disagreement.record in tile_by_record
    ]
    sheet_paths = {record.sheet_path for record in dataset.records}
    page_path = output_directory / "report.html"
    write_page(
        page_path,
        "contact.html",
        title="Check of a data set",
        notes=(),
        provenance=format_provenance_line(dataset),
        dataset_notes=notes,
        issue_count=len(issues),
        issues=truncate_issues(issues),
        records_by_location=records_by_location,
        tile_index_by_location=tile_index_by_location,
        # With a single sheet, its path is omitted from each location.
        location_prefix=f"{sheet_paths.pop()}, " if len(sheet_paths) == 1 else "",
        tables=tables,
        disagreement_tiles=disagreement_tiles,
        invalid_tiles=[tile for tile in tiles if tile.issues],
        valid_tiles=[tile for tile in tiles if not tile.issues],
    )
    return page_path


def _write_tiles(
    records: Sequence[Record],
    issues_by_tile_index: Mapping[int | None, list[ValidationIssue]],
    scale: Scale,
    image_writer: ImageWriter,
) -> list[_Tile]:
    """Write a thumbnail and an enlarged image for each record, in a thread pool."""

    def write_tile(index: int, record: Record) -> _Tile:
        image = _load_tile_image(record)
        thumbnail_url, enlarged_url = (
            image_writer.write_image(
                f"{index}_{size_px}.jpg", draw_label_comparison(image, record.head, None, size_px)
            )
            for size_px in (_THUMBNAIL_SIZE_PX, _ENLARGED_SIZE_PX)
        )
        caption = _format_caption(record, scale)
        issues = issues_by_tile_index.get(index, [])
        return _Tile(index, thumbnail_url, enlarged_url, record, caption, issues)

    with ThreadPoolExecutor(get_thread_count()) as pool:
        tiles = pool.map(write_tile, range(len(records)), records)
        return list(track_progress(tiles, "drawing", len(records)))


def _load_tile_image(record: Record) -> ImagePyramid:
    """Decode the image at the lowest resolution at which the head fills an enlarged tile."""
    box, short_side_px = record.head.box, min(record.size)
    head_size_px = short_side_px if box is None else boxes.compute_long_side(box)
    min_size = math.ceil(short_side_px * _ENLARGED_SIZE_PX / head_size_px)
    return ImagePyramid.from_file(record.image_path, min_size=min_size)


def _index_records_by_location(
    dataset: LabelSet, issues: Sequence[ValidationIssue]
) -> dict[str, Record]:
    """Return the records by source location, including the rows that `issues` refer to.

    Several raters' rows are merged into one record, which keeps only one location. The other rows
    are parsed again from their sheets.
    """
    records_by_location = {record.source_location: record for record in dataset.records}
    has_unresolved_issue = any(issue.location not in records_by_location for issue in issues)
    if has_unresolved_issue and any(record.ratings for record in dataset.records):
        sheet_paths = {issue.location.rpartition(", row ")[0] for issue in issues} - {""}
        for sheet_path in filter(Path.is_file, map(Path, sheet_paths)):
            labels, _ = Sheet.from_path(sheet_path).parse_labels()
            sheet_records = {record.source_location: record for record in labels.records}
            records_by_location = sheet_records | records_by_location
    return records_by_location


def _map_locations_to_tiles(
    tile_records: Sequence[Record], records_by_location: Mapping[str, Record]
) -> dict[str, int]:
    """Map each row's location to the tile of its head or, failing that, to a tile of its image."""
    index_by_path = {record.image_path.resolve(): i for i, record in enumerate(tile_records)}
    index_by_location = {record.source_location: i for i, record in enumerate(tile_records)}
    for location, record in records_by_location.items():
        if location in index_by_location:
            continue
        tile_index = index_by_path.get(record.image_path.resolve())
        if tile_index is not None:
            index_by_location[location] = tile_index
    return index_by_location


def _format_caption(record: Record, scale: Scale) -> str:
    fields = [record.animal_id, record.species, record.split, record.head.pose]
    if record.is_background:
        fields.append("no head")
    if record.head.grades is not None:
        for item_name, grade in zip(scale.item_names, record.head.grades, strict=False):
            if np.isfinite(grade):
                fields.append(f"{item_name} {grade:.0f}")
    return ", ".join(filter(None, fields))
