"""The region heads' settings."""

from dataclasses import dataclass
from typing import Annotated

from annotated_types import Ge, Le

from equinet.models.config import CachedNetworkSettings, InputSize, LearningRate, PositiveCount


@dataclass(frozen=True)
class RegionSettings(CachedNetworkSettings):
    """The region heads.

    Args:
        penalty: Strength of the L2 penalty that holds the heads near their starting weights.
    """

    size: InputSize = 112
    epochs: PositiveCount = 20
    lr: LearningRate = 1e-2
    copies: PositiveCount = 3
    penalty: Annotated[float, Ge(0), Le(1e6)] = 0.1
