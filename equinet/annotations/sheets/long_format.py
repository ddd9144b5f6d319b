"""Pivoting a table with one row per item into one with a column per item."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from equinet.annotations.identity import normalize_identifier
from equinet.io.table import TextTable, normalize_header


def pivot_items(
    table: TextTable,
    item_index: int,
    grade_index: int,
    canonical_columns: Sequence[str | None],
    resolve_item: Callable[[str], str | None],
) -> TextTable:
    """Return `table` with the rows of each head and rater merged into one.

    Args:
        table: Has an item and its grade in each row.
        item_index: The index of the column of item names.
        grade_index: The index of the column of grades.
        canonical_columns: The canonical name of each column, or None for a user column. Canonical
            columns identify a head and a rater. If an item repeats for one of these, user columns
            such as a session are part of the key too.
        resolve_item: Returns the scale's name for an item cell. Cells for which it returns None,
            such as `total`, become user columns.
    """
    width = len(table.header)
    rows = {row_key: cells + [""] * (width - len(cells)) for row_key, cells in table.rows.items()}
    other_indices = [index for index in range(width) if index not in (item_index, grade_index)]
    first_spellings: dict[str, str] = {}
    items_by_cell = {
        cell: resolve_item(cell) or first_spellings.setdefault(normalize_header(cell), cell)
        for cell in dict.fromkeys(cells[item_index] for cells in rows.values())
    }
    item_columns = list(dict.fromkeys(items_by_cell.values()))

    def build_key(cells: list[str], indices: Sequence[int]) -> tuple[str, ...]:
        """Return the normalized cells at `indices`, followed by the row's item."""
        key_cells = (
            cells[i] if canonical_columns[i] == "image" else normalize_identifier(cells[i])
            for i in indices
        )
        return *key_cells, items_by_cell[cells[item_index]]

    def merge_cells(group_rows: list[list[str]], index: int) -> str:
        """Return the first cell of a canonical column, or the distinct cells of a user column."""
        if canonical_columns[index]:
            return group_rows[0][index]
        return "; ".join(dict.fromkeys(cells[index] for cells in group_rows if cells[index]))

    key_indices = [index for index, name in enumerate(canonical_columns) if name]
    if len({build_key(cells, key_indices) for cells in rows.values()}) < len(rows):
        key_indices = other_indices
    # The n-th occurrence of an item for one head and rater goes to the n-th output row.
    occurrence_counts: Counter[tuple[str, ...]] = Counter()
    row_keys_by_group: dict[tuple[tuple[str, ...], int], list[int | str]] = defaultdict(list)
    for row_key, cells in rows.items():
        key = build_key(cells, key_indices)
        occurrence_counts[key] += 1
        row_keys_by_group[key[:-1], occurrence_counts[key]].append(row_key)

    pivoted_rows: dict[int | str, list[str]] = {}
    for row_keys in row_keys_by_group.values():
        group_rows = [rows[row_key] for row_key in row_keys]
        grades = {items_by_cell[cells[item_index]]: cells[grade_index] for cells in group_rows}
        pivoted_rows[" + ".join(map(str, row_keys))] = [
            *(merge_cells(group_rows, index) for index in other_indices),
            *(grades.get(item, "") for item in item_columns),
            # Cells beyond the header are kept, so that the reader reports them.
            *(cell for cells in group_rows for cell in cells[width:]),
        ]
    header = [*(table.header[index] for index in other_indices), *item_columns]
    return replace(table, header=header, rows=pivoted_rows, row_above_header=[])
