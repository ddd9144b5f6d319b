import cv2
import numpy as np
import pytest

from equinet.baseline.arfap import measures

IMAGE_SIZE_PX = 80
STRAIGHT_LIP = [[5, 30], [75, 50]]
FORWARD_EAR = [[4, 15], [30, 79], [55, 79], [26, 25]]


def draw_shape(draw_function, *args, **kwargs):
    """Return a brown image on which the OpenCV `draw_function` has drawn a dark shape."""
    pixels = np.full((IMAGE_SIZE_PX, IMAGE_SIZE_PX, 3), (170, 120, 80), np.uint8)
    draw_function(pixels, *args, color=(20, 20, 20), **kwargs)
    return pixels


def draw_polygon(points):
    return draw_shape(cv2.fillPoly, [np.array(points)])


def draw_polylines(*paths):
    return draw_shape(cv2.polylines, [np.array(path) for path in paths], False, thickness=3)


def test_sclera_fraction_ignores_white_outside_eye():
    eye_polygon = np.array([[20, 20], [59, 20], [59, 59], [20, 59]])
    pixels = draw_polygon(eye_polygon)
    pixels[:, :30] = 255
    result = measures.measure_sclera_fraction(pixels, eye_polygon.astype(float))
    assert result.values == pytest.approx([0.25])


def test_corner_ratio_of_right_angle():
    pixels = draw_polygon([[25, 25], [55, 25], [55, 55], [25, 55]])
    assert measures.measure_eye_corner_ratio(pixels).values[0] < 0.06


def test_corner_ratio_of_slope():
    pixels = draw_polygon([[55, 25], [55, 55], [25, 55]])
    assert measures.measure_eye_corner_ratio(pixels).values[0] > 0.85


def test_round_nostril():
    pixels = draw_shape(cv2.circle, (40, 40), 16, thickness=-1)
    defect_depth, aspect_ratio = measures.measure_nostril_openness(pixels).values
    assert (defect_depth, aspect_ratio) == pytest.approx((0, 1), abs=0.02)


def test_concave_nostril():
    pixels = draw_shape(cv2.ellipse, (40, 40), (14, 22), 0, 90, 270, thickness=6)
    defect_depth, aspect_ratio = measures.measure_nostril_openness(pixels).values
    assert defect_depth > 0.04
    assert aspect_ratio < 0.5


def test_forward_ear():
    pixels = draw_polygon(FORWARD_EAR)
    front_overlap, _, back_overlap = measures.measure_ear_direction(pixels).values
    assert front_overlap > 0.4
    assert back_overlap < 0.1


def test_backward_ear():
    pixels = draw_polygon(FORWARD_EAR)[:, ::-1].copy()
    _, _, back_overlap = measures.measure_ear_direction(pixels).values
    assert back_overlap > 0.4


def test_straight_lip():
    assert measures.measure_lip_deviation(draw_polylines(STRAIGHT_LIP)).values[0] < 0.008


def test_curved_lip():
    pixels = draw_polylines([[5, 30], [40, 50], [75, 30]])
    (deviation,) = measures.measure_lip_deviation(pixels).values
    assert deviation == pytest.approx(5 / IMAGE_SIZE_PX, abs=0.015)


def test_lip_pruning_removes_branch():
    pixels = draw_polylines(STRAIGHT_LIP, [[40, 40], [36, 60]])
    (pruned_deviation,) = measures.measure_lip_deviation(pixels, prune_skeleton=True).values
    (unpruned_deviation,) = measures.measure_lip_deviation(pixels).values
    assert pruned_deviation < 0.01 < unpruned_deviation
