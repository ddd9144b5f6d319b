"""The pose stage with a classifier of its own."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

from equinet.geometry.arrays import FloatArray
from equinet.io.image import HeadCrop
from equinet.models.config import CachedNetworkSettings
from equinet.models.pose.predictor import predict_pose_probabilities
from equinet.models.stage import DeepMethod
from equinet.stage import PoseClassifier

if TYPE_CHECKING:
    from equinet.models.module import NetworkModule


@dataclass(kw_only=True)
class DeepPoseClassifier(DeepMethod, PoseClassifier):
    """A classifier of head crops."""

    kind = "deep_pose"
    network: CachedNetworkSettings = field(default_factory=CachedNetworkSettings)

    def build_module(self, start: Self | None) -> NetworkModule:
        from equinet.models.pose.module import PoseModule

        grids = start.backend.network.arguments["grids"] if start else None
        return PoseModule(**self.get_module_arguments(), grids=grids)

    def predict(self, head_crops: Sequence[HeadCrop]) -> FloatArray:
        return predict_pose_probabilities(self.backend, head_crops)
