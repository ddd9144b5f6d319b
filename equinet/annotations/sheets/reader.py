"""Reading a sheet in the native format into records."""

import logging
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, filterfalse
from pathlib import Path

from equinet.anatomy.scale import Scale
from equinet.anatomy.scheme import Scheme
from equinet.annotations.records import LabelSet, ValidationIssue, normalize_id_spellings
from equinet.annotations.sheets import columns
from equinet.annotations.sheets.description import DatasetDescription
from equinet.annotations.sheets.grade_parser import GradeParser
from equinet.annotations.sheets.header_resolver import (
    HeaderResolver,
    list_image_headers,
    rename_columns,
)
from equinet.annotations.sheets.row import STATUSES, RowParser, is_missing_or_none
from equinet.annotations.sheets.tabs import merge_label_tabs
from equinet.annotations.sheets.two_row_header import iter_two_row_headers
from equinet.errors import EquinetError
from equinet.io.skipped import SkipLog, format_list
from equinet.io.table import (
    TextTable,
    make_unique_name,
    normalize_header,
    read_tabs,
    report_unnamed_columns,
)

log = logging.getLogger(__name__)


def resolve_sheet_path(path: Path) -> Path:
    """Return `path` if it is a file, or `labels.csv` in it if it is a directory."""
    path = path / "labels.csv" if path.is_dir() else path
    if not path.is_file():
        raise EquinetError(f"{path} does not exist: pass a sheet, or a directory with labels.csv")
    return path


