"""A timm backbone that takes uint8 images."""

import logging
from typing import Any, Self

import timm
import torch
from huggingface_hub import constants as hub_constants
from torch import Tensor, nn

from equinet.errors import EquinetError

# timm logs each classifier layer that it drops from a pretrained model.
logging.getLogger("timm").setLevel(logging.ERROR)
# Some hub mirrors recommend a timeout of decades, which overflows when the client connects.
hub_constants.HF_HUB_ETAG_TIMEOUT = min(hub_constants.HF_HUB_ETAG_TIMEOUT, 24 * 3600)


def create_timm_model(name: str, pretrained: bool, size: int, **options: object) -> nn.Module:
    """Create the timm model `name` for inputs of `size` x `size` pixels.

    `options` are passed to `timm.create_model`.

    Raises:
        EquinetError: `name` is not a timm model, or its weights cannot be downloaded.
    """
    # This check also prevents a model directory from specifying a hub URL or a local path.
    if ":" in name or not timm.is_model(name):
        raise EquinetError(f"unknown backbone {name!r}; timm.list_models() gives the names")
    try:
        pretrained_config = timm.models.get_pretrained_cfg(name, allow_unregistered=True)
        if pretrained_config and pretrained_config.fixed_input_size:
            options["img_size"] = size
        model: nn.Module = timm.create_model(name, pretrained=pretrained, **options)  # type: ignore[arg-type]
    except Exception as error:  # the hub client raises many unrelated exception types
        raise EquinetError(
            f"could not get backbone {name!r} ({error}); its weights come from huggingface.co "
            "on first use, so check the name and the connection"
        ) from error
    return model


class ImageNormalizer(nn.Module):
    """Converts (batch, height, width, 3) uint8 to normalized (batch, 3, height, width) floats.

    Args:
        model: a timm model, whose data config gives the mean and standard deviation.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        config = timm.data.resolve_model_data_config(model)  # type: ignore[attr-defined,no-untyped-call]
        self.register_buffer("mean", 255 * torch.tensor(config["mean"]))
        self.register_buffer("std", 255 * torch.tensor(config["std"]))

    def forward(self, pixels: Tensor) -> Tensor:
        images = pixels.permute(0, 3, 1, 2).float()
        return (images - self.mean[:, None, None]) / self.std[:, None, None]


class Backbone(nn.Module):
    """A timm feature extractor.

    Args:
        name: a timm model name.
        pretrained: whether to load the pretrained weights.
        size: the side length of the input, in pixels.

    Attributes:
        channel_counts: the channels of each feature map, from the finest map to the coarsest.
        strides: the input pixels per cell of each feature map.
        feature_map_sizes: the side length of each feature map, in cells.
    """

    def __init__(self, name: str, pretrained: bool, size: int) -> None:
        super().__init__()
        self.size = size
        trunk: Any = create_timm_model(name, pretrained, size, features_only=True)
        self.trunk = trunk
        self.normalise = ImageNormalizer(self.trunk)
        self.channel_counts: list[int] = trunk.feature_info.channels()
        self.strides: list[int] = trunk.feature_info.reduction()
        self.channels_last = getattr(self.trunk, "output_fmt", None) == "NHWC"
        try:
            self.feature_map_sizes = self._measure_feature_map_sizes()
        except (RuntimeError, AssertionError, ValueError, IndexError) as error:
            raise EquinetError(
                f"backbone {name!r} cannot be used at size {size} ({error}); "
                "use another backbone or size"
            ) from error

    def forward(self, pixels: Tensor) -> list[Tensor]:
        """Map (batch, size, size, 3) uint8 to NCHW feature maps, the finest first."""
        feature_maps: list[Tensor] = self.trunk(self.normalise(pixels))
        if self.channels_last:
            return [feature_map.permute(0, 3, 1, 2) for feature_map in feature_maps]
        return list(feature_maps)

    def set_trainable_layers(self, frozen_stride: int, last_level: int = -1) -> None:
        """Freeze the early layers and the unused layers, and make the others trainable.

        DDP raises an error for a trainable parameter that receives no gradient.

        Args:
            frozen_stride: layers up to the feature map of this stride are frozen.
            last_level: the index of the coarsest feature map in use. Later layers are frozen.
        """
        feature_maps, parameters = self._forward_blank_image(), list(self.parameters())
        used_maps = feature_maps[: last_level % len(feature_maps) + 1]
        frozen_maps = [
            feature_map
            for feature_map, stride in zip(used_maps[:-1], self.strides, strict=False)
            if stride <= frozen_stride
        ]
        used_mask = _find_upstream_parameters(used_maps, parameters)
        frozen_mask = _find_upstream_parameters(frozen_maps, parameters)
        for parameter, is_used, is_frozen in zip(parameters, used_mask, frozen_mask, strict=True):
            parameter.requires_grad_(is_used and not is_frozen)
        self.train()

    def train(self, mode: bool = True) -> Self:
        """Set the mode, but keep frozen BatchNorm layers and a fully frozen backbone in eval."""
        super().train(mode and any(parameter.requires_grad for parameter in self.parameters()))
        for layer in self.modules():
            if isinstance(layer, nn.BatchNorm2d) and not layer.weight.requires_grad:
                layer.eval()
        return self

    def _measure_feature_map_sizes(self) -> list[int]:
        """Raises ValueError unless each map is square and has the declared channel count."""
        with torch.no_grad():
            shapes = [tuple(feature_map.shape) for feature_map in self._forward_blank_image()]
        for shape, channel_count in zip(shapes, self.channel_counts, strict=True):
            if shape[1] != channel_count or shape[2] != shape[3]:
                raise ValueError(f"its feature maps have the shapes {shapes}")
        return [shape[-1] for shape in shapes]

    def _forward_blank_image(self) -> list[Tensor]:
        """Run in eval mode, so that the BatchNorm statistics do not change."""
        feature_maps: list[Tensor] = self.eval()(torch.zeros(1, self.size, self.size, 3))
        self.train()
        return feature_maps


def _find_upstream_parameters(outputs: list[Tensor], parameters: list[nn.Parameter]) -> list[bool]:
    """Return, for each parameter, whether any of `outputs` depends on it."""
    if not outputs:
        return [False] * len(parameters)
    sums = [output.sum() for output in outputs]
    gradients = torch.autograd.grad(sums, parameters, allow_unused=True, retain_graph=True)
    return [gradient is not None for gradient in gradients]
