import numpy as np

from equinet.geometry.boxes import compute_iou


def test_iou_of_equal_overlapping_and_disjoint_boxes():
    boxes = np.array([[0, 0, 2, 2], [1, 0, 3, 2], [5, 5, 6, 6]], float)
    np.testing.assert_allclose(compute_iou(boxes, boxes[0]), [1, 1 / 3, 0])
