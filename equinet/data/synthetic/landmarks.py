"""The landmarks of a synthetic head, in each built-in scheme."""

import numpy as np

from equinet.anatomy.pose import View
from equinet.data.synthetic.head_model import CONTOUR_POINT_COUNT, LEFT, RIGHT, SyntheticHead
from equinet.data.synthetic.rendering import compute_head_outline
from equinet.geometry.arrays import FloatArray

_FACE28_EAR_POINT_COUNT = 3
_FACE28_CONTOUR_STEP = CONTOUR_POINT_COUNT // 4  # Four landmarks per eye and nostril.
_UTRECHT_CONTOUR_STEP = CONTOUR_POINT_COUNT // 6  # Six landmarks per eye and nostril.
_UTRECHT_RIGHT_CONTOUR_ORDER = [2, 1, 0, 5, 4, 3]
_UTRECHT_POINT_COUNT = 54  # In the frontal view. The other views are padded with NaN.


def compute_face28_landmarks(head_model: SyntheticHead, view: View) -> FloatArray:
    """Return the (28, 2) projected `face28` landmarks; NaN for those that `view` hides."""
    left_points = _compute_face28_side_points(head_model, LEFT)
    right_points = _compute_face28_side_points(head_model, RIGHT)
    if view is not View.FRONTAL:
        right_points[_FACE28_EAR_POINT_COUNT:] = np.nan  # On the far side, only the ear is visible.
    lips_point = head_model.compute_mouth_points(LEFT)[-1:]
    return np.concatenate([left_points, right_points, lips_point, head_model.compute_chin_point()])


def compute_utrecht_landmarks(head_model: SyntheticHead, view: View) -> FloatArray:
    """Return the (54, 2) projected `utrecht` landmarks in the order of `view`, padded with NaN."""
    near_ear = head_model.compute_ear_points(LEFT)
    far_ear = head_model.compute_ear_points(RIGHT)[::-1]
    mouth = head_model.compute_mouth_points(LEFT)
    eye = head_model.compute_eye_points(LEFT)[::_UTRECHT_CONTOUR_STEP]
    nostril = head_model.compute_nostril_points(LEFT)[::_UTRECHT_CONTOUR_STEP]
    if view is View.FRONTAL:
        right_indices = _UTRECHT_CONTOUR_STEP * np.array(_UTRECHT_RIGHT_CONTOUR_ORDER)
        right_nostril = head_model.compute_nostril_points(RIGHT)[right_indices]
        right_eye = head_model.compute_eye_points(RIGHT)[right_indices]
        outline = _resample_outline(head_model, point_count=19)
        parts = [far_ear, near_ear, eye, nostril, right_nostril, right_eye, mouth[-1:], outline]
    elif view is View.TILTED:
        outline = _resample_outline(head_model, point_count=19)
        parts = [far_ear, near_ear, eye, nostril, outline[:7], mouth[[0, 1, 3]], outline[7:]]
    else:
        six_point_ear = np.insert(near_ear, 1, near_ear[:2].mean(axis=0), axis=0)
        outline = _resample_outline(head_model, point_count=23)
        parts = [six_point_ear, outline[:6], mouth, nostril, eye, outline[6:]]
    landmarks = np.concatenate(parts)
    padding = np.full((_UTRECHT_POINT_COUNT - len(landmarks), 2), np.nan)
    return np.concatenate([landmarks, padding])


def _compute_face28_side_points(head_model: SyntheticHead, side: int) -> FloatArray:
    return np.concatenate(
        [
            head_model.compute_ear_points(side)[::2],
            head_model.compute_eye_points(side)[::_FACE28_CONTOUR_STEP],
            head_model.compute_nostril_points(side)[::_FACE28_CONTOUR_STEP],
            head_model.compute_mouth_points(side)[:1],
            head_model.compute_jaw_point(side),
        ]
    )


def _resample_outline(head_model: SyntheticHead, point_count: int) -> FloatArray:
    """Return points on the head's outline, at evenly spaced angles about its center."""
    outline = compute_head_outline(head_model)
    center = (outline.min(axis=0) + outline.max(axis=0)) / 2
    vertex_angles = np.arctan2(*(outline - center).T)
    sample_angles = np.linspace(-2.8, 2.8, point_count)
    return np.column_stack(
        [
            np.interp(sample_angles, vertex_angles, coordinates, period=2 * np.pi)
            for coordinates in outline.T
        ]
    )
