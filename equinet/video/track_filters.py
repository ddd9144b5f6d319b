"""The filters that run along each track: withholding blur and blinks, and smoothing grades."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from equinet.anatomy.withheld_reason import WithheldKind, WithheldReason
from equinet.io.image import ImagePyramid
from equinet.results.eye_state import EYE_CLOSURE_ITEM, EyeState
from equinet.results.head_prediction import HeadPrediction
from equinet.video.blinks import is_blink
from equinet.video.blur import compute_blur_threshold, measure_blur
from equinet.video.sliding_window import TrackWindow
from equinet.video.smoothing import smooth_score_and_grade


def add_frame_measurements(head: HeadPrediction, image: ImagePyramid) -> HeadPrediction:
    """Return `head` with the filters' inputs: its blur in `image`, eye state and raw scores."""
    model_directory, scores = head.model_directory, head.scores
    eye_state = EyeState(head.measurements.eye_opening)
    if (closure_score := scores.get(EYE_CLOSURE_ITEM)) is not None:
        is_max_grade = head.grades[EYE_CLOSURE_ITEM] == model_directory.scale.max_grade
        eye_state = EyeState(eye_state.opening, closure_score, is_max_grade)
    # A scorer that predicts readability withholds blurred regions itself.
    blur_score = 0.0 if model_directory.predicts_readability else measure_blur(image, head.box)
    frame_scores = tuple(scores.values())
    return replace(head, blur_score=blur_score, eye_state=eye_state, frame_scores=frame_scores)


def withhold_blur_and_blinks(head: HeadPrediction, window: TrackWindow) -> HeadPrediction:
    """Return `head` without any grade if it is blurred, or without the eye's if it blinks."""
    items = head.model_directory.scale.items
    window_heads = [neighbor for _, neighbor in window]
    blur_threshold = compute_blur_threshold([neighbor.blur_score for neighbor in window_heads])
    if head.blur_score > blur_threshold:
        reason = WithheldReason(WithheldKind.BLURRED_FRAME)
        return replace(head.withhold_items({item.name: reason for item in items}), is_usable=False)
    sharp_eye_states = [
        neighbor.eye_state for neighbor in window_heads if neighbor.blur_score <= blur_threshold
    ]
    if is_blink(head.eye_state, sharp_eye_states):
        reason = WithheldReason(WithheldKind.BLINK)
        return head.withhold_items({item.name: reason for item in items if item.part == "eye"})
    return head


def smooth_grades(head: HeadPrediction, window: TrackWindow) -> HeadPrediction:
    """Return `head` with the score, grade and confidence of each graded item smoothed."""
    if head.head.scores is None:
        return head
    # `HeadPrediction.grades` builds a dictionary, so it is read once for all items.
    window_grades = [neighbor.grades for _, neighbor in window]
    scores, grades, confidences = np.full((3, len(head.frame_scores)), np.nan)
    for item_index, (item, frame_grade) in enumerate(head.grades.items()):
        if frame_grade is None:
            continue
        calibration = head.model_directory.item_calibrations[item]
        item_grades = [neighbor_grades[item] for neighbor_grades in window_grades]
        samples, previous_grade = _collect_item_samples(window, item_index, item_grades)
        score, grade = smooth_score_and_grade(samples, previous_grade, calibration.thresholds)
        scores[item_index], grades[item_index] = score, grade
        confidences[item_index] = calibration.compute_grade_probability(score, grade)
    smoothed_head = replace(head.head, scores=scores, grades=grades, grade_conf=confidences)
    return replace(head, head=smoothed_head)


def _collect_item_samples(
    window: TrackWindow, item_index: int, item_grades: Sequence[int | None]
) -> tuple[list[tuple[float, float]], int | None]:
    """Return (offset_s, raw score) of the frames that grade an item, and its last earlier grade."""
    samples, previous_grade = [], None
    for (offset_s, neighbor), grade in zip(window, item_grades, strict=True):
        score = neighbor.frame_scores[item_index]
        if grade is not None and score is not None:
            samples.append((offset_s, score))
            if offset_s < 0:
                previous_grade = grade
    return samples, previous_grade
