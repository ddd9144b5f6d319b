"""The Lightning module of the landmark network."""

from torch import Tensor
from torch.nn import functional
from torchmetrics import Metric

from equinet.anatomy.scale import Scale
from equinet.anatomy.scheme import Scheme
from equinet.annotations.records import Stage
from equinet.data.datasets.heads import LandmarkExample
from equinet.models.landmarks.config import LandmarkSettings
from equinet.models.landmarks.network import LandmarkNet, LandmarkOutput
from equinet.models.losses import compute_masked_cross_entropy, compute_masked_mean
from equinet.models.metrics import MeanPointDistance
from equinet.models.module import DefinitionSource, NetworkModule, StepOutput
from equinet.models.network import Network

_HEATMAP_STD_CELLS = 0.7
_MAX_DISTANCE_LOSS_CELLS = 2
_EQUINE_LABEL_SMOOTHING = 0.01
_POSE_LOSS_WEIGHT = 0.5
_SCHEME_SPECIFIC_MODULES = ("maps", "summary", "pose_from_shape")


class LandmarkModule(NetworkModule):
    """Trains heatmaps and visibility by cross-entropy and offsets by L1, with auxiliary pose loss.

    `forward` returns (batch, points, 2) positions as fractions of the image size, each point's
    probability of being visible, the peak height of its heatmap, the pose probabilities, and the
    probability that the image shows an equine's head. The module logs `error`: the mean distance
    from the labelled points, as a fraction of the image size.

    Args:
        scheme: The landmark scheme; by default, that of the data. See `NetworkModule` for the rest.
    """

    name = "landmarks"
    stage = Stage.LANDMARKS
    monitor = "val_error"
    network: LandmarkNet

    def __init__(
        self,
        backbone: str = LandmarkSettings.backbone,
        pretrained: bool = True,
        size: int = LandmarkSettings.size,
        tune: bool = LandmarkSettings.tune,
        lr: float = LandmarkSettings.lr,
        backbone_lr: float = LandmarkSettings.backbone_lr,
        weight_decay: float = 0.05,
        scheme: DefinitionSource = None,
    ) -> None:
        super().__init__()
        self.save_hyperparameters()
        self.initialize_network()

    def build_network(self) -> LandmarkNet:
        return LandmarkNet(
            self.hparams.backbone,
            self.hparams.size,
            self.scheme.channel_count,
            equine=True,
            pretrained=self.hparams.pretrained,
        )

    def create_metrics(self, sync_on_compute: bool) -> dict[str, Metric]:
        return {"error": MeanPointDistance(sync_on_compute)}

    def transfer_weights(self, source: Network, scheme: Scheme, scale: Scale) -> set[str]:
        """Copy the compatible tensors, but the per-point layers only if the points are the same."""
        if scheme.point_names == self.scheme.point_names:
            return self._load_compatible_weights(source)
        return self._load_compatible_weights(source, skipped_modules=_SCHEME_SPECIFIC_MODULES)

    def run_step(self, batch: LandmarkExample[Tensor]) -> StepOutput:
        output = self.network.compute_raw_outputs(batch.image)
        assert output.equine_logits is not None
        position_loss = self._compute_position_loss(output, batch.points)

        visibility_losses = functional.binary_cross_entropy_with_logits(
            output.visibility_logits, batch.visibility.nan_to_num(), reduction="none"
        )
        has_visibility = batch.visibility.isfinite()
        visibility_loss = compute_masked_mean(visibility_losses, has_visibility.float())

        smoothing = _EQUINE_LABEL_SMOOTHING
        equine_loss = functional.binary_cross_entropy_with_logits(
            output.equine_logits, smoothing + (1 - 2 * smoothing) * batch.is_equine
        )
        pose_loss = compute_masked_cross_entropy(output.pose_logits, batch.pose)

        loss = position_loss + visibility_loss + equine_loss + _POSE_LOSS_WEIGHT * pose_loss
        return StepOutput(loss, output.points, batch.points)

    def _compute_position_loss(self, output: LandmarkOutput, target_points: Tensor) -> Tensor:
        """Return the sum of the heatmap, offset and distance losses, averaged over the points.

        Args:
            target_points: (batch, points, 2) fractions of the image size; NaN if not labelled.
        """
        grid_size = self.network.pyramid.output_size  # Converts those fractions to cells.
        is_labelled = target_points.isfinite().all(dim=-1)
        target_points = target_points.nan_to_num(0.5)

        cell_offsets = self.network.centres - target_points[:, :, None]
        squared_distances = cell_offsets.square().sum(dim=-1) * grid_size**2
        heatmaps = (-squared_distances / (2 * _HEATMAP_STD_CELLS**2)).softmax(dim=-1)
        heatmap_losses = -(heatmaps * output.heatmap_logits.log_softmax(dim=-1)).sum(dim=-1)

        l1_errors = (output.cell_positions - target_points.mT[..., None]).abs().sum(dim=1)
        offset_losses = (heatmaps * l1_errors).sum(dim=-1) * grid_size

        distances = (output.points - target_points).norm(dim=-1) * grid_size
        distance_losses = distances.clamp(max=_MAX_DISTANCE_LOSS_CELLS)

        point_losses = heatmap_losses + offset_losses + distance_losses
        return compute_masked_mean(point_losses, is_labelled.float())
