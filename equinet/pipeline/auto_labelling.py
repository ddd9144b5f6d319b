"""Use a model to fill in the boxes, poses and landmarks that training rows lack."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from equinet.annotations.records import Record, Stage, ValidationIssue
from equinet.data.image_cache import load_head_crop
from equinet.io.files import write_text
from equinet.io.image import HeadCrop
from equinet.io.skipped import format_list
from equinet.pipeline.batches import map_in_batches
from equinet.pipeline.detection_cache import load_or_detect_heads
from equinet.pipeline.matching import build_unmatched_issue, select_main_head
from equinet.pipeline.model import InferenceModel

_logger = logging.getLogger(__name__)


def fill_missing_boxes(
    records: Sequence[Record], model: InferenceModel, predict_landmarks: bool = False
) -> tuple[list[Record], list[ValidationIssue]]:
    """Give each row without a box the box of its image's main head.

    Args:
        records: The rows. Those with a box, and background rows, are returned unchanged.
        model: The model that detects the heads.
        predict_landmarks: Whether to detect as in prediction, and keep the pose and landmarks in
            `Record.detected_head`, so that `fill_pose_and_landmarks` need not decode the image.

    Returns:
        The usable rows, and an issue for each row that is excluded for lack of a main head.
    """
    boxless_records = [
        record for record in records if record.head.box is None and not record.is_background
    ]
    detections = load_or_detect_heads(boxless_records, model, predict_landmarks)
    heads_by_record = dict(zip(boxless_records, detections, strict=True))
    usable_records, issues = [], []
    for record in records:
        if record not in heads_by_record:
            usable_records.append(record)
        elif main_head := select_main_head(heads_by_record[record], record.size):
            head = replace(record.head, box=main_head.box)
            detected_head = main_head if predict_landmarks else None
            usable_records.append(replace(record, head=head, detected_head=detected_head))
        else:
            issues.append(build_unmatched_issue(record, len(heads_by_record[record])))
    return usable_records, issues


def fill_pose_and_landmarks(
    records: Sequence[Record], model: InferenceModel, keep_labelled: bool
) -> list[Record]:
    """Return `records`, each with a pose and landmarks.

    Args:
        records: Rows that have a box.
        model: The model that predicts the poses and landmarks.
        keep_labelled: Whether labelled poses and landmarks are kept. If False, all are predicted.
    """
    if not keep_labelled:
        records = list(map(_drop_pose_and_landmarks, records))
    records = list(map(_copy_detected_landmarks, records))
    incomplete_records = [
        record for record in records if record.head.pose is None or record.head.landmarks is None
    ]
    if incomplete_records:
        for stage in (Stage.POSE, Stage.LANDMARKS):
            model.load_stage(stage)  # Before the threads start, so that each stage loads once.

    def predict_batch(batch: list[tuple[Record, HeadCrop]]) -> list[Record]:
        located_crops = model.predict_pose_and_landmarks([head_crop for _, head_crop in batch])
        return [
            replace(record, head=head_crop.head)
            for (record, _), head_crop in zip(batch, located_crops, strict=True)
        ]

    completed_records = map_in_batches(incomplete_records, load_head_crop, predict_batch)
    replacements = dict(zip(incomplete_records, completed_records, strict=True))
    return [replacements.get(record, record) for record in records]


def report_excluded_records(
    issues: Sequence[ValidationIssue], output_directory: Path | None = None
) -> None:
    """Log one of `issues` per row, and list them in left_out.txt in `output_directory`, if set."""
    messages = list({issue.location: str(issue) for issue in issues}.values())
    if not messages:
        return
    file_hint = " (see left_out.txt)" if output_directory else ""
    _logger.warning("%d rows are left out%s: %s", len(messages), file_hint, format_list(messages))
    if output_directory:
        write_text(output_directory / "left_out.txt", "".join(f"{line}\n" for line in messages))


def _drop_pose_and_landmarks(record: Record) -> Record:
    return replace(record, head=replace(record.head, pose=None, landmarks=None))


def _copy_detected_landmarks(record: Record) -> Record:
    """Return `record` with the pose and the landmarks of its `detected_head`, if it has one."""
    detected_head = record.detected_head
    # A labelled pose may differ from the detected one, and so needs landmarks of its own view.
    if detected_head is None or record.head.pose is not None:
        return record
    head = replace(
        record.head,
        pose=detected_head.pose,
        pose_conf=detected_head.pose_conf,
        landmarks=detected_head.landmarks,
        landmark_conf=detected_head.landmark_conf,
    )
    return replace(record, head=head)
