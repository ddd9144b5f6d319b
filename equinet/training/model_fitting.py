"""Fitting a model's stages in order, and writing its manifest."""

import logging
import shutil
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from equinet.anatomy.regions import AlignedHead
from equinet.annotations.records import (
    LabelSet,
    Record,
    Split,
    Stage,
    ValidationIssue,
    partition_by_group,
    raise_for_issues,
)
from equinet.data.target import Target
from equinet.datamodule import EquineDataModule
from equinet.io.files import write_atomically
from equinet.models.trainer_factory import TrainerFactory
from equinet.pipeline.auto_labelling import fill_missing_boxes, fill_pose_and_landmarks
from equinet.pipeline.model import InferenceModel
from equinet.stage import Method, Scorer
from equinet.storage.history import RunSummary, describe_changes
from equinet.storage.model_directory import STARTER, ModelDirectory
from equinet.storage.provenance import Provenance
from equinet.storage.target_calibration import TARGET_DIRECTORY_NAME
from equinet.training.cluster import DistributedContext
from equinet.training.plan import can_reuse_stage, is_sparsely_labelled
from equinet.training.stage_fitter import StageFitter
from equinet.training.target import fit_target

log = logging.getLogger(__name__)

# The landmarks come before the pose, which may be classified from them.
_STAGE_ORDER = (Stage.DETECTOR, Stage.LANDMARKS, Stage.POSE, Stage.PAIN)
# The detector of --init is compared with the new one under the new landmark network's check.
_STAGE_ORDER_WITH_INIT = (Stage.LANDMARKS, Stage.DETECTOR, Stage.POSE, Stage.PAIN)
_MIN_TRAINING_RECORD_COUNT = 2


class FittedModel(NamedTuple):
    """A written model, and the records without a box whose head it could not find."""

    directory: ModelDirectory
    excluded_records: list[ValidationIssue]


def fit_model(
    directory: ModelDirectory,
    methods: Mapping[Stage, Method],
    data: EquineDataModule,
    trainers: TrainerFactory,
    context: DistributedContext,
    *,
    init: ModelDirectory | None,
    labeller_provenance: Provenance,
    target: Target | None = None,
    description: str = "",
) -> FittedModel:
    """Write a model. A stage whose directory exists is skipped, which resumes an interrupted fit.

    Args:
        directory: From `prepare_output_model`.
        methods: The unfitted methods. Other stages are copied from `init`, or from the starter.
        labeller_provenance: The result of `compute_label_provenance`.
        target: A column to learn from the whole face, if any.
        description: The run's paragraph in the model's history.
    """
    model = InferenceModel(directory, trainers.runtime)
    base = InferenceModel(init or ModelDirectory.from_path(STARTER), "cpu")
    labels = replace(data.labels.convert_to_scale(directory.scale), scheme=directory.scheme)
    source_records = [record for record in labels.records if record.split is not Split.TEST]
    fitter = StageFitter(
        model,
        base,
        list(methods),
        bool(init),
        trainers,
        context,
        source_records,
        labeller_provenance,
    )
    records, excluded_records = _fit_stages(fitter, methods, data, labels)
    if not context.is_global_zero:
        return FittedModel(directory, excluded_records)

    if not directory.has_stage(TARGET_DIRECTORY_NAME):
        if target:
            fit_target(target, records, model, base, trainers.runtime)
        else:
            _copy_target(base.model_directory, directory)
    is_built_on_base = init or target or len(methods) < len(Stage)
    history = base.model_directory.read_history() if is_built_on_base else []
    history.append(_summarize_run(directory, source_records, description))
    replace(directory, min_confidence=model.min_confidence).write_manifest(history)
    return FittedModel(ModelDirectory.from_path(directory.path), excluded_records)


