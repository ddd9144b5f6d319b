"""Converting a user's table layout to one row per head and rater, and one column per item."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from equinet.anatomy.scale import Scale
from equinet.anatomy.scheme import Scheme
from equinet.annotations.identity import is_aggregate_rater
from equinet.annotations.sheets import columns
from equinet.annotations.sheets.dates import TAKEN_AT_COLUMN
from equinet.annotations.sheets.description import DESCRIPTION_FILE_NAME, DatasetDescription
from equinet.annotations.sheets.grade_parser import GradeParser
from equinet.annotations.sheets.item_names import ItemNameMatcher
from equinet.annotations.sheets.long_format import pivot_items
from equinet.annotations.sheets.rater_columns import unpivot_rater_columns
from equinet.annotations.sheets.rater_suffixes import assign_raters
from equinet.annotations.sheets.two_row_header import unpivot_two_row_header
from equinet.errors import EquinetError
from equinet.io.skipped import SkipLog
from equinet.io.table import TAB_COLUMN, TextTable, check_table_size, normalize_header

_USER_COLUMN_KEYWORD = "own"
"""In `columns` of dataset.yaml, marks a column that is never read as labels."""
_ITEM_HEADERS = frozenset(
    ("item", "sign", "action_unit", "au", "fau", "feature", "variable", "parameter", "question")
)
_GRADE_HEADERS = ("grade", "score", "rating", "value")
_MAX_LISTED_COLUMNS = 30


def list_image_headers(description: DatasetDescription) -> list[str]:
    """Return the normalized headers that a sheet's image column may have."""
    mapped_image_headers = [
        normalize_header(header)
        for header, mapped_header in description.columns.items()
        if normalize_header(mapped_header) in columns.IMAGE_COLUMN_NAMES
    ]
    return [*columns.IMAGE_COLUMN_NAMES, *mapped_image_headers]


def rename_columns(table: TextTable, description: DatasetDescription) -> TextTable:
    """Apply `description.columns` to the header of `table`."""
    if not description.columns:
        return table
    column_mapping = {
        normalize_header(header): mapped_header
        for header, mapped_header in description.columns.items()
    }

    def rename_column(header: str) -> str:
        mapped_header = column_mapping.get(normalize_header(header), header)
        if mapped_header == _USER_COLUMN_KEYWORD:
            return columns.USER_COLUMN_PREFIX + header
        return mapped_header

    return replace(table, header=list(map(rename_column, table.header)))


def _add_item_aliases(scale: Scale, column_mapping: Mapping[str, str]) -> Scale:
    """Return `scale` with each header that `column_mapping` maps to an item as its alias."""
    item_matcher = ItemNameMatcher(scale)
    items_by_header = {
        header: item_matcher.match_item(mapped_header)
        for header, mapped_header in column_mapping.items()
    }
    items = []
    for item in scale.items:
        aliases = [header for header, name in items_by_header.items() if name == item.name]
        items.append(replace(item, aliases=(*item.aliases, *aliases)))
    return replace(scale, items=tuple(items))


