"""Which stages a run trains, and in which scheme and scale its model then is."""

from collections.abc import Collection, Mapping
from pathlib import Path

from equinet.annotations.records import LabelSet, Record, Split, Stage
from equinet.data.label_validation import MIN_TRAINING_ROWS
from equinet.errors import EquinetError
from equinet.models.config import MOBILENET, CachedNetworkSettings
from equinet.models.pose.stage import DeepPoseClassifier
from equinet.pipeline.stages import import_method_class
from equinet.stage import Method
from equinet.storage.model_directory import ModelDirectory
from equinet.training.config import Config

_ALWAYS_SUFFICIENT_LABEL_COUNT = 100


def select_methods_to_train(
    config: Config, labels: LabelSet, base: ModelDirectory
) -> dict[Stage, Method]:
    """Return an unfitted method for each stage that the run trains. `base` supplies the others."""
    records = [
        record
        for record in labels.records
        if record.split is Split.TRAIN and not record.is_background
    ]
    methods: dict[Stage, Method] = {
        stage: getattr(config, stage)
        for stage in Stage
        if _should_train_stage(stage, records, config.stages)
    }
    if not methods and not config.target:
        raise EquinetError(
            f"nothing to train: none of [{', '.join(config.stages)}] has {MIN_TRAINING_ROWS} "
            "or more labelled training rows; `equinet check` shows which labels were found"
        )
    for method in methods.values():
        method.check_dependencies()
    if pose_classifier := _select_pose_classifier(methods, labels, base):
        methods[Stage.POSE] = pose_classifier
    return {stage: config.configure_method(method) for stage, method in methods.items()}


def _select_pose_classifier(
    methods: Mapping[Stage, Method], labels: LabelSet, base: ModelDirectory
) -> Method | None:
    """Return a pose classifier to train whose requirements the model's landmarker meets.

    Returns None if the pose is not in `methods` and that of `base` can be copied.
    """
    landmarker = methods.get(Stage.LANDMARKS)
    capabilities = (
        landmarker or import_method_class(base.read_stage_kind(Stage.LANDMARKS))
    ).provides
    classifier = methods.get(Stage.POSE)
    if classifier is None and landmarker:
        base_class = import_method_class(base.read_stage_kind(Stage.POSE))
        has_same_points = labels.scheme.point_names == base.scheme.point_names
        if base_class.requires and not (has_same_points and base_class.requires <= capabilities):
            classifier = base_class()
    if classifier and not classifier.requires <= capabilities:
        return DeepPoseClassifier(network=CachedNetworkSettings(MOBILENET, size=160, copies=8))
    return classifier


def prepare_output_model(
    trained_stages: Collection[Stage], labels: LabelSet, base: ModelDirectory, path: Path
) -> ModelDirectory:
    """Describe the model to be written at `path`. A copied stage keeps its scheme or scale."""
    scheme, scale, label_source = labels.scheme, labels.scale, labels.label_source
    if Stage.LANDMARKS not in trained_stages:
        has_landmarks = any(record.has_labels_for(Stage.LANDMARKS) for record in labels.records)
        if has_landmarks and scheme.point_names != base.scheme.point_names:
            raise EquinetError(
                f"the data's landmarks ({scheme.name}) are not those of {base.path} "
                f"({base.scheme.name}); train the landmarks too"
            )
        scheme = base.scheme
    if Stage.PAIN not in trained_stages and can_reuse_stage(base, Stage.PAIN, scheme.point_names):
        scale, label_source = base.scale, base.label_source
    is_synthetic = labels.is_synthetic or base.is_synthetic
    return ModelDirectory(path, scheme, scale, label_source, is_synthetic)


def can_reuse_stage(base: ModelDirectory, stage: Stage, point_names: tuple[str, ...]) -> bool:
    """Return whether `stage` of `base` can be copied. A scorer needs the same landmarks."""
    has_same_points = base.scheme.point_names == point_names
    return base.has_stage(stage) and (stage is not Stage.PAIN or has_same_points)


def is_sparsely_labelled(label_count: int, record_count: int) -> bool:
    """Return whether the labels are few, and on less than half of the records."""
    return label_count < min(record_count / 2, _ALWAYS_SUFFICIENT_LABEL_COUNT)


def _should_train_stage(
    stage: Stage, records: list[Record], requested_stages: Collection[str]
) -> bool:
    label_count = sum(record.has_labels_for(stage) for record in records)
    if stage not in requested_stages or label_count < MIN_TRAINING_ROWS:
        return False
    is_explicitly_requested = len(requested_stages) < len(Stage)
    if is_explicitly_requested or stage not in (Stage.DETECTOR, Stage.POSE):
        return True
    # A few boxes, added to tell heads apart, must not replace a detector that works.
    return not is_sparsely_labelled(label_count, len(records))
