"""An animal's scores over time, aggregated into a bounded number of bins."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import accumulate, groupby

from equinet.anatomy.scale import Scale
from equinet.io.table import Cell
from equinet.results.head_prediction import HeadPrediction
from equinet.results.prediction import Prediction
from equinet.video.recordings import (
    MULTIPLE_ANIMALS_REASON,
    POSSIBLE_NEIGHBOR_REASON,
    Coverage,
    Recording,
)

MINUTE_S, HOUR_S, DAY_S = 60, 3600, 86400
ROUND_DURATIONS_S = (
    *(unit * count for unit in (1, MINUTE_S) for count in (1, 2, 5, 10, 15, 30)),
    *(HOUR_S * count for count in (1, 2, 3, 6, 12)),
    *(DAY_S * count for count in (1, 2)),
    *(DAY_S * 7 * 2**power for power in range(18)),
)
"""The candidate bin sizes, in increasing order."""
NOT_RECORDED = "not recorded"
MAX_BINS = 100
"""The approximate maximum number of bins that overlap a recording, per timeline."""

_EPOCH = datetime(1, 1, 1)  # A Monday, so that weekly bins start on Mondays.
_ITEM_COLUMN_SUFFIXES = (
    *("score", "grade", "frames"),
    *("highest_grade", "highest_score", "highest_file", "highest_time_s"),
)

type _Interval = tuple[float, float]
"""Start and end, in seconds."""
type _ExampleRank = tuple[int, float]
"""A head's number of graded items, and its mean confidence. Higher makes a better example."""


@dataclass(frozen=True, eq=False)
class TimelineSample:
    """A photo or a video frame on a timeline.

    Attributes:
        recording: The recording that contains it.
        time_s: Its position on the timeline's axis.
        prediction: Its result.
        head: The head that the sample represents; None if the timeline has no head in it.
    """

    recording: Recording
    time_s: float
    prediction: Prediction
    head: HeadPrediction | None = None


@dataclass
class ItemBin:
    """The statistics of one item in one bin.

    Attributes:
        peak_sample: The sample with the highest grade, and then the highest score.
        peak_grade_and_score: The grade and the score of `peak_sample`.
        score_sum: The sum of the scores of all samples.
        grade_counts: The number of samples with each grade.
        examples: For each grade, the highest rank among its samples, and that sample.
    """

    peak_sample: TimelineSample
    peak_grade_and_score: tuple[int, float] = (-1, 0.0)
    score_sum: float = 0.0
    grade_counts: Counter[int] = field(default_factory=Counter)
    examples: dict[int, tuple[_ExampleRank, TimelineSample]] = field(default_factory=dict)

    def add_sample(
        self, sample: TimelineSample, grade: int, score: float, rank: _ExampleRank
    ) -> None:
        """Count a `sample` with this `grade` and `score`, and keep it if its `rank` is the best."""
        self.score_sum += score
        self.grade_counts[grade] += 1
        if (grade, score) > self.peak_grade_and_score:
            self.peak_sample, self.peak_grade_and_score = sample, (grade, score)
        if grade not in self.examples or rank > self.examples[grade][0]:
            self.examples[grade] = rank, sample

    @property
    def mean_score(self) -> float:
        """The mean score of the samples."""
        return self.score_sum / self.grade_counts.total()

    @property
    def majority_grade(self) -> int:
        """The most frequent grade. A tie goes to the higher one."""
        return max(self.grade_counts, key=lambda grade: (self.grade_counts[grade], grade))

    @property
    def example(self) -> TimelineSample:
        """The highest-ranked sample with the majority grade."""
        return self.examples[self.majority_grade][1]


