"""Skipping optimizer steps that overflow.

The device makes the decision, because reading it on the host would stall a GPU at every step.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

_FOUND_INF_DEVICE_TYPES = ("cpu", "cuda")  # Their fused optimizer kernels read `found_inf`.


def create_fused_adamw(parameter_groups: Iterable[dict[str, Any]]) -> Optimizer:
    """Return an AdamW whose step `OverflowGuard` can cancel on the device."""
    optimizer = torch.optim.AdamW(parameter_groups, fused=True)
    # Leave unscaling to GradScaler, or Lightning refuses to clip gradients in 16-mixed.
    optimizer._step_supports_amp_scaling = False
    return optimizer


class OverflowGuard:
    """Cancels an optimizer step if a loss, gradient or batch-norm statistic is not finite.

    A cancelled step changes no weight, optimizer state or batch-norm buffer. With gradient
    accumulation, all the batches of the step are discarded. Call `start_batch` and `check_loss`
    around each forward pass, and `check_step` before each optimizer step.

    Args:
        network: The network whose batch-norm buffers are restored.
    """

    def __init__(self, network: nn.Module) -> None:
        buffers = list(network.named_buffers())
        self._statistics = [buffer for name, buffer in buffers if ".running_" in name]
        self._counters = [buffer for name, buffer in buffers if name.endswith("_batches_tracked")]
        self._snapshot: tuple[Tensor, Tensor] | None = None

    def start_batch(self) -> None:
        """Save the batch-norm buffers if this is the first batch of an optimizer step."""
        if self._snapshot is None:
            self._snapshot = torch.cat(self._statistics), torch.stack(self._counters)

    def check_loss(self, loss: Tensor) -> Tensor:
        """Return `loss`, multiplied by NaN if it or a batch-norm statistic is not finite.

        The gradients are then NaN too. DDP averages them, so every rank cancels the same step.
        """
        is_finite = loss.isfinite() & torch.cat(self._statistics).isfinite().all()
        return loss * torch.where(is_finite, 1.0, torch.nan)

    def check_step(self, optimizer: Optimizer) -> Tensor:
        """Cancel the next `optimizer.step()` if the norm of the gradients is not finite.

        Returns:
            A boolean scalar on the device: whether the step is cancelled.
        """
        groups = optimizer.param_groups
        gradients = [p.grad for group in groups for p in group["params"] if p.grad is not None]
        has_overflow = ~nn.utils.get_total_norm(gradients).isfinite()
        self._restore_buffers_if(has_overflow)
        if groups[0].get("fused") and has_overflow.device.type in _FOUND_INF_DEVICE_TYPES:
            optimizer.found_inf = has_overflow.float()  # type: ignore[attr-defined]
        elif has_overflow:  # This synchronizes with the device.
            optimizer.zero_grad()  # An optimizer skips parameters without a gradient.
        return has_overflow

    def _restore_buffers_if(self, condition: Tensor) -> None:
        """Restore the batch-norm buffers if the scalar `condition` holds, and drop the snapshot."""
        assert self._snapshot is not None
        saved_statistics, saved_counters = self._snapshot
        self._snapshot = None
        statistics = torch.where(condition, saved_statistics, torch.cat(self._statistics))
        counters = torch.where(condition, saved_counters, torch.stack(self._counters))
        lengths = [len(buffer) for buffer in self._statistics]
        torch._foreach_copy_(self._statistics, torch.split(statistics, lengths))
        torch._foreach_copy_(self._counters, counters.unbind())
