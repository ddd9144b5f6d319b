"""The detector stage: a network proposes boxes, which the landmark network then verifies."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

from equinet.data.protocols import StageData
from equinet.geometry.arrays import FloatArray
from equinet.io.image import ImagePyramid
from equinet.models.detector.config import DetectorSettings
from equinet.models.detector.predictor import MIN_PROPOSAL_CONFIDENCE, DetectorPredictor
from equinet.models.stage import DeepMethod
from equinet.stage import TILED_CONFIDENCE_MARGIN, Detector

if TYPE_CHECKING:
    from equinet.models.module import NetworkModule
    from equinet.models.trainer_factory import TrainerFactory

NO_VERIFIER_KEY = "alone"
"""In stage.json, marks a detector that has no verifier network. Format 1 always had one."""


@dataclass(kw_only=True)
class DeepDetector(DeepMethod, Detector):
    """A CenterNet-style detector."""

    kind = "deep_detector"
    inherits_thresholds = True
    network: DetectorSettings = field(default_factory=DetectorSettings)

    def build_module(self, start: Self | None) -> NetworkModule:
        from equinet.models.detector.module import DetectorModule

        return DetectorModule(**self.get_module_arguments())

    def finalize_fit(
        self, module: NetworkModule, data: StageData, trainers: TrainerFactory, start: Self | None
    ) -> None:
        self.values = {NO_VERIFIER_KEY: True}

    def predict(self, images: Sequence[ImagePyramid], zoom: int = 1) -> list[FloatArray]:
        proposals = DetectorPredictor(self.backend).predict(images, zoom)
        return filter_proposals(proposals, MIN_PROPOSAL_CONFIDENCE, zoom)

    def predict_proposals(
        self, images: Sequence[ImagePyramid], min_confidence: float
    ) -> list[FloatArray]:
        return DetectorPredictor(self.backend).predict_whole_images(images, min_confidence)


def filter_proposals(
    proposals: Sequence[FloatArray], min_confidence: float, zoom: int
) -> list[FloatArray]:
    """Return the rows of each (proposals, 5) array that pass the threshold at this `zoom`."""
    threshold = min_confidence + (TILED_CONFIDENCE_MARGIN if zoom > 1 else 0)
    return [rows[rows[:, 4] >= threshold] for rows in proposals]
