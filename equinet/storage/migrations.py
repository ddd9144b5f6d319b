"""Reading models of formats 1 and 2. No other module knows how they differ from format 3.

Stored files are never rewritten. The `migrate_*` functions add what an older file lacks as it is
read. They go by a file's content, because a newer model can hold a stage copied from an older one.
Two kinds of format 1 stage hold an extra network, which no conversion can remove, so each has a
subclass here.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from equinet.anatomy.scale import Item, Scale
from equinet.anatomy.scheme import Scheme
from equinet.annotations.records import Stage
from equinet.geometry.arrays import FloatArray
from equinet.geometry.crops import Crop
from equinet.io.image import HeadCrop, ImagePyramid
from equinet.models.detector.predictor import DetectorPredictor
from equinet.models.detector.stage import NO_VERIFIER_KEY, DeepDetector, filter_proposals
from equinet.models.landmarks.stage import VERIFIES_BOXES_KEY, DeepLandmarker
from equinet.models.runtime import InferenceBackend, Runtime
from equinet.models.shape_pose.stage import IMAGE_COUNT_KEY, NETWORK_WEIGHT_KEY, ShapePoseClassifier
from equinet.stage import Method
from equinet.storage.history import RunSummary
from equinet.storage.item_calibration import ItemCalibration, get_default_min_size
from equinet.storage.provenance import Provenance

# Before format 3, the detection threshold was stored with a stage.
_DETECTOR_THRESHOLD_KEY = "least_confidence"
_LANDMARKER_THRESHOLD_KEY = "min_confidence"
_FORMAT_1_NETWORK_WEIGHT = 0.3
_VERIFIER_CONTEXT_FACTOR = 1.4
_ZEROED_BLOCK = bytes(32 * 1024)


def migrate_manifest(manifest: Mapping[str, Any], model_path: Path) -> dict[str, Any]:
    """Return the content of model.json with the keys of format 3.

    Raises:
        ValueError: If a model without checksums (format 1) has lost data, which reads as zeros.
    """
    defaults: dict[str, Any] = {"checksums": {}}
    if "checksums" not in manifest:
        for graph_path in model_path.rglob("[!.]*.onnx"):
            weights_path = graph_path.with_suffix(".safetensors")
            if _ZEROED_BLOCK in weights_path.read_bytes():
                raise ValueError(f"{weights_path.name} has a block of {len(_ZEROED_BLOCK)} zeros")
    if "min_confidence" not in manifest:
        landmarker_values = _read_stage_values(model_path / Stage.LANDMARKS)
        defaults["min_confidence"] = (
            landmarker_values.get(_LANDMARKER_THRESHOLD_KEY)
            or _read_stage_values(model_path / Stage.DETECTOR)[_DETECTOR_THRESHOLD_KEY]
        )
    return defaults | dict(manifest)


def migrate_provenance(stored: Mapping[str, Any], stage: str, label_source: str) -> dict[str, Any]:
    """Return the content of seen.json, with unrecorded label origins and warping as unknown."""
    defaults = {
        "unknown_origin": label_source == "model",
        "donkified_fraction": None if stage in (Stage.LANDMARKS, Stage.PAIN) else 0.0,
    }
    return defaults | dict(stored)


def migrate_calibration(
    calibration: ItemCalibration, item: Item, label_source: str
) -> ItemCalibration:
    """Fill in the model's `label_source` and a default minimum size where `item` has none."""
    return replace(
        calibration,
        label_source=calibration.label_source or label_source,
        min_head_size=calibration.min_head_size or get_default_min_size(item),
    )


def reconstruct_history(provenance: Provenance) -> list[RunSummary]:
    """Return one run for a format 1 model, which records only what all its runs saw together."""
    image_count, animal_count = len(provenance.fingerprints), len(provenance.animal_ids)
    return [RunSummary(image_count, animal_count, sorted(provenance.species), "", [])]


def find_legacy_class(stage_directory: Path) -> type[Method] | None:
    """Return the class that loads this stage if it has an extra network of format 1."""
    values = _read_stage_values(stage_directory)
    if values["kind"] == DeepDetector.kind and not values.get(NO_VERIFIER_KEY):
        return VerifiedDetector
    if values["kind"] == ShapePoseClassifier.kind and (stage_directory / "landmarks").exists():
        return StandaloneShapePoseClassifier
    return None


def migrate_stage_values(stage_directory: Path) -> dict[str, object]:
    """Return the `Method.values` that this stage's stage.json lacks."""
    values = _read_stage_values(stage_directory)
    if values["kind"] == DeepLandmarker.kind and _LANDMARKER_THRESHOLD_KEY in values:
        return {VERIFIES_BOXES_KEY: True}
    if values["kind"] == ShapePoseClassifier.kind and IMAGE_COUNT_KEY not in values:
        fingerprints = json.loads((stage_directory / "seen.json").read_bytes())["fingerprints"]
        return {IMAGE_COUNT_KEY: len(fingerprints), NETWORK_WEIGHT_KEY: _FORMAT_1_NETWORK_WEIGHT}
    return {}


@dataclass(kw_only=True)
class VerifiedDetector(DeepDetector):
    """A format 1 detector, whose boxes a separate classifier rescores."""

    required_keys = (_DETECTOR_THRESHOLD_KEY,)
    verifier: InferenceBackend = field(init=False, repr=False, compare=False)

    def predict(self, images: Sequence[ImagePyramid], zoom: int = 1) -> list[FloatArray]:
        proposals = DetectorPredictor(self.backend).predict(images, zoom)
        rows, crops = [], []
        for image, image_proposals in zip(images, proposals, strict=True):
            for row in image_proposals:
                crop = Crop.from_head_box(row[:4], self.verifier.size, _VERIFIER_CONTEXT_FACTOR)
                rows.append(row)
                crops.append(image.extract_crop(crop))
        if crops:
            (class_probabilities,) = self.verifier(np.stack(crops))
            for row, (_, head_probability) in zip(rows, class_probabilities, strict=True):
                row[4] = np.sqrt(head_probability * row[4])
        return filter_proposals(proposals, self.get_value(_DETECTOR_THRESHOLD_KEY, float), zoom)

    def save(self, directory: Path) -> None:
        super().save(directory)
        self.verifier.save(directory / "verifier")

    @classmethod
    def load(cls, directory: Path, scheme: Scheme, scale: Scale, runtime: Runtime) -> Self:
        detector = super().load(directory, scheme, scale, runtime)
        detector.verifier = runtime.load_backend(directory / "verifier")
        return detector

    @property
    def has_verifier(self) -> bool:
        return True


@dataclass(kw_only=True)
class StandaloneShapePoseClassifier(ShapePoseClassifier):
    """A format 1 `shared` pose with its own copy of the landmark network that it was fitted on."""

    requires = frozenset()
    landmarker: DeepLandmarker = field(init=False, repr=False, compare=False)

    def predict(self, head_crops: Sequence[HeadCrop]) -> FloatArray:
        return super().predict(self.landmarker.analyze_heads(head_crops))

    def save(self, directory: Path) -> None:
        super().save(directory)
        self.landmarker.save(directory / "landmarks")

    @classmethod
    def load(cls, directory: Path, scheme: Scheme, scale: Scale, runtime: Runtime) -> Self:
        classifier = super().load(directory, scheme, scale, runtime)
        classifier.landmarker = DeepLandmarker.load(directory / "landmarks", scheme, scale, runtime)
        return classifier


def _read_stage_values(stage_directory: Path) -> dict[str, Any]:
    return dict(json.loads((stage_directory / "stage.json").read_bytes()))
