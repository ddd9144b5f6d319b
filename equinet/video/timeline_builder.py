"""Distribute a run's heads over timelines: one for each animal, or else for each video."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date
from pathlib import Path

from equinet.annotations.records import Record
from equinet.annotations.sheets.dates import CaptureTime
from equinet.results.prediction import Prediction
from equinet.video.date_warnings import find_implausible_dates
from equinet.video.recordings import (
    NO_HEAD_IN_BOX_REASON,
    FileSummary,
    Recording,
    get_ungraded_reason,
)
from equinet.video.timeline import Timeline


class TimelineBuilder:
    """Creates a run's timelines, and adds each prediction to those that it belongs to.

    Args:
        files: The summary of each input file, after all its predictions were counted.
        records_by_path: The sheets' rows for each file.
        dates: The capture times that the sheets give those rows.
        fps: The rate at which videos were sampled.
        today: The day of the run. Later dates get a warning.
    """

    def __init__(
        self,
        files: Iterable[FileSummary],
        records_by_path: Mapping[Path, Sequence[Record]],
        dates: Mapping[Record, CaptureTime],
        fps: float,
        today: date,
    ) -> None:
        recordings_by_animal: dict[str, list[Recording]] = defaultdict(list)
        video_timelines = []
        for file in files:
            records = records_by_path.get(file.path, [])
            for animal_id, record in _select_first_record_by_animal(records).items():
                recording = Recording.from_file(file, record, dates.get(record))
                recordings_by_animal[animal_id].append(recording)
            if file.is_video and file.coverage.image_count:
                sheet_time = next(filter(None, map(dates.get, records)), None)
                recording = Recording.from_file(file, None, sheet_time)
                video_timelines.append(Timeline([recording], [], fps))

        self._timelines: list[Timeline] = []
        for recordings in recordings_by_animal.values():
            self._timelines += _create_animal_timelines(recordings, bool(dates), fps)
        self._timelines += video_timelines

        self._timelines_by_path: dict[Path, list[tuple[Timeline, Recording]]] = defaultdict(list)
        for timeline in self._timelines:
            _set_date_warnings(timeline.recordings, today)
            for recording in timeline.recordings:
                self._timelines_by_path[recording.file.path].append((timeline, recording))

    def add_prediction(
        self,
        prediction: Prediction,
        matched_records: Sequence[Record | None],
        explain_unmatched: Callable[[Prediction, Record], str],
    ) -> None:
        """Add the heads of `prediction` to the timelines that include its file.

        Args:
            prediction: The result for one photo or frame.
            matched_records: For each head, the row that it was matched to, if any.
            explain_unmatched: Returns why a row was matched to no head of a prediction.
        """
        animal_ids = [record.animal_id if record else None for record in matched_records]
        for timeline, recording in self._timelines_by_path[Path(prediction.image)]:
            if recording.file.is_video and not prediction.source:
                continue  # A video's decoding error is not a frame.
            heads = [
                head
                for head, animal_id in zip(prediction.heads, animal_ids, strict=True)
                if animal_id == recording.animal_id
            ]
            unmatched_reason = NO_HEAD_IN_BOX_REASON
            if recording.record:
                unmatched_reason = explain_unmatched(prediction, recording.record)
            ungraded_reason = get_ungraded_reason(prediction, heads, unmatched_reason)
            timeline.add_prediction(recording, prediction, heads, ungraded_reason)

    def get_timelines(self) -> list[Timeline]:
        """Return the animals' timelines, followed by the videos'."""
        return [timeline for timeline in self._timelines if not self._is_redundant(timeline)]

    def _is_redundant(self, timeline: Timeline) -> bool:
        """Return whether `timeline` is of a video whose graded heads all belong to animals."""
        if timeline.animal_id:
            return False
        recording = timeline.recordings[0]
        is_in_animal_timeline = len(self._timelines_by_path[recording.file.path]) > 1
        return is_in_animal_timeline and not recording.coverage.graded_count


def _select_first_record_by_animal(records: Sequence[Record]) -> dict[str, Record]:
    """Return each animal's first row. The animals are in the order of their last rows."""
    first_records = {record.animal_id: record for record in reversed(records) if record.animal_id}
    return dict(reversed(first_records.items()))


def _set_date_warnings(recordings: Sequence[Recording], today: date) -> None:
    days = {
        recording: recording.capture_time.time.date()
        for recording in recordings
        if recording.capture_time
    }
    reasons = find_implausible_dates(list(days.values()), today)
    for recording, day in days.items():
        if day in reasons:
            recording.date_warning = (
                f"the date {day} {reasons[day]}; if it is wrong, give the right one in the "
                "sheet's taken_at column"
            )


def _create_animal_timelines(
    recordings: Sequence[Recording], sheet_has_dates: bool, fps: float
) -> list[Timeline]:
    """Return up to two timelines, since undated videos cannot share the dated time axis."""
    dated, undated_videos, excluded = [], [], []
    for recording in recordings:
        if recording.capture_time and recording.file.coverage.image_count:
            dated.append(recording)
        elif not recording.capture_time and recording.file.duration_s:
            undated_videos.append(recording)
        else:
            excluded.append(recording)
    if dated and undated_videos:
        return [Timeline(dated, excluded, fps), Timeline(undated_videos, [], fps)]
    # If other animals have dates, an empty timeline explains why this one has no points.
    if dated or undated_videos or sheet_has_dates:
        return [Timeline(dated or undated_videos, excluded, fps)]
    return []
