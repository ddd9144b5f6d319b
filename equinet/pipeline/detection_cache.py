"""Detect the heads of training images once, for all folds, sweeps and resumed runs."""

import json
import logging
from collections.abc import Sequence

import numpy as np

from equinet.anatomy.head import Head
from equinet.annotations.records import Record, Stage
from equinet.io.cache import (
    compute_cache_key,
    get_file_signature,
    read_cache_entry,
    write_cache_entry,
)
from equinet.io.image import ImagePyramid
from equinet.io.progress import track_progress
from equinet.pipeline.batches import map_in_batches
from equinet.pipeline.model import InferenceModel
from equinet.version import __version__

_logger = logging.getLogger(__name__)

_ENTRY_FORMAT = "heads-json-1"  # Part of every key. Change it whenever `Head.to_dict` changes.
_DETECTION_IMAGE_SIZE_PX = 750  # Enough for the smallest head that the detector finds.


def load_or_detect_heads(
    records: Sequence[Record], model: InferenceModel, predict_landmarks: bool
) -> list[list[Head]]:
    """Return the heads in each record's image, from the largest, using the disk cache.

    Args:
        records: The rows whose images are searched.
        model: The model that detects the heads that are not cached.
        predict_landmarks: Whether the heads also get a pose and landmarks, as in prediction.
    """
    if not records:
        return []
    model_key = _compute_model_key(model, predict_landmarks)
    keys = [
        compute_cache_key(model_key, *get_file_signature(record.image_path)) for record in records
    ]
    entries = {index: entry for index, key in enumerate(keys) if (entry := read_cache_entry(key))}
    if missing_indices := [index for index in range(len(records)) if index not in entries]:
        missing_records = [records[index] for index in missing_indices]
        detections = _detect_heads(missing_records, model, predict_landmarks)
        for index, heads in zip(missing_indices, detections, strict=True):
            entries[index] = json.dumps([head.to_dict() for head in heads]).encode()
            write_cache_entry(keys[index], entries[index])
    return [list(map(Head.from_dict, json.loads(entries[index]))) for index in range(len(records))]


def _list_stages(predict_landmarks: bool) -> list[Stage]:
    # The landmark network verifies the detector's boxes, so it always runs.
    stages = [Stage.DETECTOR, Stage.LANDMARKS]
    return [*stages, Stage.POSE] if predict_landmarks else stages


def _compute_model_key(model: InferenceModel, predict_landmarks: bool) -> str:
    """Return a hash of everything but the image that the detections depend on."""
    file_paths = sorted(
        path
        for stage in _list_stages(predict_landmarks)
        for path in (model.model_directory.path / stage).rglob("*")
        if path.is_file()
    )
    file_contents = (np.fromfile(path, np.uint8) for path in file_paths)
    return compute_cache_key(
        _ENTRY_FORMAT, __version__, predict_landmarks, model.min_confidence, *file_contents
    )


def _detect_heads(
    records: Sequence[Record], model: InferenceModel, predict_landmarks: bool
) -> list[list[Head]]:
    def load_image(record: Record) -> ImagePyramid:
        size_px = None if predict_landmarks else _DETECTION_IMAGE_SIZE_PX
        return ImagePyramid.from_file(record.image_path, size_px)

    def detect_batch(batch: list[tuple[Record, ImagePyramid]]) -> list[list[Head]]:
        images = [image for _, image in batch]
        if not predict_landmarks:
            return [[Head(head.box) for head in heads] for heads in model.detect_heads(images)]
        return [
            [_convert_to_labels(head_crop.head) for head_crop in head_crops]
            for head_crops in model.detect_and_locate_heads(images)
        ]

    _logger.info("Detecting heads in %d photos.", len(records))
    for stage in _list_stages(predict_landmarks):
        model.load_stage(stage)  # Before the threads start, so that each stage loads once.
    detections = map_in_batches(records, load_image, detect_batch)
    return list(track_progress(detections, "finding heads", len(records)))


def _convert_to_labels(head: Head) -> Head:
    """Return the box, pose and landmarks of `head` in float64, the dtype of a sheet's labels."""
    return Head(
        box=np.asarray(head.box, np.float64),
        pose=head.pose,
        landmarks=np.asarray(head.landmarks, np.float64),
        pose_conf=head.pose_conf,
        landmark_conf=np.asarray(head.landmark_conf, np.float64),
    )
