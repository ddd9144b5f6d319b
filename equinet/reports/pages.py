"""Rendering HTML pages with Jinja. Tables are also exported as CSV files, and plots as SVG."""

from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path

from equinet.geometry.arrays import ImageArray
from equinet.io.files import write_text
from equinet.io.table import Cell, make_unique_name, normalize_header, write_table
from equinet.reports.images import encode_jpeg

_MAX_FILE_STEM_LENGTH = 60


def _encode_data_uri(image: ImageArray) -> str:
    return f"data:image/jpeg;base64,{b64encode(encode_jpeg(image)).decode()}"


class _AssetExporter:
    """Template callbacks that export tables and plots. They return "", so they render nothing."""

    def __init__(self, output_directory: Path) -> None:
        self._output_directory = output_directory
        self._used_names: set[str] = set()

    def save_table(self, title: str, header: Sequence[str], rows: Sequence[Sequence[Cell]]) -> str:
        columns: list[str] = []
        for name in header:
            columns.append(make_unique_name(name or "name", columns))
        csv_rows = (dict(zip(columns, row, strict=False)) for row in rows)
        write_table(self._allocate_path("tables", title, ".csv"), columns, csv_rows)
        return ""

    def save_plot(self, svg: str, title: str) -> str:
        write_text(self._allocate_path("plots", title, ".svg"), svg.strip() + "\n")
        return ""

    def _allocate_path(self, subdirectory: str, title: str, suffix: str) -> Path:
        stem = normalize_header(title)[:_MAX_FILE_STEM_LENGTH] or "untitled"
        name = make_unique_name(f"{subdirectory}/{stem}", self._used_names)
        self._used_names.add(name)
        return self._output_directory / f"{name}{suffix}"


def write_page(path: Path, template: str, **context: object) -> None:
    """Render a Jinja template to an HTML file.

    Args:
        path: The file to write. Its tables and plots go to `tables/` and `plots/` next to it.
        template: A file name in `equinet/reports/templates`.
        **context: The template's variables. Every page needs `title` and `notes`, and an undefined
            variable is an error.
    """
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("equinet.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    exporter = _AssetExporter(path.parent)
    environment.filters |= {"data_uri": _encode_data_uri, "save_plot": exporter.save_plot}
    environment.globals["save_table"] = exporter.save_table
    write_text(path, environment.get_template(template).render(**context))
