"""The interfaces between the DataModule, the stages that it serves and the models that it uses.

`EquineDataModule` runs a model to fill in missing labels, so it sits above the stages. They know
it only as `StageData`. Importing this module loads no torch.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, Self, TypedDict, Unpack, runtime_checkable

from equinet.annotations.records import LabelSet, Record, Split
from equinet.geometry.arrays import FloatArray
from equinet.io.image import HeadCrop, ImagePyramid

if TYPE_CHECKING:
    from torch import Tensor
    from torch.utils.data import DataLoader

    from equinet.data.datasets.base import HeadDataset


class LoaderOptions(TypedDict, total=False):
    """The arguments of `EquineDataModule` that shape its batches."""

    batch_size: int
    size: int | None
    folds: int | None
    strength: float
    donkify: float
    min_examples: int
    copies: int
    workers: int | None
    empty_is_unreadable: bool
    proposals: Mapping[Record, FloatArray]


class AutoLabeller(Protocol):
    """The stages whose outputs the stage in training takes as inputs."""

    def predict_proposals(
        self, images: Sequence[ImagePyramid], min_confidence: float
    ) -> list[FloatArray]:
        """See `Detector.predict_proposals`."""

    def analyze_heads(self, head_crops: Sequence[HeadCrop]) -> list[HeadCrop]:
        """See `Landmarker.analyze_heads`."""


@runtime_checkable
class ImageConsumer(Protocol):
    """A Lightning module that states the size of its input."""

    @property
    def size(self) -> int:
        """The side of its square input, in pixels."""


@runtime_checkable
class FeatureEncoder(Protocol):
    """A Lightning module whose frozen backbone's features can be cached."""

    @property
    def folds(self) -> int:
        """The number of animal folds for which it trains separate heads on those features."""

    def encode_images(self, images: Tensor) -> Tensor:
        """Return (batch, features) on the CPU for (batch, size, size, 3) uint8 `images`."""


@runtime_checkable
class StageData(Protocol):
    """The part of `EquineDataModule` that a method's `fit` and a Lightning module use."""

    @property
    def stage(self) -> str: ...

    @property
    def seed(self) -> int: ...

    @property
    def labels(self) -> LabelSet: ...

    @property
    def auto_labeller(self) -> AutoLabeller: ...

    def records(self, split: Split | None = None) -> list[Record]: ...

    def get_background_records(self, split: Split) -> list[Record]: ...

    def sample_donkified_crops(self, record: Record, probability: float) -> list[HeadCrop]: ...

    def replace_labels(self, labels: LabelSet) -> Self: ...

    def replace_options(self, **options: Unpack[LoaderOptions]) -> Self: ...

    def build_dataset(self, split: Split) -> HeadDataset: ...

    def val_dataloader(self) -> DataLoader[Any]: ...
