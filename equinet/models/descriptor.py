"""The CNN descriptor of the classical baselines."""

from torch import Tensor

from equinet.models.backbone import ImageNormalizer, create_timm_model
from equinet.models.network import Network


class DescriptorNet(Network):
    """A timm classifier without its last layer. VGG16 gives the paper's 4,096 features.

    Args:
        backbone: a timm model name.
        size: the side length of the input, in pixels.
        pretrained: whether to load the pretrained weights.
    """

    kind = "descriptor"

    def __init__(self, backbone: str, size: int, pretrained: bool = False) -> None:
        super().__init__(backbone=backbone, size=size)
        self.trunk = create_timm_model(backbone, pretrained, size, num_classes=0)
        self.normalise = ImageNormalizer(self.trunk)

    def round_to_bfloat16(self) -> None:
        """Cast the weight matrices once. Autocast would cast 0.5 GB of weights for each batch."""
        for parameter in self.parameters():
            if parameter.ndim > 1:
                parameter.data = parameter.data.bfloat16()

    def forward(self, pixels: Tensor) -> tuple[Tensor]:
        """Map (batch, size, size, 3) uint8 to (batch, features) descriptors."""
        return (self.trunk(self.normalise(pixels)),)
