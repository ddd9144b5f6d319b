"""Lightning extensions for exactly resumable training and for progress in log files."""

import io
import logging
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import Callback
from pytorch_lightning.plugins.io import TorchCheckpointIO

from equinet.io.files import write_bytes

log = logging.getLogger(__name__)

_SEED_MULTIPLIER = 100_003  # More than any epoch count, so that no two runs share an epoch seed.


class AtomicCheckpointIO(TorchCheckpointIO):
    """Writes each checkpoint atomically, so that a killed run leaves no truncated file.

    Lightning moves its file in from the temporary directory, which is not atomic if that is on
    another file system.
    """

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None
    ) -> None:
        buffer = io.BytesIO()
        torch.save(checkpoint, buffer)
        write_bytes(Path(path), buffer.getbuffer())


class EpochSeedCallback(Callback):
    """Seeds torch before each epoch, so that a resumed run draws the same dropout masks."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        torch.manual_seed(self.seed * _SEED_MULTIPLIER + trainer.current_epoch)


class EpochLogCallback(Callback):
    """Logs one line of metrics per epoch, in place of a progress bar, which needs a terminal."""

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        formatted_metrics = ", ".join(
            f"{name} {float(value):.4f}"
            for name, value in trainer.callback_metrics.items()
            if name != "train_skipped" or value != 0
        )
        if trainer.is_global_zero:
            progress = f"{trainer.current_epoch + 1}/{trainer.max_epochs}"
            log.info("%s epoch %s: %s", pl_module.name, progress, formatted_metrics)
