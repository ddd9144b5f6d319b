"""An SVG diagram of the landmarks and regions of the `face28` scheme on a synthetic head."""

from collections.abc import Iterator

import numpy as np

from equinet.anatomy.head import Head
from equinet.anatomy.pose import VIEWS, View
from equinet.anatomy.regions import AlignedHead
from equinet.anatomy.scale import Scale
from equinet.anatomy.scheme import Scheme
from equinet.data.synthetic.head_model import LEFT, RIGHT, YAW_RANGES_DEGREES, SyntheticHead
from equinet.data.synthetic.landmarks import compute_face28_landmarks
from equinet.data.synthetic.rendering import compute_head_outline
from equinet.geometry.affine import build_similarity_matrix, transform_points
from equinet.geometry.arrays import FloatArray

_SCHEME = Scheme.load("face28")
_PANEL_WIDTH_PX, _PANEL_HEIGHT_PX = 340, 500
_PIXELS_PER_MODEL_UNIT = 165
_HEAD_WIDTH_FACTOR = 1.35  # Leaves space for the landmark numbers between the nostrils.
_COLOR_BY_PART = {
    "ear": "#0072b2",
    "eye": "#c44e00",
    "nostril": "#007a59",
    "mouth": "#a8437f",
    "cheek": "#666666",
}
# A region's label is at a weighted mean of its corners, which run clockwise from the top left.
_DEFAULT_LABEL_WEIGHTS = (4, 4, 1, 1)
_LABEL_WEIGHTS_BY_PART = {"mouth": (1, 1, 7, 7), "cheek": (1, 1, 1, 1)}
_UNIT_SQUARE = np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]])


def get_point_numbers() -> dict[str, int]:
    """Return the 1-based number that labels each landmark in the diagram, by landmark name."""
    return {name: index + 1 for index, name in enumerate(_SCHEME.point_names)}


def render_landmark_svg() -> str:
    """Return an SVG document with a column per view: landmarks above, and regions below."""
    width, height = len(VIEWS) * _PANEL_WIDTH_PX, 2 * _PANEL_HEIGHT_PX
    size_attributes = f'width="{width}" height="{height}"'
    elements = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size_attributes} '
        f'viewBox="0 0 {width} {height}" '
        'font-family="sans-serif" font-size="13" text-anchor="middle">',
        f'<rect {size_attributes} fill="white"/>',
    ]
    for column_index, view in enumerate(VIEWS):
        elements.extend(_render_column(view, column_index))
    return "\n".join([*elements, "</svg>", ""])


def _render_column(view: View, column_index: int) -> Iterator[str]:
    grades = dict.fromkeys(Scale.load("utrecht").item_names, 0) | {"nostrils": 1}
    head_model = SyntheticHead(
        is_donkey=False,
        yaw_degrees=float(np.mean(YAW_RANGES_DEGREES[view])),
        grades=grades,
        width_factor=_HEAD_WIDTH_FACTOR,
    )
    outline_x = compute_head_outline(head_model)[:, 0]
    model_center = np.array([(outline_x.min() + outline_x.max()) / 2, -0.1])
    model_landmarks = compute_face28_landmarks(head_model, view)

    panels = [("points", _render_landmarks), ("regions", _render_regions)]
    for row_index, (title, render_overlay) in enumerate(panels):
        panel_center = np.array(
            [(column_index + 0.5) * _PANEL_WIDTH_PX, (row_index + 0.48) * _PANEL_HEIGHT_PX]
        )
        model_to_svg = build_similarity_matrix(model_center, panel_center, _PIXELS_PER_MODEL_UNIT)
        title_position = np.array([panel_center[0], row_index * _PANEL_HEIGHT_PX + 22])
        yield _format_text(title_position, f"{view}: {title}", 'font-size="16" font-weight="bold"')
        yield from _render_head(head_model, view, model_to_svg)
        yield from render_overlay(transform_points(model_to_svg, model_landmarks), view)


def _render_head(head_model: SyntheticHead, view: View, model_to_svg: FloatArray) -> Iterator[str]:
    def format_curve(tag: str, model_points: FloatArray, attributes: str) -> str:
        return _format_shape(tag, transform_points(model_to_svg, model_points), attributes)

    for outline in (
        head_model.compute_ear_points(RIGHT),
        compute_head_outline(head_model),
        head_model.compute_ear_points(LEFT),
    ):
        yield format_curve("polygon", outline, 'fill="#efe3d3" stroke="#8a7660"')
    for side in (LEFT, RIGHT) if view is View.FRONTAL else (LEFT,):
        yield format_curve("polygon", head_model.compute_eye_points(side), 'fill="#b9a58e"')
        yield format_curve("polygon", head_model.compute_nostril_points(side), 'fill="#b9a58e"')
        mouth = head_model.compute_mouth_points(side)
        yield format_curve("polyline", mouth, 'fill="none" stroke="#8a7660"')


def _render_landmarks(landmarks: FloatArray, view: View) -> Iterator[str]:
    """Yield a marker and a number for each evaluated landmark of `view`."""
    for point_index in _SCHEME.views[view].evaluated_points:
        point = landmarks[point_index]
        direction = _compute_label_direction(landmarks, point_index, view)
        label_position = point + 12 * direction / np.linalg.norm(direction) + (0, 5)
        yield f'<circle cx="{point[0]:.0f}" cy="{point[1]:.0f}" r="3" fill="#c44e00"/>'
        yield _format_text(label_position, str(point_index + 1))


def _compute_label_direction(landmarks: FloatArray, point_index: int, view: View) -> FloatArray:
    """Return a vector out of the landmark's region, or else out of the head (inwards for lips)."""
    point = landmarks[point_index]
    for region in _SCHEME.views[view].regions:
        if region.part != "cheek" and point_index in region.points:
            return np.asarray(point - np.nanmean(landmarks[list(region.points)], axis=0))
    outward = np.asarray(point - np.nanmean(landmarks, axis=0))
    return -outward if _SCHEME.point_names[point_index] == "lips" else outward


def _render_regions(landmarks: FloatArray, view: View) -> Iterator[str]:
    """Yield the outline and the name of each crop that the scorer receives in `view`."""
    head = Head(pose=view.canonical_pose, landmarks=landmarks)
    aligned_head = AlignedHead.from_head(head, _SCHEME)
    assert aligned_head is not None
    for region in _SCHEME.views[view].regions:
        corners = aligned_head.compute_region_crop(region, 1).to_image_coordinates(_UNIT_SQUARE)
        color = _COLOR_BY_PART[region.part]
        yield _format_shape("polygon", corners, f'fill="none" stroke="{color}" stroke-width="2"')
        corner_weights = _LABEL_WEIGHTS_BY_PART.get(region.part, _DEFAULT_LABEL_WEIGHTS)
        label_position = np.average(corners, axis=0, weights=corner_weights)
        yield _format_text(label_position, region.part, f'fill="{color}"')


def _format_shape(tag: str, points: FloatArray, attributes: str) -> str:
    coordinates = " ".join(f"{x:.0f},{y:.0f}" for x, y in points)
    return f'<{tag} points="{coordinates}" {attributes}/>'


def _format_text(position: FloatArray, text: str, attributes: str = 'fill="black"') -> str:
    return f'<text x="{position[0]:.0f}" y="{position[1]:.0f}" {attributes}>{text}</text>'