@dataclass(frozen=True)
class Sheet:
    """A table with one row per head and rater, whose columns are matched to canonical names.

    Attributes:
        path: The CSV file or workbook.
        table: The header and the unparsed cells.
        canonical_columns: The canonical name of each column, or None for a user column.
        scheme: Defines the landmark columns.
        scale: Defines the grade columns.
        label_source: The default for rows without a `label_source` cell.
        notes: Warnings about what was skipped or assumed.
        missing_codes: Additional cell values that mean "not graded".
    """

    path: Path
    table: TextTable
    canonical_columns: list[str | None]
    scheme: Scheme
    scale: Scale
    label_source: str
    notes: tuple[str, ...] = ()
    missing_codes: tuple[str, ...] = ()

    @classmethod
    def read_and_log_notes(
        cls, path: Path, scheme: Scheme | None = None, scale: Scale | None = None
    ) -> Sheet:
        """Return `from_path(path, scheme, scale)`, and log its notes as warnings."""
        sheet = cls.from_path(path, scheme, scale)
        for note in sheet.notes:
            log.warning("%s", note)
        return sheet

    @classmethod
    def from_path(
        cls, path: Path, scheme: Scheme | None = None, scale: Scale | None = None
    ) -> Sheet:
        """Read a sheet and resolve its layout.

        Args:
            path: A CSV file, a workbook, or a directory that contains `labels.csv`.
            scheme: Applies unless `dataset.yaml` or the header indicates another scheme.
            scale: Applies unless `dataset.yaml` or the header indicates another scale.
        """
        path = resolve_sheet_path(path)
        description = DatasetDescription.load(path.parent)
        skipped = SkipLog()
        tabs = read_tabs(path, list_image_headers(description), skipped)
        tabs = [rename_columns(tab, description) for tab in tabs]
        # Outputs use the `scale` argument, which may differ from the sheet's scale.
        reserved_names = (
            [*scale.item_names, *columns.list_prediction_columns(scale)] if scale else []
        )
        scheme, scale = _select_scheme_and_scale(path, tabs, description, scheme, scale)
        reserved_names += ["status", *columns.list_prediction_columns(scale)]

        resolver = HeaderResolver(path, scheme, scale, description)
        resolver.validate_mapping()
        resolved_tabs, layout_notes = [], []
        for tab in tabs:
            resolved_tab, tab_notes = resolver.resolve_table(tab, skipped)
            resolved_tabs.append(resolved_tab)
            layout_notes += tab_notes
        table, merge_notes = merge_label_tabs(path, resolved_tabs, scheme, scale, skipped)

        canonical_columns = columns.match_columns(table.header, scheme, scale)
        canonical_columns = _resolve_status_columns(table, canonical_columns)
        report_unnamed_columns(table, skipped)
        unread_column_notes = resolver.describe_unread_columns(table, canonical_columns)
        notes = [*skipped.format_notes(), *merge_notes, *layout_notes, *unread_column_notes]
        header = _rename_user_columns(table.header, canonical_columns, reserved_names)
        return cls(
            path=path,
            table=replace(table, header=header),
            canonical_columns=canonical_columns,
            scheme=scheme,
            scale=scale,
            label_source=description.label_source,
            notes=tuple(f"{path}: {note}" for note in notes),
            missing_codes=description.not_graded,
        )

    def iter_rows(self, issues: list[ValidationIssue]) -> Iterator[RowParser]:
        """Yield a parser for each row, or nothing if the header is invalid.

        Args:
            issues: Receives the issues of the sheet, including those that the parsers find later.
        """
        if header_issues := self._find_header_issues():
            issues += header_issues
            return
        if not self.table.rows:
            issues.append(ValidationIssue(str(self.path), "", "there are no rows under the header"))
        issues += self._find_thousands_separator_issues()
        grade_parser = GradeParser(self.scale, self.missing_codes)
        items = [name for name in self.scale.item_names if name in self.canonical_columns]
        for row_key, cells in self.table.rows.items():
            location = f"{self.path}, row {row_key}"
            canonical_cells, user_cells = self._partition_cells(cells)
            for item in items:
                try:
                    canonical_cells[item] = grade_parser.normalize_cell(item, canonical_cells[item])
                except ValueError as error:
                    canonical_cells[item] = ""
                    issues.append(ValidationIssue(location, item, str(error)))
            row = RowParser(location, canonical_cells, user_cells, issues)
            if any(cells[len(self.table.header) :]):
                row.report_issue(
                    "", "has more cells than the header; quote any cell that holds a comma"
                )
            yield row

    def parse_labels(self) -> tuple[LabelSet, list[ValidationIssue]]:
        """Return the records and their issues, without opening any image."""
        issues: list[ValidationIssue] = []
        records = []
        for row in self.iter_rows(issues):
            record = row.parse_record(self.path.parent, self.scheme, self.scale, self.label_source)
            if record:
                records.append(replace(record, sheet_path=str(self.path)))
        records = normalize_id_spellings(records)
        return LabelSet(tuple(records), self.scheme, self.scale, self.notes), issues

    def _partition_cells(self, cells: list[str]) -> tuple[dict[str, str], dict[str, str]]:
        """Return a row's cells by canonical name, and its cells in user columns by header."""
        canonical_cells, user_cells = {}, {}
        padded_cells = cells + [""] * len(self.table.header)
        for name, header, cell in zip(
            self.canonical_columns, self.table.header, padded_cells, strict=False
        ):
            if name:
                canonical_cells[name] = cell
            elif header:
                user_cells[header] = cell
        # A score sheet may select one of an image's labelled heads by its index.
        head_index_cell = user_cells.get(f"{columns.USER_COLUMN_PREFIX}head", "")
        if head_index_cell.isdecimal():
            canonical_cells.setdefault("head", head_index_cell)
        return canonical_cells, user_cells

    def _find_header_issues(self) -> list[ValidationIssue]:
        messages = chain(
            _describe_duplicate_columns(self.canonical_columns),
            _describe_unknown_points(self.table.header, self.canonical_columns),
            _describe_reserved_item_names(self.scale),
        )
        return [ValidationIssue(str(self.path), column, message) for column, message in messages]

    def _find_thousands_separator_issues(self) -> Iterator[ValidationIssue]:
        """Report a separator that only occurs as in `1,300`, which would be parsed as 1.3."""
        coordinate_columns = {*columns.BOX_COLUMNS, *columns.list_landmark_columns(self.scheme)}
        coordinate_indices = [
            index for index, name in enumerate(self.canonical_columns) if name in coordinate_columns
        ]
        for separator in ",.":
            cells = (
                cell
                for index in coordinate_indices
                for cell in self.table.iter_column(index)
                if separator in cell
            )
            thousands_pattern = re.compile(rf"[1-9][{separator}]\d{{3}}([^\d{separator}]\d+)?")
            first_cell = next(cells, "")
            if first_cell and all(map(thousands_pattern.fullmatch, chain([first_cell], cells))):
                message = (
                    f"coordinates such as {first_cell!r} seem to have a thousands mark; remove it"
                )
                yield ValidationIssue(str(self.path), "", message)