@dataclass
class TimelineBin:
    """An interval of `Timeline.bin_s` seconds, or the whole gap between two recordings.

    Attributes:
        start_s: The start on the timeline's axis.
        end_s: The end on the timeline's axis.
        coverage: The counts of the images in the bin.
        item_bins: The statistics of each item that has a grade in the bin.
        examples: The first ungraded sample for each reason.
        date_warning: The first date warning among the bin's recordings.
    """

    start_s: float
    end_s: float
    coverage: Coverage = field(default_factory=Coverage)
    item_bins: dict[str, ItemBin] = field(default_factory=dict)
    examples: dict[str, TimelineSample] = field(default_factory=dict)
    date_warning: str = ""

    def add_grades(self, sample: TimelineSample) -> None:
        """Add each graded item of the head of `sample` to `item_bins`."""
        head = sample.head
        if head is None:
            return
        grades = head.grades
        scores = {item: score for item, score in head.scores.items() if score is not None}
        rank = len(scores), head.confidence or 0
        for item, score in scores.items():
            if item not in self.item_bins:
                self.item_bins[item] = ItemBin(sample)
            self.item_bins[item].add_sample(sample, grades[item] or 0, score, rank)

    @property
    def graded_fraction(self) -> float | None:
        """The fraction of the bin's images that have a grade; None if it has no image."""
        if not self.coverage.image_count:
            return None
        return self.coverage.graded_count / self.coverage.image_count

    @property
    def gap_reason(self) -> str:
        """Why the bin has no score; empty if it has one."""
        return "" if self.item_bins else self.coverage.most_common_reason or NOT_RECORDED

    @property
    def example(self) -> TimelineSample | None:
        """The sample that is the example of the most items, or else one that shows `gap_reason`."""
        if not self.item_bins:
            return self.examples.get(self.gap_reason)
        example_counts = Counter(item_bin.example for item_bin in self.item_bins.values())
        return example_counts.most_common(1)[0][0]