def _fit_stages(
    fitter: StageFitter, methods: Mapping[Stage, Method], data: EquineDataModule, labels: LabelSet
) -> tuple[list[Record], list[ValidationIssue]]:
    """Write the four stages. Returns the records with their boxes, and those that have none."""
    model, run_on_rank_zero = fitter.model, fitter.distributed_context.run_on_rank_zero
    order = _STAGE_ORDER_WITH_INIT if fitter.has_init_model else _STAGE_ORDER
    last_search_stage = order[1]  # Finding heads takes both the detector and the landmarks.
    # A pose classifier in training needs the boxes. A copied one can help to locate the heads.
    box_filling_stage = last_search_stage if Stage.POSE in methods else Stage.POSE
    records, excluded_records = list(fitter.records), list[ValidationIssue]()
    for stage in order:
        if run_on_rank_zero(model.model_directory.has_stage, stage):
            log.info("%s: already done", stage)
        elif method := methods.get(stage):
            stage_records = run_on_rank_zero(_select_records, method, records, model, fitter.base)
            _require_training_records(stage, stage_records, excluded_records)
            fitter.fit_stage(method, data, replace(labels, records=tuple(stage_records)))
        else:
            _copy_base_stage(fitter, stage, labels)
        if stage is last_search_stage:
            model.min_confidence = run_on_rank_zero(fitter.choose_threshold)
        if stage is box_filling_stage:
            labelled_records = _filter_labelled(records, methods.keys() - {Stage.DETECTOR})
            predict_landmarks = stage is Stage.POSE
            records, excluded_records = run_on_rank_zero(
                fill_missing_boxes, labelled_records, model, predict_landmarks
            )
    return records, excluded_records


def _filter_labelled(records: Sequence[Record], stages: Collection[Stage]) -> list[Record]:
    """Return the records that have a target, or a label for any of `stages`."""
    return [
        record
        for record in records
        if record.target is not None or any(map(record.has_labels_for, stages))
    ]


def _select_records(
    method: Method, records: list[Record], model: InferenceModel, base: InferenceModel
) -> list[Record]:
    """Return the records that `method` is fitted on, with the outputs of the stages before it."""
    labelled_records = [record for record in records if record.has_labels_for(method.stage)]
    if method.stage is Stage.POSE:
        landmarked_records = [
            record for record in records if record.has_labels_for(Stage.LANDMARKS)
        ]
        if is_sparsely_labelled(len(labelled_records), len(landmarked_records)):
            # The earlier pose classifier cannot be reused, so its predictions become the labels.
            return fill_pose_and_landmarks(landmarked_records, base, keep_labelled=True)
    if method.uses_background_images:
        return labelled_records + [record for record in records if record.is_background]
    if not isinstance(method, Scorer):
        return labelled_records
    located_records = fill_pose_and_landmarks(labelled_records, model, method.labelled_landmarks)
    scheme = model.model_directory.scheme
    aligned_records = [
        record for record in located_records if AlignedHead.from_head(record.head, scheme)
    ]
    if unaligned_count := len(located_records) - len(aligned_records):
        log.warning(
            "%d rows have no eye and nostril, and are left out of the scorer", unaligned_count
        )
    return aligned_records


def _require_training_records(
    stage: Stage, records: Sequence[Record], excluded_records: Sequence[ValidationIssue]
) -> None:
    if sum(record.split is Split.TRAIN for record in records) < _MIN_TRAINING_RECORD_COUNT:
        issue = ValidationIssue("the data", "", f"too few photos are left to train {stage}")
        raise_for_issues([*excluded_records, issue])


def _copy_base_stage(fitter: StageFitter, stage: Stage, labels: LabelSet) -> None:
    base = fitter.base.model_directory
    if not can_reuse_stage(base, stage, labels.scheme.point_names):
        log.warning("no scorer fits scheme %s, so this model gives no grades", labels.scheme.name)
        return
    message = f"{stage}: taken from {base.path if fitter.has_init_model else 'the starter'}"
    if label_count := sum(record.has_labels_for(stage) for record in labels.records):
        message += f"; to train it on its {label_count} rows, name it in --stages"
    log.info("%s", message)
    fitter.distributed_context.run_on_rank_zero(fitter.copy_stage, stage)


def _copy_target(base: ModelDirectory, model: ModelDirectory) -> None:
    """Copy the target classifier of `base`, if it has one that fits the scheme of `model`."""
    if base.target_calibration and base.scheme == model.scheme:
        source_path = base.path / TARGET_DIRECTORY_NAME
        with write_atomically(model.path / TARGET_DIRECTORY_NAME) as temporary_path:
            shutil.copytree(
                source_path, temporary_path, ignore=shutil.ignore_patterns("changes.json")
            )


def _summarize_run(
    model: ModelDirectory, records: Sequence[Record], description: str
) -> RunSummary:
    head_records = [record for record in records if not record.is_background]
    provenance = Provenance.from_records(head_records)
    return RunSummary(
        image_count=len(provenance.fingerprints),
        animal_count=len(partition_by_group(head_records)),
        species=sorted(provenance.species),
        description=description.strip(),
        change_descriptions=describe_changes(model.read_changes()),
    )
