"""The boxes and points of an annotation tool, before they are grouped into heads."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from equinet.annotations.field_parsing import parse_coordinates
from equinet.annotations.head_annotation import HeadAnnotation, Keypoint
from equinet.geometry import boxes
from equinet.geometry.affine import build_similarity_matrix, transform_points
from equinet.geometry.arrays import FloatArray


@dataclass(eq=False)
class Shape:
    """A box, a set of points or both; or else a single point.

    Attributes:
        name: The shape's label in the tool. For a single point, this is the point's name.
        annotation: Its box, its set of points and its attributes.
        group_ids: Shapes with a common id were grouped or linked in the tool.
        point: Set only if the shape is a single point.
        is_rotated: Whether the box was rotated in the tool.
        candidate_values: By column, the values of the points, parts and body assigned to the shape.
    """

    name: str
    annotation: HeadAnnotation
    group_ids: set[str] = field(default_factory=set)
    point: Keypoint | None = None
    is_rotated: bool = False
    candidate_values: dict[str, set[str]] = field(default_factory=dict)

    def set_box(
        self, box: FloatArray, rotation_degrees: float = 0, pivot: FloatArray | None = None
    ) -> None:
        """Store the axis-aligned bounding box of a possibly rotated box.

        Args:
            box: (4,) x0, y0, x1, y1 in pixels, before the rotation.
            rotation_degrees: Clockwise. A rotated box is also clipped to the image.
            pivot: (2,) center of the rotation; by default, the center of `box`.
        """
        if np.isnan(parse_coordinates([*box, rotation_degrees])).any():
            raise ValueError("a box has a value that is not a number")
        if rotation_degrees:
            pivot = boxes.compute_box_center(box) if pivot is None else pivot
            rotation_matrix = build_similarity_matrix(pivot, pivot, 1, rotation_degrees)
            corners = transform_points(rotation_matrix, boxes.get_box_corners(box))
            box = boxes.compute_bounding_box(corners)
            if self.annotation.image_size:
                box = boxes.clip_box(box, self.annotation.image_size)
        self.annotation.box = box
        self.is_rotated = bool(rotation_degrees)

    def add_candidate_values(self, cells: Mapping[str, str], is_prelabeled: bool) -> None:
        """Collect the `cells` of a child shape. Prelabelled cells mark this shape as such too."""
        for column, value in cells.items():
            self.candidate_values.setdefault(column, set()).add(value)
        if (is_prelabeled and cells) or cells.get("label_source") == "model":
            self.annotation.is_prelabeled = True

    def merge_point(self, point_shape: Shape) -> None:
        """Add the single point of `point_shape`, and collect its cells as candidate values."""
        assert point_shape.point is not None
        self.annotation.add_point(point_shape.name, point_shape.point)
        point_annotation = point_shape.annotation
        self.add_candidate_values(point_annotation.cells, point_annotation.is_prelabeled)


@dataclass
class ImageShapes:
    """The shapes of one image.

    Attributes:
        image_annotation: The image's path and size, and the cells that apply to all its heads.
        shapes: In the order of the file.
    """

    image_annotation: HeadAnnotation
    shapes: list[Shape] = field(default_factory=list)

    def add_shape(self, name: str, source_location: str | None = None) -> Shape:
        """Append and return an empty shape. `source_location` defaults to the image's."""
        image = self.image_annotation
        annotation = HeadAnnotation(
            image.image_path,
            source_location or image.source_location,
            image.image_size,
            subset=image.subset,
        )
        shape = Shape(name, annotation)
        self.shapes.append(shape)
        return shape
