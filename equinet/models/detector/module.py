"""The Lightning module of the head detector."""

import torch
from torch import Tensor
from torch.nn import functional
from torchmetrics import Metric
from torchvision.ops import generalized_box_iou_loss

from equinet.annotations.records import Stage
from equinet.data.datasets.scenes import SceneExample
from equinet.models.detector.config import DetectorSettings
from equinet.models.detector.network import DetectorNet
from equinet.models.losses import compute_masked_mean
from equinet.models.metrics import BoxRecall
from equinet.models.module import NetworkModule, StepOutput

_MIN_BOX_SIZE = 0.1  # As a fraction of the image size. Smaller boxes get a heatmap of this size.
_HEATMAP_STD = 0.16  # As a fraction of the box size.
_RELIABLE_RADIUS = 0.7  # As a fraction of the box size. No other head is this near a labelled one.
_UNRELIABLE_CELL_WEIGHT = 0.3
_MIN_REGRESSION_TARGET = 0.1  # Only the cells with a higher heatmap target regress the box.
_BOX_LOSS_WEIGHT = 3


class DetectorModule(NetworkModule):
    """Trains the detector as in CenterNet, with a quality focal loss and a GIoU loss.

    `forward` returns (batch, cells) logits and (batch, cells, 4) boxes as fractions of the image
    size. The module logs `recall`: the fraction of labelled heads that the top-scoring box matches.
    See `NetworkModule` for the arguments.
    """

    name = "detector"
    stage = Stage.DETECTOR
    frozen_stride = 8
    network: DetectorNet

    def __init__(
        self,
        backbone: str = DetectorSettings.backbone,
        pretrained: bool = True,
        size: int = DetectorSettings.size,
        tune: bool = DetectorSettings.tune,
        lr: float = DetectorSettings.lr,
        backbone_lr: float = DetectorSettings.backbone_lr,
        weight_decay: float = 0.05,
    ) -> None:
        super().__init__()
        self.save_hyperparameters()
        self.initialize_network()

    def build_network(self) -> DetectorNet:
        return DetectorNet(self.hparams.backbone, self.hparams.size, self.hparams.pretrained)

    def create_metrics(self, sync_on_compute: bool) -> dict[str, Metric]:
        return {"recall": BoxRecall(sync_on_compute)}

    def run_step(self, batch: SceneExample[Tensor]) -> StepOutput:
        logits, boxes = self.network(batch.image)
        is_labelled = batch.boxes.isfinite().all(dim=-1)[..., None]  # (batch, heads, 1)
        target_boxes = batch.boxes.nan_to_num(0.5)

        # Each head has a Gaussian with a peak of 1 at its nearest cell.
        squared_distances = _compute_squared_distances(self.network.centres, target_boxes)
        min_squared_distances = squared_distances.amin(dim=-1, keepdim=True)
        gaussians = torch.exp((min_squared_distances - squared_distances) / (2 * _HEATMAP_STD**2))
        heatmap, head_indices = (gaussians * is_labelled).max(dim=1)  # (batch, cells)

        is_near_head = ((squared_distances < _RELIABLE_RADIUS**2) & is_labelled).any(dim=1)
        is_reliable = batch.is_fully_labeled[:, None] | is_near_head
        focal_loss = _compute_quality_focal_loss(logits, heatmap, is_reliable)

        assigned_boxes = target_boxes.gather(1, head_indices[..., None].expand(-1, -1, 4))
        box_loss = _compute_box_loss(boxes, assigned_boxes, heatmap)

        top_boxes = boxes.take_along_dim(logits.argmax(dim=1)[:, None, None], dim=1)[:, 0]
        return StepOutput(focal_loss + _BOX_LOSS_WEIGHT * box_loss, top_boxes, batch.boxes[:, 0])


def _compute_squared_distances(cell_centers: Tensor, boxes: Tensor) -> Tensor:
    """Return (batch, heads, cells) squared distances to the box centers, in box sizes.

    Args:
        cell_centers: (cells, 2).
        boxes: (batch, heads, 4).
    """
    top_left, bottom_right = boxes[:, :, None, :2], boxes[:, :, None, 2:]
    box_sizes = (bottom_right - top_left).clamp(min=_MIN_BOX_SIZE)
    box_centers = (top_left + bottom_right) / 2
    return ((cell_centers - box_centers) / box_sizes).square().sum(dim=-1)


def _compute_quality_focal_loss(logits: Tensor, heatmap: Tensor, is_reliable: Tensor) -> Tensor:
    """Return the mean loss per image. All arguments are (batch, cells).

    A cell that is not reliable may show a head that nobody labelled. It has a lower weight, and
    none once the network predicts a head there.
    """
    probabilities = logits.sigmoid()
    unreliable_weights = torch.where(probabilities.detach() < 0.5, _UNRELIABLE_CELL_WEIGHT, 0.0)
    weights = torch.where(is_reliable, 1.0, unreliable_weights)
    cross_entropy = functional.binary_cross_entropy_with_logits(logits, heatmap, reduction="none")
    return (cross_entropy * (probabilities - heatmap).square() * weights).sum() / len(logits)


def _compute_box_loss(boxes: Tensor, target_boxes: Tensor, heatmap: Tensor) -> Tensor:
    """Return the GIoU loss of (batch, cells, 4) boxes, weighted by the (batch, cells) `heatmap`."""
    weights = torch.where(heatmap > _MIN_REGRESSION_TARGET, heatmap, 0)
    weights = weights / weights.sum(dim=1, keepdim=True).clamp(min=1)
    return compute_masked_mean(generalized_box_iou_loss(boxes, target_boxes), weights)
