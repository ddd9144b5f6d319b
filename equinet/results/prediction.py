"""The prediction for one image or video frame, and the list that `Pipeline.predict` returns."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import TYPE_CHECKING, Any, SupportsIndex, overload

from PIL import Image

from equinet.errors import EquinetError
from equinet.io.image import ImagePyramid
from equinet.io.image_source import ImageSource
from equinet.io.table import Cell
from equinet.results.columns import TEXT_COLUMNS, VIDEO_COLUMNS, list_prediction_columns
from equinet.results.head_prediction import HeadPrediction
from equinet.storage.model_directory import ModelDirectory
from equinet.visualization.notebook import render_notebook_html
from equinet.visualization.overlay import draw_predictions

if TYPE_CHECKING:
    import pandas as pd


class PredictionStatus(StrEnum):
    """The values of the `status` column."""

    OK = "ok"
    NO_HEAD = "no_head"
    UNREADABLE = "unreadable"


@dataclass(frozen=True, eq=False)
class Prediction:
    """The result for one image or video frame.

    Attributes:
        image: The path of the file, or a name such as "array 0" for an input in memory.
        status: Whether the input was decoded and has a head.
        heads: The heads, from the largest.
        note: Why the input is unreadable. For a readable input, it reports pages that were not
            read, or a break in the video stream just before the frame.
        time_s: In a video, the frame's time in seconds.
        model_directory: The model that made the prediction.
        source: Where `plot` reloads the image from; None if the input is unreadable.
    """

    image: str
    status: PredictionStatus
    heads: tuple[HeadPrediction, ...] = ()
    note: str = ""
    time_s: float | None = None
    model_directory: ModelDirectory | None = None
    source: ImageSource | None = None

    @classmethod
    def from_heads(
        cls,
        image: str,
        heads: tuple[HeadPrediction, ...],
        model_directory: ModelDirectory | None = None,
        source: ImageSource | None = None,
        time_s: float | None = None,
        note: str = "",
    ) -> Prediction:
        """Return the prediction of a decoded input. Its status is `no_head` if `heads` is empty."""
        status = PredictionStatus.OK if heads else PredictionStatus.NO_HEAD
        return cls(image, status, heads, note, time_s, model_directory, source)

    @classmethod
    def from_error(cls, image: str, message: str, model_directory: ModelDirectory) -> Prediction:
        """Return the `unreadable` prediction of an input whose decoding failed with `message`."""
        return cls(image, PredictionStatus.UNREADABLE, (), message, None, model_directory)

    def plot(self) -> Image.Image:
        """Return the image with each head's box, landmarks and grades. A file is decoded again.

        Raises:
            EquinetError: If the input was unreadable, or its file has changed since.
        """
        if not self.source:
            raise EquinetError(f"Cannot plot {self.image}, which is unreadable: {self.note}")
        return Image.fromarray(draw_predictions(self.source.load_image(), self.heads))

    def to_pandas(self) -> pd.DataFrame:
        """Return this input's rows of predictions.csv."""
        return self._wrap_in_list().to_pandas()

    def iter_rows(self) -> Iterator[dict[str, Cell]]:
        """Yield a row of predictions.csv for each head, or one row if there is no head."""
        image_cells: dict[str, Cell] = {
            "image": self.image,
            "status": self.status,
            "label_source": "model",
        }
        if self.time_s is not None:
            image_cells["time_s"] = self.time_s
        if not self.heads:
            yield image_cells | {"note": self.note}
        for head_index, head in enumerate(self.heads):
            note = "; ".join(filter(None, [head.note, self.note]))
            yield image_cells | {"head": head_index} | head.to_row() | {"note": note}

    def __repr__(self) -> str:
        time_text = "" if self.time_s is None else f" at {self.time_s} s"
        noun = "heads" if len(self.heads) > 1 else "head"
        outcome = f"{len(self.heads)} {noun}" if self.heads else self.status
        return f"Prediction({self.image!r}{time_text}, {outcome})"

    def _repr_html_(self) -> str:
        return self._wrap_in_list()._repr_html_()

    def _wrap_in_list(self) -> Predictions:
        assert self.model_directory
        return Predictions([self], self.model_directory)


class Predictions(list[Prediction]):
    """A list of predictions that converts to a table, and displays itself in a notebook.

    Args:
        predictions: The elements.
        model_directory: The model that made them, which determines the table's columns.
    """

    def __init__(self, predictions: Iterable[Prediction], model_directory: ModelDirectory) -> None:
        super().__init__(predictions)
        self.model_directory = model_directory

    @overload
    def __getitem__(self, index: SupportsIndex) -> Prediction: ...
    @overload
    def __getitem__(self, index: slice) -> Predictions: ...
    def __getitem__(self, index: SupportsIndex | slice) -> Prediction | Predictions:
        if isinstance(index, slice):
            return Predictions(super().__getitem__(index), self.model_directory)
        return super().__getitem__(index)

    def to_pandas(self) -> pd.DataFrame:
        """Return the table of predictions.csv. An empty number is NaN, so grades are floats."""
        import pandas as pd

        has_video = any(prediction.time_s is not None for prediction in self)
        columns = list_prediction_columns(self.model_directory, VIDEO_COLUMNS if has_video else ())
        rows = [row for prediction in self for row in prediction.iter_rows()]

        def build_series(column: str) -> pd.Series[Any]:
            cells = [row.get(column) for row in rows]
            if column in TEXT_COLUMNS:
                return pd.Series([None if cell is None else str(cell) for cell in cells])
            return pd.Series(cells, dtype=float).round(3)

        return pd.DataFrame({column: build_series(column) for column in columns})

    def __repr__(self) -> str:
        status_counts = Counter(prediction.status for prediction in self)
        summary = ", ".join(f"{count} {status}" for status, count in status_counts.items())
        return f"Predictions({summary})"

    def _repr_html_(self) -> str:
        return render_notebook_html(self, self.model_directory)


@dataclass(frozen=True)
class PipelineResult:
    """An element of the pipeline's output stream.

    Attributes:
        prediction: The result for one image or video frame.
        image: The decoded image; None if the input is unreadable.
        ends_batch: Whether this is the last result of a batch. A run can be resumed only from such
            a result, because a network's rounding depends on the batch.
    """

    prediction: Prediction
    image: ImagePyramid | None = None
    ends_batch: bool = False

    @staticmethod
    def mark_batch_end(results: list[PipelineResult]) -> list[PipelineResult]:
        """Return a batch's `results` with `ends_batch` set on the last one."""
        return [*results[:-1], replace(results[-1], ends_batch=True)]
