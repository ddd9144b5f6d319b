"""The steps before and after the landmark network's training loop."""

import numpy as np

from equinet.annotations.records import Record, Split
from equinet.data.image_cache import load_scene
from equinet.data.protocols import StageData
from equinet.geometry.arrays import FloatArray
from equinet.io.batches import map_batched
from equinet.models.landmarks.predictor import compute_mean_peak_height
from equinet.models.runtime import InferenceBackend

# The detector was trained on the background images, so its false positives on them are faint.
_MIN_NEGATIVE_CONFIDENCE = 0.01
_NEGATIVES_PER_IMAGE = 2
_MAX_MEASURED_HEAD_COUNT = 128


def mine_hard_negatives(data: StageData) -> dict[Record, FloatArray]:
    """Return the detector's most confident (boxes, 4) in each training image without an equine."""
    records = data.get_background_records(Split.TRAIN) + data.get_background_records(Split.VAL)
    all_proposals = map_batched(
        lambda images: data.auto_labeller.predict_proposals(images, _MIN_NEGATIVE_CONFIDENCE),
        map(load_scene, records),
    )
    return {
        record: proposals[:_NEGATIVES_PER_IMAGE, :4]
        for record, proposals in zip(records, all_proposals, strict=True)
    }


def measure_peak_height(backend: InferenceBackend, data: StageData) -> float:
    """Return the median heatmap peak height on validation heads, or else on training heads."""
    split = Split.VAL if data.records(Split.VAL) else Split.TRAIN
    dataset = data.replace_options(size=backend.size, strength=0).build_dataset(split)
    # The dataset lists the heads before its background images.
    head_count = min(len(data.records(split)), _MAX_MEASURED_HEAD_COUNT)
    examples = [dataset[index] for index in range(head_count)]
    is_in_view = np.isfinite(np.stack([example.visibility for example in examples]))
    _, visibility, peak_heights, *_ = backend(np.stack([example.image for example in examples]))
    return float(np.median(compute_mean_peak_height(peak_heights, visibility * is_in_view)))
