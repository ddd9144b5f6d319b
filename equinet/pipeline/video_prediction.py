"""Predict on a video in constant memory: detect, grade, track, then filter along each track."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from equinet.io.image import HeadCrop, ImagePyramid
from equinet.io.image_source import ImageSource
from equinet.io.video import UnreadableVideoError, VideoFrame, read_frames
from equinet.pipeline.batches import map_in_batches
from equinet.pipeline.model import InferenceModel
from equinet.results.prediction import PipelineResult, Prediction
from equinet.video.sliding_window import apply_track_filter, drop_expired_frames, get_frame_time
from equinet.video.smoothing import SMOOTHING_RADIUS_S
from equinet.video.track_filters import (
    add_frame_measurements,
    smooth_grades,
    withhold_blur_and_blinks,
)
from equinet.video.tracker import Tracker, compute_track_timeout_s

_MIN_OUTLIER_RADIUS_S = 1.0  # Blur and blinks are outliers within this time around a frame.


class _SubmittedFrame(NamedTuple):
    """A decoded frame whose detection is queued or running."""

    frame: VideoFrame
    detections: Future[list[HeadCrop]]


def predict_video(
    path: Path, fps: float, model: InferenceModel, previous_predictions: Iterable[Prediction] = ()
) -> Iterator[PipelineResult]:
    """Return a result for each sampled frame, and an `unreadable` one wherever frames are lost.

    Args:
        path: The video file.
        fps: The number of frames to sample per second.
        model: The model to run.
        previous_predictions: An interrupted run's predictions for this video. They restore the
            state of the tracker and the filters, and prediction resumes after the last one.
    """
    # At a low rate, the window must still include the adjacent frames.
    outlier_radius_s = max(_MIN_OUTLIER_RADIUS_S, 1.25 / fps)
    tracker = Tracker(compute_track_timeout_s(fps))
    recent_frames: deque[Prediction] = deque()
    for prediction in previous_predictions:
        if prediction.source:
            recent_frames.append(_assign_tracks(prediction, tracker))
            drop_expired_frames(recent_frames, prediction, outlier_radius_s)

    results = _predict_frames(path, fps, model, recent_frames[-1] if recent_frames else None)
    results = _track_heads(results, tracker)
    results = apply_track_filter(results, withhold_blur_and_blinks, outlier_radius_s, recent_frames)
    return apply_track_filter(results, smooth_grades, SMOOTHING_RADIUS_S, recent_frames)


def _predict_frames(
    path: Path, fps: float, model: InferenceModel, last_prediction: Prediction | None
) -> Iterator[PipelineResult]:
    """Yield the untracked, unfiltered result of each frame after that of `last_prediction`.

    Detection runs in order on one thread, because it takes the previous frame's boxes as
    candidates. Grading runs in batches on other threads.
    """
    last_source = last_prediction.source if last_prediction else None
    start_position = last_source.position if last_source else None
    previous_boxes = [head.box for head in last_prediction.heads] if last_prediction else []
    error_messages: list[str] = []

    def detect_heads(image: ImagePyramid) -> list[HeadCrop]:
        nonlocal previous_boxes
        search_small_heads = False  # Too slow to repeat in every frame.
        candidate_boxes = np.reshape(previous_boxes, (-1, 4))
        (crops,) = model.detect_and_locate_heads([image], search_small_heads, [candidate_boxes])
        previous_boxes = [crop.box for crop in crops]
        return crops

    def submit_frames(executor: Executor) -> Iterator[_SubmittedFrame]:
        skip_count = 1 if start_position else 0  # The frame at `start_position` has its result.
        try:
            for frame in islice(read_frames(path, fps, start_position), skip_count, None):
                yield _SubmittedFrame(frame, executor.submit(detect_heads, frame.image))
        except UnreadableVideoError as error:
            error_messages.append(str(error))

    with ThreadPoolExecutor(max_workers=1) as detection_executor:
        yield from map_in_batches(
            submit_frames(detection_executor),
            lambda submitted: submitted.frame.image,
            partial(_grade_batch, path, model),
        )
    for message in error_messages:
        prediction = Prediction.from_error(str(path), message, model.model_directory)
        yield PipelineResult(prediction, ends_batch=True)


def _grade_batch(
    path: Path, model: InferenceModel, batch: list[tuple[_SubmittedFrame, ImagePyramid]]
) -> list[PipelineResult]:
    model_directory = model.model_directory
    frame_crops = [(submitted.frame, submitted.detections.result()) for submitted, _ in batch]
    graded_heads = iter(model.grade_heads([crop for _, crops in frame_crops for crop in crops]))
    results = []
    for frame, crops in frame_crops:
        if frame.corruption_note:
            error = Prediction.from_error(str(path), frame.corruption_note, model_directory)
            results.append(PipelineResult(error))
        image = frame.image
        heads = tuple(
            add_frame_measurements(model.build_head_prediction(head, image), image)
            for head in islice(graded_heads, len(crops))
        )
        source = ImageSource(image.size, path.absolute(), frame.position)
        prediction = Prediction.from_heads(
            str(path), heads, model_directory, source, frame.time_s, frame.gap_note
        )
        results.append(PipelineResult(prediction, image))
    return PipelineResult.mark_batch_end(results)


def _track_heads(results: Iterable[PipelineResult], tracker: Tracker) -> Iterator[PipelineResult]:
    for result in results:
        if result.image:
            yield replace(result, prediction=_assign_tracks(result.prediction, tracker))
        else:
            yield result


def _assign_tracks(frame: Prediction, tracker: Tracker) -> Prediction:
    tracks = tracker.assign_tracks([head.box for head in frame.heads], get_frame_time(frame))
    heads = (replace(head, track=track) for head, track in zip(frame.heads, tracks, strict=True))
    return replace(frame, heads=tuple(heads))
