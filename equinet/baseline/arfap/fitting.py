"""Extracting the training sets of the seven SVMs, and their held-out predictions."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from equinet.annotations.records import LabelSet, Record
from equinet.baseline.alignment import Aligner
from equinet.baseline.arfap.features import (
    ITEMS_BY_FACING,
    SIDE_FACING,
    FacingAndItem,
    extract_item_features,
    get_facing,
)
from equinet.baseline.arfap.validation import ItemFeatures
from equinet.baseline.parallel import map_in_threads
from equinet.data.image_cache import load_head_crop
from equinet.errors import EquinetError
from equinet.geometry.arrays import FloatArray

log = logging.getLogger(__name__)

_FOLD_COUNT = 5


def extract_dataset_features(
    labels: LabelSet, records: list[Record], prune_lips: bool, image_directory: Path | None = None
) -> tuple[Aligner, dict[FacingAndItem, ItemFeatures]]:
    """Fit an aligner on `records`, and extract the training set of each facing and item.

    A facing and item with fewer than two distinct grades is omitted, with a warning.

    Args:
        labels: Gives the scheme and the scale.
        prune_lips: See `ArfapSettings`.
        image_directory: If set, the measures' intermediate images are written there.

    Raises:
        EquinetError: If the scale has none of the items that ARFAP measures.
    """
    item_names = labels.scale.item_names
    if not set(item_names) & set(ITEMS_BY_FACING[SIDE_FACING]):
        raise EquinetError(
            f"pain.method=arfap measures the items {', '.join(ITEMS_BY_FACING[SIDE_FACING])}, and "
            f"scale {labels.scale.name} has none of them; use another scale or method"
        )
    keys = [
        (facing, item_name)
        for facing, facing_items in ITEMS_BY_FACING.items()
        for item_name in facing_items
        if item_name in item_names
    ]
    aligner = Aligner.fit([record.head for record in records], labels.scheme)

    def extract_record_features(record_index: int) -> dict[FacingAndItem, FloatArray]:
        record = records[record_index]
        if not aligner.can_align(record.head):
            return {}
        face = aligner.align_face(load_head_crop(record))
        output_prefix = None
        if image_directory:
            output_prefix = image_directory / f"{record_index:05}_{record.image_path.stem}"
        return {
            (facing, item_name): extract_item_features(face, item_name, prune_lips, output_prefix)
            for facing, item_name in keys
            if facing == get_facing(face.view)
        }

    record_features = map_in_threads(extract_record_features, range(len(records)))
    training_sets = {}
    for key in keys:
        facing, item_name = key
        row_indices = [i for i, by_key in enumerate(record_features) if len(by_key.get(key, ()))]
        item_index = item_names.index(item_name)
        grades = np.array([np.asarray(records[i].head.grades)[item_index] for i in row_indices])
        if len(set(grades[np.isfinite(grades)])) < 2:
            log.warning(
                "item %s has fewer than two distinct grades in %s images, so it is not graded in "
                "that facing",
                item_name,
                facing,
            )
            continue
        features = np.stack([record_features[i][key] for i in row_indices])
        training_sets[key] = ItemFeatures(row_indices, features, grades)
    return aligner, training_sets


def predict_held_out_grades(
    training_sets: Mapping[FacingAndItem, ItemFeatures],
    records: list[Record],
    item_names: Sequence[str],
    seed: int,
) -> FloatArray:
    """Return (records, items) out-of-fold grades; NaN where a record has no SVM for an item."""
    held_out_grades = np.full((len(records), len(item_names)), np.nan)
    for (_, item_name), training_set in training_sets.items():
        predictions = training_set.predict_validation_grades(records, _FOLD_COUNT, seed)
        row_indices = training_set.row_indices
        held_out_grades[row_indices, item_names.index(item_name)] = predictions[row_indices]
    return held_out_grades
