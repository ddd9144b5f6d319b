"""Hummel IV-B: dlib's ensemble of regression trees (Kazemi and Sullivan 2014)."""

import importlib
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any, Self
from xml.etree import ElementTree

import cv2
import numpy as np

from equinet.anatomy.pose import VIEWS, View
from equinet.anatomy.scale import Scale
from equinet.anatomy.scheme import Scheme
from equinet.baseline.landmarker import (
    CROP_PADDING_PX,
    PERTURBATION_COUNTS,
    PerViewLandmarker,
    TrainingFaces,
)
from equinet.errors import EquinetError
from equinet.geometry.arrays import FloatArray, ImageArray, is_finite_point
from equinet.io.cores import get_thread_count
from equinet.models.config import PositiveCount
from equinet.models.runtime import Runtime

_MAX_THREAD_COUNT = 64


@dataclass(frozen=True)
class ErtSettings:
    """dlib's ensemble of regression trees.

    Args:
        trees: Trees in each of the cascade's ten levels.
    """

    trees: PositiveCount = 500


@dataclass(kw_only=True)
class ErtLandmarker(PerViewLandmarker):
    """A dlib shape predictor for each view, stored as `<view>.dat`."""

    kind = "ert"
    ert: ErtSettings = field(default_factory=ErtSettings)
    # dlib is optional and untyped, so its class cannot be named here.
    _shape_predictors: dict[View, Any] = field(
        init=False, repr=False, compare=False, default_factory=dict
    )

    def check_dependencies(self) -> None:
        _import_dlib()

    def fit_view(self, view: View, faces: TrainingFaces, seed: int) -> dict[str, FloatArray]:
        dlib = _import_dlib()
        options = dlib.shape_predictor_training_options()
        options.oversampling_amount = PERTURBATION_COUNTS[view]
        options.num_trees_per_cascade_level = self.ert.trees
        options.num_threads = get_thread_count(_MAX_THREAD_COUNT)
        options.random_seed = str(seed)
        with tempfile.TemporaryDirectory() as temporary_directory:
            dataset_path = _write_dlib_dataset(faces, Path(temporary_directory))
            predictor_path = Path(temporary_directory, "trained.dat")
            dlib.train_shape_predictor(str(dataset_path), str(predictor_path), options)
            self._shape_predictors[view] = dlib.shape_predictor(str(predictor_path))
        return {}

    def predict_shape(self, view: View, gray_image: ImageArray) -> FloatArray:
        height, width = gray_image.shape
        # dlib's right and bottom edges are inclusive, and its pixel centers are at integers.
        right, bottom = width - CROP_PADDING_PX - 1, height - CROP_PADDING_PX - 1
        box = _import_dlib().rectangle(CROP_PADDING_PX, CROP_PADDING_PX, right, bottom)
        detection = self._shape_predictors[view](gray_image, box)
        return np.array([(point.x + 0.5, point.y + 0.5) for point in detection.parts()])

    def save(self, directory: Path) -> None:
        super().save(directory)
        for view, predictor in self._shape_predictors.items():
            predictor.save(str(directory / f"{view}.dat"))

    @classmethod
    def load(cls, directory: Path, scheme: Scheme, scale: Scale, runtime: Runtime) -> Self:
        landmarker = super().load(directory, scheme, scale, runtime)
        dlib = _import_dlib()
        landmarker._shape_predictors = {
            view: dlib.shape_predictor(str(directory / f"{view}.dat"))
            for view in VIEWS
            if landmarker.get_arrays_with_prefix(view)
        }
        return landmarker


def _import_dlib() -> ModuleType:
    try:
        return importlib.import_module("dlib")
    except ImportError:
        raise EquinetError(
            "landmarks.method=ert needs dlib, which is not installed: run "
            'pip install ".[ert]" in equinet\'s directory (it needs CMake, and compiles for some '
            "minutes), or use --landmarks.method sdm"
        ) from None


def _write_dlib_dataset(faces: TrainingFaces, directory: Path) -> Path:
    """Write the images and dlib's XML index of them to `directory`, and return the index's path.

    A missing point is omitted, because dlib's marker for one differs between releases.
    """
    root_element = ElementTree.Element("dataset")
    images_element = ElementTree.SubElement(root_element, "images")
    for face_index, (image, shape) in enumerate(zip(faces.images, faces.shapes, strict=True)):
        file_name = f"{face_index}.bmp"
        cv2.imwrite(str(directory / file_name), cv2.cvtColor(image, cv2.COLOR_GRAY2BGR))
        image_element = ElementTree.SubElement(images_element, "image", file=file_name)
        height, width = image.shape
        box_element = ElementTree.SubElement(
            image_element,
            "box",
            top=str(CROP_PADDING_PX),
            left=str(CROP_PADDING_PX),
            width=str(width - 2 * CROP_PADDING_PX),
            height=str(height - 2 * CROP_PADDING_PX),
        )
        for point_index in np.flatnonzero(is_finite_point(shape)):
            x, y = np.floor(shape[point_index]).astype(int)
            part_name = f"{point_index:04}"  # dlib sorts the parts by name.
            ElementTree.SubElement(box_element, "part", name=part_name, x=str(x), y=str(y))
    dataset_path = directory / "faces.xml"
    ElementTree.ElementTree(root_element).write(dataset_path)
    return dataset_path
