"""The base class of the Lightning modules: input handling, logging and optimization."""

import math
from collections import defaultdict
from typing import Any, ClassVar, NamedTuple, Self

import torch
from pytorch_lightning import LightningModule
from pytorch_lightning.plugins import MixedPrecision
from timm.scheduler.cosine_lr import CosineLRScheduler
from torch import Tensor, nn
from torch.nn import functional
from torch.optim import Optimizer
from torchmetrics import Metric, MetricCollection

from equinet.anatomy.scale import Scale
from equinet.anatomy.scheme import Scheme
from equinet.annotations.records import Stage
from equinet.data.feature_cache import FeatureBatch
from equinet.data.protocols import StageData
from equinet.errors import EquinetError
from equinet.models.encoder import Encoder
from equinet.models.losses import compute_masked_mean
from equinet.models.network import Network
from equinet.models.overflow import OverflowGuard, create_fused_adamw

DefinitionSource = str | dict[str, Any] | None
"""A scheme or scale: a built-in name, a YAML file's path or content, or None for the data's."""

_WARMUP_FRACTION = 0.05  # Of the Trainer's optimizer steps.
_LOG_INTERVAL_STEPS = 16  # Each `log` call takes milliseconds, during which a GPU is idle.
_MAX_SKIPPED_FRACTION = 0.5  # Of an epoch's optimizer steps. Above it, training has diverged.


class StepOutput(NamedTuple):
    """The loss of a batch, and the inputs of the metrics, which have one row per example."""

    loss: Tensor
    predictions: Tensor
    targets: Tensor


