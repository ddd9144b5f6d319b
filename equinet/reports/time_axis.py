"""The horizontal axis of a timeline plot, on which long gaps are shortened."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import median_low

import numpy as np

from equinet.video.timeline import MAX_BINS, Timeline

_MAX_GAP_STEPS = 4  # The widest gap, in median steps between bins that have a recording.


class TimeAxis:
    """A piecewise linear map from a timeline's seconds to percentages of the plot's width.

    Attributes:
        shortened_gaps: The start and end, in seconds, of each gap that is not to scale.
    """

    def __init__(self, timeline: Timeline) -> None:
        bins, max_gap_s = timeline.bins, _compute_max_gap_s(timeline)
        widths_s = [min(time_bin.end_s - time_bin.start_s, max_gap_s) for time_bin in bins]
        self._edges_s: Sequence[float] = [bins[0].start_s, *(time_bin.end_s for time_bin in bins)]
        self._edges_percent = 100 * np.cumsum([0, *widths_s]) / sum(widths_s)
        self.shortened_gaps = [
            (time_bin.start_s, time_bin.end_s)
            for time_bin in bins
            if time_bin.end_s - time_bin.start_s > max_gap_s
        ]

    def get_percent(self, time_s: float) -> float:
        """Return the position of `time_s`, from 0 at the left edge to 100 at the right."""
        return round(float(np.interp(time_s, self._edges_s, self._edges_percent)), 2)


def _compute_max_gap_s(timeline: Timeline) -> float:
    """Return the duration to which longer gaps are clipped, or infinity if the timeline fits."""
    if timeline.duration_s <= MAX_BINS * timeline.bin_s:
        return np.inf
    if timeline.has_video:  # Video bins must stay wide enough to be visible.
        return _MAX_GAP_STEPS * timeline.bin_s
    starts_s = [time_bin.start_s for time_bin in timeline.bins if time_bin.coverage.image_count]
    return _MAX_GAP_STEPS * median_low(later - earlier for earlier, later in pairwise(starts_s))
