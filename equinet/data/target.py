"""A binary classification target from a sheet column, such as before or after surgery."""

from collections import Counter
from dataclasses import dataclass, replace

from equinet.annotations.identity import normalize_identifier
from equinet.annotations.records import LabelSet, Record
from equinet.annotations.sheets.columns import USER_COLUMN_PREFIX
from equinet.annotations.sheets.row import is_missing_value
from equinet.errors import EquinetError
from equinet.io.json_keys import declare_json_key
from equinet.io.skipped import format_list
from equinet.io.table import normalize_header


@dataclass(frozen=True)
class Target:
    """A column with two classes.

    Attributes:
        column: The name of a user column or an identity column.
        value: The positive class, whose probability the model predicts.
        negative_value: The other class.
    """

    column: str = declare_json_key("column")
    value: str = declare_json_key("value")
    negative_value: str = declare_json_key("other")

    def __str__(self) -> str:
        return f"{self.column}={self.value}"

    @classmethod
    def from_argument(cls, argument: str, labels: LabelSet) -> Target:
        """Parse a `COLUMN=VALUE` argument. Both classes take their first spelling in `labels`.

        Raises:
            EquinetError: Unless the column contains VALUE and exactly one other value.
        """
        column, _, value = map(str.strip, argument.partition("="))
        if not column or not value:
            raise EquinetError(
                f"--target is {argument!r}; write COLUMN=VALUE, such as condition=pain"
            )
        cells = [cell for record in labels.records if (cell := _get_cell(record, column))]
        if not cells:
            user_columns = dict.fromkeys(name for r in labels.records for name in r.user_columns)
            raise EquinetError(
                f"--target: no row has a value in a column {column!r}; "
                f"the data's own columns are {format_list(list(user_columns)) or 'none'}"
            )
        first_spellings = {normalize_identifier(cell): cell for cell in reversed(cells)}
        row_counts = Counter(first_spellings[normalize_identifier(cell)] for cell in cells)
        if len(first_spellings) > 2:  # With two other classes, `None` marks a missing value.
            first_spellings.pop("none", None)
        if len(first_spellings) != 2 or normalize_identifier(value) not in first_spellings:
            actual_values = [f"{cell!r} ({count} rows)" for cell, count in row_counts.most_common()]
            raise EquinetError(
                f"--target: column {column!r} must hold {value!r} and one other value, and holds "
                f"{format_list(actual_values)}; clear the cells of rows that are neither"
            )
        positive_value = first_spellings.pop(normalize_identifier(value))
        (negative_value,) = first_spellings.values()
        return cls(column, positive_value, negative_value)

    def assign_targets(self, labels: LabelSet) -> LabelSet:
        """Return `labels` with each `Record.target` set to 1, 0, or None for neither class."""
        targets_by_value = {
            normalize_identifier(self.value): 1,
            normalize_identifier(self.negative_value): 0,
        }
        records = []
        for record in labels.records:
            value = normalize_identifier(_get_cell(record, self.column))
            records.append(replace(record, target=targets_by_value.get(value)))
        return replace(labels, records=tuple(records))


def _get_cell(record: Record, column: str) -> str:
    """Return the cell in `column`, or "" if it is missing or `record` is a background image."""
    cells = {
        normalize_header(name): cell
        for name, cell in (record.identity_cells | record.user_columns).items()
    }
    cell = (
        cells.get(normalize_header(column))
        or cells.get(normalize_header(USER_COLUMN_PREFIX + column))
        or ""
    )
    return "" if record.is_background or is_missing_value(cell) else cell
