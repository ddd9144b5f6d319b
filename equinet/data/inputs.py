"""The inputs of `equinet predict`: images, videos, directories, and sheets that list files."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

from equinet.anatomy.head import Head
from equinet.anatomy.scale import Scale
from equinet.anatomy.scheme import Scheme
from equinet.annotations.records import Record, normalize_id_spellings, raise_for_issues
from equinet.annotations.sheets.reader import read_sheet
from equinet.errors import EquinetError
from equinet.geometry import boxes
from equinet.io.discovery import find_images
from equinet.io.image import IMAGE_SUFFIXES
from equinet.io.skipped import SkipLog, format_list
from equinet.io.table import TABLE_SUFFIXES
from equinet.io.video import VIDEO_SUFFIXES, is_video

_MIN_SAME_HEAD_IOU = 0.8


@dataclass(frozen=True)
class PredictionInputs:
    """The files to predict on, and any sheet rows about them.

    Attributes:
        files: The distinct image and video paths, in input order.
        records_by_file: The records of each file that a sheet lists.
        sheet_paths: The inputs that are sheets.
        skipped: The files that were skipped while searching directories.
        input_paths: The paths as the user passed them.
    """

    files: list[Path]
    records_by_file: dict[Path, list[Record]]
    sheet_paths: list[Path]
    skipped: SkipLog
    input_paths: Sequence[Path]

    @classmethod
    def from_paths(cls, paths: Sequence[Path], scheme: Scheme, scale: Scale) -> PredictionInputs:
        """Expand the sheets and directories in `paths`, for a model with `scheme` and `scale`.

        Raises:
            EquinetError: If a sheet is invalid, or none of the files exists.
        """
        files: list[Path] = []
        records: list[Record] = []
        sheet_paths, skipped = [], SkipLog()
        for path in paths:
            if path.suffix.lower() in TABLE_SUFFIXES and path.is_file():
                sheet_records = _read_records(path, scheme, scale)
                sheet_paths.append(path)
                records += sheet_records
                files += [record.image_path for record in sheet_records]
            else:
                files += find_images(path, IMAGE_SUFFIXES | VIDEO_SUFFIXES, skipped)
        if not any(file.exists() for file in files):
            message = f"found no photo or video at {format_list(paths)}"
            raise EquinetError("\n".join([message, *skipped.format_notes()]))
        records_by_file: dict[Path, list[Record]] = {}
        for record in normalize_id_spellings(records):
            records_by_file.setdefault(record.image_path, []).append(record)
        return cls(list(dict.fromkeys(files)), records_by_file, sheet_paths, skipped, paths)

    @property
    def records(self) -> list[Record]:
        """The records of all sheets, ordered by file."""
        return [record for records in self.records_by_file.values() for record in records]

    @property
    def has_video(self) -> bool:
        """Whether any of `files` is a video."""
        return any(map(is_video, self.files))

    def collect_labeled_heads(self) -> dict[Path, list[Head]]:
        """Return the distinct heads of each image for which a row gives a box or landmarks."""
        heads_by_file = {}
        for file, records in self.records_by_file.items():
            heads = _deduplicate_heads([record.head for record in records])
            if any(head.box is not None for head in heads) and not is_video(file):
                heads_by_file[file] = heads
        return heads_by_file

    def compute_relative_names(self) -> dict[Path, str]:
        """Return a unique name for each file: its path from the files' deepest common directory."""
        path_parts = [Path(os.path.normpath(file.absolute())).parts for file in self.files]
        names_by_depth = zip(*(parts[:-1] for parts in path_parts), strict=False)
        common_depth = len(list(takewhile(lambda names: len(set(names)) == 1, names_by_depth)))
        return {
            file: Path(*parts[common_depth:]).as_posix()
            for file, parts in zip(self.files, path_parts, strict=True)
        }


def _read_records(sheet_path: Path, scheme: Scheme, scale: Scale) -> list[Record]:
    """Return a sheet's records, without their landmarks unless they are the points of `scheme`."""
    dataset, issues = read_sheet(sheet_path, scheme, scale)
    raise_for_issues(issues)
    if dataset.scheme.point_names == scheme.point_names:
        return list(dataset.records)
    return [replace(r, head=replace(r.head, landmarks=None)) for r in dataset.records]


def _deduplicate_heads(heads: list[Head]) -> list[Head]:
    """Keep one of the heads with nearly equal boxes, as from several raters. Prefer landmarks."""
    distinct_heads: list[Head] = []
    for head in sorted(heads, key=lambda head: head.landmarks is None):
        previous_boxes = [other.box for other in distinct_heads if other.box is not None]
        if head.box is None or all(
            boxes.compute_iou(head.box, box) < _MIN_SAME_HEAD_IOU for box in previous_boxes
        ):
            distinct_heads.append(head)
    return distinct_heads
