"""The state that `equinet predict` saves in its output directory for `--resume`."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from equinet.anatomy.head import Head
from equinet.errors import EquinetError
from equinet.io.files import append_bytes, remove_partial_files, write_json
from equinet.io.image_source import ImageSource
from equinet.io.json_keys import from_json, to_json
from equinet.io.video_decoding import FramePosition
from equinet.pipeline.prediction_request import PredictionRequest
from equinet.results.eye_state import EyeState
from equinet.results.head_prediction import HeadPrediction
from equinet.results.prediction import Prediction, PredictionStatus
from equinet.storage.model_directory import ModelDirectory

RESUME_DIRECTORY_NAME = ".resume"


class PredictionCheckpoint:
    """An append-only log of a run's predictions, in full precision.

    Each line of the log is a JSON list of predictions. An incomplete last line is discarded when
    the run is resumed, so each append is atomic.

    Args:
        output_directory: The run's `--out`.
        model_directory: The model that makes the predictions.
        input_paths: All photos and videos of the run, in order.
    """

    def __init__(
        self, output_directory: Path, model_directory: ModelDirectory, input_paths: Sequence[Path]
    ) -> None:
        self.directory = output_directory / RESUME_DIRECTORY_NAME
        self._output_directory = output_directory
        self._model_directory = model_directory
        self._input_paths = input_paths
        self._input_indices = {str(path): index for index, path in enumerate(input_paths)}
        self._log_path = self.directory / "predictions.jsonl"
        self._request_path = self.directory / "request.json"
        self._start_date_path = self.directory / "started.json"
        self._exit_status_path = self.directory / "status.json"

    @contextmanager
    def lock_for_request(self, request: PredictionRequest) -> Iterator[None]:
        """Lock the output directory, and remove what an interrupted run left incomplete.

        Raises:
            EquinetError: If another process holds the lock, or if the run was started with a
                different `request`.
        """
        self.directory.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.directory / "lock").acquire(blocking=False)
        except Timeout:
            raise EquinetError(
                f"Another equinet predict process is still writing to {self._output_directory}. "
                "Wait for it, or choose another --out."
            ) from None
        with lock:
            if self._request_path.exists():
                self._check_request_unchanged(request)
            else:
                write_json(self._start_date_path, date.today().isoformat())
                write_json(self._request_path, to_json(request))
            remove_partial_files(self._output_directory)
            self._truncate_incomplete_line()
            yield

    @property
    def start_date(self) -> date:
        """The day on which the run first started, which resuming does not change."""
        with self._wrap_parse_errors():
            return date.fromisoformat(json.loads(self._start_date_path.read_bytes()))

    @property
    def exit_status(self) -> int | None:
        """The exit status of the finished run; None if it is unfinished."""
        if not self._exit_status_path.exists():
            return None
        with self._wrap_parse_errors():
            return int(self._exit_status_path.read_text())

    def mark_finished(self, exit_status: int) -> None:
        """Save `exit_status`, and delete the log of predictions."""
        write_json(self._exit_status_path, exit_status)
        self._log_path.unlink(missing_ok=True)

    def append_predictions(self, predictions: Sequence[Prediction]) -> None:
        """Append `predictions` to the log, as one line."""
        line = json.dumps([self._serialize_prediction(prediction) for prediction in predictions])
        append_bytes(self._log_path, f"{line}\n".encode())

    def iter_predictions(self, input_path: Path | None = None) -> Iterator[Prediction]:
        """Yield the saved predictions of `input_path`, or of all inputs if it is None."""
        if not self._log_path.exists():
            return
        with self._wrap_parse_errors(), self._log_path.open("rb") as log_file:
            for line in log_file:
                for serialized in json.loads(line):
                    if input_path in (None, self._input_paths[serialized["file"]]):
                        yield self._deserialize_prediction(serialized)

    def _check_request_unchanged(self, request: PredictionRequest) -> None:
        with self._wrap_parse_errors():
            original = from_json(
                PredictionRequest, dict(json.loads(self._request_path.read_bytes()))
            )
            differences = request.list_differences(original)
        if differences:
            raise EquinetError(
                f"Cannot resume the run in {self._output_directory}: {'; '.join(differences)}. "
                "Repeat the command that started it, or choose another --out."
            )

    def _truncate_incomplete_line(self) -> None:
        if self._log_path.exists():
            with self._log_path.open("r+b") as log_file:
                log_file.truncate(sum(len(line) for line in log_file if line.endswith(b"\n")))

    @contextmanager
    def _wrap_parse_errors(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, LookupError, TypeError) as error:
            raise EquinetError(
                f"The checkpoint {self.directory} is damaged ({error}). "
                "Start again with another --out."
            ) from error

    def _serialize_prediction(self, prediction: Prediction) -> dict[str, Any]:
        source = prediction.source
        return {
            "file": self._input_indices[prediction.image],
            "status": prediction.status,
            "note": prediction.note,
            "time_s": prediction.time_s,
            "source": (source.size, source.position) if source else None,
            "heads": list(map(_serialize_head_prediction, prediction.heads)),
        }

    def _deserialize_prediction(self, serialized: Mapping[str, Any]) -> Prediction:
        path = self._input_paths[serialized["file"]]
        source = None
        if serialized["source"]:
            (width, height), position = serialized["source"]
            frame_position = FramePosition(*position) if position else None
            source = ImageSource((width, height), path.absolute(), frame_position)
        heads = tuple(
            _deserialize_head_prediction(head, self._model_directory)
            for head in serialized["heads"]
        )
        return Prediction(
            image=str(path),
            status=PredictionStatus(serialized["status"]),
            heads=heads,
            note=serialized["note"],
            time_s=serialized["time_s"],
            model_directory=self._model_directory,
            source=source,
        )


def _serialize_head_prediction(prediction: HeadPrediction) -> dict[str, Any]:
    return {
        "head": prediction.head.to_dict(),
        "track": prediction.track,
        "is_usable": prediction.is_usable,
        "blur_score": prediction.blur_score,
        "eye_state": prediction.eye_state,
        "frame_scores": prediction.frame_scores,
    }


def _deserialize_head_prediction(
    serialized: Mapping[str, Any], model_directory: ModelDirectory
) -> HeadPrediction:
    return HeadPrediction(
        head=Head.from_dict(serialized["head"]),
        model_directory=model_directory,
        track=serialized["track"],
        is_usable=serialized["is_usable"],
        blur_score=serialized["blur_score"],
        eye_state=EyeState(*serialized["eye_state"]),
        frame_scores=tuple(serialized["frame_scores"]),
    )
