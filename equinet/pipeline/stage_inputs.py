"""Completing a stage's records with the inputs that their sheet lacks."""

from dataclasses import replace

from equinet.annotations.records import LabelSet, Stage
from equinet.pipeline.auto_labelling import (
    fill_missing_boxes,
    fill_pose_and_landmarks,
    report_excluded_records,
)
from equinet.pipeline.model import InferenceModel


def fill_stage_inputs(labels: LabelSet, stage: Stage, model: InferenceModel) -> LabelSet:
    """Return the records that have `stage`'s labels, with its missing inputs predicted by `model`.

    Every stage after the detector needs boxes. The scorer also needs poses and landmarks, which
    `model` can give only in its own scheme. Records whose head is not found are logged and dropped.
    """
    records = [
        record for record in labels.records if record.is_background or record.has_labels_for(stage)
    ]
    has_same_points = labels.scheme.point_names == model.model_directory.scheme.point_names
    predict_landmarks = stage is Stage.PAIN and has_same_points
    records, issues = fill_missing_boxes(records, model, predict_landmarks)
    report_excluded_records(issues)
    if predict_landmarks:
        head_records = [record for record in records if not record.is_background]
        records = fill_pose_and_landmarks(head_records, model, keep_labelled=True)
    return replace(labels, records=tuple(records))
