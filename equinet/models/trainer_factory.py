"""Creates and runs a Lightning Trainer for each network that a stage fits."""

import logging
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import torch
from lightning_fabric.plugins.environments.lightning import LightningEnvironment
from lightning_fabric.utilities.warnings import PossibleUserWarning
from pytorch_lightning import Callback, LightningDataModule, Trainer
from pytorch_lightning.callbacks import ModelCheckpoint
from pytorch_lightning.loggers import Logger
from torch.utils.data import DataLoader

from equinet.annotations.records import Split, Stage
from equinet.data.protocols import StageData
from equinet.errors import EquinetError
from equinet.models.callbacks import AtomicCheckpointIO, EpochLogCallback, EpochSeedCallback
from equinet.models.config import MOBILENET, VGG16
from equinet.models.module import NetworkModule
from equinet.models.runtime import Runtime
from equinet.models.serialization import export_onnx_graph

# Lightning's banner and the ONNX exporter's messages would otherwise repeat for each network.
logging.getLogger("pytorch_lightning").setLevel(logging.WARNING)
logging.getLogger("lightning_fabric").setLevel(logging.WARNING)
logging.getLogger("torch.onnx").setLevel(logging.ERROR)

_EXPORTABLE_BACKBONES = (MOBILENET, VGG16)  # These need no trial export.
_MAX_GRADIENT_NORM = 5.0


@dataclass(frozen=True)
class TrainerFactory:
    """The settings that all the Trainers of a run share.

    Attributes:
        runtime: The device and precision.
        checkpoint_directory: Holds a subdirectory of checkpoints for each network, from which
            `fit` resumes. By default, checkpoints are temporary.
        create_loggers: Returns the loggers of a network, given its name.
        create_user_arguments: Returns the user's Trainer arguments, which override the defaults.
        distributed_arguments: The Trainer arguments for DDP; empty in a single process.
        is_global_zero: Whether this process has rank zero.
        trained_module: A module that the user has trained in their own Trainer.
    """

    runtime: Runtime = field(default_factory=Runtime)
    checkpoint_directory: Path | None = None
    create_loggers: Callable[[str], list[Logger]] = lambda _: []
    create_user_arguments: Callable[[], dict[str, Any]] = dict
    distributed_arguments: Mapping[str, Any] = field(default_factory=dict)
    is_global_zero: bool = True
    trained_module: NetworkModule | None = None

    def get_trained_module(self, stage: Stage) -> NetworkModule | None:
        """Return `trained_module` if it belongs to `stage`, which then skips its training loop."""
        module = self.trained_module
        return module if module is not None and module.stage is stage else None

    def fit(self, module: NetworkModule, data: StageData, epochs: int) -> None:
        """Train `module`, resuming from its last checkpoint if there is one.

        On rank zero, the module ends with the weights of its best epoch, if it was validated.
        """
        if self.is_global_zero and module.hparams.backbone not in _EXPORTABLE_BACKBONES:
            export_onnx_graph(module.network)  # Fail now rather than after hours of training.

        with tempfile.TemporaryDirectory() as temporary_path, _translate_errors(module.name):
            directory = (self.checkpoint_directory or Path(temporary_path)) / module.name
            last_path, best_path = directory / "last.ckpt", directory / "best.ckpt"
            has_validation = bool(data.records(Split.VAL)) or module.folds > 1
            monitor = module.monitor if has_validation else None
            trainer = self._create_trainer(
                callbacks=_create_callbacks(directory, monitor, data.seed),
                is_distributed=module.hparams.tune,  # Rank zero trains a frozen backbone alone.
                max_epochs=epochs,
                limit_val_batches=None if has_validation else 0,
                logger=self.create_loggers(module.name) or False,
            )
            trainer.fit(
                module,
                cast("LightningDataModule", data),
                ckpt_path=last_path if last_path.exists() else None,
                weights_only=True,
            )
            if self.is_global_zero and best_path.exists():
                checkpoint = torch.load(best_path, map_location="cpu", weights_only=True)
                module.load_state_dict(checkpoint["state_dict"])

        # The next network's initialization must not depend on whether this one was resumed.
        torch.manual_seed(data.seed)

    def predict(self, module: NetworkModule, loader: DataLoader[Any]) -> Any:
        """Return the module's `predict_step` of each batch, computed in this process alone."""
        with _translate_errors(module.name):
            arguments = self._build_single_process_arguments()
            trainer = Trainer(**arguments, logger=False, enable_progress_bar=False)
            return trainer.predict(module, loader)

    def _build_single_process_arguments(self) -> dict[str, Any]:
        device = self.runtime.torch_device
        return {
            "accelerator": device.type,
            "devices": [device.index] if device.type == "cuda" else 1,
            "precision": self.runtime.precision,
            # Otherwise Lightning would detect an enclosing SLURM or torchrun job, and join it.
            "plugins": [LightningEnvironment()],
        }

    def _create_trainer(
        self, callbacks: list[Callback], is_distributed: bool, **fit_arguments: Any
    ) -> Trainer:
        """Merge the defaults, `fit_arguments`, the user's and DDP's, in increasing priority.

        The user's callbacks and plugins are appended instead.
        """
        user_arguments = self.create_user_arguments()
        distributed_arguments = self.distributed_arguments if is_distributed else {}
        default_arguments: dict[str, Any] = self._build_single_process_arguments() | {
            "gradient_clip_val": _MAX_GRADIENT_NORM,
            "num_sanity_val_steps": 0,
            "enable_model_summary": False,
            "enable_progress_bar": sys.stdout.isatty(),
        }
        environment_plugins = distributed_arguments.get("plugins") or default_arguments["plugins"]
        user_plugins = _convert_to_list(user_arguments.get("plugins"))
        user_callbacks = _convert_to_list(user_arguments.get("callbacks"))

        arguments = {
            **default_arguments,
            **fit_arguments,
            **user_arguments,
            **distributed_arguments,
            "callbacks": [*callbacks, *user_callbacks],
            "plugins": [AtomicCheckpointIO(), *environment_plugins, *user_plugins],
        }
        return Trainer(**arguments)


