"""Apply a filter to each head of a video, given the same track in the surrounding frames."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from equinet.results.head_prediction import HeadPrediction
from equinet.results.prediction import PipelineResult, Prediction

_TIME_TOLERANCE_S = 0.002  # Frame times are rounded.

type TrackWindow = Sequence[tuple[float, HeadPrediction]]
"""(offset_s, head) of one track in the frames around the current one, which has offset 0."""
type TrackFilter = Callable[[HeadPrediction, TrackWindow], HeadPrediction]


def apply_track_filter(
    results: Iterable[PipelineResult],
    track_filter: TrackFilter,
    radius_s: float,
    previous_frames: Iterable[Prediction],
) -> Iterator[PipelineResult]:
    """Yield `results` with each head replaced by the output of `track_filter`, in bounded memory.

    Args:
        results: One video's tracked frames in time order. Decoding errors pass through unchanged.
        track_filter: Receives a head and its window. The window's earlier heads are already
            filtered, and its later ones are not.
        radius_s: The window covers at least this many seconds before and after the head.
        previous_frames: The filtered frames just before `results`, if a run is resumed.
    """
    filtered_frames = deque(previous_frames)
    pending_results: deque[PipelineResult] = deque()

    def filter_oldest_result() -> PipelineResult:
        pending_frames = [result.prediction for result in pending_results if result.image]
        result = pending_results.popleft()
        if not result.image:
            return result
        frame = result.prediction
        drop_expired_frames(filtered_frames, frame, radius_s)
        window_frames = [*filtered_frames, *pending_frames]
        heads = tuple(
            track_filter(head, _build_track_window(head.track, frame, window_frames))
            for head in frame.heads
        )
        filtered_frames.append(replace(frame, heads=heads))
        return replace(result, prediction=filtered_frames[-1])

    for result in results:
        while pending_results and _is_window_complete(pending_results[0], result, radius_s):
            yield filter_oldest_result()
        pending_results.append(result)
    while pending_results:
        yield filter_oldest_result()


def get_frame_time(frame: Prediction) -> float:
    """Return the time, in seconds, of a decoded video `frame`."""
    assert frame.time_s is not None
    return frame.time_s


def drop_expired_frames(
    frames: deque[Prediction], current_frame: Prediction, radius_s: float
) -> None:
    """Remove the `frames` that are more than `radius_s` before `current_frame`, in place."""
    while frames and not _is_within_radius(frames[0], current_frame, radius_s):
        frames.popleft()


def _is_within_radius(earlier: Prediction, later: Prediction, radius_s: float) -> bool:
    return get_frame_time(later) - get_frame_time(earlier) <= radius_s + _TIME_TOLERANCE_S


def _is_window_complete(result: PipelineResult, newest: PipelineResult, radius_s: float) -> bool:
    frame, newest_frame = result.prediction, newest.prediction
    if not frame.source:  # A decoding error needs no window.
        return True
    return bool(newest_frame.source) and not _is_within_radius(frame, newest_frame, radius_s)


def _build_track_window(
    track: int | None, current_frame: Prediction, frames: Sequence[Prediction]
) -> TrackWindow:
    return [
        (get_frame_time(frame) - get_frame_time(current_frame), head)
        for frame in frames
        for head in frame.heads
        if head.track == track
    ]
