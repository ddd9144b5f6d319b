"""The one DataModule, which serves both families in training and in evaluation."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self, Unpack

import numpy as np
from pytorch_lightning import LightningDataModule, LightningModule
from torch.utils.data import DataLoader

from equinet.anatomy.scale import Scale
from equinet.annotations.records import LabelSet, Record, Split, Stage
from equinet.data.datasets.base import HeadDataset
from equinet.data.datasets.heads import LandmarkDataset, PoseDataset
from equinet.data.datasets.regions import RegionDataset
from equinet.data.datasets.scenes import SceneDataset
from equinet.data.deduplication import find_duplicates
from equinet.data.feature_cache import CachedFeatureDataset
from equinet.data.feature_extraction import cache_features
from equinet.data.image_cache import MAX_HEAD_SIZE_PX, load_head_crop
from equinet.data.label_loading import load_labels
from equinet.data.loaders import LoaderFactory
from equinet.data.protocols import FeatureEncoder, ImageConsumer, LoaderOptions
from equinet.data.sampling import EpochSampler
from equinet.data.splits import AllowedSplits, assign_folds, assign_splits
from equinet.errors import EquinetError
from equinet.geometry.arrays import FloatArray
from equinet.io.image import HeadCrop
from equinet.pipeline.model import InferenceModel
from equinet.pipeline.stage_inputs import fill_stage_inputs
from equinet.storage.model_directory import STARTER, ModelDirectory
from equinet.storage.split_inheritance import inherit_splits
from equinet.transforms.donkify import donkify_head_crop

log = logging.getLogger(__name__)

_DEFAULT_IMAGE_SIZE = 224
_IMAGE_MEMORY_BYTES = 700_000_000
_CACHED_VAL_BATCH_SIZE = 512  # A smaller batch of features takes less time than Lightning's step.
_CACHED_POSE_STRENGTH = 0.35  # A few cached copies generalize better with weaker augmentation.


@dataclass(eq=False)
class EquineDataModule(LightningDataModule):
    """Reads and validates sheets, splits them by animal, and serves one stage's examples.

    Args:
        path: A sheet or a directory with labels.csv, or a list of them.
        stage: `detector`, `pose`, `landmarks` or `pain`.
        species: Use only the records of this species.
        scale: Grade on this scale, taking its items from the columns of the same name.
        target: `COLUMN=VALUE`, by which cross-validation folds are stratified too.
        test, val: Fractions of the animals that are held out, where the sheet states no split.
        split_seed: Selects those animals.
        one_photo_per_animal: Accept records without an `animal_id` as different animals.
        model: Predicts the boxes, poses and landmarks that the stage needs and the sheet lacks.
        inherit_splits: Whether animals that `model` was trained or tested on keep their split. By
            default they do, unless `model` is the starter.
        batch_size: Examples per batch, on each rank.
        size: Side of each image in pixels; by default, that of the module in the Trainer.
        folds: The pain module's number of animal folds; by default, that of the one in the Trainer.
        strength: Scales the random shift, rotation, zoom and stretch of training crops, and the
            scorer's landmark noise. 0 disables all augmentation.
        donkify: Fraction of training horses that are warped to a donkey's proportions.
        min_examples: An epoch repeats a small dataset until it has about this many examples.
        copies: If above 0, the module's frozen backbone runs once on this many augmented copies of
            each example, and batches hold the features.
        workers: Loader processes of each rank. By default none on a CPU; with a GPU, the rank's
            share of the cores minus one, and at most 12.
        seed: Seeds the augmentation and the order of examples.
        empty_is_unreadable: Whether an item without a grade is a label that it is unreadable.
        proposals: (boxes, 4) false detections per background record, as hard negatives for the
            landmark network.
    """

    path: str | Path | Sequence[str | Path]
    _: KW_ONLY
    stage: str = Stage.PAIN
    species: str | None = None
    scale: str | None = None
    target: str | None = None
    test: float = 0.2
    val: float = 0.15
    split_seed: int = 0
    one_photo_per_animal: bool = False
    model: str | Path = STARTER
    inherit_splits: bool | None = None
    batch_size: int = 16
    size: int | None = None
    folds: int | None = None
    strength: float = 1.0
    donkify: float = 0.0
    min_examples: int = 0
    copies: int = 0
    workers: int | None = None
    seed: int = 0
    empty_is_unreadable: bool = False
    proposals: Mapping[Record, FloatArray] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        super().__init__()
        if self.stage not in tuple(Stage):
            raise EquinetError(f"stage is {self.stage!r}, and must be one of {', '.join(Stage)}")
        self._reset_loader_state()

    @cached_property
    def source_labels(self) -> LabelSet:
        """All records as the sheets state them. Evaluation selects its rows from these."""
        paths = [self.path] if isinstance(self.path, str | Path) else self.path
        return load_labels(
            [Path(path) for path in paths],
            self._model_directory.scheme,
            self._model_directory.scale,
            scale=Scale.load(self.scale) if self.scale else None,
            target=self.target,
            one_photo_per_animal=self.one_photo_per_animal,
        )

    @cached_property
    def allowed_splits(self) -> AllowedSplits:
        """The splits to which `inherit_splits` restricts the animals that `model` has used."""
        is_inherited = self.model != STARTER if self.inherit_splits is None else self.inherit_splits
        return inherit_splits(self._model_directory, self.source_labels) if is_inherited else {}

    @cached_property
    def labels(self) -> LabelSet:
        """The records of `species`, each with its split and with the inputs that `stage` needs."""
        if duplicates := find_duplicates(self.source_labels.records):
            log.warning(
                "%d photos occur more than once, and stay on one side of every split; "
                "`equinet check` lists them",
                len(duplicates),
            )
        # Splitting before filtering gives runs on one species and on both the same test animals.
        labels = assign_splits(
            self.source_labels, self.val, self.test, self.split_seed, self.allowed_splits
        ).filter_by_species(self.species)
        if self.stage == Stage.DETECTOR:
            return labels
        return fill_stage_inputs(labels, Stage(self.stage), InferenceModel(self._model_directory))

    @cached_property
    def auto_labeller(self) -> InferenceModel:
        """The stages whose outputs this stage is trained on; by default, those of `model`."""
        return InferenceModel(self._model_directory)

    def setup(self, stage: str | None = None) -> None:
        """Read, validate and split the sheets, unless that is done. `stage` is Lightning's."""
        self._reset_loader_state()
        _ = self.labels

    def replace_labels(self, labels: LabelSet) -> Self:
        """Return a copy that serves `labels`, whose records have splits, in place of the sheets."""
        data = self._copy_unattached()
        data.labels = labels
        return data

    def replace_stage(self, stage: Stage, labels: LabelSet, auto_labeller: InferenceModel) -> Self:
        """As `replace_labels`, for a `stage` that is trained on the outputs of `auto_labeller`."""
        data = self.replace_labels(labels)
        data.stage, data.auto_labeller = stage, auto_labeller
        return data

    def replace_options(self, **options: Unpack[LoaderOptions]) -> Self:
        """Return a copy that serves the same records in batches with these options."""
        data = self.replace_labels(self.labels)
        vars(data).update(options)
        return data

    def records(self, split: Split | None = None) -> list[Record]:
        """Return the records with the stage's labels: of `split`, or of training and validation."""
        splits = (split,) if split else (Split.TRAIN, Split.VAL)
        return [
            record
            for record in self.labels.records
            if record.split in splits and record.has_labels_for(Stage(self.stage))
        ]

    def get_background_records(self, split: Split) -> list[Record]:
        """Return the records of `split` that show no equine."""
        return [
            record
            for record in self.labels.records
            if record.is_background and record.split is split
        ]

    def sample_donkified_crops(self, record: Record, probability: float) -> list[HeadCrop]:
        """Return a horse's head warped to a donkey's with a seeded `probability`; else nothing."""
        rng = np.random.default_rng([self.seed, int(record.fingerprint, 16), 1])
        if record.species == "donkey" or rng.random() >= probability:
            return []
        head_crop = load_head_crop(record)
        return [donkify_head_crop(head_crop, self.labels.scheme, rng, MAX_HEAD_SIZE_PX)]

    def build_dataset(self, split: Split) -> HeadDataset:
        """Return the image examples of `split`. Only those for training are augmented."""
        create_dataset, records = self._select_dataset(split)
        strength = self.strength if split is Split.TRAIN else 0.0
        if self.copies and self.stage == Stage.POSE:
            strength *= _CACHED_POSE_STRENGTH
        # Workers decode while the network runs, and each would hold its own copy of the images.
        has_single_reader = not self.copies and not self.loaders.worker_count
        memory_bytes = _IMAGE_MEMORY_BYTES if has_single_reader else 0
        scheme, size = self.labels.scheme, self._get_image_size()
        return create_dataset(
            records, scheme, size, self.seed, strength, self.donkify, memory_bytes
        )

    @property
    def loaders(self) -> LoaderFactory:
        """Creates loaders for the attached Trainer's device."""
        return LoaderFactory.from_trainer(self.trainer, self.workers)

    def train_dataloader(self) -> DataLoader[Any]:
        dataset = self._get_examples(Split.TRAIN)
        if len(dataset) < 2:
            raise EquinetError(f"the training rows hold too few examples for stage {self.stage}")
        world_size = self.trainer.world_size if self.trainer else 1
        rank = self.trainer.global_rank if self.trainer else 0
        # Batch normalization needs two examples in each batch of each rank.
        min_repeat_count = math.ceil(2 * world_size / len(dataset))
        repeat_count = max(round(self.min_examples / len(dataset)), min_repeat_count)
        indices = range(repeat_count * len(dataset))
        sampler = EpochSampler(indices, world_size, rank, seed=self.seed)  # type: ignore[arg-type]
        sampler.set_epoch(self._first_epoch)
        return self.loaders.create_loader(dataset, min(self.batch_size, len(sampler)), sampler)

    def val_dataloader(self) -> DataLoader[Any]:
        batch_size = max(self.batch_size, _CACHED_VAL_BATCH_SIZE if self.copies else 1)
        return self.loaders.create_loader(self._get_examples(Split.VAL), batch_size)

    def test_dataloader(self) -> DataLoader[Any]:
        return self.loaders.create_loader(self.build_dataset(Split.TEST), self.batch_size)

    def predict_dataloader(self) -> DataLoader[Any]:
        return self.test_dataloader()

    def state_dict(self) -> dict[str, int]:
        # On resuming, workers start loading before Lightning tells the sampler the epoch.
        return {"next_epoch": self.trainer.current_epoch + 1 if self.trainer else 0}

    def load_state_dict(self, state_dict: dict[str, int]) -> None:
        self._first_epoch = state_dict["next_epoch"]

    @cached_property
    def _model_directory(self) -> ModelDirectory:
        return ModelDirectory.from_path(self.model)

    @property
    def _attached_module(self) -> LightningModule | None:
        return self.trainer.lightning_module if self.trainer else None

    def _reset_loader_state(self) -> None:
        self._first_epoch = 0
        self._cached_features: dict[Split, CachedFeatureDataset] = {}

    def _copy_unattached(self) -> Self:
        data = copy(self)
        data.trainer = None
        data._reset_loader_state()
        return data

    def _get_image_size(self) -> int:
        module = self._attached_module
        return self.size or (
            module.size if isinstance(module, ImageConsumer) else _DEFAULT_IMAGE_SIZE
        )

    def _get_fold_count(self) -> int:
        module = self._attached_module
        return self.folds or (module.folds if isinstance(module, FeatureEncoder) else 1)

    def _select_dataset(self, split: Split) -> tuple[Callable[..., HeadDataset], list[Record]]:
        """Return the stage's dataset class, with its own arguments bound, and its records."""
        records = self.records(split)
        if self.stage == Stage.DETECTOR:
            return SceneDataset, records
        if self.stage == Stage.POSE:
            return PoseDataset, records
        if self.stage == Stage.LANDMARKS:
            records += self.get_background_records(split)
            return partial(LandmarkDataset, proposals=self.proposals), records
        fold_count, fold_by_record = self._get_fold_count(), dict[Record, int]()
        if fold_count > 1 and split is not Split.TEST:
            # Each fold's heads train on the other folds' animals, and validate on its own.
            records = self.records()
            fold_indices = assign_folds(records, fold_count, self.seed)
            fold_by_record.update(zip(records, fold_indices, strict=True))
        create_dataset = partial(
            RegionDataset,
            scale=self.labels.scale,
            fold_by_record=fold_by_record,
            fold_count=fold_count,
            empty_is_unreadable=self.empty_is_unreadable,
        )
        return create_dataset, records

    def _get_examples(self, split: Split) -> HeadDataset | CachedFeatureDataset:
        """Return the images of `split`, or with `copies` their features, computed once."""
        if not self.copies:
            return self.build_dataset(split)
        if split not in self._cached_features:
            encoder = self._attached_module
            if not isinstance(encoder, FeatureEncoder):
                raise EquinetError(
                    f"copies={self.copies} needs a PoseModule or PainModule in the Trainer: pass "
                    "the DataModule itself to `Trainer.fit`"
                )
            copy_count = self.copies if split is Split.TRAIN else 1
            self._cached_features[split] = cache_features(
                self.build_dataset(split), copy_count, encoder, self.loaders, self.stage
            )
        return self._cached_features[split]
