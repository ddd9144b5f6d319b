"""Grading heads with the fitted ARFAP SVMs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from equinet.baseline.alignment import Aligner
from equinet.baseline.arfap.features import extract_item_features, get_facing
from equinet.baseline.arfap.svm import GradeSvm
from equinet.geometry.arrays import FloatArray
from equinet.io.image import HeadCrop


@dataclass(frozen=True, eq=False)
class ArfapPredictor:
    """Measures each item's regions, and classifies the measures.

    Attributes:
        svms: By `<facing>/<item>`.
        item_names: Those of the scale.
        prune_lips: See `ArfapSettings`.
    """

    aligner: Aligner
    svms: Mapping[str, GradeSvm]
    item_names: Sequence[str]
    prune_lips: bool

    def predict(self, head_crops: Sequence[HeadCrop]) -> FloatArray:
        """Return (heads, items) grades; NaN where a head has no SVM or no region for an item."""
        grades = np.full((len(head_crops), len(self.item_names)), np.nan)
        for head_index, head_crop in enumerate(head_crops):
            if not self.aligner.can_align(head_crop.head):
                continue
            face = self.aligner.align_face(head_crop)
            for item_index, item_name in enumerate(self.item_names):
                svm = self.svms.get(f"{get_facing(face.view)}/{item_name}")
                if svm is None:
                    continue
                features = extract_item_features(face, item_name, self.prune_lips)
                if len(features):
                    grades[head_index, item_index] = svm.predict(features[None])[0]
        return grades
