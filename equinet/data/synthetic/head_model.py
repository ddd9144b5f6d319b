"""A parametric 3D model of a head, deformed by its grades and projected orthographically.

Model coordinates: x points to the animal's left, y down and z forwards. The head is about 2 units
tall.
"""

from dataclasses import dataclass

import numpy as np

from equinet.anatomy.pose import View
from equinet.geometry.arrays import FloatArray

YAW_RANGES_DEGREES = {View.FRONTAL: (-8, 8), View.TILTED: (30, 50), View.PROFILE: (75, 90)}
CONTOUR_POINT_COUNT = 24
"""Points per closed contour: an eye, a nostril or a cross-section of the skull."""
LEFT, RIGHT = 1, -1
"""Values of a `side` argument: the sign of x on that side of the animal."""

_CONTOUR_ANGLES = np.linspace(0, 2 * np.pi, CONTOUR_POINT_COUNT, endpoint=False)
_SKULL_CROSS_SECTIONS = (  # Horizontal ellipses from top to bottom: y, x radius, z, z radius.
    (-0.72, 0.22, -0.1, 0.2),
    (-0.35, 0.4, -0.1, 0.42),
    (0.1, 0.35, -0.05, 0.5),
    (0.8, 0.27, 0.55, 0.3),
    (1.02, 0.14, 0.62, 0.16),
)


@dataclass(frozen=True)
class SyntheticHead:
    """A head whose muzzle points left. Its methods return (points, 2) projected coordinates.

    Attributes:
        is_donkey: Whether the head is shorter and has longer ears.
        yaw_degrees: Rotation about the vertical axis: 0 is frontal and 90 is profile.
        grades: The grade of each item of the `utrecht` scale.
        width_factor: Multiplier of the head's width, about 1.
    """

    is_donkey: bool
    yaw_degrees: float
    grades: dict[str, int]
    width_factor: float

    def project_points(
        self, points: FloatArray | list[list[float]], side: int = LEFT
    ) -> FloatArray:
        """Project (points, 3) model coordinates, after mirroring them if `side` is `RIGHT`."""
        x, y, z = (np.array(points, float) * [side * self.width_factor, 1, 1]).T
        yaw = np.radians(self.yaw_degrees)
        height_factor = 0.9 if self.is_donkey else 1
        return np.column_stack([x * np.cos(yaw) - z * np.sin(yaw), y * height_factor])

    def compute_skull_points(self) -> FloatArray:
        """Return the skull's cross-sections, top first. Their convex hull is the head's outline."""
        cross_sections = [
            np.column_stack(
                [
                    x_radius * np.cos(_CONTOUR_ANGLES),
                    np.full(CONTOUR_POINT_COUNT, y),
                    z + z_radius * np.sin(_CONTOUR_ANGLES),
                ]
            )
            for y, x_radius, z, z_radius in _SKULL_CROSS_SECTIONS
        ]
        return self.project_points(np.concatenate(cross_sections))

    def compute_ear_points(self, side: int) -> FloatArray:
        """Return five points: inner base, inner edge, tip, outer edge and outer base."""
        is_turned_back = self.grades["ears"] == 2 or (self.grades["ears"] == 1 and side == LEFT)
        ear_length = 0.85 if self.is_donkey else 0.5
        base_to_tip = np.array([0.75, -0.45, -0.7] if is_turned_back else [0.15, -1.0, 0.2])
        base_to_tip *= ear_length / np.linalg.norm(base_to_tip)
        base = np.array([0.22, -0.66, -0.1])
        half_width = np.array([0.07, 0.05, -0.08])
        midpoint = base + base_to_tip / 2
        points = [
            base - half_width,
            midpoint - 1.3 * half_width,
            base + base_to_tip,
            midpoint + 1.3 * half_width,
            base + half_width,
        ]
        return self.project_points(np.array(points), side)

    def compute_eye_points(self, side: int) -> FloatArray:
        """Return the eye's contour, starting at the inner corner and following the upper eyelid."""
        x, y = -np.cos(_CONTOUR_ANGLES), np.sin(_CONTOUR_ANGLES)
        angularity = self.grades["eyelid"] / 2
        angular_eyelid_y = np.interp(x, [-1, -0.5, 1], [0, 1.5, 0])
        y = np.where(y > 0, (1 - angularity) * y + angularity * angular_eyelid_y, y)
        half_height = 0.085 - 0.027 * self.grades["orbital"]
        return self._project_contour([0.27, -0.25, 0.12], 0.14 * x, -half_height * y, side)

    def compute_nostril_points(self, side: int) -> FloatArray:
        """Return the nostril's contour, starting at the top and following the outer edge."""
        half_width = 0.04 + 0.033 * self.grades["nostrils"]
        x, y = half_width * np.sin(_CONTOUR_ANGLES), -0.1 * np.cos(_CONTOUR_ANGLES)
        return self._project_contour([0.15, 0.7, 0.64], x, y, side)

    def compute_mouth_points(self, side: int) -> FloatArray:
        """Return four points from the corner of the mouth to the front of the lips.

        A higher `mouth` grade retracts the corner and straightens the curve.
        """
        tension = self.grades["mouth"]
        corner = np.array([0.24, 0.82 - 0.09 * tension, 0.46 - 0.09 * tension])
        front = np.array([0, 0.94, 0.75])
        fractions = np.linspace(0, 1, 4)
        straight_line = corner + np.outer(fractions, front - corner)
        curve_offsets = np.outer(fractions * (1 - fractions), [0, 0.25 - 0.12 * tension, 0])
        return self.project_points(straight_line + curve_offsets, side)

    def compute_jaw_point(self, side: int) -> FloatArray:
        """Return the (1, 2) position of the jaw landmark."""
        return self.project_points([[0.3, 0.1, -0.35]], side)

    def compute_chin_point(self) -> FloatArray:
        """Return the (1, 2) position of the chin landmark."""
        return self.project_points([[0, 1.02, 0.5]])

    def _project_contour(
        self, center: list[float], x_offsets: FloatArray, y_offsets: FloatArray, side: int
    ) -> FloatArray:
        """Project a contour that lies in a vertical plane at 45 degrees to the frontal plane."""
        points = center + np.outer(x_offsets, [0.7, 0, -0.7]) + np.outer(y_offsets, [0, 1, 0])
        return self.project_points(points, side)
