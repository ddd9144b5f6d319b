"""Render predictions as HTML for a notebook."""

import io
from base64 import b64encode
from collections.abc import Iterator, Sequence
from html import escape
from math import isnan
from pathlib import Path
from typing import Protocol

from PIL import Image

from equinet.errors import EquinetError
from equinet.io.image_source import ImageSource
from equinet.io.table import Cell
from equinet.storage.model_directory import ModelDirectory

_MAX_IMAGE_COUNT = 4
_MAX_PREDICTION_COUNT = 20
_MAX_IMAGE_SIZE_PX = 900


class DisplayablePrediction(Protocol):
    """The members of `equinet.results.prediction.Prediction` that a notebook displays."""

    @property
    def image(self) -> str: ...
    @property
    def time_s(self) -> float | None: ...
    @property
    def heads(self) -> Sequence[object]: ...
    @property
    def source(self) -> ImageSource | None: ...
    def iter_rows(self) -> Iterator[dict[str, Cell]]: ...
    def plot(self) -> Image.Image: ...


def render_notebook_html(
    predictions: Sequence[DisplayablePrediction], model_directory: ModelDirectory
) -> str:
    """Return the HTML of the first `predictions`: a few overlays, and a table of the grades."""
    displayed = predictions[:_MAX_PREDICTION_COUNT]
    plottable = [prediction for prediction in displayed if prediction.source]
    plottable.sort(key=lambda prediction: not prediction.heads)  # Images with heads come first.
    figures = "".join(map(_render_figure, plottable[:_MAX_IMAGE_COUNT]))
    footnote = model_directory.describe_label_sources()
    if len(displayed) < len(predictions):
        counts = f"{len(displayed)} of {len(predictions)}"
        footnote = f"The first {counts}; to_pandas() has them all. {footnote}"
    table = _render_table(displayed, model_directory)
    return f"<div>{figures}</div>{table}<p>{escape(footnote)}</p>"


def _render_table(
    predictions: Sequence[DisplayablePrediction], model_directory: ModelDirectory
) -> str:
    """Return a table of the main columns. An empty column is omitted unless it is an item's."""
    rows = [
        row | {"image": Path(prediction.image).name}
        for prediction in predictions
        for row in prediction.iter_rows()
    ]
    item_names = model_directory.scale.item_names
    target_calibration = model_directory.target_calibration
    candidate_columns = [
        *("image", "time_s", "track", "head", "status", "pose"),
        *item_names,
        *("total", "total_max"),
        *([target_calibration.probability_column] if target_calibration else []),
        "note",
    ]
    columns = [
        column
        for column in candidate_columns
        if column in item_names or any(_format_cell(row.get(column)) for row in rows)
    ]
    body = "".join(_render_row("td", [row.get(column) for column in columns]) for row in rows)
    return f"<table>{_render_row('th', columns)}{body}</table>"


def _render_figure(prediction: DisplayablePrediction) -> str:
    try:
        overlay = prediction.plot()
    except EquinetError as error:
        return f"<p>{escape(str(error))}</p>"
    overlay.thumbnail((_MAX_IMAGE_SIZE_PX, _MAX_IMAGE_SIZE_PX))
    jpeg_buffer = io.BytesIO()
    overlay.save(jpeg_buffer, "JPEG", quality=85)
    caption = prediction.image + ("" if prediction.time_s is None else f", {prediction.time_s} s")
    return (
        '<figure style="display: inline-block; margin: 0 8px 8px 0">'
        f'<img src="data:image/jpeg;base64,{b64encode(jpeg_buffer.getvalue()).decode()}" '
        'alt="The heads found, with their grades" style="max-width: 100%; max-height: 300px">'
        f"<figcaption>{escape(caption)}</figcaption></figure>"
    )


def _render_row(cell_tag: str, cells: Sequence[Cell]) -> str:
    elements = (f"<{cell_tag}>{escape(_format_cell(cell))}</{cell_tag}>" for cell in cells)
    return f"<tr>{''.join(elements)}</tr>"


def _format_cell(cell: Cell) -> str:
    if isinstance(cell, str):
        return cell
    return "" if cell is None or isnan(cell) else f"{cell:g}"
