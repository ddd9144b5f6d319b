"""Parsing a workbook's XML for data that calamine does not expose: hidden cells and positions.

Row and column numbers count from 1, as in a spreadsheet program.
"""

import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple
from xml.etree.ElementTree import Element

from defusedxml import ElementTree

_CELL_REFERENCE_PATTERN = re.compile(
    rb'<(?:\w+:)?c\s[^<>]*?\br="([A-Z]{1,3})(\d{1,7})"[^<>]*(?<!/)>'
)
_ROW_OR_COLUMN_TAG_PATTERN = re.compile(rb"<(?:\w+:)?(row|col)(\s[^<>]*)?>")
_ATTRIBUTE_PATTERN = re.compile(rb"""(\w+)=["']([^"']*)""")
_ODS_NAMESPACE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_ODS_HIDDEN_PATTERN = re.compile(rb'visibility="(?:collapse|filter)"')


class HiddenRanges(NamedTuple):
    """The numbers of a tab's hidden rows and columns, including rows that a filter hides."""

    rows: list[range]
    columns: list[range]


def find_worksheets(parts: Mapping[str, bytes]) -> dict[str, bytes]:
    """Return the XML of each tab of an .xlsx file by the tab's name; empty for other formats.

    Args:
        parts: The XML files of the workbook's archive, by path.
    """
    workbook, relationships = parts.get("xl/workbook.xml"), parts.get("xl/_rels/workbook.xml.rels")
    if not workbook or not relationships:
        return {}
    paths = {
        relationship.get("Id"): posixpath.join("/xl", relationship.get("Target", ""))[1:]
        for relationship in ElementTree.fromstring(relationships)
    }
    return {
        sheet.get("name", ""): parts.get(paths.get(value, ""), b"")
        for sheet in ElementTree.fromstring(workbook).iterfind(".//{*}sheet")
        for attribute, value in sheet.items()
        if attribute.endswith("}id")
    }


def find_xlsx_hidden_ranges(worksheet_xml: bytes) -> HiddenRanges:
    """Return the hidden rows and columns of one tab of an .xlsx file."""
    hidden_ranges, row_number = HiddenRanges([], []), 0
    for tag in _ROW_OR_COLUMN_TAG_PATTERN.finditer(worksheet_xml):
        attributes = dict(_ATTRIBUTE_PATTERN.findall(tag[2] or b""))
        is_hidden = attributes.get(b"hidden") in (b"1", b"true")
        if tag[1] == b"row":
            row_number = int(attributes.get(b"r", row_number + 1))
            if is_hidden:
                hidden_ranges.rows.append(range(row_number, row_number + 1))
        elif is_hidden:
            first, last = (int(attributes.get(name, 0)) for name in (b"min", b"max"))
            hidden_ranges.columns.append(range(first, last + 1))
    return hidden_ranges


def find_ods_hidden_ranges(content_xml: bytes) -> dict[str, HiddenRanges]:
    """Return the hidden rows and columns of an .ods file by tab name; empty if there are none."""
    if not _ODS_HIDDEN_PATTERN.search(content_xml):
        return {}
    return {
        table.get(f"{_ODS_NAMESPACE}name", ""): HiddenRanges(
            list(_iter_ods_hidden_ranges(table, "row")),
            list(_iter_ods_hidden_ranges(table, "column")),
        )
        for table in ElementTree.fromstring(content_xml).iter(f"{_ODS_NAMESPACE}table")
    }


def _iter_ods_hidden_ranges(table: Element, axis: str) -> Iterator[range]:
    start = 1
    for element in table.iter(f"{_ODS_NAMESPACE}table-{axis}"):
        stop = start + int(element.get(f"{_ODS_NAMESPACE}number-{axis}s-repeated", 1))
        if element.get(f"{_ODS_NAMESPACE}visibility") in ("collapse", "filter"):
            yield range(start, stop)
        start = stop


def find_farthest_cell(worksheet_xml: bytes) -> str:
    """Return the filled cell, such as `XFD9000`, that spans the largest area with A1, or ""."""
    letters, digits = max(
        (match.groups() for match in _CELL_REFERENCE_PATTERN.finditer(worksheet_xml)),
        key=lambda reference: parse_column_letters(reference[0]) * int(reference[1]),
        default=(b"", b""),
    )
    return (letters + digits).decode()


def parse_column_letters(letters: bytes) -> int:
    """Return 1 for `A` and 27 for `AA`."""
    return sum((letter - 64) * int(26**power) for power, letter in enumerate(letters[::-1]))


def format_column_letters(column_number: int) -> str:
    """Return `A` for 1 and `AA` for 27."""
    quotient, remainder = divmod(column_number - 1, 26)
    return (format_column_letters(quotient) if quotient else "") + chr(65 + remainder)