class NetworkModule(LightningModule):
    """Trains one stage's network.

    A subclass implements `build_network`, `run_step` and `create_metrics`. Its constructor takes
    the arguments below, and calls `save_hyperparameters` and then `initialize_network`.

    Args:
        backbone: The name of any timm model with feature maps.
        pretrained: Whether to start from the backbone's published weights.
        size: The side of the square input in pixels. It is rounded up to a whole number of patches.
        tune: Whether to fine-tune the backbone. Otherwise it is frozen.
        lr: The peak learning rate of the new layers.
        backbone_lr: The peak learning rate of the backbone.
        weight_decay: AdamW's weight decay, for parameters with more than one dimension.
    """

    name: ClassVar[str]
    stage: ClassVar[Stage]
    monitor: ClassVar[str] = "val_loss"
    """The logged value that selects the best epoch; lower is better."""
    frozen_stride: ClassVar[int] = 4
    """With `tune`, the backbone's layers up to this stride stay frozen, which saves time."""
    hparams: Any
    network: Network
    val_metrics: MetricCollection
    test_metrics: MetricCollection
    folds: int = 1

    def build_network(self) -> Network:
        """Return a new network for the current hyperparameters."""
        raise NotImplementedError

    def run_step(self, batch: Any) -> StepOutput:
        """Run the network on a labelled batch, and compute its loss."""
        raise NotImplementedError

    def create_metrics(self, sync_on_compute: bool) -> dict[str, Metric]:
        """Return new metrics for one split, by their logged name without the split's prefix.

        Args:
            sync_on_compute: The argument of that name for each `Metric`.
        """
        raise NotImplementedError

    def get_encoder(self) -> Encoder | None:
        """Return the part of the network that maps an image to a feature vector, if it has one."""
        return None

    @classmethod
    def load_from_checkpoint(cls, *args: Any, **kwargs: Any) -> Self:
        """Load a module as Lightning does, but with `pretrained=False` unless it is passed.

        The checkpoint holds all the weights, so the backbone needs no download.
        """
        kwargs.setdefault("pretrained", False)
        return super().load_from_checkpoint(*args, **kwargs)

    def initialize_network(self) -> None:
        """Build `network`, and freeze the backbone's layers that are not trained."""
        self.network = self.build_network()
        if padding := -self.hparams.size % self.network.main_backbone.strides[0]:
            self.hparams.size += padding  # A transformer would ignore an incomplete patch.
            self.network = self.build_network()

        backbone = self.network.main_backbone
        if self.hparams.tune:
            encoder = self.get_encoder()
            last_used_level = -1 if encoder is None else max(encoder.pooling_by_level)
            backbone.set_trainable_layers(self.frozen_stride, last_used_level)
        else:
            backbone.requires_grad_(False)
            backbone.train()  # This override puts frozen layers in evaluation mode.

        for layer in self.network.modules():
            if isinstance(layer, nn.Conv2d):
                layer.to(memory_format=torch.channels_last)

    @property
    def size(self) -> int:
        """The side of the network's square input, in pixels."""
        return self.network.size

    @property
    def scheme(self) -> Scheme:
        """The landmark scheme of a module that has this hyperparameter."""
        source = self.hparams.scheme or "face28"
        return Scheme.load(source) if isinstance(source, str) else Scheme.from_definition(source)

    @property
    def scale(self) -> Scale:
        """The pain scale of a module that has this hyperparameter."""
        source = self.hparams.scale or "utrecht"
        return Scale.load(source) if isinstance(source, str) else Scale.from_definition(source)

    def setup(self, stage: str) -> None:
        """Configure the module for the Trainer's data, and create the metrics of each split."""
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        if isinstance(data, StageData):
            self.configure_for_data(data, adopt_definitions=stage == "fit")
        self.val_metrics = self._create_metric_collection(prefix="val_")
        self.test_metrics = self._create_metric_collection(prefix="test_")

    def _create_metric_collection(self, prefix: str) -> MetricCollection:
        # By default, torchmetrics synchronizes whenever a process group exists. That would
        # deadlock when rank zero of a distributed job trains a frozen backbone alone.
        metrics = self.create_metrics(sync_on_compute=self.trainer.world_size > 1)
        return MetricCollection({**metrics}, prefix=prefix, compute_groups=False)

    def configure_for_data(self, data: StageData, adopt_definitions: bool) -> None:
        """Check that `data` fits the module, and store its scale and scheme as hyperparameters.

        Args:
            adopt_definitions: Whether a module with `scale=None` or `scheme=None` rebuilds its
                network if the data's definition needs other outputs than the default.

        Raises:
            EquinetError: If the data has another stage, or an incompatible scale or scheme.
        """
        if data.stage != self.stage:
            raise EquinetError(
                f"{type(self).__name__} needs data with stage='{self.stage}', but the DataModule "
                f"has stage='{data.stage}'."
            )
        if "scale" in self.hparams:
            self._store_definition("scale", self.scale, data.labels.scale, adopt_definitions)
        if "scheme" in self.hparams:
            self._store_definition("scheme", self.scheme, data.labels.scheme, adopt_definitions)

    def _store_definition(
        self, key: str, module_value: Scheme | Scale, data_value: Scheme | Scale, can_adopt: bool
    ) -> None:
        """Set the hyperparameter `key` to `data_value`, and rebuild the network if necessary."""
        needs_rebuild = _get_output_layout(module_value) != _get_output_layout(data_value)
        can_rebuild = can_adopt and self.hparams[key] is None
        if needs_rebuild and not can_rebuild:
            raise EquinetError(
                f"The module has {key} {module_value.name}, and the data {data_value.name}. "
                f"Set the same `{key}` on both."
            )
        self.hparams[key] = data_value.definition
        if needs_rebuild:
            self.initialize_network()

    def transfer_weights(self, source: Network, scheme: Scheme, scale: Scale) -> set[str]:
        """Copy the compatible tensors of `source` into the network, and return their names.

        Args:
            scheme, scale: Those that `source` was trained with.
        """
        return self._load_compatible_weights(source)

    def _load_compatible_weights(
        self, source: Network, skipped_modules: tuple[str, ...] = ()
    ) -> set[str]:
        """Copy the tensors of equal name and shape, and return their names.

        A top-level submodule is copied entirely or not at all, because part of a prediction head
        is a poor initialization. Mismatched tensors of the backbone do not count.
        """
        target_state, source_state = self.network.state_dict(), source.state_dict()
        matching_names = {
            name
            for name, tensor in target_state.items()
            if name in source_state and source_state[name].shape == tensor.shape
        }
        excluded_modules = set(skipped_modules) | {
            _get_top_level_module(name)
            for name in target_state.keys() - matching_names
            if "backbone." not in name
        }
        copied_state = {
            name: source_state[name]
            for name in matching_names
            if _get_top_level_module(name) not in excluded_modules
        }
        self.network.load_state_dict(copied_state, strict=False)
        return set(copied_state)

    def store_initial_weights(self, names: set[str]) -> None:
        """Keep a copy of the network's tensors with these `names` in `initial_weights`."""
        state = self.network.state_dict()
        self.initial_weights = {name: state[name].clone() for name in state if name in names}

    def interpolate_weights(self, trained_fraction: float) -> None:
        """Interpolate with `initial_weights`, as in WiSE-FT (Wortsman et al. 2022).

        Args:
            trained_fraction: 1 keeps the trained weights, and 0 restores the initial weights.
        """
        for name, tensor in self.network.state_dict().items():
            if name in self.initial_weights and tensor.is_floating_point():
                tensor.lerp_(self.initial_weights[name].to(tensor.device), 1 - trained_fraction)

    def preprocess_images(self, images: Tensor) -> Tensor:
        """Return the network's input: (batch, size, size, 3) values from 0 to 255.

        Args:
            images: RGB, as uint8 or as floats from 0 to 1, with the channels first or last.
        """
        pixels = images * 255 if images.is_floating_point() else images
        if pixels.shape[-1] == 3:
            pixels = pixels.permute(0, 3, 1, 2)
        if pixels.shape[2:] != (self.size, self.size):
            pixels = functional.interpolate(
                pixels.float(), self.size, mode="bilinear", antialias=True
            )
        return pixels.permute(0, 2, 3, 1)

    def forward(self, images: Tensor) -> Any:
        """Return the network's output, or a tuple of several. See `preprocess_images`."""
        outputs = self.network(self.preprocess_images(images))
        return outputs if len(outputs) > 1 else outputs[0]

    def encode_images(self, images: Tensor) -> Tensor:
        """Return the frozen encoder's (batch, features) on the CPU, for the DataModule to cache."""
        encoder = self.get_encoder()
        if self.hparams.tune or encoder is None:
            raise EquinetError(
                "`copies` needs a PoseModule or PainModule with tune=False, but the module is a "
                f"{type(self).__name__} with tune={self.hparams.tune}."
            )
        device = self.trainer.strategy.root_device
        with torch.no_grad(), self.trainer.precision_plugin.forward_context():
            features: Tensor = encoder.to(device)(images.to(device, non_blocking=True))
        return features.float().cpu()

    def extract_features(self, batch: Any) -> tuple[Tensor, Any]:
        """Return the encoder's features and the labels of a batch of images or cached features."""
        if isinstance(batch, FeatureBatch):
            return batch
        encoder = self.get_encoder()
        assert encoder is not None
        return encoder(batch.image), batch

    def on_train_start(self) -> None:
        self._overflow_guard = OverflowGuard(self.network)
        self._unlogged_losses: list[Tensor] = []
        self._unlogged_skip_flags: list[Tensor] = []
        self._accumulated_losses: list[Tensor] = []  # Of the batches of one optimizer step.

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        self._overflow_guard.start_batch()
        loss = self._overflow_guard.check_loss(self.run_step(batch).loss)
        self._unlogged_losses.append(loss.detach())
        self._accumulated_losses.append(loss.detach())
        if batch_idx % _LOG_INTERVAL_STEPS == 0 or self.trainer.is_last_batch:
            losses = torch.stack(self._unlogged_losses)
            self._unlogged_losses.clear()
            mean_loss = compute_masked_mean(losses, losses.isfinite())
            self._log_epoch_means({"train_loss": mean_loss}, weight=len(losses))
        return loss

    def on_before_optimizer_step(self, optimizer: Optimizer) -> None:
        """Skip the step if it overflowed, and log the fraction of such steps."""
        is_skipped = self._overflow_guard.check_step(optimizer)
        precision = self.trainer.precision_plugin
        if isinstance(precision, MixedPrecision) and precision.scaler is not None:
            # GradScaler calibrates its scale by overflowing the gradients, which is no divergence.
            is_skipped = ~torch.stack(self._accumulated_losses).isfinite().all()
        self._accumulated_losses.clear()

        self._unlogged_skip_flags.append(is_skipped)
        if self.global_step % _LOG_INTERVAL_STEPS == 0 or self.trainer.is_last_batch:
            skip_flags = torch.stack(self._unlogged_skip_flags)
            self._unlogged_skip_flags.clear()
            self._log_epoch_means(
                {"train_skipped": skip_flags.float().mean()}, weight=len(skip_flags), prog_bar=False
            )

    def on_train_epoch_end(self) -> None:
        """Stop a training that has diverged."""
        if self.trainer.callback_metrics.get("train_skipped", 0) > _MAX_SKIPPED_FRACTION:
            raise EquinetError(
                f"Training diverged: the {self.name} loss is not a number in most of epoch "
                f"{self.current_epoch + 1}. Start a new run with a lower `lr` and `backbone_lr`."
            )

    def validation_step(self, batch: Any) -> None:
        self._evaluate_batch(batch, self.val_metrics)

    def on_validation_epoch_end(self) -> None:
        self._log_and_reset_metrics(self.val_metrics)

    def test_step(self, batch: Any) -> None:
        self._evaluate_batch(batch, self.test_metrics)

    def on_test_epoch_end(self) -> None:
        self._log_and_reset_metrics(self.test_metrics)

    def predict_step(self, batch: Any) -> Any:
        return self(batch.image)

    def _evaluate_batch(self, batch: Any, metrics: MetricCollection) -> None:
        loss, predictions, targets = self.run_step(batch)
        metrics.update(predictions.float(), targets)
        self._log_epoch_means({f"{metrics.prefix}loss": loss}, weight=len(targets))

    def _log_and_reset_metrics(self, metrics: MetricCollection) -> None:
        has_batches = any(metric.update_called for metric in metrics.values())
        if has_batches:
            self._log_epoch_means(metrics.compute())
            metrics.reset()

    def _log_epoch_means(
        self, values: dict[str, Tensor], weight: int = 1, prog_bar: bool = True
    ) -> None:
        """Add `values` to their weighted means over the epoch and the ranks."""
        self.log_dict(
            values, prog_bar, on_step=False, on_epoch=True, batch_size=weight, sync_dist=True
        )

    def configure_optimizers(self) -> Any:
        """Return AdamW, with a linear warm-up and a cosine decay over the Trainer's steps."""
        optimizer = create_fused_adamw(self._group_parameters())
        step_count = self.trainer.estimated_stepping_batches
        if not 0 < step_count < math.inf:
            return optimizer
        warmup_steps = int(_WARMUP_FRACTION * step_count)
        scheduler = CosineLRScheduler(
            optimizer, int(step_count), warmup_t=warmup_steps, t_in_epochs=False
        )
        return [optimizer], [{"scheduler": scheduler, "interval": "step"}]

    def _group_parameters(self) -> list[dict[str, Any]]:
        """Return an optimizer parameter group for each learning rate and weight decay."""
        groups: dict[tuple[float, float], list[nn.Parameter]] = defaultdict(list)
        for name, parameter in self.named_parameters():
            if parameter.requires_grad:
                lr = self.hparams.backbone_lr if "backbone." in name else self.hparams.lr
                weight_decay = self.hparams.weight_decay if parameter.ndim > 1 else 0.0
                groups[lr, weight_decay].append(parameter)
        return [
            {"params": parameters, "lr": lr, "weight_decay": weight_decay}
            for (lr, weight_decay), parameters in groups.items()
        ]

    def lr_scheduler_step(self, scheduler: Any, metric: Any) -> None:
        """Step a timm scheduler, whose interface differs from torch's."""
        scheduler.step_update(self.global_step)


def _get_output_layout(definition: Scheme | Scale) -> object:
    """Return the properties of `definition` that determine a network's outputs."""
    if isinstance(definition, Scheme):
        return definition.point_names, definition.has_shared_points
    return definition.item_names, definition.max_grade


def _get_top_level_module(tensor_name: str) -> str:
    return tensor_name.partition(".")[0]
