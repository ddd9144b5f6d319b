"""Fitting one stage, comparing it with that of --init, and writing the one that is selected."""

import logging
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from pytorch_lightning import seed_everything

from equinet.annotations.records import LabelSet, Record, Split, Stage
from equinet.data.image_cache import load_head_crop
from equinet.datamodule import EquineDataModule
from equinet.evaluation.min_head_size import calibrate_min_head_sizes
from equinet.geometry.arrays import FloatArray
from equinet.io.files import write_atomically
from equinet.io.image import HeadCrop, ImagePyramid
from equinet.models.trainer_factory import TrainerFactory
from equinet.pipeline.auto_labelling import fill_pose_and_landmarks
from equinet.pipeline.grading import Grader
from equinet.pipeline.model import InferenceModel
from equinet.stage import MIN_VALIDATION_ROWS, Detector, Landmarker, Method, PoseClassifier, Scorer
from equinet.storage.history import RETAINED_EFFECTS, TrainingChange, TrainingEffect
from equinet.storage.model_directory import write_calibrations, write_changes, write_provenance
from equinet.storage.provenance import Provenance
from equinet.training.cluster import DistributedContext
from equinet.training.detection_threshold import choose_threshold
from equinet.training.item_calibration import calibrate_scorer, get_held_out_scores
from equinet.training.label_provenance import compute_label_provenance
from equinet.training.model_selection import compare_stages, compute_validation_scores
from equinet.training.scorer_comparison import compare_scorers

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StageFitter:
    """Writes the stages of `model`.

    Attributes:
        base: The model of --init, or else the starter.
        trained_stages: Those that the run fits. The others are copied from `base`.
        has_init_model: Whether `base` is an --init, which stages start from and are compared with.
        records: The training and validation records, as the sheets state them.
        labeller_provenance: The result of `compute_label_provenance`.
    """

    model: InferenceModel
    base: InferenceModel
    trained_stages: Collection[Stage]
    has_init_model: bool
    trainers: TrainerFactory
    distributed_context: DistributedContext
    records: Sequence[Record]
    labeller_provenance: Provenance

    def fit_stage(self, method: Method, data: EquineDataModule, labels: LabelSet) -> None:
        """Fit `method` on `labels`, and write its stage. `data` supplies the loader options."""
        start_time = time.monotonic()
        data = data.replace_stage(method.stage, labels, self._load_auto_labeller(method.stage))
        self._run_fit(method, data, self.trainers)
        run_on_rank_zero = self.distributed_context.run_on_rank_zero
        if not isinstance(method, Scorer):
            run_on_rank_zero(self._write_better_stage, method, data)
        elif rejection := run_on_rank_zero(self._write_scorer, method, data, None):
            self._refit_on_earlier_backbone(method, data, rejection)
        log.info(
            "%s: fitted on %d rows in %.0f s (%s)",
            method.stage,
            len(labels.records),
            time.monotonic() - start_time,
            method.method_name,
        )

    def copy_stage(self, stage: Stage, changes: Sequence[TrainingChange] = ()) -> None:
        """Write the stage of `base` into `model`."""
        grader = self.base.grader if stage is Stage.PAIN else None
        provenance = self.base.model_directory.read_provenance(stage)
        self._save_stage(self._adapt_earlier_stage(stage), provenance, changes, grader)

    def choose_threshold(self) -> float:
        """Return the detection threshold, once the detector and the landmarks are written."""
        return self._choose_threshold(self.model, self._list_effects(Stage.DETECTOR))

    def _choose_threshold(self, model: InferenceModel, detector_effects: list[str | None]) -> float:
        if not (effects := detector_effects + self._list_effects(Stage.LANDMARKS)):
            return self.base.min_confidence
        is_near_base = all(effect == TrainingEffect.UPDATED_UNTESTED for effect in effects)
        return choose_threshold(model, self.base, self.records, is_near_base)

    def _list_effects(self, stage: Stage) -> list[str | None]:
        """Return nothing if a written stage is that of `base`; [None] if it was not compared."""
        changes = self.model.model_directory.read_changes()
        effect = next((change.effect for change in changes if change.name == stage), None)
        is_new = stage in self.trained_stages and effect not in RETAINED_EFFECTS
        return [effect] if is_new else []

    def _has_init_stage(self, stage: Stage) -> bool:
        return self.has_init_model and self.base.model_directory.has_stage(stage)

    def _load_auto_labeller(self, stage: Stage) -> InferenceModel:
        """Return the model whose outputs `stage` is trained on, with its stages loaded.

        Loading a torch network draws random numbers, so it must happen before the fit is seeded.
        """
        # With --init, the landmarks are fitted before the new detector exists.
        model = self.base if stage is Stage.LANDMARKS and self.has_init_model else self.model
        for input_stage in filter(model.model_directory.has_stage, Stage):
            model.load_stage(input_stage)
        return model

    def _run_fit(self, method: Method, data: EquineDataModule, trainers: TrainerFactory) -> None:
        if not method.is_distributed:
            if not self.distributed_context.is_global_zero:
                return
            trainers = replace(trainers, distributed_arguments={})
        seed_everything(data.seed, verbose=False)
        method.fit(data, trainers, self._load_start(method.stage))

    def _load_start(self, stage: Stage) -> Method | None:
        """Return the stage of --init. Items that it withholds are not worth continuing."""
        if not self._has_init_stage(stage):
            return None
        if stage is not Stage.PAIN:
            return self.base.load_stage(stage)
        calibrations = self.base.model_directory.item_calibrations
        withheld_items = [name for name, item in calibrations.items() if item.withheld_reason]
        return self.base.scorer.exclude_items(withheld_items)

    def _refit_on_earlier_backbone(
        self, scorer: Scorer, data: EquineDataModule, rejection: TrainingChange
    ) -> None:
        log.warning(
            "pain: the validation animals could not show that the new backbone does no harm to "
            "the earlier items, so the heads are trained on the earlier backbone; "
            "--pain.from_init false keeps the new one"
        )
        arguments = self.base.model_directory.read_network_arguments(Stage.PAIN)
        scorer = scorer.replace_backbone(arguments["backbone"], arguments["size"])
        directory = self.trainers.checkpoint_directory
        trainers = replace(self.trainers, checkpoint_directory=directory and directory / "frozen")
        self._run_fit(scorer, data, trainers)
        rejection = replace(rejection, name="the scorer's backbone")
        self.distributed_context.run_on_rank_zero(self._write_scorer, scorer, data, rejection)

    def _write_scorer(
        self, scorer: Scorer, data: EquineDataModule, earlier_rejection: TrainingChange | None
    ) -> TrainingChange | None:
        """Calibrate and write `scorer`, unless it does harm. Returns why it was rejected.

        Args:
            earlier_rejection: Why the first scorer was rejected, if this is the second attempt.
        """
        records = list(data.labels.records)
        grader, changes, is_harmful = calibrate_scorer(
            scorer, records, self.base.model_directory, self._read_inherited_provenance(scorer)
        )
        if is_harmful:
            return TrainingChange(Stage.PAIN, TrainingEffect.RETAINED_NO_GAIN)
        if earlier_rejection:
            changes.insert(0, earlier_rejection)
        elif self._has_init_stage(Stage.PAIN) and not scorer.fit_result.is_continued:
            held_out_scores = get_held_out_scores(scorer, len(records))
            if comparison := compare_scorers(self.base, grader, held_out_scores, records):
                if comparison.rejection and self._can_fall_back(scorer):
                    return comparison.rejection
                changes.insert(0, comparison.change)
        validation_first = sorted(records, key=lambda record: record.split is not Split.VAL)
        head_crops = list(map(load_head_crop, validation_first[: scorer.downscaled_head_count]))
        grader = calibrate_min_head_sizes(
            grader, scorer, head_crops, _list_unchanged_items(scorer, changes)
        )
        self._save_stage(scorer, self._build_provenance(scorer, records), changes, grader)
        return None

    def _write_better_stage(self, method: Method, data: EquineDataModule) -> None:
        """Write a detector, pose classifier or landmarker, or that of --init instead."""
        records = list(data.labels.records)
        changes = []
        if self._is_comparable(method, records):
            changes.append(self._compare_with_init(method, data.records(Split.VAL)))
        if changes and changes[0].effect in RETAINED_EFFECTS:
            self.copy_stage(method.stage, changes)
        else:
            self._save_stage(method, self._build_provenance(method, records), changes)

    def _is_comparable(self, method: Method, records: Sequence[Record]) -> bool:
        """Return whether the stage of --init predicts the same labels, and did not make them."""
        stage = method.stage
        if stage is Stage.LANDMARKS and self.base.model_directory.scheme != method.scheme:
            return False
        return self._has_init_stage(stage) and not self._is_auto_labelled(stage, records)

    def _is_auto_labelled(self, stage: Stage, records: Sequence[Record]) -> bool:
        """Return whether `base` supplied the poses of records whose sheet has none."""
        labelled_locations = {
            record.source_location for record in self.records if record.has_labels_for(stage)
        }
        return stage is Stage.POSE and any(
            record.source_location not in labelled_locations for record in records
        )

    def _compare_with_init(self, method: Method, records: list[Record]) -> TrainingChange:
        """Score the old and the new stage on the validation `records`, as prediction runs them."""
        stage, base = method.stage, self.base
        records = records if len(records) >= MIN_VALIDATION_ROWS else []
        if stage is Stage.LANDMARKS:
            records = fill_pose_and_landmarks(records, base, keep_labelled=True)
        can_reuse = self._can_reuse_earlier_stage(stage)
        predictors: list[Callable[..., Iterable[FloatArray]]]
        if isinstance(method, Detector):
            old_model, new_model = map(self.model.replace_detector, (base.detector, method))
            if records:
                old_model.min_confidence = self._choose_threshold(old_model, [])
                new_model.min_confidence = self._choose_threshold(new_model, [None])
            predictors = [partial(_detect_boxes, model) for model in (old_model, new_model)]
        else:
            old_stage = self._adapt_earlier_stage(stage) if can_reuse else base.load_stage(stage)
            predictors = [
                partial(_predict_on_crops, old_stage, self.model if can_reuse else base),
                partial(_predict_on_crops, method, self.model),
            ]
        old_scores, new_scores = (
            compute_validation_scores(stage, predict, records) for predict in predictors
        )
        return compare_stages(
            stage,
            old_scores,
            new_scores,
            [record.group for record in records],
            method.fit_result.is_continued,
            can_reuse and self._can_fall_back(method),
        )

    def _can_fall_back(self, method: Method) -> bool:
        """Return whether the stage of --init may replace `method`, which the user asked for."""
        is_users_module = self.trainers.get_trained_module(method.stage) is not None
        earlier_stage = self.base.load_stage(method.stage)
        return (
            method.allows_init_fallback and earlier_stage.allows_init_fallback
        ) and not is_users_module

    def _can_reuse_earlier_stage(self, stage: Stage) -> bool:
        """Return whether the new landmarker gives what the earlier stage requires."""
        if not (requirements := self.base.load_stage(stage).requires):
            return True
        new_scheme, old_scheme = self.model.model_directory.scheme, self.base.model_directory.scheme
        has_same_points = new_scheme.point_names == old_scheme.point_names
        return has_same_points and requirements <= self.model.landmarker.provides

    def _adapt_earlier_stage(self, stage: Stage) -> Method:
        """Return the stage of `base` as the new model would run it."""
        method = self.base.load_stage(stage)
        has_new_inputs = method.requires and self._list_effects(Stage.LANDMARKS)
        return method.adapt_to_new_inputs() if has_new_inputs else method

    def _read_inherited_provenance(self, method: Method) -> Provenance:
        if not method.fit_result.is_continued:
            return Provenance()
        return self.base.model_directory.read_provenance(method.stage)

    def _build_provenance(self, method: Method, records: Sequence[Record]) -> Provenance:
        """Return what is behind the stage: its records, its initial weights and its labels."""
        stage = method.stage
        has_horses = any(
            record.species != "donkey" and not record.is_background for record in records
        )
        provenance = replace(
            Provenance.from_records(records),
            donkified_fraction=method.donkified_fraction if has_horses else 0.0,
        )
        provenance |= self._read_inherited_provenance(method)
        provenance |= compute_label_provenance(self.records, stage, self.labeller_provenance)
        if self._is_auto_labelled(stage, records):
            provenance |= self.base.model_directory.read_provenance(stage)
        return provenance

    def _save_stage(
        self,
        method: Method,
        provenance: Provenance,
        changes: Sequence[TrainingChange],
        grader: Grader | None = None,
    ) -> None:
        model_directory = self.model.model_directory
        if method.requires:  # It depends on the landmark network's weights.
            provenance |= model_directory.read_provenance(Stage.LANDMARKS)
        with write_atomically(model_directory.path / method.stage) as temporary_path:
            method.save(temporary_path)
            write_provenance(temporary_path, provenance)
            write_changes(temporary_path, changes)
            if grader:
                calibrations = zip(grader.scale.item_names, grader.item_calibrations, strict=True)
                write_calibrations(temporary_path, dict(calibrations))


def _detect_boxes(model: InferenceModel, images: Sequence[ImagePyramid]) -> list[FloatArray]:
    """Return per image the (heads, 4) boxes that prediction gives."""
    return [
        np.reshape([head.box for head in heads], (-1, 4)) for heads in model.detect_heads(images)
    ]


def _predict_on_crops(
    method: Method, model: InferenceModel, head_crops: Sequence[HeadCrop]
) -> FloatArray:
    """Run a pose classifier or a landmarker, with whatever it requires from `model`."""
    assert isinstance(method, PoseClassifier | Landmarker)
    return method.predict(model.analyze_heads(head_crops) if method.requires else head_crops)


def _list_unchanged_items(scorer: Scorer, changes: Iterable[TrainingChange]) -> list[str]:
    """Return the names of the items that have both the weights and the thresholds of --init."""
    transfer = scorer.fit_result.item_transfer
    if not transfer or transfer.is_backbone_tuned:
        return []
    retained_names = {change.name for change in changes if change.effect in RETAINED_EFFECTS}
    return [name for name in scorer.scale.item_names if name in retained_names]