class Timeline:
    """Binned scores on one time axis: clock time, or else undated videos placed end to end.

    Args:
        recordings: The recordings on the axis. Either all have a capture time, or none has.
        excluded_recordings: The animal's recordings that cannot be placed on the axis.
        fps: The rate at which videos were sampled.

    Attributes:
        coverage: The counts of the images on the axis.
        still_samples: The sample of each photo, including the excluded ones.
        is_dated: Whether the axis is clock time.
        has_video: Whether a recording on the axis is a video.
        start_times_s: The start of each recording on the axis, in time order.
        bin_s: The bin size. It depends on the recorded duration, and not on the gaps.
        bins: The contiguous bins, in time order.
    """

    def __init__(
        self, recordings: Sequence[Recording], excluded_recordings: Sequence[Recording], fps: float
    ) -> None:
        self.excluded_recordings = excluded_recordings
        self.coverage = Coverage()
        self.still_samples: dict[Recording, TimelineSample] = {}
        self.is_dated = any(recording.capture_time for recording in recordings)
        self.has_video = any(recording.file.is_video for recording in recordings)
        self.start_times_s = _compute_start_times(recordings)
        # A video's last frame is one frame interval before its end.
        intervals = [
            (start_s, start_s + max(recording.file.duration_s - 1 / fps, 0) + 1e-4)
            for recording, start_s in self.start_times_s.items()
        ]
        self.bin_s = _choose_bin_size(intervals, _get_time_resolution_s(recordings, fps))
        self.bins = _create_bins(intervals, self.bin_s)

    @property
    def duration_s(self) -> float:
        """The time from the start of the first bin to the end of the last."""
        return self.bins[-1].end_s - self.bins[0].start_s

    @property
    def recordings(self) -> list[Recording]:
        """The recordings on the axis in time order, followed by the excluded ones."""
        return [*self.start_times_s, *self.excluded_recordings]

    @property
    def animal_id(self) -> str | None:
        """The animal; None for the timeline of a video's unmatched heads."""
        return self.recordings[0].animal_id

    @property
    def name(self) -> str:
        """The display name: `animal_id`, or else the name of the video."""
        return self.animal_id or self.recordings[0].file.name

    @property
    def has_ambiguous_heads(self) -> bool:
        """Whether heads were excluded because they may belong to another animal."""
        reasons = self.coverage.reason_counts
        return MULTIPLE_ANIMALS_REASON in reasons or POSSIBLE_NEIGHBOR_REASON in reasons

    def add_prediction(
        self,
        recording: Recording,
        prediction: Prediction,
        heads: Sequence[HeadPrediction],
        ungraded_reason: str,
    ) -> None:
        """Add one photo or frame to its bin.

        Args:
            recording: The recording that contains the image.
            prediction: The image's result.
            heads: The heads of `prediction` that belong to this timeline.
            ungraded_reason: Why none of `heads` has a grade; empty if one has.
        """
        recording.coverage.add_prediction(prediction, heads, ungraded_reason)
        time_s = self.start_times_s.get(recording, 0) + (prediction.time_s or 0)
        samples = [TimelineSample(recording, time_s, prediction, head) for head in heads]
        samples = samples or [TimelineSample(recording, time_s, prediction)]
        if prediction.time_s is None:
            self.still_samples[recording] = samples[0]
        if recording not in self.start_times_s:
            return
        self.coverage.add_prediction(prediction, heads, ungraded_reason)
        time_bin = self._find_bin(time_s)
        time_bin.date_warning = time_bin.date_warning or recording.date_warning
        time_bin.coverage.add_prediction(prediction, heads, ungraded_reason)
        if ungraded_reason:
            time_bin.examples.setdefault(ungraded_reason, samples[0])
        for sample in samples:
            time_bin.add_grades(sample)

    def to_datetime(self, time_s: float) -> datetime:
        """Return the clock time of the position `time_s` on a dated axis."""
        return _EPOCH + timedelta(seconds=time_s)

    def find_peak_bins(self, item: str, count: int) -> list[ItemBin]:
        """Return up to `count` bins with the highest peaks of `item`, from the highest.

        With video, a bin next to a higher selected one is suppressed.
        """
        item_bins = {
            index: time_bin.item_bins[item]
            for index, time_bin in enumerate(self.bins)
            if item in time_bin.item_bins
        }
        ranked_indices = sorted(
            item_bins, key=lambda index: item_bins[index].peak_grade_and_score, reverse=True
        )
        peak_indices: list[int] = []
        for index in ranked_indices:
            if not self.has_video or all(abs(index - peak) > 1 for peak in peak_indices):
                peak_indices.append(index)
        return [item_bins[index] for index in peak_indices[:count]]

    def iter_gaps(self) -> Iterator[tuple[float, float, str]]:
        """Yield (start_s, end_s, reason) of each interval without a score, if there is video."""
        if not self.has_video:
            return
        for reason, consecutive_bins in groupby(self.bins, lambda time_bin: time_bin.gap_reason):
            if reason:
                gap_bins = list(consecutive_bins)
                yield gap_bins[0].start_s, gap_bins[-1].end_s, reason

    def iter_rows(self) -> Iterator[dict[str, Cell]]:
        """Yield the rows of timeline.csv. The time between photos is not a gap, and has no row."""
        for time_bin in self.bins:
            if self.has_video or time_bin.coverage.image_count:
                yield self._build_row(time_bin)

    def _find_bin(self, time_s: float) -> TimelineBin:
        return self.bins[bisect_right(self.bins, time_s, key=lambda time_bin: time_bin.start_s) - 1]

    def _build_row(self, time_bin: TimelineBin) -> dict[str, Cell]:
        row: dict[str, Cell] = {
            "timeline": self.name,
            "animal_id": self.animal_id,
            "start": self._format_clock_time(time_bin.start_s),
            "end": self._format_clock_time(time_bin.end_s),
            "start_s": time_bin.start_s - self.bins[0].start_s,
            "end_s": time_bin.end_s - self.bins[0].start_s,
            "frames": time_bin.coverage.image_count,
            "readable_share": time_bin.graded_fraction,
            "gap": time_bin.gap_reason,
            "max_heads": time_bin.coverage.max_head_count,
            "label_source": "model",
            "note": time_bin.date_warning,
        }
        for item, item_bin in time_bin.item_bins.items():
            peak_grade, peak_score = item_bin.peak_grade_and_score
            row |= {
                f"{item}_score": item_bin.mean_score,
                f"{item}_grade": item_bin.majority_grade,
                f"{item}_frames": item_bin.grade_counts.total(),
                f"{item}_highest_grade": peak_grade,
                f"{item}_highest_score": peak_score,
                f"{item}_highest_file": item_bin.peak_sample.recording.file.name,
                f"{item}_highest_time_s": item_bin.peak_sample.prediction.time_s,
            }
        return row

    def _format_clock_time(self, time_s: float) -> str | None:
        return self.to_datetime(time_s).isoformat(" ", "seconds") if self.is_dated else None


