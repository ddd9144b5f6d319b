"""The settings that all networks share. Importing this module loads no torch."""

from dataclasses import dataclass
from typing import Annotated

from annotated_types import Ge, Gt, Le

MOBILENET = "mobilenetv3_large_100.ra_in1k"
VGG16 = "vgg16.tv_in1k"
PositiveCount = Annotated[int, Ge(1), Le(100_000)]
InputSize = Annotated[int, Ge(32), Le(2048)]
BatchSize = Annotated[int, Ge(2), Le(100_000)]
LearningRate = Annotated[float, Gt(0), Le(10)]


@dataclass(frozen=True)
class NetworkSettings:
    """One network and its schedule.

    Args:
        backbone: Any timm model that gives feature maps.
        tune: Train the backbone too. Otherwise it is frozen.
        size: Side of the input, in pixels.
        epochs: Passes over the training rows. The best on the validation animals is kept.
        batch_size: Examples per step, in each process.
        lr: Peak learning rate of the new layers.
        backbone_lr: Peak learning rate of a tuned backbone.
    """

    backbone: str = MOBILENET
    tune: bool = True
    size: InputSize = 192
    epochs: PositiveCount = 30
    batch_size: BatchSize = 16
    lr: LearningRate = 3e-3
    backbone_lr: LearningRate = 1e-3

    @property
    def cached_copy_count(self) -> int:
        """The number of augmented copies whose features are cached; 0 to train on images."""
        return 0


@dataclass(frozen=True)
class CachedNetworkSettings(NetworkSettings):
    """A network whose backbone's features are computed once if it is frozen.

    Args:
        copies: With a frozen backbone, how many augmented copies of each example are cached.
    """

    backbone: str = VGG16
    tune: bool = False
    size: InputSize = 128
    batch_size: BatchSize = 64
    lr: LearningRate = 1e-3
    backbone_lr: LearningRate = 1e-4
    copies: PositiveCount = 4

    @property
    def cached_copy_count(self) -> int:
        return 0 if self.tune else self.copies
