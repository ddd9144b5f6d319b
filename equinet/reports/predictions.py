"""The output of `equinet predict`: CSV files, overlays, the report and the terminal summary."""

import csv
import io
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from datetime import date
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from equinet.annotations.records import Record, Stage
from equinet.annotations.sheets.dates import CaptureTime, parse_capture_times
from equinet.data.inputs import PredictionInputs
from equinet.errors import EquinetError
from equinet.io.files import append_bytes, format_relative_path
from equinet.io.image import ImagePyramid
from equinet.io.skipped import format_list
from equinet.io.table import Cell, format_cell, write_table
from equinet.io.video import is_video
from equinet.reports.overlay_files import OverlayWriter
from equinet.reports.ownership import RecordMatcher, find_unmatched_records
from equinet.reports.summaries import build_image_table, build_moment_table, build_timeline_table
from equinet.reports.tables import Table, print_tables
from equinet.results.columns import VIDEO_COLUMNS, list_prediction_columns
from equinet.results.head_prediction import HeadPrediction
from equinet.results.moments import (
    Moment,
    fill_dates_from_moments,
    group_moments,
    list_moment_columns,
)
from equinet.results.prediction import Prediction, PredictionStatus
from equinet.storage.model_directory import ModelDirectory
from equinet.video.recordings import FileSummary
from equinet.video.timeline import Timeline, list_timeline_columns
from equinet.video.timeline_builder import TimelineBuilder
from equinet.video.tracker import compute_track_timeout_s
from equinet.video.tracks import TrackedHead, list_track_columns, summarize_tracks

if TYPE_CHECKING:
    from equinet.reports.prediction_page import PredictionPage

MAX_TERMINAL_IMAGE_COUNT = 12
"""A run of up to this many images prints a table of them. A larger run shows a progress bar."""
_MAX_TERMINAL_TABLE_ROWS = 3 * MAX_TERMINAL_IMAGE_COUNT
_OPTIONAL_OUTPUT_FILES = {
    "Timelines": "timeline.csv",
    "Tracks": "tracks.csv",
    "Report": "report.html",
}