class HeaderResolver:
    """Resolves item names, rater suffixes, two-row headers and long format on one scale.

    Args:
        path: The sheet, for messages.
        scheme: Defines the landmark columns.
        scale: Defines the items.
        description: Its `columns` that map to an item become aliases, so `ot` also matches `ot1`.
    """

    def __init__(
        self, path: Path, scheme: Scheme, scale: Scale, description: DatasetDescription
    ) -> None:
        self._path = path
        self._scheme = scheme
        self._column_mapping = description.columns
        self._scale = _add_item_aliases(scale, description.columns)
        self._item_matcher = ItemNameMatcher(self._scale)
        self._grade_parser = GradeParser(scale, description.not_graded)

    def validate_mapping(self) -> None:
        """Raise EquinetError if dataset.yaml maps a column to an unknown name."""
        keywords = {_USER_COLUMN_KEYWORD, "item", "grade", TAKEN_AT_COLUMN, columns.CLIP_ID_COLUMN}
        for header, mapped_header in self._column_mapping.items():
            if not (
                mapped_header in keywords
                or self._match_columns([mapped_header])[0]
                or self._item_matcher.parse_header(mapped_header)
            ):
                raise EquinetError(
                    f"{self._path.parent / DESCRIPTION_FILE_NAME}: `columns` maps {header!r} to "
                    f"{mapped_header!r}, which is neither a column of the sheet format nor an item "
                    f"of scale {self._scale.name} ({', '.join(self._scale.item_names)}). Correct "
                    "it, or set `scale`."
                )

    def find_items(self, table: TextTable) -> set[str]:
        """Return the items that `table` names in long format or with a rater suffix."""
        if long_format_indices := self._find_long_format_columns(table):
            item_index, _ = long_format_indices
            item_cells = set(table.iter_column(item_index))
            return set(filter(None, map(self._item_matcher.match_item, item_cells)))
        return {item for item, _ in self._find_rater_columns(table).values()}

    def resolve_table(self, table: TextTable, skipped: SkipLog) -> tuple[TextTable, list[str]]:
        """Return `table` with one row per head and rater, and notes on what was assumed."""
        table = self._prefix_user_score_columns(table)
        unpivoted_table, notes = unpivot_two_row_header(
            self._path, table, self._scheme, self._scale, skipped
        )
        if unpivoted_table is not table:
            return unpivoted_table, notes
        if long_format_indices := self._find_long_format_columns(table):
            return self._pivot_long_format(table, *long_format_indices)
        if rater_columns := self._find_rater_columns(table):
            return unpivot_rater_columns(self._path, table, rater_columns, self._scale, skipped)
        return table, []

    def describe_unread_columns(
        self, table: TextTable, canonical_columns: Sequence[str | None]
    ) -> list[str]:
        """Return a note that lists the user columns that may contain grades, if there are any."""
        if columns.is_predictions_header(table.header):
            return []
        quoted_headers = [
            repr(header)
            for index, (header, name) in enumerate(
                zip(table.header, canonical_columns, strict=True)
            )
            if header and not name and self._may_contain_grades(table, index)
        ]
        if not quoted_headers:
            return []
        if omitted_count := len(quoted_headers[_MAX_LISTED_COLUMNS:]):
            quoted_headers[_MAX_LISTED_COLUMNS:] = [f"and {omitted_count} more"]
        return [
            f"Not read as grades, although they may be: {', '.join(quoted_headers)}. Scale "
            f"{self._scale.name} has the items {', '.join(self._scale.item_names)}, graded 0 to "
            f"{self._scale.max_grade}. Under `columns` in {DESCRIPTION_FILE_NAME}, map each to an "
            f"item, or to `{_USER_COLUMN_KEYWORD}` if it is none."
        ]

    def _pivot_long_format(
        self, table: TextTable, item_index: int, grade_index: int
    ) -> tuple[TextTable, list[str]]:
        # Each distinct item cell becomes a column.
        check_table_size(self._path, 1, len(set(table.iter_column(item_index))))
        canonical_columns = self._match_columns(table.header)
        pivoted_table = pivot_items(
            table, item_index, grade_index, canonical_columns, self._item_matcher.match_item
        )
        item_header, grade_header = table.header[item_index], table.header[grade_index]
        note = f"Each row gives one item ({item_header!r}) and its grade ({grade_header!r})."
        return pivoted_table, [note]

    def _prefix_user_score_columns(self, table: TextTable) -> TextTable:
        """Mark each `<item>_score` column as a user column, unless it contains grades."""
        if columns.is_predictions_header(table.header):
            return table
        score_headers = {f"{item}_score" for item in self._scale.item_names}
        header = [
            columns.USER_COLUMN_PREFIX + cell
            if cell in score_headers and not self._contains_grades(table, [index])
            else cell
            for index, cell in enumerate(table.header)
        ]
        return replace(table, header=header)

    def _may_contain_grades(self, table: TextTable, index: int) -> bool:
        """Return whether the header or the cells of a user column suggest that it has grades."""
        header = table.header[index]
        is_aggregate_copy = ": " in header and is_aggregate_rater(header.partition(": ")[0])
        is_metadata = normalize_header(header) in (
            columns.CLIP_ID_COLUMN,
            TAKEN_AT_COLUMN,
            TAB_COLUMN,
        )
        if header.startswith(columns.USER_COLUMN_PREFIX) or is_aggregate_copy or is_metadata:
            return False
        value_counts = self._grade_parser.count_values(table.iter_column(index))
        if value_counts and self._item_matcher.is_similar_to_item(header):
            return True
        # One value outside the scale may be a code for "not graded".
        out_of_range_values = value_counts.keys() - set(range(self._scale.max_grade + 1))
        is_on_scale = len(out_of_range_values) <= 1 and self._contains_grades(table, [index])
        return is_on_scale and 0 in value_counts

    def _find_long_format_columns(self, table: TextTable) -> tuple[int, int] | None:
        """Return the indices of the item column and the grade column, if `table` has both."""
        canonical_columns = self._match_columns(table.header)
        if not set(canonical_columns).isdisjoint(self._scale.item_names):
            return None
        normalized_header = list(map(normalize_header, table.header))
        candidate_indices = [
            index
            for index, name in enumerate(canonical_columns)
            if not name and not table.header[index].startswith(columns.USER_COLUMN_PREFIX)
        ]
        named_grade_indices = [
            index
            for name in _GRADE_HEADERS
            for index in candidate_indices
            if normalized_header[index] == name
        ]
        grade_indices = named_grade_indices[:1] or [
            index for index in candidate_indices if self._contains_grades(table, [index])
        ]
        if len(grade_indices) != 1:
            return None
        for index in candidate_indices:
            values = set(table.iter_column(index)) - {""}
            item_count = sum(bool(self._item_matcher.match_item(value)) for value in values)
            # Without a header such as `item`, most of the values, and at least two, must be items.
            threshold = 0 if normalized_header[index] in _ITEM_HEADERS else max(len(values) / 2, 1)
            if item_count > threshold:
                return index, grade_indices[0]
        return None

    def _find_rater_columns(self, table: TextTable) -> dict[int, tuple[str, str]]:
        """Return the item and the rater of each column of grades, if headers name raters."""
        canonical_columns = self._match_columns(table.header)
        if "rater" in canonical_columns or columns.is_predictions_header(table.header):
            return {}
        item_headers = {
            index: item_header
            for index, (cell, name) in enumerate(zip(table.header, canonical_columns, strict=True))
            if (item_header := self._item_matcher.parse_header(cell))
            and (name == item_header.item or (not name and item_header.qualifier))
        }
        raters = assign_raters(item_headers, lambda indices: self._contains_grades(table, indices))
        return {index: (item_headers[index].item, rater) for index, rater in raters.items()}

    def _contains_grades(self, table: TextTable, indices: Sequence[int]) -> bool:
        cells = (cell for index in indices for cell in table.iter_column(index))
        return self._grade_parser.contains_grades(cells)

    def _match_columns(self, header: list[str]) -> list[str | None]:
        return columns.match_columns(header, self._scheme, self._scale)
