"""Searching images for heads: the detector proposes boxes, and the landmarker may verify them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from equinet.anatomy.head import Head
from equinet.geometry import boxes
from equinet.geometry.arrays import FloatArray
from equinet.io.image import HeadCrop, ImagePyramid
from equinet.stage import TILED_CONFIDENCE_MARGIN, Detector, Landmarker

_CONCLUSIVE_CONFIDENCE = 0.7  # An image with such a verified head is not searched in tiles.
_MIN_TRACKED_PROBABILITY = 0.8  # From the landmarker alone, for a box that the detector missed.


@dataclass(frozen=True)
class HeadSearch:
    """Finds boxes whose confidence reaches the model's threshold, `min_confidence`."""

    detector: Detector
    landmarker: Landmarker
    min_confidence: float

    def find_heads(
        self,
        images: Sequence[ImagePyramid],
        zooms: Sequence[int],
        expected_boxes: Sequence[FloatArray] = (),
    ) -> list[list[HeadCrop]]:
        """Return each image's heads, with `box_conf`, as `Landmarker.analyze_heads` gives them.

        Args:
            zooms: Tried in order until the result is conclusive, because a head that is too small
                is missed or gets a low confidence.
            expected_boxes: Per image, (boxes, 4) in which a head is likely, as in a video.
        """
        conclusive_confidence = _CONCLUSIVE_CONFIDENCE if self.landmarker.verifies_boxes else 0
        heads: list[list[HeadCrop]] = [[] for _ in images]
        for zoom in zooms:
            pending_indices = [
                index
                for index, image_heads in enumerate(heads)
                if _get_max_confidence(image_heads) < conclusive_confidence
            ]
            pending_images = [images[index] for index in pending_indices]
            proposals = self.detector.predict(pending_images, zoom)
            threshold = self.min_confidence + (TILED_CONFIDENCE_MARGIN if zoom > 1 else 0)
            zoomed_heads = self._verify_proposals(pending_images, proposals, threshold)
            for index, candidates in zip(pending_indices, zoomed_heads, strict=True):
                heads[index] = max(heads[index], candidates, key=_get_max_confidence)
        if self.landmarker.verifies_boxes and expected_boxes:
            proposals = list(map(self._propose_missed_boxes, expected_boxes, heads, strict=True))
            recovered_heads = self._verify_proposals(images, proposals, self.min_confidence)
            for image_heads, more_heads in zip(heads, recovered_heads, strict=True):
                image_heads += more_heads
        return heads

    def score_proposals(self, images: Sequence[ImagePyramid]) -> list[FloatArray]:
        """Return per image (proposals, 5): each box, and the confidence that is thresholded."""
        all_heads = self._verify_proposals(images, self.detector.predict(images), threshold=0)
        return [
            np.reshape([np.append(crop.box, crop.head.box_conf or 0) for crop in heads], (-1, 5))
            for heads in all_heads
        ]

    def _propose_missed_boxes(
        self, expected_boxes: FloatArray, heads: list[HeadCrop]
    ) -> FloatArray:
        """Return (boxes, 5) for the expected boxes that overlap none of `heads`."""
        # With this stand-in, the joint confidence passes exactly at `_MIN_TRACKED_PROBABILITY`.
        confidence = self.min_confidence**2 / _MIN_TRACKED_PROBABILITY
        rows = [
            np.append(box, confidence)
            for box in expected_boxes
            if all(boxes.compute_iou(box, head.box) < boxes.MIN_MATCH_IOU / 2 for head in heads)
        ]
        return np.reshape(rows, (-1, 5))

    def _verify_proposals(
        self, images: Sequence[ImagePyramid], proposals: Sequence[FloatArray], threshold: float
    ) -> list[list[HeadCrop]]:
        """Analyze each image's (proposals, 5), and keep those that reach `threshold`."""
        rows = [(index, row) for index, image_rows in enumerate(proposals) for row in image_rows]
        crops = [HeadCrop(images[index], Head(row[:4])) for index, row in rows]
        heads: list[list[HeadCrop]] = [[] for _ in images]
        for (index, row), crop in zip(rows, self.landmarker.analyze_heads(crops), strict=True):
            confidence = float(row[4])
            if self.landmarker.verifies_boxes and crop.landmark_prediction:
                # The geometric mean of the detector's and the landmarker's confidences.
                confidence = float(np.sqrt(row[4] * crop.landmark_prediction.equine_probability))
            if confidence >= threshold:
                heads[index].append(replace(crop, head=Head(crop.box, box_conf=confidence)))
        return heads


def _get_max_confidence(heads: list[HeadCrop]) -> float:
    return max((crop.head.box_conf or 0 for crop in heads), default=-1)
