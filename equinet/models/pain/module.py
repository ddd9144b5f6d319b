"""The Lightning module of the pain scorer's ordinal heads."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Subset
from torchmetrics import Metric

from equinet.anatomy.regions import AlignedHead
from equinet.anatomy.scale import DegradationType, Scale
from equinet.anatomy.scheme import Scheme
from equinet.anatomy.shape_features import compute_geometry_features, count_geometry_features
from equinet.annotations.records import Stage
from equinet.data.datasets.regions import RegionDataset
from equinet.data.feature_cache import CachedFeatureDataset
from equinet.data.protocols import StageData
from equinet.errors import EquinetError
from equinet.geometry.arrays import FloatArray, compute_nanmean
from equinet.models.encoder import Encoder, get_default_grids
from equinet.models.losses import compute_ordinal_loss
from equinet.models.metrics import MeanItemKappa, MeanSquaredGradeError
from equinet.models.module import DefinitionSource, NetworkModule, StepOutput
from equinet.models.network import Network
from equinet.models.pain.config import RegionSettings
from equinet.models.pain.network import OrdinalHeads, PainNet, compute_expected_grades

_TUNED_DROPOUT = 0.25
_TRANSFERRED_PENALTY_FACTOR = 10.0  # For an item that starts from an earlier model's weights.


class PainModule(NetworkModule):
    """Trains cumulative-link ordinal heads on a region's features and on the head's geometry.

    Further heads predict whether each item is readable. The module logs `error`, the mean squared
    error of the regions' scores, and `kappa`, the quadratic weighted kappa of the rounded scores,
    averaged over the items. See `NetworkModule` for the arguments that are not listed here.

    Args:
        grids: As for `PoseModule`.
        folds: The number of cross-validation folds of animals. Each fold has a set of heads that
            is validated on it and trained on the others, and the sets predict as an ensemble. More
            than one fold needs a frozen backbone, because all the heads share it.
        top_weight: The loss weight of an example of the highest grade; the others have 1.
        penalty: The strength of the L2-SP penalty, which pulls the heads towards their initial
            weights.
        scheme, scale: The landmark scheme and the pain scale; by default, those of the data.

    Attributes:
        usual: (features,) the mean geometry of the training heads, which replaces missing values.
        anchor: The initial weights of all the heads, flattened.
        stiffness: (items,) the factor of the penalty for each item.
        source_indices: Maps each item that `transfer_weights` copied to its index in the source.
    """

    name = "pain"
    stage = Stage.PAIN
    monitor = "val_error"
    network: PainNet
    usual: Tensor
    anchor: Tensor
    stiffness: Tensor

    def __init__(
        self,
        backbone: str = RegionSettings.backbone,
        pretrained: bool = True,
        size: int = RegionSettings.size,
        tune: bool = RegionSettings.tune,
        lr: float = RegionSettings.lr,
        backbone_lr: float = RegionSettings.backbone_lr,
        weight_decay: float = 0.0,
        grids: list[int] | None = None,
        folds: int = 1,
        top_weight: float = 2.0,
        penalty: float = RegionSettings.penalty,
        scheme: DefinitionSource = None,
        scale: DefinitionSource = None,
    ) -> None:
        super().__init__()
        self.save_hyperparameters()
        self.folds = folds
        self.source_indices: dict[int, int] = {}
        self._excluded_items: Collection[str] = ()
        self.initialize_network()
        self._require_frozen_backbone_for_folds()

    def build_network(self) -> PainNet:
        """Return a new network, and register the buffers whose shapes depend on it."""
        hparams, scale = self.hparams, self.scale
        geometry_size = count_geometry_features(self.scheme)
        network = PainNet(
            hparams.backbone,
            hparams.size,
            grids=hparams.grids or get_default_grids(hparams.backbone, hparams.tune, [4, 2]),
            geometry=geometry_size,
            folds=self.folds,
            items=len(scale.items),
            top_grade=scale.max_grade,
            readable=True,
            pretrained=hparams.pretrained,
        )
        self.register_buffer("usual", torch.zeros(geometry_size))
        self.register_buffer("anchor", _flatten_head_weights(network).detach())
        self.register_buffer("stiffness", torch.ones(len(scale.items)), persistent=False)
        return network

    def create_metrics(self, sync_on_compute: bool) -> dict[str, Metric]:
        return {
            "error": MeanSquaredGradeError(sync_on_compute),
            "kappa": MeanItemKappa(self.scale.max_grade, sync_on_compute),
        }

    def get_encoder(self) -> Encoder:
        return self.network.encoder

    def configure_for_data(self, data: StageData, adopt_definitions: bool) -> None:
        """Before training, also record the mean geometry and the heads' initial weights."""
        super().configure_for_data(data, adopt_definitions)
        if not adopt_definitions:
            return
        if not self.source_indices:  # Transferred heads keep the source's mean.
            self._fit_mean_geometry(data)
        self.anchor.copy_(_flatten_head_weights(self.network).detach())

    def _fit_mean_geometry(self, data: StageData) -> None:
        heads = (AlignedHead.from_head(r.head, data.labels.scheme) for r in data.records())
        if geometry := [compute_geometry_features(head) for head in heads if head]:
            self.usual.copy_(torch.from_numpy(compute_nanmean(np.stack(geometry))).nan_to_num())

    def on_train_epoch_start(self) -> None:
        """Refuse to train any weights on the animals that validate them."""
        self._require_frozen_backbone_for_folds()  # A callback may have unfrozen it.
        dataset = self._get_train_dataset()
        if isinstance(dataset, CachedFeatureDataset | Subset):
            dataset = dataset.dataset
        if isinstance(dataset, RegionDataset) and dataset.fold_count != self.folds:
            raise EquinetError(
                f"PainModule has folds={self.folds}, but its data has folds={dataset.fold_count}, "
                "so it would be validated on animals that it was trained on. Set the same `folds` "
                "on the DataModule."
            )

    def _get_train_dataset(self) -> Any:
        return self.trainer.train_dataloader.dataset  # type: ignore[union-attr]

    def _require_frozen_backbone_for_folds(self) -> None:
        is_tuned = any(weight.requires_grad for weight in self.network.encoder.parameters())
        if is_tuned and self.folds > 1:
            raise EquinetError(
                f"folds={self.folds} needs a frozen backbone: all folds share it, so tuning would "
                "train it on every fold's validation animals. Set folds=1 or tune=False."
            )

    def forward(self, images: Tensor, geometry: Tensor | None = None) -> Tensor:
        """Return (regions, items) expected grades; only those of a region's own part are valid.

        Args:
            images: Region crops, as for `preprocess_images`.
            geometry: (regions, features) of each region's head; by default, the training mean.
        """
        if geometry is None:
            geometry = self.usual.expand(len(images), -1)
        pixels = self.preprocess_images(images)
        scores: Tensor = self.network(pixels, self._impute_geometry(geometry))[0]
        return scores

    def _impute_geometry(self, geometry: Tensor) -> Tensor:
        return torch.where(geometry.isnan(), self.usual, geometry)

    def run_step(self, batch: Any) -> StepOutput:
        loss, outputs, grades = self._compute_loss_and_outputs(batch)
        return StepOutput(loss, outputs[:, : grades.shape[1]], grades)

    def predict_step(self, batch: Any) -> Tensor:
        """Return the network's two outputs concatenated, from the heads that held a region out."""
        return self._compute_loss_and_outputs(batch).predictions

    def _compute_loss_and_outputs(self, batch: Any) -> StepOutput:
        """Run a step whose predictions are the expected grades, then the readability outputs."""
        features, examples = self.extract_features(batch)
        assert self.network.readable is not None
        dropout = _TUNED_DROPOUT if self.hparams.tune else 0.0
        geometry = self._impute_geometry(examples.geometry)
        grade_logits = self.network.head(features, geometry, dropout=dropout).float()
        readability_logits = self.network.readable(features, dropout=dropout).float()

        training_weights, held_out_weights = self._compute_fold_weights(examples.fold_index)
        fold_weights = training_weights if self.training else held_out_weights
        is_max_grade = examples.grades == grade_logits.shape[-1]
        grade_weights = torch.where(is_max_grade, self.hparams.top_weight, 1.0)[:, None]
        loss = compute_ordinal_loss(grade_logits, examples.grades, fold_weights * grade_weights)
        loss += compute_ordinal_loss(readability_logits, examples.readability, fold_weights)
        if self.training:
            block_count = grade_logits.shape[1]
            l2_sp = self._compute_l2_sp() / self.folds / block_count
            # Like a prior, the penalty weakens as the training set grows.
            loss += self.hparams.penalty * l2_sp / len(self._get_train_dataset())

        fold_outputs = torch.cat(
            [compute_expected_grades(grade_logits), compute_expected_grades(readability_logits)],
            dim=-1,
        )
        return StepOutput(loss, (fold_outputs * held_out_weights).sum(dim=1), examples.grades)

    def _compute_fold_weights(self, fold_indices: Tensor) -> tuple[Tensor, Tensor]:
        """Return the (regions, folds, 1) weights of each set of heads in training and evaluation.

        A region trains every set but that of its fold, which evaluates it. A region in no fold has
        a negative index: all the sets train on it, or evaluate it together.
        """
        fold_indices = fold_indices[:, None]
        in_fold = (fold_indices == torch.arange(self.folds, device=self.device)).float()
        training_weights = (1 - in_fold) / self.folds
        held_out_weights = torch.where(fold_indices < 0, 1 / self.folds, in_fold)
        return training_weights[..., None], held_out_weights[..., None]

    def _compute_l2_sp(self) -> Tensor:
        """Return the squared distance of the heads from `anchor`, weighted by `stiffness`."""
        squared_changes = (_flatten_head_weights(self.network) - self.anchor).square()
        grade_weight_count = sum(weight.numel() for weight in self.network.head.weights)
        item_changes = squared_changes[:grade_weight_count].view(-1, len(self.stiffness)).sum(dim=0)
        grade_term = (item_changes * self.stiffness).sum()
        readability_term = self.stiffness.max() * squared_changes[grade_weight_count:].sum()
        return grade_term + readability_term

    def prepare_transfer(
        self, mean_geometry: FloatArray | None, excluded_items: Collection[str]
    ) -> None:
        """Set what `transfer_weights` needs from the earlier scorer besides its network.

        Args:
            mean_geometry: (features,) its training mean; None if it has another scheme.
            excluded_items: Items that start from scratch although it has them.
        """
        self._excluded_items = excluded_items
        if mean_geometry is not None:
            self.usual.copy_(self.usual.new_tensor(mean_geometry))

    def transfer_weights(self, source: Network, scheme: Scheme, scale: Scale) -> set[str]:
        """Initialize each item from the source's item of the same name and part.

        The scales and fold counts may differ. `source_indices` records the matches. A new item
        takes only its readability head, from another item of its part.
        """
        assert isinstance(source, PainNet)
        copied_names = self._load_compatible_weights(source, skipped_modules=("head", "readable"))
        network, target_scale = self.network, self.scale
        item_matches, part_matches = _match_items(target_scale, scale)

        grade_sources = {
            index: source_index
            for index, source_index in item_matches.items()
            if target_scale.item_names[index] not in self._excluded_items
        }
        has_same_geometry = scheme.point_names == self.scheme.point_names
        if has_same_geometry and _have_same_layout(network.head, source.head):
            self._copy_head_outputs(network.head, source.head, grade_sources)
            self.source_indices = grade_sources
            self.stiffness[list(grade_sources)] = _TRANSFERRED_PENALTY_FACTOR
            copied_names |= {f"head.{name}" for name in network.head.state_dict()}

        assert network.readable is not None
        if source.readable is not None and _have_same_layout(network.readable, source.readable):
            degradation_matches = {  # These outputs follow those of the items.
                len(target_scale.items) + offset: len(scale.items) + offset
                for offset in range(len(DegradationType))
            }
            readability_sources = part_matches | item_matches | degradation_matches
            self._copy_head_outputs(network.readable, source.readable, readability_sources)
            copied_names |= {f"readable.{name}" for name in source.readable.state_dict()}
        return copied_names

    def _copy_head_outputs(
        self, target: OrdinalHeads, source: OrdinalHeads, source_indices: Mapping[int, int]
    ) -> None:
        """Copy the feature statistics, and the weights of each output in `source_indices`."""
        target.standardise.load_state_dict(source.standardise.state_dict())
        target.has_frozen_statistics = not self.hparams.tune
        target.train(target.training)  # Applies `has_frozen_statistics`.
        for index, source_index in source_indices.items():
            weight_pairs = zip(
                target.get_output_weights(index),
                source.get_output_weights(source_index),
                strict=True,
            )
            for weight, source_weight in weight_pairs:
                if weight.shape == source_weight.shape:
                    weight.copy_(source_weight)
                else:  # The fold counts differ, so each fold starts from the mean.
                    weight.copy_(source_weight.mean(dim=1, keepdim=True))

    def interpolate_weights(self, trained_fraction: float) -> None:
        """Skip interpolation: L2-SP already regularizes the transferred items more strongly."""

    def copy_with_initial_weights(self) -> PainModule:
        """Return a copy of the module in which the transferred tensors are as before training."""
        module = PainModule(**{**self.hparams, "pretrained": False})
        module.load_state_dict(self.state_dict())
        module.network.load_state_dict(self.initial_weights, strict=False)
        return module


def _match_items(target: Scale, source: Scale) -> tuple[dict[int, int], dict[int, int]]:
    """Map item indices of `target` to those of `source`.

    Returns:
        The matches by name and part, and the matches to the last item of the same part.
    """
    item_matches, part_matches = {}, {}
    for index, item in enumerate(target.items):
        for source_index, source_item in enumerate(source.items):
            if item.part == source_item.part:
                part_matches[index] = source_index
                if item.name == source_item.name:
                    item_matches[index] = source_index
    return item_matches, part_matches


def _have_same_layout(heads: OrdinalHeads, other_heads: OrdinalHeads) -> bool:
    """Return whether both have the same feature blocks and the same number of grades."""
    return (
        heads.block_sizes == other_heads.block_sizes
        and heads.thresholds.shape[-1] == other_heads.thresholds.shape[-1]
    )


def _flatten_head_weights(network: PainNet) -> Tensor:
    """Return the weights of the grade heads and then of the readability heads, as one vector."""
    all_heads = (module for module in network.modules() if isinstance(module, OrdinalHeads))
    return torch.cat([weight.flatten() for heads in all_heads for weight in heads.weights])
