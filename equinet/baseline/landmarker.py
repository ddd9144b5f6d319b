"""Hummel IV-B: the base class of the classical landmarkers, which fit one model per view.

A model's input is the head's box in grayscale, mirrored to face left and resized to the view's
size.
"""

import logging
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Self

import numpy as np

from equinet.anatomy.head import Head
from equinet.anatomy.pose import View
from equinet.anatomy.scheme import Scheme
from equinet.baseline.alignment import MIN_IMAGES_PER_VIEW, mask_rare_landmarks
from equinet.baseline.descriptors import to_grayscale
from equinet.data.image_cache import load_head_crop
from equinet.data.protocols import StageData
from equinet.errors import EquinetError
from equinet.geometry import boxes
from equinet.geometry.arrays import (
    FloatArray,
    ImageArray,
    IntArray,
    compute_nanmean,
    is_finite_point,
)
from equinet.geometry.crops import Crop
from equinet.io.image import HeadCrop
from equinet.stage import Landmarker, Method

if TYPE_CHECKING:
    from equinet.models.trainer_factory import TrainerFactory

log = logging.getLogger(__name__)

# Keys of arrays.safetensors, each under `<view>/`.
MEAN_SHAPE_KEY = "mean"
_POINT_INDICES_KEY = "points"

PERTURBATION_COUNTS = {View.FRONTAL: 30, View.TILTED: 10, View.PROFILE: 30}
"""The paper's number of initial shapes per training face."""
CROP_PADDING_PX = 50
"""Context on each side of the resized box."""
_BOX_SIZES_PX = {View.FRONTAL: (265, 500), View.TILTED: (500, 447), View.PROFILE: (500, 363)}


@dataclass(frozen=True, eq=False)
class TrainingFaces:
    """The training faces of one view.

    Attributes:
        images: Grayscale crops, all of one size.
        point_indices: (points,) indices in the scheme of the points that the view usually shows.
        shapes: (faces, points, 2) in pixels of `images`; NaN where a point is missing.
    """

    images: list[ImageArray]
    point_indices: IntArray
    shapes: FloatArray

    @property
    def mean_shape(self) -> FloatArray:
        """(points, 2)."""
        return compute_nanmean(self.shapes)


class PerViewLandmarker(Landmarker):
    """A landmarker whose subclasses implement `predict_shape`, and usually `fit_view`.

    These methods estimate no confidence: a point that the view usually shows gets 1, and any
    other 0.
    """

    required_keys = (_POINT_INDICES_KEY, MEAN_SHAPE_KEY)

    def fit_view(self, view: View, faces: TrainingFaces, seed: int) -> dict[str, FloatArray]:
        """Fit the model of `view`, and return the arrays to store under `<view>/`."""
        return {}

    @abstractmethod
    def predict_shape(self, view: View, gray_image: ImageArray) -> FloatArray:
        """Return (points, 2) in pixels of `gray_image`, like a row of `TrainingFaces.shapes`."""

    def fit(
        self, data: StageData, trainers: TrainerFactory | None = None, start: Method | None = None
    ) -> Self:
        super().fit(data)
        records = [record for record in data.records() if record.head.pose]
        if skipped_count := len(data.records()) - len(records):
            log.warning(
                "skipping %d rows that have no pose: landmarks.method=%s fits one model per view",
                skipped_count,
                self.method_name,
            )
        donkified_crops = (
            crop for record in records for crop in data.sample_donkified_crops(record, self.donkify)
        )
        head_crops = chain(map(load_head_crop, records), donkified_crops)
        for view, faces in _collect_training_faces(head_crops, self.scheme).items():
            view_arrays = {
                _POINT_INDICES_KEY: faces.point_indices,
                MEAN_SHAPE_KEY: faces.mean_shape,
                **self.fit_view(view, faces, data.seed),
            }
            self.arrays |= {f"{view}/{key}": array for key, array in view_arrays.items()}
        return self

    def predict(self, head_crops: Sequence[HeadCrop]) -> FloatArray:
        return np.stack([self._predict_head(head_crop) for head_crop in head_crops])

    def _predict_head(self, head_crop: HeadCrop) -> FloatArray:
        """Return (points, 3): x and y in image pixels, and the confidence."""
        view, crop = head_crop.pose.view, _compute_face_crop(head_crop)
        point_count = len(self.scheme.point_names)
        points = np.full((point_count, 2), np.nan)
        confidences = np.full(point_count, np.nan)
        view_indices = list(self.scheme.views[view].points)
        points[view_indices] = np.array(crop.size) / 2
        confidences[view_indices] = 0.0

        if view_arrays := self.get_arrays_with_prefix(view):
            shape = self.predict_shape(view, to_grayscale(head_crop.image.extract_crop(crop)))
            predicted_indices = view_arrays[_POINT_INDICES_KEY]
            # An occluded point lies behind its mirror counterpart, and takes that position.
            points[self.scheme.get_flip_indices(view)[predicted_indices]] = shape
            points[predicted_indices] = shape
            confidences[predicted_indices] = 1.0

        head_in_crop = Head(pose=view.canonical_pose, landmarks=points, landmark_conf=confidences)
        head = head_in_crop.apply_transform(crop.inverse_matrix, self.scheme)
        return np.column_stack([np.asarray(head.landmarks), np.asarray(head.landmark_conf)])


def _compute_face_crop(head_crop: HeadCrop) -> Crop:
    box_size_px = np.array(_BOX_SIZES_PX[head_crop.pose.view])
    width, height = (box_size_px + 2 * CROP_PADDING_PX).tolist()
    margin_px = CROP_PADDING_PX * boxes.compute_box_size(head_crop.box) / box_size_px
    crop = Crop.from_box_resized(boxes.expand_box(head_crop.box, margin_px), (width, height))
    return crop.flip_horizontal(head_crop.pose.is_facing_right)


def _collect_training_faces(
    head_crops: Iterable[HeadCrop], scheme: Scheme
) -> dict[View, TrainingFaces]:
    """Return the faces of each view that has at least `MIN_IMAGES_PER_VIEW`."""
    images_by_view: dict[View, list[ImageArray]] = {view: [] for view in scheme.views}
    shapes_by_view: dict[View, list[FloatArray]] = {view: [] for view in scheme.views}
    for head_crop in head_crops:
        view, crop = head_crop.pose.view, _compute_face_crop(head_crop)
        head_in_crop = head_crop.head.apply_transform(crop.matrix, scheme)
        images_by_view[view].append(to_grayscale(head_crop.image.extract_crop(crop)))
        shapes_by_view[view].append(head_in_crop.visible_landmarks)

    faces_by_view = {}
    for view, images in images_by_view.items():
        if len(images) < MIN_IMAGES_PER_VIEW:
            log.warning(
                "the %s view has %d images with landmarks, and a model needs %d; its points will "
                "be predicted as hidden",
                view,
                len(images),
                MIN_IMAGES_PER_VIEW,
            )
            continue
        shapes = mask_rare_landmarks(np.stack(shapes_by_view[view]))
        point_indices = np.flatnonzero(is_finite_point(shapes).any(axis=0))
        faces_by_view[view] = TrainingFaces(images, point_indices, shapes[:, point_indices])
    if not faces_by_view:
        raise EquinetError(
            f"no view has {MIN_IMAGES_PER_VIEW} images with a pose and landmarks, which the "
            "classical landmarkers need; label more images, or use --landmarks.method deep"
        )
    return faces_by_view
