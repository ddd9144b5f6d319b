"""A table of strings, and its Markdown and terminal renderings."""

from collections.abc import Iterable
from dataclasses import dataclass

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

_REDIRECTED_OUTPUT_WIDTH = 160  # In characters, when stdout is a file or a pipe.


@dataclass(frozen=True)
class Table:
    """Formatted cells under a `header` of column names. `note` is shown below the table."""

    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""

    def to_markdown(self) -> str:
        """Return the header and the rows, without the title and the note."""
        lines = [self.header, ["---"] * len(self.header), *self.rows]
        return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def print_tables(tables: Iterable[Table], notes: Iterable[str] = ()) -> None:
    """Print `tables` and then `notes` to stdout. No text is parsed as Rich markup."""
    console = Console(highlight=False, markup=False, emoji=False)
    if not console.is_terminal:
        console.width = _REDIRECTED_OUTPUT_WIDTH
    for table in tables:
        rich_table = RichTable(
            title=Text(table.title, "bold"),
            title_justify="left",
            box=box.SIMPLE_HEAD,
            pad_edge=False,
            collapse_padding=True,
        )
        for name in table.header:
            rich_table.add_column(Text(name), overflow="fold")
        for row in table.rows:
            rich_table.add_row(*map(Text, row))
        console.print(rich_table)
        if table.note:
            console.print(table.note, soft_wrap=True)
    for note in notes:
        console.print(note, soft_wrap=True)
