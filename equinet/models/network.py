"""The base class of the networks that can be saved and exported to ONNX."""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from equinet.models.backbone import Backbone


class Network(nn.Module):
    """A module whose `forward` takes batched tensors and returns a tuple of batched tensors.

    The first input is (batch, size, size, 3) uint8 images. The names of constructor arguments and
    of submodules are keys in stored models, so renaming one needs a migration.

    Args:
        arguments: the subclass's constructor arguments except `pretrained`. They are stored, and
            must suffice to rebuild the architecture.

    Attributes:
        kind: the stored name of the subclass.
    """

    kind: ClassVar[str]

    def __init__(self, **arguments: Any) -> None:
        super().__init__()
        self.arguments = arguments
        self.size: int = arguments["size"]

    @property
    def main_backbone(self) -> Backbone:
        """The first `Backbone` among the submodules."""
        return next(module for module in self.modules() if isinstance(module, Backbone))

    def create_example_inputs(self) -> tuple[Tensor, ...]:
        """Return a batch of two inputs for tracing `forward`."""
        return (torch.zeros(2, self.size, self.size, 3, dtype=torch.uint8),)


def compute_cell_centers(map_size: int) -> Tensor:
    """Return the (map_size**2, 2) x and y of a map's cells, in row-major order, within [0, 1]."""
    coordinates = (torch.arange(map_size) + 0.5) / map_size
    grid = torch.meshgrid(coordinates, coordinates, indexing="xy")
    return torch.stack(grid, dim=-1).flatten(0, 1)