def list_timeline_columns(scale: Scale) -> list[str]:
    """Return the header of timeline.csv."""
    return [
        *("timeline", "animal_id", "start", "end", "start_s", "end_s", "frames"),
        *("readable_share", "gap", "max_heads"),
        *(f"{item}_{suffix}" for suffix in _ITEM_COLUMN_SUFFIXES for item in scale.item_names),
        *("label_source", "note"),
    ]


def _compute_start_times(recordings: Sequence[Recording]) -> dict[Recording, float]:
    """Return each recording's start, in time order: since `_EPOCH`, or else end to end from 0."""
    start_times_s = [
        (recording.capture_time.time - _EPOCH).total_seconds()
        for recording in recordings
        if recording.capture_time
    ]
    if not start_times_s:
        durations_s = (math.ceil(recording.file.duration_s) for recording in recordings)
        start_times_s = list(accumulate(durations_s, initial=0.0))
    return dict(sorted(zip(recordings, start_times_s, strict=False), key=lambda pair: pair[1]))


def _get_time_resolution_s(recordings: Sequence[Recording], fps: float) -> float:
    if any(recording.file.is_video for recording in recordings):
        return 1 / fps
    capture_times = [recording.capture_time for recording in recordings if recording.capture_time]
    return MINUTE_S if any(capture_time.has_time for capture_time in capture_times) else DAY_S


def _get_bin_ranges(intervals: Sequence[_Interval], bin_s: int) -> list[range]:
    """Return the disjoint ranges of bin indices that `intervals`, sorted by start, overlap."""
    ranges: list[range] = []
    for start_s, end_s in intervals:
        start_index, stop_index = int(start_s // bin_s), int(end_s // bin_s) + 1
        if ranges and start_index <= ranges[-1].stop:
            ranges[-1] = range(ranges[-1].start, max(stop_index, ranges[-1].stop))
        else:
            ranges.append(range(start_index, stop_index))
    return ranges


def _choose_bin_size(intervals: Sequence[_Interval], min_size_s: float) -> int:
    """Return the shortest round size, in seconds, at which `intervals` fit in `MAX_BINS` bins."""
    for bin_s in ROUND_DURATIONS_S:
        # An interval that starts within a bin overlaps one more than its length needs.
        if bin_s >= min_size_s and sum(map(len, _get_bin_ranges(intervals, bin_s))) <= MAX_BINS + 1:
            return bin_s
    return ROUND_DURATIONS_S[-1]


def _create_bins(intervals: Sequence[_Interval], bin_s: int) -> list[TimelineBin]:
    """Return contiguous bins: those that `intervals` overlap, and one for each gap between them."""
    bins: list[TimelineBin] = []
    for indices in _get_bin_ranges(intervals, bin_s):
        if bins:
            bins.append(TimelineBin(bins[-1].end_s, indices.start * bin_s))
        bins += [TimelineBin(index * bin_s, (index + 1) * bin_s) for index in indices]
    return bins
