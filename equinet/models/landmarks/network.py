"""The landmark network: a heatmap, offsets and a visibility for each landmark, and the pose."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from equinet.anatomy.pose import POSES
from equinet.models.backbone import Backbone
from equinet.models.neck import FeaturePyramid
from equinet.models.network import Network, compute_cell_centers

_OUTPUT_STRIDE = 8
_PYRAMID_CHANNELS = 96
_PEAK_RADIUS_CELLS = 1.6  # cells within this distance of a heatmap's peak contribute to the point


class LandmarkOutput(NamedTuple):
    """The outputs before activation. Positions are fractions of the input's side length."""

    heatmap_logits: Tensor  # (batch, channels, cells)
    cell_positions: Tensor  # (batch, 2, channels, cells): each cell's estimate of the point
    points: Tensor  # (batch, channels, 2)
    visibility_logits: Tensor  # (batch, channels)
    pose_logits: Tensor  # (batch, poses)
    equine_logits: Tensor | None  # (batch,): whether the crop shows an equine head


class LandmarkNet(Network):
    """Predicts the landmarks and the pose of a head crop.

    Args:
        backbone: a timm model name.
        size: the side length of the input, in pixels.
        channels: the number of heatmaps, one for each landmark.
        equine: whether to add a head that classifies the crop as equine or not.
        pretrained: whether to load the backbone's pretrained weights.
    """

    kind = "landmarks"
    centres: Tensor

    def __init__(
        self,
        backbone: str,
        size: int,
        channels: int,
        equine: bool = False,
        pretrained: bool = False,
    ) -> None:
        super().__init__(backbone=backbone, size=size, channels=channels, equine=equine)
        self.channel_count = channels
        self.backbone = Backbone(backbone, pretrained, size)
        pooled_feature_count = self.backbone.channel_counts[-1]
        self.pyramid = FeaturePyramid(self.backbone, _OUTPUT_STRIDE, _PYRAMID_CHANNELS)
        # Four maps for each landmark: the heatmap, the x and y offsets, and the visibility.
        self.maps = nn.Conv2d(_PYRAMID_CHANNELS, 4 * channels, 1)
        nn.init.normal_(self.maps.weight, std=0.01)
        # Visibility and pose logits from the globally pooled features.
        self.summary = nn.Sequential(
            nn.Dropout(0.2), nn.Linear(pooled_feature_count, channels + len(POSES))
        )
        self.pose_from_shape = nn.Sequential(
            nn.Linear(3 * channels, 128), nn.ReLU(), nn.Linear(128, len(POSES))
        )
        self.equine = (
            nn.Sequential(nn.Dropout(0.3), nn.Linear(pooled_feature_count, 1)) if equine else None
        )
        self.register_buffer(
            "centres", compute_cell_centers(self.pyramid.output_size), persistent=False
        )

    def compute_raw_outputs(self, pixels: Tensor) -> LandmarkOutput:
        """Map (batch, size, size, 3) uint8 to the outputs that the loss takes."""
        feature_maps, map_size = self.backbone(pixels), self.pyramid.output_size
        maps = self.maps(self.pyramid(feature_maps)).float()
        maps = maps.reshape(-1, 4, self.channel_count, map_size * map_size)
        cell_centers = self.centres.T[:, None]  # ONNX Runtime is much faster with the cells last
        heatmap_logits = maps[:, 0]
        cell_positions = cell_centers + maps[:, 1:3] / map_size

        # A soft-argmax over a heatmap with two peaks would lie between them, so it is local.
        peaks = self.centres[heatmap_logits.argmax(dim=-1)].mT[..., None]
        squared_distances = (cell_centers - peaks).square().sum(dim=1)
        is_near_peak = squared_distances < (_PEAK_RADIUS_CELLS / map_size) ** 2
        cell_weights = torch.where(is_near_peak, heatmap_logits, -1e4).softmax(dim=-1)
        points = (cell_weights[:, None] * cell_positions).sum(dim=-1).mT

        pooled_features = feature_maps[-1].mean(dim=(2, 3))
        global_logits = self.summary(pooled_features).float()
        global_visibility = global_logits[:, : self.channel_count]
        local_visibility = (heatmap_logits.detach().softmax(dim=-1) * maps[:, 3]).sum(dim=-1)
        visibility_logits = global_visibility + local_visibility
        shape_features = _encode_shape(points, visibility_logits)
        pose_logits = global_logits[:, self.channel_count :] + self.pose_from_shape(shape_features)
        equine_logits = self.equine(pooled_features).float()[:, 0] if self.equine else None
        return LandmarkOutput(
            heatmap_logits, cell_positions, points, visibility_logits, pose_logits, equine_logits
        )

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        """Predict from (batch, size, size, 3) uint8 crops.

        Returns:
            The (batch, channels, 2) points, the (batch, channels) visibility probabilities, the
            (batch, channels) heatmap peak values, the (batch, poses) probabilities and, with
            `equine`, the (batch,) probabilities of an equine head.
        """
        raw = self.compute_raw_outputs(pixels)
        peak_values = raw.heatmap_logits.softmax(dim=-1).amax(dim=-1)
        outputs = (
            raw.points,
            raw.visibility_logits.sigmoid(),
            peak_values,
            raw.pose_logits.softmax(dim=-1),
        )
        return outputs if raw.equine_logits is None else (*outputs, raw.equine_logits.sigmoid())


def _encode_shape(points: Tensor, visibility_logits: Tensor) -> Tensor:
    """Return (batch, 3 * channels) centered, visibility-weighted points and their visibilities.

    The inputs are detached, so that the pose loss does not move the landmarks.
    """
    visibility = visibility_logits.detach().sigmoid()[..., None]
    weighted_sum = (visibility * points.detach()).sum(dim=1, keepdim=True)
    centroid = weighted_sum / (visibility.sum(dim=1, keepdim=True) + 1e-3)
    return torch.cat([5 * visibility * (points.detach() - centroid), visibility], dim=-1).flatten(1)
