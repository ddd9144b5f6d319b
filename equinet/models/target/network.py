"""The frozen feature extractor of the target classifier."""

from torch import Tensor

from equinet.models.encoder import Encoder
from equinet.models.network import Network


class FeatureNet(Network):
    """An `Encoder`, with the same arguments, that can be saved and exported."""

    kind = "features"

    def __init__(
        self, backbone: str, size: int, grids: list[int], pretrained: bool = False
    ) -> None:
        super().__init__(backbone=backbone, size=size, grids=grids)
        self.encoder = Encoder(backbone, pretrained, size, grids)

    def forward(self, pixels: Tensor) -> tuple[Tensor]:
        """Map (batch, size, size, 3) uint8 to (batch, features)."""
        return (self.encoder(pixels),)
