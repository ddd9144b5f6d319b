"""Encodes an image crop as one vector of backbone features."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from equinet.errors import EquinetError
from equinet.models.backbone import Backbone


class Encoder(nn.Module):
    """Pools each of the backbone's last feature maps to a grid, and concatenates the grids.

    Args:
        backbone: a timm model name.
        pretrained: whether to load the pretrained weights.
        size: the side length of the input, in pixels.
        grids: the grid size for each of the last `len(grids)` feature maps. 0 omits a map.

    Attributes:
        pooling_by_level: the (kernel size, stride) for each map in use, by its negative index.
        feature_counts: the number of features from each map in use.
        feature_count: the length of the output vector.
    """

    def __init__(self, backbone: str, pretrained: bool, size: int, grids: list[int]) -> None:
        super().__init__()
        self.backbone = Backbone(backbone, pretrained, size)
        channel_counts = self.backbone.channel_counts
        level_count = len(channel_counts)
        if len(grids) > level_count or min(grids, default=0) < 0 or not any(grids):
            raise EquinetError(
                f"grids is {grids}; give {backbone} 1 to {level_count} whole numbers, not all 0"
            )
        self.pooling_by_level: dict[int, tuple[int, int]] = {}
        self.feature_counts: list[int] = []
        for level, requested_grid_size in enumerate(grids, start=-len(grids)):
            if not requested_grid_size:
                continue
            map_size = self.backbone.feature_map_sizes[level]
            grid_size = min(requested_grid_size, map_size)
            # A fixed pool with the output size of adaptive pooling, which ONNX cannot express.
            stride = map_size // grid_size
            kernel_size = map_size - (grid_size - 1) * stride
            self.pooling_by_level[level] = kernel_size, stride
            self.feature_counts.append(channel_counts[level] * grid_size**2)
        self.feature_count = sum(self.feature_counts)

    def forward(self, pixels: Tensor) -> Tensor:
        """Map (batch, size, size, 3) uint8 to (batch, feature_count) features."""
        feature_maps = self.backbone(pixels)
        pooled_features = [
            functional.avg_pool2d(feature_maps[level], kernel_size, stride).flatten(1)
            for level, (kernel_size, stride) in self.pooling_by_level.items()
        ]
        return torch.cat(pooled_features, dim=1)


def get_default_grids(backbone: str, is_fine_tuned: bool, fallback: list[int]) -> list[int]:
    """Return the `grids` for a frozen VGG, or `fallback` for any other backbone.

    The last blocks of a frozen VGG are specific to the ImageNet classes. An earlier feature map
    encodes shapes, and transfers better.
    """
    return [5, 0, 0] if backbone.startswith("vgg") and not is_fine_tuned else fallback
