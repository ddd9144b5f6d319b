"""The layout of a timeline plot. Positions are percentages of its size, from the top left."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from equinet.anatomy.scale import Item
from equinet.reports.time_axis import TimeAxis
from equinet.video.timeline import (
    DAY_S,
    HOUR_S,
    MINUTE_S,
    ROUND_DURATIONS_S,
    ItemBin,
    Timeline,
    TimelineBin,
    TimelineSample,
)

_MAX_TICK_COUNT = 5
_MIN_TICK_SPACING_PERCENT = 30  # Wide enough for a label with a date and a time.
_PEAK_COUNT = 3
_MIN_LABELLED_BAND_PERCENT = 10  # A grade's band must be taller than this to fit its label.
_UNREACHABLE_THRESHOLD = 1000  # A threshold of this magnitude marks a grade that is never given.
_THRESHOLD_MARGIN = 0.4  # The score range shown beyond the outermost thresholds.
_PANEL_BOTTOM_PERCENT = 92
_PANEL_HEIGHT_PERCENT = 84


@dataclass(frozen=True)
class PlotPoint:
    """One item's scores in one time bin.

    Attributes:
        x: The position of the bin's center.
        y: The position of the mean score.
        max_score_y: The position of the peak score.
        label: The viewer's caption for this point.
        sample: The image or frame that the viewer shows for this point.
        previous_point: The point that a line connects this one to, if any.
    """

    x: float
    y: float
    max_score_y: float
    label: str
    sample: TimelineSample
    previous_point: PlotPoint | None


@dataclass(frozen=True)
class ItemPanel:
    """One item's subplot.

    Attributes:
        item: The plotted item.
        threshold_positions: The y position of each threshold between grades.
        grade_label_positions: The y position of the center of each grade's band, for the bands
            that fit a label.
        points: One per time bin in which the item was graded.
        peak_samples: (grade, sample) pairs for the highest scores, in descending order.
    """

    item: Item
    threshold_positions: list[float]
    grade_label_positions: dict[int, float]
    points: list[PlotPoint]
    peak_samples: list[tuple[int, TimelineSample]]


@dataclass(frozen=True)
class _ScoreAxis:
    """A linear map from scores to y positions, with `max_score` at the top of the panel."""

    min_score: float
    max_score: float

    def get_percent(self, score: float) -> float:
        score_range = self.max_score - self.min_score
        height_percent = _PANEL_HEIGHT_PERCENT * (score - self.min_score) / score_range
        return round(_PANEL_BOTTOM_PERCENT - height_percent, 1)


@dataclass(frozen=True)
class TimelinePlot:
    """The geometry and the labels that the timeline template renders.

    Attributes:
        timeline: The timeline to plot.
        items: The scale's items.
        thresholds: Each item's thresholds between grades. Empty for a model without a scorer.
    """

    timeline: Timeline
    items: Sequence[Item]
    thresholds: Sequence[Sequence[float]]

    @cached_property
    def panels(self) -> list[ItemPanel]:
        """One subplot per item that has thresholds."""
        return list(map(self._build_panel, self.items, self.thresholds, strict=False))

    @cached_property
    def sample_indices(self) -> dict[TimelineSample, int]:
        """Each sample that the viewer can show, with the index of its `<template>` element."""
        samples = [
            *(sample for panel in self.panels for _, sample in panel.peak_samples),
            *(point.sample for panel in self.panels for point in panel.points),
            *filter(None, (time_bin.example for time_bin in self.timeline.bins)),
        ]
        return {sample: index for index, sample in enumerate(dict.fromkeys(samples))}

    @cached_property
    def axis(self) -> TimeAxis:
        """The horizontal axis."""
        return TimeAxis(self.timeline)

    def get_x_percent(self, time_s: float) -> float:
        """Return the horizontal position of `time_s`."""
        return self.axis.get_percent(time_s)

    def compute_ticks(self) -> Iterable[tuple[float, str]]:
        """Return the (x position, label) of each tick on the time axis."""
        return self._compute_bin_ticks() if self.axis.shortened_gaps else self._iter_regular_ticks()

    def format_sample_time(self, sample: TimelineSample) -> str:
        """Format the time of `sample` briefly, since the heading gives the full dates."""
        capture_time = sample.recording.capture_time
        if not capture_time:
            return format_elapsed_time(sample.time_s, decimals=1)
        day_label = self._format_day(sample.time_s)
        if not capture_time.has_time and not sample.recording.file.is_video:
            return day_label
        timestamp = self.timeline.to_datetime(sample.time_s)
        if self.timeline.duration_s > DAY_S:
            return f"{day_label} {timestamp:%H:%M}"
        return f"{timestamp:%H:%M:%S}"

    def format_bin_range(self, time_bin: TimelineBin) -> str:
        """Format the start and end of `time_bin`."""
        return format_time_range(self.timeline, time_bin.start_s, time_bin.end_s)

    def _compute_bin_ticks(self) -> list[tuple[float, str]]:
        """Return ticks at recorded bins, preferring the first and those after a shortened gap."""
        timeline = self.timeline
        gap_ends_s = [end_s for _, end_s in self.axis.shortened_gaps]
        starts_s = [time_bin.start_s for time_bin in timeline.bins if time_bin.coverage.image_count]
        offset_s = 0 if timeline.has_video else timeline.bin_s / 2
        x_by_label: dict[str, float] = {}
        for time_s in (starts_s[0], *gap_ends_s, *starts_s):
            x = self.get_x_percent(time_s + offset_s)
            label = self._format_day(time_s)
            if timeline.duration_s <= 2 * DAY_S:
                label += f" {_format_time_of_day(timeline, time_s, include_seconds=False)}"
            if all(abs(x - tick_x) >= _MIN_TICK_SPACING_PERCENT for tick_x in x_by_label.values()):
                x_by_label.setdefault(label, x)
        return sorted((x, label) for label, x in x_by_label.items())

    def _iter_regular_ticks(self) -> Iterator[tuple[float, str]]:
        """Yield ticks at the multiples of a round duration."""
        timeline = self.timeline
        start_s, duration_s = timeline.bins[0].start_s, timeline.duration_s
        min_step_s = max(duration_s / _MAX_TICK_COUNT, timeline.bin_s)
        step_s = next((s for s in ROUND_DURATIONS_S if s >= min_step_s), ROUND_DURATIONS_S[-1])
        # With daily bins, a date's label goes under its point, at the bin's center.
        offset_s = DAY_S / 2 if timeline.bin_s == DAY_S else 0
        first_tick_s = math.ceil(start_s / step_s) * step_s
        for time_s in range(first_tick_s, int(start_s + duration_s - offset_s) + 1, step_s):
            if timeline.is_dated and time_s % DAY_S == 0:
                yield self.get_x_percent(time_s + offset_s), self._format_day(time_s)
            else:
                label = _format_time_of_day(timeline, time_s, include_seconds=step_s < MINUTE_S)
                yield self.get_x_percent(time_s), label

    def _format_day(self, time_s: float) -> str:
        """Format the date, with its year if the timeline spans more than one."""
        timeline = self.timeline
        timestamp = timeline.to_datetime(time_s)
        years = {timeline.to_datetime(start_s).year for start_s in timeline.start_times_s.values()}
        label = f"{timestamp.day} {timestamp:%b}"
        return f"{label} {timestamp.year}" if len(years) > 1 else label

    def _build_panel(self, item: Item, all_thresholds: Sequence[float]) -> ItemPanel:
        thresholds = [value for value in all_thresholds if abs(value) < _UNREACHABLE_THRESHOLD]
        graded_bins = [
            (time_bin, time_bin.item_bins[item.name])
            for time_bin in self.timeline.bins
            if item.name in time_bin.item_bins
        ]
        score_axis = _fit_score_axis([item_bin for _, item_bin in graded_bins], thresholds)
        return ItemPanel(
            item=item,
            threshold_positions=list(map(score_axis.get_percent, thresholds)),
            grade_label_positions=_compute_grade_label_positions(score_axis, thresholds),
            points=self._build_points(item, graded_bins, score_axis),
            peak_samples=[
                (item_bin.peak_grade_and_score[0], item_bin.peak_sample)
                for item_bin in self.timeline.find_peak_bins(item.name, _PEAK_COUNT)
            ],
        )

    def _build_points(
        self, item: Item, graded_bins: Sequence[tuple[TimelineBin, ItemBin]], score_axis: _ScoreAxis
    ) -> list[PlotPoint]:
        points: list[PlotPoint] = []
        previous_end_s = None
        for time_bin, item_bin in graded_bins:
            # A line connects still images, but never crosses a gap in video.
            is_connected = time_bin.start_s == previous_end_s or not self.timeline.has_video
            _, peak_score = item_bin.peak_grade_and_score
            point = PlotPoint(
                x=self.get_x_percent(time_bin.start_s + self.timeline.bin_s / 2),
                y=score_axis.get_percent(item_bin.mean_score),
                max_score_y=score_axis.get_percent(peak_score),
                label=self._format_point_label(item, time_bin, item_bin),
                sample=item_bin.example,
                previous_point=points[-1] if points and is_connected else None,
            )
            points.append(point)
            previous_end_s = time_bin.end_s
        return points

    def _format_point_label(self, item: Item, time_bin: TimelineBin, item_bin: ItemBin) -> str:
        label = f"{item.title}, {self.format_bin_range(time_bin)}: score {item_bin.mean_score:.2f}"
        sample_count = item_bin.grade_counts.total()
        if sample_count > 1:
            label += f", the mean of {sample_count:,} pictures"
            label += f"; most often grade {item_bin.majority_grade}"
        return label


def _fit_score_axis(item_bins: Sequence[ItemBin], thresholds: Sequence[float]) -> _ScoreAxis:
    """Return an axis that spans [0, 1], every plotted score, and the thresholds with a margin."""
    scores = [
        score
        for item_bin in item_bins
        for score in (item_bin.mean_score, item_bin.peak_grade_and_score[1])
    ]
    min_score, max_score = min([0, *scores]), max([1, *scores])
    if thresholds:
        min_score = min(min_score, thresholds[0] - _THRESHOLD_MARGIN)
        max_score = max(max_score, thresholds[-1] + _THRESHOLD_MARGIN)
    return _ScoreAxis(min_score, max_score)


def _compute_grade_label_positions(
    score_axis: _ScoreAxis, thresholds: Sequence[float]
) -> dict[int, float]:
    band_edges = [score_axis.min_score, *thresholds, score_axis.max_score]
    bands = pairwise(map(score_axis.get_percent, band_edges))
    return {
        grade: round((bottom + top) / 2, 1)
        for grade, (bottom, top) in enumerate(bands)
        if bottom - top > _MIN_LABELLED_BAND_PERCENT
    }


def format_time_range(timeline: Timeline, start_s: float, end_s: float) -> str:
    """Format the interval [`start_s`, `end_s`) at the resolution of the timeline's bins."""
    if not timeline.is_dated:
        return f"{format_elapsed_time(start_s)} to {format_elapsed_time(end_s)}"
    start, end = timeline.to_datetime(start_s), timeline.to_datetime(end_s)
    if timeline.bin_s >= DAY_S:
        last_day = timeline.to_datetime(end_s - DAY_S)
        if last_day > start:
            return f"{start:%Y-%m-%d} to {last_day:%Y-%m-%d}"
        return f"{start:%Y-%m-%d}"
    include_seconds = timeline.bin_s < MINUTE_S
    start_label = _format_time_of_day(timeline, start_s, include_seconds)
    end_label = _format_time_of_day(timeline, end_s, include_seconds)
    if end.date() > start.date():
        end_label = f"{end:%Y-%m-%d} {end_label}"
    return f"{start:%Y-%m-%d} {start_label} to {end_label}"