def read_sheet(
    path: Path, scheme: Scheme | None = None, scale: Scale | None = None
) -> tuple[LabelSet, list[ValidationIssue]]:
    """Return the records and issues of a sheet, and log its notes. See `Sheet.from_path`."""
    return Sheet.read_and_log_notes(path, scheme, scale).parse_labels()


def _select_scheme_and_scale(
    path: Path,
    tabs: list[TextTable],
    description: DatasetDescription,
    default_scheme: Scheme | None,
    default_scale: Scale | None,
) -> tuple[Scheme, Scale]:
    """Load the scheme and scale that `description` names, or infer them from `tabs`."""
    header_rows = [tab.header for tab in tabs]
    header_rows += [
        upper_row + table.header for tab in tabs for upper_row, table in iter_two_row_headers(tab)
    ]
    header = list(dict.fromkeys(chain(*header_rows)))
    if description.scheme is not None:
        scheme = Scheme.load(description.scheme, path.parent)
    else:
        scheme = columns.infer_scheme(header, default_scheme, path.parent)
    if description.scale is not None:
        return scheme, Scale.load(description.scale, path.parent)

    def find_items(scale: Scale) -> set[str]:
        resolver = HeaderResolver(path, scheme, scale, description)
        return {item for tab in tabs for item in resolver.find_items(tab)}

    return scheme, columns.infer_scale(header, scheme, default_scale, path.parent, find_items)


def _resolve_status_columns(
    table: TextTable, canonical_columns: list[str | None]
) -> list[str | None]:
    """Classify each status column by its values: canonical (`no_head`) or user (`pre-op`)."""
    resolved_columns = list(canonical_columns)
    for index, header in enumerate(table.header):
        if normalize_header(header) != "status" or columns.is_predictions_header(table.header):
            continue
        cells = filterfalse(is_missing_or_none, table.iter_column(index))
        # `ok` is no evidence, since a user's status column may contain it too.
        values = set(map(normalize_header, cells)) - {"ok"}
        is_canonical = bool(values & STATUSES.keys() if values else canonical_columns[index])
        resolved_columns[index] = "status" if is_canonical else None
    return resolved_columns


def _rename_user_columns(
    header: list[str], canonical_columns: list[str | None], reserved_names: list[str]
) -> list[str]:
    """Return `header` with each user column under a unique name that is not reserved."""
    used_names = {cell for cell, name in zip(header, canonical_columns, strict=True) if name}
    renamed_header = []
    for cell, name in zip(header, canonical_columns, strict=True):
        if cell and not name:
            prefix = columns.USER_COLUMN_PREFIX if cell in reserved_names else ""
            cell = make_unique_name(prefix + cell, used_names)
            used_names.add(cell)
        renamed_header.append(cell)
    return renamed_header


def _describe_duplicate_columns(canonical_columns: list[str | None]) -> Iterator[tuple[str, str]]:
    """Yield one (column, message) for all the canonical names that occur more than once."""
    name_counts = Counter(filter(None, canonical_columns))
    if duplicate_names := [name for name, count in name_counts.items() if count > 1]:
        first_name, *other_names = duplicate_names
        message = f"{name_counts[first_name]} columns mean this"
        if other_names:
            message += f", and the same goes for {format_list(other_names)}"
        message += (
            "; rename or remove the others or, if they are several raters', write each rater's "
            "name in a row above the header"
        )
        yield first_name, message


def _describe_unknown_points(
    header: list[str], canonical_columns: list[str | None]
) -> Iterator[tuple[str, str]]:
    """Yield (column, message) for each `_x`, `_y` column pair that is not in the scheme."""
    normalized_header = set(map(normalize_header, header))
    for name, cell in zip(canonical_columns, header, strict=True):
        x_column = normalize_header(cell)
        if name is None and x_column.endswith("_x") and x_column[:-1] + "y" in normalized_header:
            yield cell, "is not a point of the scheme; correct it, or name a scheme in dataset.yaml"


def _describe_reserved_item_names(scale: Scale) -> Iterator[tuple[str, str]]:
    """Yield (column, message) for each item of `scale` that is named like a built-in column."""
    builtin_columns = {
        "image",
        "pose",
        *columns.METADATA_COLUMNS,
        *columns.BOX_COLUMNS,
        *columns.PREDICTION_COLUMNS,
    }
    message = f"is a column of equinet's own; give this item of scale {scale.name} another name"
    for item in scale.item_names:
        if item in builtin_columns:
            yield item, message
