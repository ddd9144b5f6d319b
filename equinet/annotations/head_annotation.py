"""The intermediate representation between other tools' files and the native sheet."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

import numpy as np

from equinet.geometry.arrays import FloatArray, is_finite_point


class Keypoint(NamedTuple):
    """A position in pixels. An occluded point has a position, and `visible=False`."""

    x: float
    y: float
    visible: bool = True


@dataclass(eq=False)
class HeadAnnotation:
    """The labels of one head, or of an image without heads.

    Coordinates are pixels of the image after its EXIF orientation is applied.

    Attributes:
        image_path: The path as the tool wrote it, until `ImageIndex` makes it absolute.
        source_location: The file and the entry in it, for messages.
        image_size: (width, height) in pixels, according to the tool.
        box: (4,) as x0, y0, x1, y1.
        points: Keypoints by the tool's names.
        ordered_points: (n, 2) unnamed points, in the scheme's order.
        hidden_indices: Zero-based indices of the occluded `ordered_points`.
        cells: All other values, by column name.
        subset: The tool's subset (such as `train`), which may be the image's directory.
        image_level_columns: The keys of `cells` that were set on an image with several heads.
        is_prelabeled: Whether the tool attributes the labels to a model or an uploaded file.
        region_id: The tool's id of the head.
        annotator: Who annotated the points.
        video_name: The video that the image is a frame of, if the tool records it.
    """

    image_path: str
    source_location: str
    image_size: tuple[int, int] | None = None
    box: FloatArray | None = None
    points: dict[str, Keypoint] = field(default_factory=dict)
    ordered_points: FloatArray | None = None
    hidden_indices: tuple[int, ...] = ()
    cells: dict[str, str] = field(default_factory=dict)
    subset: str = ""
    image_level_columns: frozenset[str] = frozenset()
    is_prelabeled: bool = False
    region_id: str = ""
    annotator: str = ""
    video_name: str = ""

    def add_point(self, name: str, point: Keypoint) -> None:
        """Add `point` to `points`. Raises ValueError if `name` is already there."""
        if name in self.points:
            raise ValueError(f"one head has two points named {name}: give each head a box")
        self.points[name] = point

    @property
    def image_name(self) -> str:
        """The file name in `image_path`, which may be a Windows path."""
        return self.image_path.replace("\\", "/").rpartition("/")[2]

    @property
    def point_coordinates(self) -> FloatArray:
        """(n, 2) finite coordinates of `points` and `ordered_points`."""
        coordinates = np.array([point[:2] for point in self.points.values()], float).reshape(-1, 2)
        if self.ordered_points is not None:
            coordinates = np.concatenate([coordinates, self.ordered_points])
        return coordinates[is_finite_point(coordinates)]

    @property
    def has_finite_points(self) -> bool:
        """Whether `point_coordinates` has at least one row."""
        return len(self.point_coordinates) > 0

    @property
    def has_geometry(self) -> bool:
        """Whether there is a box or any point."""
        return self.box is not None or bool(self.points) or self.ordered_points is not None

    @property
    def confidence(self) -> float:
        """The product of a model's confidences in the head, the pose and the points' visibility.

        A missing confidence counts as 1. The result is 0 if no point is visible.
        """
        if not any(point.visible for point in self.points.values()):
            return 0.0
        probabilities = [float(self.cells.get(f"{name}_conf", 1)) for name in self.points]
        visibility_confidence = fmean(max(p, 1 - p) for p in probabilities)
        head_confidence = float(self.cells.get("head_conf", 1))
        pose_confidence = float(self.cells.get("pose_conf", 1))
        return round(head_confidence * pose_confidence * visibility_confidence, 4)


def group_by_image(annotations: Iterable[HeadAnnotation]) -> defaultdict[str, list[HeadAnnotation]]:
    """Group `annotations` by `image_path`, in order of first occurrence."""
    annotations_by_image = defaultdict(list)
    for annotation in annotations:
        annotations_by_image[annotation.image_path].append(annotation)
    return annotations_by_image
