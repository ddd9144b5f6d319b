"""The detector's settings."""

from dataclasses import dataclass

from equinet.models.config import InputSize, LearningRate, NetworkSettings, PositiveCount


@dataclass(frozen=True)
class DetectorSettings(NetworkSettings):
    size: InputSize = 224
    epochs: PositiveCount = 12
    backbone_lr: LearningRate = 7e-4
