"""Name the points that are listed in a scheme's order, and infer the pose from them."""

from collections.abc import Sequence

import numpy as np

from equinet.anatomy.pose import View
from equinet.anatomy.regions import compute_region_center
from equinet.anatomy.scheme import Scheme
from equinet.annotations.diagnostics import ImportDiagnostics
from equinet.annotations.head_annotation import HeadAnnotation, Keypoint
from equinet.geometry import boxes
from equinet.geometry.affine import build_flip_matrix, fit_similarity, transform_points
from equinet.geometry.arrays import FloatArray, compute_nanmean, is_finite_point
from equinet.geometry.procrustes import compute_mean_shape


def assign_point_names(
    annotations: Sequence[HeadAnnotation], scheme: Scheme, diagnostics: ImportDiagnostics
) -> None:
    """Add each annotation's `ordered_points` to its `points`, in place.

    If the point count identifies one view of `scheme`, the `pose` cell is set too. If it matches no
    view, an issue is recorded in `diagnostics`.
    """
    landmarks_by_view: dict[View, dict[HeadAnnotation, FloatArray]] = {}
    for annotation in annotations:
        if annotation.ordered_points is None:
            continue
        point_count = len(annotation.ordered_points)
        views = [view for view, layout in scheme.views.items() if len(layout.points) == point_count]
        if not views:
            valid_counts = sorted({str(len(layout.points)) for layout in scheme.views.values()})
            diagnostics.add_issue(
                annotation.source_location,
                f"{point_count} points, where scheme {scheme.name} has "
                f"{' or '.join(valid_counts)}; correct the file, or give --scheme",
            )
            continue
        landmarks = _add_named_points(annotation, scheme, views[0])
        if len(views) == 1 and has_nonzero_area(landmarks):
            landmarks_by_view.setdefault(views[0], {})[annotation] = landmarks

    for view, landmarks_by_head in landmarks_by_view.items():
        pose = view.canonical_pose
        directions = _infer_facing_right(list(landmarks_by_head.values()), view, scheme)
        for annotation, is_facing_right in zip(landmarks_by_head, directions, strict=True):
            annotation.cells["pose"] = pose.mirrored_pose if is_facing_right else pose


def has_nonzero_area(points: FloatArray) -> bool:
    """Return whether at least three of the (n, 2) `points` are finite and span an area."""
    if is_finite_point(points).sum() < 3:
        return False
    return bool(boxes.compute_box_area(boxes.compute_bounding_box(points)) > 0)


def _add_named_points(annotation: HeadAnnotation, scheme: Scheme, view: View) -> FloatArray:
    """Name the ordered points after those of `view`.

    Returns:
        (len(scheme.point_names), 2) landmarks, NaN where a point is hidden or missing.
    """
    point_indices = list(scheme.views[view].points)
    landmarks = np.full((len(scheme.point_names), 2), np.nan)
    landmarks[point_indices] = annotation.ordered_points
    for ordered_index, point_index in enumerate(point_indices):
        is_visible = ordered_index not in annotation.hidden_indices
        if is_finite_point(landmarks[point_index]):
            x, y = landmarks[point_index]
            annotation.points[scheme.point_names[point_index]] = Keypoint(x, y, is_visible)
        if not is_visible:
            landmarks[point_index] = np.nan
    return landmarks


def _infer_facing_right(shapes: list[FloatArray], view: View, scheme: Scheme) -> list[bool]:
    """Return whether each of the (n, 2) landmark `shapes` of `view` faces right.

    The initial estimate, that the nostril is to the right of the eye, fails for lowered heads. It
    serves only to compute a left-facing mean shape, to which each shape and its mirror are fitted.
    """
    if view is View.FRONTAL:
        return [False] * len(shapes)
    eye = scheme.views[view].get_part_regions("eye")[0]
    nostril = scheme.views[view].get_part_regions("nostril")[0]
    flip_indices = scheme.get_flip_indices(view)
    mirrored_shapes = [transform_points(build_flip_matrix(0), s)[flip_indices] for s in shapes]
    is_nostril_right_of_eye = np.array(
        [compute_region_center(nostril, s)[0] > compute_region_center(eye, s)[0] for s in shapes]
    )
    left_facing_shapes = np.where(is_nostril_right_of_eye[:, None, None], mirrored_shapes, shapes)
    mean_shape = compute_mean_shape(left_facing_shapes)
    return [
        _compute_fit_error(mirrored_shape, mean_shape) < _compute_fit_error(shape, mean_shape)
        for shape, mirrored_shape in zip(shapes, mirrored_shapes, strict=True)
    ]


def _compute_fit_error(shape: FloatArray, target: FloatArray) -> float:
    """Return the mean squared distance to `target` after a similarity alignment of `shape`."""
    residuals = transform_points(fit_similarity(shape, target), shape) - target
    return float(compute_nanmean((residuals**2).sum(axis=1)))
