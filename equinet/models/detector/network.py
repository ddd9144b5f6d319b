"""The anchor-free head detector."""

import torch
from torch import Tensor, nn

from equinet.models.backbone import Backbone
from equinet.models.neck import FeaturePyramid
from equinet.models.network import Network, compute_cell_centers

_OUTPUT_STRIDE = 16
_PYRAMID_CHANNELS = 96


class DetectorNet(Network):
    """Predicts, for each cell of a feature map, whether it is near a head's center, and a box.

    Args:
        backbone: a timm model name.
        size: the side length of the input, in pixels.
        pretrained: whether to load the backbone's pretrained weights.
    """

    kind = "detector"
    centres: Tensor

    def __init__(self, backbone: str, size: int, pretrained: bool = False) -> None:
        super().__init__(backbone=backbone, size=size)
        self.backbone = Backbone(backbone, pretrained, size)
        self.pyramid = FeaturePyramid(self.backbone, _OUTPUT_STRIDE, _PYRAMID_CHANNELS)
        # Channels: the logit, then the log distances to the left, top, right and bottom edges.
        self.out = nn.Conv2d(_PYRAMID_CHANNELS, 5, 3, padding=1)
        nn.init.normal_(self.out.weight, std=0.01)
        self.out.bias = nn.Parameter(torch.tensor([-3.0, -1.7, -1.7, -1.7, -1.7]))
        self.register_buffer(
            "centres", compute_cell_centers(self.pyramid.output_size), persistent=False
        )

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Return (batch, cells) logits and (batch, cells, 4) boxes, as fractions of `size`."""
        features = self.pyramid(self.backbone(pixels))
        cell_outputs = self.out(features).float().flatten(2).transpose(1, 2)
        edge_distances = cell_outputs[..., 1:].clamp(max=1).exp()
        logits = cell_outputs[..., 0]
        top_left = self.centres - edge_distances[..., :2]
        bottom_right = self.centres + edge_distances[..., 2:]
        return logits, torch.cat([top_left, bottom_right], dim=-1)
