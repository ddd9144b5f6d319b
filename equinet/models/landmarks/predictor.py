"""Running the landmark network on head boxes, with test-time augmentation.

The first pass reads the box as it is. Each further pass is centered on the predicted points and
rotated upright, and every second one is flipped.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from equinet.anatomy.head import MIN_VISIBLE_CONFIDENCE
from equinet.anatomy.landmark_prediction import LandmarkPrediction
from equinet.anatomy.pose import POSES, Pose
from equinet.anatomy.scheme import Scheme
from equinet.geometry import boxes
from equinet.geometry.affine import build_rotation_matrix, transform_points
from equinet.geometry.arrays import FloatArray, ImageArray, IntArray
from equinet.geometry.crops import HEAD_CONTEXT_FACTOR, Crop
from equinet.io.image import PADDING_COLOR, HeadCrop
from equinet.models.runtime import InferenceBackend

_UPRIGHT_ROLL_DEGREES = np.array([45.0, 25, 0, -25, -45])  # Of an upright head, per pose.
_UPRIGHT_TOLERANCE_DEGREES = 30
_REPEAT_FIRST_PASS_DEGREES = 45  # Beyond this, the first pass is good only for the rotation.
_MIN_EQUINE_PROBABILITY = 0.03  # Crops below this skip test-time augmentation.
_ZOOM_STEP = 0.12  # Added after every second pass.
_MASK_MARGIN = 0.1  # Left visible around a box, as a fraction of its long side.
# Below this fraction of the reference height, validation heads had gross errors or were no heads.
_MIN_RELATIVE_PEAK_HEIGHT = 0.6


class _Window(NamedTuple):
    """The input of one pass: `box` is in the image as rotated by `rotation_degrees`."""

    head_crop: HeadCrop
    box: FloatArray
    rotation_degrees: float


@dataclass(frozen=True)
class LandmarkPredictor:
    """Predicts landmarks with a fitted network.

    Attributes:
        flip_channels: (channels,) from `compute_flip_channels`.
        pass_count: The number of passes that are averaged.
        reference_peak_height: The median heatmap peak height on validation heads.
        rotates_upright: Whether later passes rotate the head upright.
    """

    backend: InferenceBackend
    scheme: Scheme
    flip_channels: IntArray
    pass_count: int
    reference_peak_height: float
    rotates_upright: bool

    def predict_all_views(self, head_crops: Sequence[HeadCrop]) -> list[LandmarkPrediction]:
        """Return for each box the points of every view, whatever its pose."""
        predictions = self._run_pass([_Window(crop, crop.box, 0.0) for crop in head_crops])
        windows = {
            index: self._refine_window(head_crops[index], prediction)
            for index, prediction in enumerate(predictions)
            if prediction.equine_probability > _MIN_EQUINE_PROBABILITY
        }
        rotated_indices = [
            index
            for index, window in windows.items()
            if abs(window.rotation_degrees) > _REPEAT_FIRST_PASS_DEGREES
        ]
        upright_predictions = self._run_pass([windows[index] for index in rotated_indices])
        for index, prediction in zip(rotated_indices, upright_predictions, strict=True):
            predictions[index] = prediction
            windows[index] = self._refine_window(head_crops[index], prediction)

        later_passes = [
            self._run_pass(
                list(windows.values()),
                flip=pass_index % 2 == 1,
                zoom=1 + _ZOOM_STEP * (pass_index // 2),
            )
            for pass_index in range(1, self.pass_count)
        ]
        for index, *later_predictions in zip(windows, *later_passes, strict=True):
            mean = _average_predictions([predictions[index], *later_predictions])
            predictions[index] = mean._replace(rotation_degrees=windows[index].rotation_degrees)
        return predictions

    def select_pose_landmarks(self, prediction: LandmarkPrediction, pose: Pose) -> FloatArray:
        """Return (points, 3): x, y and the confidence; NaN for points that `pose` does not show."""
        landmarks = np.full((len(self.scheme.point_names), 3), np.nan)
        point_indices = list(self.scheme.get_layout(pose).points)
        if not point_indices:
            return landmarks
        channels = self.scheme.get_channel_indices(pose.view)[point_indices]
        # Flat heatmaps mean a failed prediction. Below the minimum height, every point is hidden.
        relative_height = compute_mean_peak_height(
            prediction.peak_heights[channels], prediction.visibility[channels]
        )
        relative_height /= _MIN_RELATIVE_PEAK_HEIGHT * self.reference_peak_height
        max_confidence = np.clip(MIN_VISIBLE_CONFIDENCE + 3 * (relative_height - 1), 0, 1)
        confidences = np.minimum(prediction.visibility, max_confidence)
        landmarks[point_indices] = np.column_stack([prediction.points, confidences])[channels]
        return landmarks

    def _refine_window(self, head_crop: HeadCrop, prediction: LandmarkPrediction) -> _Window:
        """Return the window for the next pass: fitted to the predicted points, and upright."""
        points = prediction.points[prediction.visibility >= MIN_VISIBLE_CONFIDENCE]
        degrees = 0.0
        if self.rotates_upright:
            upright_roll = prediction.pose_probabilities @ _UPRIGHT_ROLL_DEGREES
            degrees = (upright_roll - self._compute_roll_angle(prediction) + 180) % 360 - 180
        if abs(degrees) <= _UPRIGHT_TOLERANCE_DEGREES:
            return _Window(head_crop, boxes.refine_box(head_crop.box, points), 0.0)
        matrix = build_rotation_matrix(degrees)
        rotated_box = boxes.transform_box(head_crop.box, matrix)
        refined_box = boxes.refine_box(rotated_box, transform_points(matrix, points))
        return _Window(head_crop, refined_box, float(degrees))

    def _compute_roll_angle(self, prediction: LandmarkPrediction) -> float:
        """Return the clockwise degrees from straight down of the line from eyes to nostrils."""
        eye_center, nostril_center = (
            np.average(
                prediction.points[channels], axis=0, weights=prediction.visibility[channels] + 1e-3
            )
            for channels in self._eye_and_nostril_channels
        )
        x, y = nostril_center - eye_center
        return float(np.degrees(np.arctan2(-x, y)))

    @cached_property
    def _eye_and_nostril_channels(self) -> tuple[list[int], list[int]]:
        return _list_part_channels(self.scheme, "eye"), _list_part_channels(self.scheme, "nostril")

    def _run_pass(
        self, windows: Sequence[_Window], flip: bool = False, zoom: float = 1
    ) -> list[LandmarkPrediction]:
        if not windows:
            return []
        size, crops, inputs = self.backend.size, [], []
        for head_crop, box, degrees in windows:
            upright_crop = Crop.from_head_box(box, size, HEAD_CONTEXT_FACTOR / zoom)
            upright_crop = upright_crop.flip_horizontal(flip)
            crop = Crop(upright_crop.matrix @ build_rotation_matrix(degrees), upright_crop.size)
            box_corners = transform_points(upright_crop.matrix, boxes.get_box_corners(box))
            crops.append(crop)
            inputs.append(_mask_outside_box(head_crop.image.extract_crop(crop), box_corners))
        channel_order = self.flip_channels if flip else np.s_[:]
        pose_order = np.s_[::-1] if flip else np.s_[:]
        outputs = zip(crops, *self.backend(np.stack(inputs)), strict=True)
        return [
            LandmarkPrediction(
                crop.to_image_coordinates(points * size)[channel_order],
                visibility[channel_order],
                peak_heights[channel_order],
                poses[pose_order],
                *equine_probability,  # A network without that output leaves the default.
            )
            for crop, points, visibility, peak_heights, poses, *equine_probability in outputs
        ]


def compute_flip_channels(scheme: Scheme) -> IntArray:
    """Return (channels,): the output channel that holds each point in a flipped image."""
    flip_channels = np.arange(scheme.channel_count)
    for view in scheme.views:
        channels = scheme.get_channel_indices(view)
        flip_channels[channels] = channels[scheme.get_flip_indices(view)]
    return flip_channels


def compute_mean_peak_height(peak_heights: FloatArray, visibility: FloatArray) -> FloatArray:
    """Average (..., channels) heatmap peak heights over the visible points."""
    return np.asarray(np.average(peak_heights, axis=-1, weights=visibility + 1e-9))


def _list_part_channels(scheme: Scheme, part: str) -> list[int]:
    channels: set[int] = set()
    for pose in POSES:
        view_channels = scheme.get_channel_indices(pose.view)
        for region in scheme.get_layout(pose).get_part_regions(part):
            channels.update(view_channels[point] for point in region.points)
    return sorted(channels)


def _mask_outside_box(pixels: ImageArray, box_corners: FloatArray) -> ImageArray:
    """Blank the pixels well outside the box, where points could land on a neighboring head."""
    box = boxes.compute_bounding_box(box_corners)
    expanded_box = boxes.expand_box(box, _MASK_MARGIN * boxes.compute_long_side(box))
    x0, y0, x1, y1 = expanded_box.clip(0).astype(int)
    masked_pixels = np.full_like(pixels, PADDING_COLOR)
    masked_pixels[y0:y1, x0:x1] = pixels[y0:y1, x0:x1]
    return masked_pixels


def _average_predictions(predictions: Sequence[LandmarkPrediction]) -> LandmarkPrediction:
    """Average several passes. A point's position is weighted towards the sharper heatmap."""
    points, *other_outputs, _ = map(np.stack, zip(*predictions, strict=True))
    visibility, peak_heights, *_ = other_outputs
    weights = (peak_heights**3 * visibility + 1e-12)[..., None]
    mean_points = (points * weights).sum(axis=0) / weights.sum(axis=0)
    return LandmarkPrediction(mean_points, *(output.mean(axis=0) for output in other_outputs))
