"""Statistics of each input file: its animal, its capture time, and how much of it was graded."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from equinet.anatomy.withheld_reason import WithheldReason
from equinet.annotations.records import Record
from equinet.annotations.sheets.dates import CaptureTime
from equinet.io.capture_time import read_capture_time
from equinet.io.skipped import MAX_LISTED_NAMES, format_list
from equinet.io.video import is_video
from equinet.results.head_prediction import HeadPrediction
from equinet.results.prediction import Prediction, PredictionStatus

NO_HEAD_REASON = "no head found"
MULTIPLE_ANIMALS_REASON = "several horses in view"
POSSIBLE_NEIGHBOR_REASON = "the head in view may be a neighbour's"
NO_HEAD_IN_BOX_REASON = "no single head in the row's box"


@dataclass
class Coverage:
    """Counts of photos and video frames, by outcome.

    Attributes:
        image_count: All images.
        detected_count: The images with a detected head.
        graded_count: The images in which a selected head has a grade.
        reason_counts: The other images, by the reason that they have no grade.
        max_head_count: The largest number of selected heads in one image.
    """

    image_count: int = 0
    detected_count: int = 0
    graded_count: int = 0
    reason_counts: Counter[str] = field(default_factory=Counter)
    max_head_count: int = 0

    def add_prediction(
        self, prediction: Prediction, heads: Sequence[HeadPrediction], ungraded_reason: str
    ) -> None:
        """Count one image, given its selected `heads` and the result of `get_ungraded_reason`."""
        self.image_count += 1
        if prediction.heads:
            self.detected_count += 1
        if ungraded_reason:
            self.reason_counts[ungraded_reason] += 1
        else:
            self.graded_count += 1
        self.max_head_count = max(self.max_head_count, len(heads))

    @property
    def most_common_reason(self) -> str:
        """The most frequent key of `reason_counts`; empty if there is none."""
        return self.reason_counts.most_common(1)[0][0] if self.reason_counts else ""


def get_ungraded_reason(
    prediction: Prediction,
    heads: Sequence[HeadPrediction],
    unmatched_reason: str = MULTIPLE_ANIMALS_REASON,
) -> str:
    """Return why none of `heads` has a grade; empty if one has.

    Args:
        prediction: The result for one image.
        heads: The selected heads of `prediction`: all of them, or those of one animal.
        unmatched_reason: The reason to return if `prediction` has heads and `heads` is empty.
    """
    if prediction.status is PredictionStatus.UNREADABLE:
        return prediction.note
    if not prediction.heads:
        return NO_HEAD_REASON
    if not heads:
        return unmatched_reason
    if any(head.is_graded for head in heads):
        return ""
    reasons = [reason for head in heads for reason in head.head.withheld_reasons.values()]
    return find_most_common_reason(reasons)


def find_most_common_reason(reasons: Sequence[WithheldReason]) -> str:
    """Return the most frequent summary among `reasons`, which must not be empty."""
    return Counter(reason.summary for reason in reasons).most_common(1)[0][0]


@dataclass(eq=False)
class FileSummary:
    """The running statistics of one input file.

    Attributes:
        path: The photo or video.
        name: The file's display name.
        coverage: The counts over all heads in the file.
        duration_s: For a video, the time until the end of its last sampled frame.
    """

    path: Path
    name: str
    coverage: Coverage = field(default_factory=Coverage)
    duration_s: float = 0.0
    _first_errors: list[str] = field(default_factory=list)
    _error_count: int = 0

    @property
    def is_video(self) -> bool:
        """Whether `path` is a video."""
        return is_video(self.path)

    @cached_property
    def capture_time(self) -> CaptureTime | None:
        """The capture time in the file's metadata, if it has one."""
        time = read_capture_time(self.path)
        return CaptureTime(time, has_time=True, source="file") if time else None

    def add_prediction(self, prediction: Prediction, fps: float) -> None:
        """Count the `prediction` of the photo, or of the next frame sampled at `fps`."""
        if self.is_video and prediction.note:
            if len(self._first_errors) < MAX_LISTED_NAMES:
                self._first_errors.append(prediction.note)
            self._error_count += 1
        if prediction.source or not self.is_video:  # A video's decoding error is not a frame.
            heads = prediction.heads
            self.coverage.add_prediction(prediction, heads, get_ungraded_reason(prediction, heads))
        if prediction.time_s is not None:
            self.duration_s = prediction.time_s + 1 / fps

    @property
    def error_summary(self) -> str:
        """A video's lost frames and stream breaks, in one line."""
        return format_list(self._first_errors, self._error_count)

    @property
    def ungraded_reason(self) -> str:
        """Why nothing in the file was graded; empty if something was."""
        if self.coverage.graded_count:
            return ""
        return self.coverage.most_common_reason or self.error_summary


@dataclass(eq=False)
class Recording:
    """A photo or a video as part of one timeline.

    Attributes:
        file: The input file.
        record: The sheet's row that names the animal. If None, the recording stands for the heads
            that were matched to no animal.
        capture_time: When the recording starts, if that is known.
        coverage: The counts over the recording's heads only.
        date_warning: Why `capture_time` is implausible; empty if it is plausible.
    """

    file: FileSummary
    record: Record | None
    capture_time: CaptureTime | None
    coverage: Coverage = field(default_factory=Coverage)
    date_warning: str = ""

    @classmethod
    def from_file(
        cls, file: FileSummary, record: Record | None, sheet_time: CaptureTime | None
    ) -> Recording:
        """Return a recording dated by `sheet_time`, or else by the metadata of `file`.

        If `sheet_time` is only a day, the metadata may supply a time on that same day.
        """
        if not sheet_time:
            return cls(file, record, file.capture_time)
        if sheet_time.has_time or not file.capture_time:
            return cls(file, record, sheet_time)
        is_same_day = file.capture_time.is_same_day(sheet_time)
        return cls(file, record, file.capture_time if is_same_day else sheet_time)

    @property
    def animal_id(self) -> str | None:
        """The animal that `record` names, if any."""
        return self.record.animal_id if self.record else None