class PredictionWriter(ExitStack):
    """Writes the output files of one prediction run incrementally.

    Inside the context, call `initialize_outputs`, then `add_prediction` and the `flush_*` methods
    as predictions arrive, and finally `finalize_overlays` and `finalize_outputs`.

    Args:
        model: The model that makes the predictions.
        inputs: The run's input files and sheet records.
        output_directory: Receives all the output files.
        fps: The rate at which video frames are sampled.
        write_report: Whether to write report.html.
        write_overlays: Whether to write annotated images and videos.

    Attributes:
        partial_csv_path: Holds the rows until every other output is complete. It is then renamed
            to predictions.csv.
        status_counts: The number of predictions so far, by status.
        last_prediction: The most recently added prediction, after which a resumed run continues.
    """

    def __init__(
        self,
        model: ModelDirectory,
        inputs: PredictionInputs,
        output_directory: Path,
        fps: float,
        write_report: bool,
        write_overlays: bool,
    ) -> None:
        super().__init__()
        self.model = model
        self.inputs = inputs
        self.output_directory = output_directory
        self.partial_csv_path = output_directory / "predictions.unfinished.csv"
        self.status_counts: Counter[PredictionStatus] = Counter()
        self.last_prediction: Prediction | None = None

        self._fps = fps
        self._is_report_enabled = write_report
        self._is_overlay_enabled = write_overlays
        self._start_date = date.today()
        self._columns = self._list_columns()
        self._input_notes = inputs.skipped.format_notes()
        self._capture_times = self._parse_capture_times()
        self._matcher = RecordMatcher(inputs.records_by_file)
        self._format_relative_path = cache(
            lambda path: format_relative_path(Path(path), output_directory)
        )
        self._page: PredictionPage | None = None
        self._overlay_writer: OverlayWriter | None = None

        self._file_summaries = {
            str(path): FileSummary(path, name)
            for path, name in inputs.compute_relative_names().items()
        }
        self._pending_rows: list[dict[str, Cell]] = []
        self._head_by_record: dict[Record, HeadPrediction | None] = {}
        self._terminal_predictions: dict[str, Prediction] = {}
        # The inner dictionaries are ordered sets of file names.
        self._files_by_match_note: dict[str, dict[str, None]] = defaultdict(dict)
        self._moments: list[Moment] = []
        self._timelines: list[Timeline] = []

    def initialize_outputs(
        self, saved_predictions: Iterable[Prediction], temporary_directory: Path, start_date: date
    ) -> None:
        """Create the writers and the partial CSV file.

        Args:
            saved_predictions: An interrupted run's predictions, whose images are already written.
            temporary_directory: Holds the segments of overlay videos, and must survive a restart.
            start_date: The date on which the run first started.
        """
        self._start_date = start_date
        if self._is_report_enabled:
            from equinet.reports.prediction_page import PredictionPage

            self._page = PredictionPage(self.model, self.inputs, self.output_directory, start_date)
        if self._is_overlay_enabled:
            self._overlay_writer = self.enter_context(
                OverlayWriter(self.output_directory / "overlays", temporary_directory)
            )
        rows = (
            row
            for prediction in saved_predictions
            for row in self._process_prediction(prediction, None)
        )
        write_table(self.partial_csv_path, self._columns, rows)

    def add_prediction(self, prediction: Prediction, image: ImagePyramid | None) -> None:
        """Write the overlay and report crops of `prediction`, and buffer its CSV rows."""
        self._pending_rows += self._process_prediction(prediction, image)

    def flush_overlays(self) -> bool:
        """Try to flush the overlay video, and return whether every overlay so far is on disk."""
        return self._overlay_writer is None or self._overlay_writer.flush_segment()

    def flush_rows(self) -> None:
        """Append the buffered rows to `partial_csv_path`."""
        buffer = io.StringIO()
        csv.writer(buffer).writerows(
            [format_cell(row.get(column)) for column in self._columns] for row in self._pending_rows
        )
        append_bytes(self.partial_csv_path, buffer.getvalue().encode("utf-8", "backslashreplace"))
        self._pending_rows = []

    def finalize_overlays(self) -> None:
        """Complete the last overlay video."""
        if self._overlay_writer:
            self._overlay_writer.finalize_video()

    def finalize_outputs(self, iter_predictions: Callable[[], Iterable[Prediction]]) -> None:
        """Write the outputs that depend on the whole run, and then publish predictions.csv.

        Args:
            iter_predictions: Returns a new iterator over all the added predictions. It is called
                once per pass, because a long video's predictions do not fit in memory.
        """
        self._matcher.is_finalized = True
        if any(map(is_video, self.inputs.records_by_file)):
            self._rewrite_rows(iter_predictions())
        self._write_moments()
        if self.inputs.has_video:
            self._write_tracks(iter_predictions())
        if self.inputs.has_video or any(record.animal_id for record in self.inputs.records):
            self._write_timelines(iter_predictions())
        if self._page:
            files = list(self._file_summaries.values())
            self._page.write_report(files, self._timelines, self._moments, self._list_warnings())
        self.partial_csv_path.replace(self.output_directory / "predictions.csv")

    def print_summary(self) -> None:
        """Print the short result tables, the warnings and the paths of the output files."""
        print_tables(self._build_terminal_tables(), self._list_terminal_notes())

    @property
    def _is_small_run(self) -> bool:
        return len(self.inputs.files) <= MAX_TERMINAL_IMAGE_COUNT

    def _list_columns(self) -> list[str]:
        extra_columns = list(VIDEO_COLUMNS) if self.inputs.has_video else []
        if records := self.inputs.records:
            user_columns = dict.fromkeys(name for r in records for name in r.user_columns)
            extra_columns += ["moment_id", *user_columns]
        return list_prediction_columns(self.model, tuple(extra_columns))

    def _parse_capture_times(self) -> dict[Record, CaptureTime]:
        """Parse the sheet's dates. Grading needs none, so a bad date is fatal only to a report."""
        try:
            return parse_capture_times(self.inputs.records)
        except EquinetError as error:
            if self._is_report_enabled:
                raise
            self._input_notes.append(f"The sheet's dates were not used. {error}")
            return {}

    def _process_prediction(
        self, prediction: Prediction, image: ImagePyramid | None
    ) -> list[dict[str, Cell]]:
        """Update the counts, the overlays and the report, and return the prediction's CSV rows."""
        file_summary = self._file_summaries[prediction.image]
        matched_records = self._matcher.match_records(prediction)
        self.status_counts[prediction.status] += 1
        self.last_prediction = prediction
        self._matcher.update_tracks(prediction)
        file_summary.add_prediction(prediction, self._fps)
        if self._overlay_writer:
            self._overlay_writer.add_prediction(prediction, image)
        if not file_summary.is_video:
            self._store_matches(prediction, matched_records)
            self._store_for_terminal(prediction, file_summary.name)
            if self._page:
                self._page.add_image_prediction(prediction, image, file_summary, self._matcher)
        return list(self._iter_rows(prediction, matched_records))

    def _store_matches(
        self, prediction: Prediction, matched_records: Sequence[Record | None]
    ) -> None:
        """Store the head of each record of a still image, or None, for moments.csv."""
        for record, head in zip(matched_records, prediction.heads, strict=True):
            if record:
                self._head_by_record[record] = head
        for record in find_unmatched_records(
            self._matcher.get_records(prediction), matched_records
        ):
            self._head_by_record[record] = None

    def _store_for_terminal(self, prediction: Prediction, file_name: str) -> None:
        """Store every image of a small run, and only the first unreadable ones of a large run."""
        is_unreadable = prediction.status is PredictionStatus.UNREADABLE
        has_capacity = len(self._terminal_predictions) < MAX_TERMINAL_IMAGE_COUNT
        if self._is_small_run or (is_unreadable and has_capacity):
            self._terminal_predictions[file_name] = prediction

    def _iter_rows(
        self, prediction: Prediction, matched_records: Sequence[Record | None]
    ) -> Iterator[dict[str, Cell]]:
        """Yield the CSV rows of `prediction`. Only a matched head gets the sheet's cells."""
        relative_path = self._format_relative_path(prediction.image)
        if not matched_records:  # A prediction without heads has one row.
            records = self._matcher.get_records(prediction)
            matched_records = [records[0] if records else None]
        match_notes = self._matcher.get_notes(prediction) or [""]
        for row, record, match_note in zip(
            prediction.iter_rows(), matched_records, match_notes, strict=True
        ):
            if match_note:
                row["note"] = "; ".join(filter(None, [str(row["note"]), match_note]))
                file_name = self._file_summaries[prediction.image].name
                self._files_by_match_note[match_note][file_name] = None
            sheet_cells = record.user_columns | record.identity_cells if record else {}
            yield {**sheet_cells, **row, "image": relative_path}

    def _rewrite_rows(self, predictions: Iterable[Prediction]) -> None:
        """Write all the rows again, now that heads in videos can be matched to records."""
        rows = (
            row
            for prediction in predictions
            for row in self._iter_rows(prediction, self._matcher.match_records(prediction))
        )
        write_table(self.partial_csv_path, self._columns, rows)

    def _write_moments(self) -> None:
        self._moments = group_moments(self._head_by_record, self._capture_times, self.model)
        if self._moments:
            columns = list_moment_columns(self.model)
            rows = (moment.to_row() for moment in self._moments)
            write_table(self.output_directory / "moments.csv", columns, rows)

    def _write_tracks(self, predictions: Iterable[Prediction]) -> None:
        frames = (
            (prediction.image, prediction.time_s, self._list_tracked_heads(prediction))
            for prediction in predictions
            if prediction.time_s is not None
        )
        rows = (
            track.to_cells() | {"image": self._format_relative_path(track.video_name)}
            for track in summarize_tracks(frames, compute_track_timeout_s(self._fps))
        )
        columns = list_track_columns(self.model.scale)
        write_table(self.output_directory / "tracks.csv", columns, rows)

    def _list_tracked_heads(self, prediction: Prediction) -> list[TrackedHead]:
        matched_records = self._matcher.match_records(prediction)
        return list(map(_build_tracked_head, prediction.heads, matched_records, strict=True))

    def _write_timelines(self, predictions: Iterable[Prediction]) -> None:
        builder = TimelineBuilder(
            list(self._file_summaries.values()),
            self.inputs.records_by_file,
            fill_dates_from_moments(self._moments, self._capture_times),
            self._fps,
            self._start_date,
        )
        matcher = self._matcher
        for prediction in predictions:
            matched_records = matcher.match_records(prediction)
            builder.add_prediction(prediction, matched_records, matcher.describe_unmatched_record)
        self._timelines = builder.get_timelines()
        if any(timeline.bins for timeline in self._timelines):
            columns = list_timeline_columns(self.model.scale)
            rows = (row for timeline in self._timelines for row in timeline.iter_rows())
            write_table(self.output_directory / "timeline.csv", columns, rows)

    def _list_warnings(self) -> list[str]:
        """Return each warning about an animal's identity or a date once, with its files."""
        files_by_warning = defaultdict(dict, self._files_by_match_note)
        for timeline in self._timelines:
            for recording in timeline.recordings:
                if recording.date_warning:
                    files_by_warning[recording.date_warning][recording.file.name] = None
        return [
            f"{format_list(list(file_names))}: {warning}"
            for warning, file_names in files_by_warning.items()
        ]

    def _build_terminal_tables(self) -> list[Table]:
        scale = self.model.scale
        tables = [
            build_image_table(self._terminal_predictions if self._is_small_run else {}, scale),
            build_timeline_table(self._timelines, scale),
            build_moment_table(self._moments, scale),
        ]
        return [table for table in tables if 0 < len(table.rows) <= _MAX_TERMINAL_TABLE_ROWS]

    def _list_terminal_notes(self) -> list[str]:
        decoding_errors = [
            f"{file.name}: {file.error_summary}"
            for file in self._file_summaries.values()
            if file.error_summary
        ]
        counts = ", ".join(f"{count} {status}" for status, count in self.status_counts.items())
        notes = [
            *_list_prediction_notes(self._terminal_predictions),
            *self._input_notes,
            *self._list_warnings()[:MAX_TERMINAL_IMAGE_COUNT],
            *decoding_errors[:MAX_TERMINAL_IMAGE_COUNT],
            f"{counts}. Results: {self.output_directory / 'predictions.csv'}",
        ]
        for label, file_name in _OPTIONAL_OUTPUT_FILES.items():
            if (path := self.output_directory / file_name).exists():
                notes.append(f"{label}: {path}")
        if self.model.has_stage(Stage.PAIN) and self.model.label_source != "observer":
            notes.append(self.model.describe_label_sources())
        return notes


def _build_tracked_head(head: HeadPrediction, record: Record | None) -> TrackedHead:
    assert head.track is not None
    is_usable = head.is_usable and bool(head.landmarks)
    return TrackedHead(head.track, is_usable, head.grades, record.animal_id if record else None)


def _list_prediction_notes(predictions_by_name: Mapping[str, Prediction]) -> list[str]:
    """Return each reason for a withheld item once, with its heads, and then the read errors."""
    head_names_by_note: dict[str, list[str]] = defaultdict(list)
    for file_name, prediction in predictions_by_name.items():
        for head_index, head_prediction in enumerate(prediction.heads):
            head_name = f"{file_name} head {head_index}" if len(prediction.heads) > 1 else file_name
            for note in head_prediction.head.notes:
                head_names_by_note[note].append(head_name)
    item_notes = [f"{note} ({', '.join(names)})" for note, names in head_names_by_note.items()]
    read_errors = [f"{p.image}: {p.note}" for p in predictions_by_name.values() if p.note]
    return item_notes + read_errors
