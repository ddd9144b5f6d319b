"""The landmark network's settings."""

from dataclasses import dataclass

from equinet.models.config import NetworkSettings, PositiveCount


@dataclass(frozen=True)
class LandmarkSettings(NetworkSettings):
    epochs: PositiveCount = 44
