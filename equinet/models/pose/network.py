"""The pose classification network."""

from torch import Tensor, nn

from equinet.models.encoder import Encoder
from equinet.models.network import Network


class ClassifierNet(Network):
    """An MLP on the pooled backbone features of a head crop.

    Args:
        backbone: a timm model name.
        size: the side length of the input, in pixels.
        grids: the pooling grid sizes of the `Encoder`.
        classes: the number of classes.
        pretrained: whether to load the backbone's pretrained weights.
    """

    kind = "classifier"

    def __init__(
        self, backbone: str, size: int, grids: list[int], classes: int, pretrained: bool = False
    ) -> None:
        super().__init__(backbone=backbone, size=size, grids=grids, classes=classes)
        self.encoder = Encoder(backbone, pretrained, size, grids)
        self.head = nn.Sequential(
            nn.BatchNorm1d(self.encoder.feature_count, eps=1e-2, affine=False),
            nn.Dropout(0.5),
            nn.Linear(self.encoder.feature_count, 256),
            nn.ReLU(),
            nn.Dropout(0.3),
            nn.Linear(256, classes),
        )

    def forward(self, pixels: Tensor) -> tuple[Tensor]:
        """Map (batch, size, size, 3) uint8 to (batch, classes) probabilities."""
        return (self.head(self.encoder(pixels)).softmax(dim=-1),)