def _create_callbacks(checkpoint_directory: Path, monitor: str | None, seed: int) -> list[Callback]:
    """Return the default callbacks. They write last.ckpt, and with a `monitor` also best.ckpt."""
    options: dict[str, Any] = {"enable_version_counter": False, "save_on_train_epoch_end": True}
    callbacks: list[Callback] = []
    if monitor is not None:
        callbacks.append(
            ModelCheckpoint(
                checkpoint_directory, "best", monitor, save_weights_only=True, **options
            )
        )
    callbacks.append(ModelCheckpoint(checkpoint_directory, "last", **options))
    callbacks.append(EpochSeedCallback(seed))
    if not sys.stdout.isatty():
        callbacks.append(EpochLogCallback())
    return callbacks


def _convert_to_list(value: Any) -> list[Any]:
    """Normalize a Trainer argument that may be a list, a single object or None."""
    if isinstance(value, list):
        return value
    return [value] if value else []


@contextmanager
def _translate_errors(network_name: str) -> Iterator[None]:
    """Convert Lightning's and torch's exceptions to equinet's, and hide irrelevant warnings."""
    try:
        # Lightning's hints, such as to add workers, do not apply to these loaders.
        with warnings.catch_warnings(action="ignore", category=PossibleUserWarning):
            warnings.simplefilter("ignore", FutureWarning)  # torch's, about Lightning's calls.
            yield
    except SystemExit as error:  # Lightning exits on Ctrl-C, and on SIGTERM even with status 0.
        raise KeyboardInterrupt from error
    except torch.OutOfMemoryError as error:
        raise EquinetError(
            f"The GPU ran out of memory for the {network_name} network. Lower its `batch_size`."
        ) from error