def format_duration(duration_s: float) -> str:
    """Format `duration_s` in the largest unit that it reaches, such as "1.5 h"."""
    for unit_s, symbol in ((DAY_S, "d"), (HOUR_S, "h"), (MINUTE_S, "min")):
        if duration_s >= unit_s:
            return f"{round(duration_s / unit_s, 1):g} {symbol}"
    return f"{round(duration_s, 1):g} s"


def _format_time_of_day(timeline: Timeline, time_s: float, include_seconds: bool) -> str:
    """Format a clock time, or the elapsed time if `timeline` has no dates."""
    if not timeline.is_dated:
        return format_elapsed_time(time_s)
    return timeline.to_datetime(time_s).strftime("%H:%M:%S" if include_seconds else "%H:%M")


def format_elapsed_time(elapsed_s: float, decimals: int = 0) -> str:
    """Format `elapsed_s` as M:SS or H:MM:SS, with `decimals` fractional digits."""
    total_minutes, seconds = divmod(round(elapsed_s, decimals), MINUTE_S)
    hours, minutes = divmod(int(total_minutes), HOUR_S // MINUTE_S)
    prefix = f"{hours}:{minutes:02}" if hours else str(minutes)
    seconds_width = len("00.") + decimals if decimals else len("00")
    return f"{prefix}:{seconds:0{seconds_width}.{decimals}f}"
