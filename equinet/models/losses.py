"""Losses over batches in which some labels are missing."""

import torch
from torch import Tensor
from torch.nn import functional

_LABEL_SMOOTHING = 0.03


def compute_masked_mean(values: Tensor, weights: Tensor) -> Tensor:
    """Return the weighted mean, or 0 if all `weights` are 0. Values of weight 0 may be NaN."""
    weighted_values = torch.where(weights > 0, values, 0) * weights
    return weighted_values.sum() / weights.sum().clamp(min=1e-6)


def compute_masked_cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """Return the mean label-smoothed cross-entropy of the examples that have a label.

    Args:
        logits: (batch, classes).
        labels: (batch,) class indices; -1 if missing.
    """
    losses = functional.cross_entropy(
        logits, labels.clamp(min=0), reduction="none", label_smoothing=_LABEL_SMOOTHING
    )
    return compute_masked_mean(losses, (labels >= 0).float())


def compute_ordinal_loss(logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """Return the binary cross-entropy of the events "label > 0", "label > 1" and so on.

    It is summed over folds, items and thresholds, and averaged over regions and blocks.

    Args:
        logits: (regions, blocks, folds, items, thresholds).
        labels: (regions, items); NaN if missing.
        weights: Broadcastable to (regions, folds, items).
    """
    labels = labels[:, None, None]
    thresholds = torch.arange(logits.shape[-1], device=logits.device)
    targets = (labels[..., None] > thresholds).expand_as(logits).float()
    losses = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    weighted_losses = losses.sum(dim=-1) * labels.isfinite() * weights[:, None]
    return weighted_losses.sum(dim=(2, 3)).mean()
