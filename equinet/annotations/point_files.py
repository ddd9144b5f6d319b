"""Reader for point files: an `x y` pair per line, optionally with the `.pts` header and braces."""

import re
from pathlib import Path

import numpy as np

from equinet.annotations.diagnostics import ImportDiagnostics
from equinet.annotations.field_parsing import parse_coordinates
from equinet.annotations.head_annotation import HeadAnnotation
from equinet.annotations.sheets.row import parse_number
from equinet.geometry.arrays import FloatArray
from equinet.io.table import read_text

POINT_FILE_SUFFIXES = (".pts", ".txt")


def read_point_file(path: Path, diagnostics: ImportDiagnostics) -> list[HeadAnnotation]:
    """Return one annotation, for the image with the stem of `path`; none if the file is invalid."""
    with diagnostics.record_entry_errors(path, "point file"):
        image_path = str(path.absolute().with_suffix(""))
        return [HeadAnnotation(image_path, str(path), ordered_points=read_points(path))]
    return []


def read_points(path: Path) -> FloatArray:
    """Return the (n, 2) points in `path`, in pixels. A missing point, `-1 -1`, becomes NaN.

    Raises:
        ValueError: If a line is invalid, or the point count differs from the header's.
    """
    pairs = []
    header_count = None
    for line_number, line in enumerate(read_text(path).splitlines(), start=1):
        if count_match := re.match(r"\s*n_points\s*:\s*(\d+)", line):
            header_count = int(count_match[1])
        elif (text := line.strip("{} \t")) and not text.startswith("version"):
            pairs.append(_parse_pair(text, line_number))
    if header_count not in (None, len(pairs)):
        raise ValueError(f"it has {len(pairs)} points, but its header says {header_count}")
    points = parse_coordinates(pairs).reshape(-1, 2)
    points[(points == -1).all(axis=1)] = np.nan
    # The center of the first pixel is (1, 1) in the `.pts` format, and (0.5, 0.5) in equinet.
    return points if header_count is None else points - 0.5


def _parse_pair(text: str, line_number: int) -> tuple[float, float]:
    # A bare comma is a separator only if there is no other, since it may be a decimal comma.
    tokens = re.split(r"\s*;\s*|,?\s+", text)
    try:
        x, y = map(parse_number, tokens if len(tokens) > 1 else text.split(","))
    except ValueError:
        raise ValueError(f"line {line_number} is not `x y`") from None
    return x, y
