"""Decoding the detector network's cells into boxes, for whole images or for tiles."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from equinet.geometry import boxes
from equinet.geometry.arrays import FloatArray
from equinet.geometry.crops import Crop
from equinet.io.image import ImagePyramid
from equinet.models.runtime import InferenceBackend

MIN_PROPOSAL_CONFIDENCE = 0.15
_MAX_PROPOSAL_COUNT = 12
_MIN_BOX_SIZE_PX = 2
_MIN_TILE_SCALE = 1.5  # A tile has at least this many image pixels per input pixel.
_MAX_CENTER_OFFSET = 0.45  # From a tile's center, as a fraction of its side.
_MIN_AVERAGED_IOU = 0.55
_MIN_SUPPRESSED_IOU = 0.35
_MIN_SUPPRESSED_CONTAINMENT = 0.65  # Intersection over the smaller box's area.


@dataclass(frozen=True)
class DetectorPredictor:
    """Gives per image (proposals, 5): x0, y0, x1, y1 in pixels and the confidence, best first."""

    backend: InferenceBackend

    def predict(self, images: Sequence[ImagePyramid], zoom: int) -> list[FloatArray]:
        """Search whole images, or with `zoom` above 1 the tiles of those that are large enough."""
        if zoom == 1:
            return self.predict_whole_images(images, MIN_PROPOSAL_CONFIDENCE)
        min_long_side = _MIN_TILE_SCALE * zoom * self.backend.size
        return [
            self._predict_tiles(image, zoom)
            if max(image.size) >= min_long_side
            else np.empty((0, 5))
            for image in images
        ]

    def predict_whole_images(
        self, images: Sequence[ImagePyramid], min_confidence: float
    ) -> list[FloatArray]:
        """Search each image in one pass, and keep the cells with at least `min_confidence`."""
        size = self.backend.size
        inputs = [(image, Crop.from_head_box(image.box, size, 1)) for image in images]
        return [_suppress_non_maxima(cells) for cells in self._decode_cells(inputs, min_confidence)]

    def _predict_tiles(self, image: ImagePyramid, zoom: int) -> FloatArray:
        tile_size = max(image.size) / zoom
        axis_centers = [_compute_tile_centers(length, tile_size) for length in image.size]
        centers = [np.array(center) for center in product(*axis_centers)]
        inputs = [
            (image, Crop.from_center(center, tile_size, self.backend.size)) for center in centers
        ]
        central_cells = []
        tile_cells = self._decode_cells(inputs, MIN_PROPOSAL_CONFIDENCE)
        for cells, center in zip(tile_cells, centers, strict=True):
            # Tiles overlap by half, so a box near one tile's edge is nearer the center of another.
            offsets = np.abs(boxes.compute_box_center(cells[:, :4]) - center)
            central_cells.append(cells[(offsets < _MAX_CENTER_OFFSET * tile_size).all(axis=1)])
        return _suppress_non_maxima(np.concatenate(central_cells))

    def _decode_cells(
        self, inputs: Sequence[tuple[ImagePyramid, Crop]], min_confidence: float
    ) -> list[FloatArray]:
        """Return per crop (cells, 5): each confident cell's box in the image, and confidence."""
        if not inputs:
            return []
        pixels = np.stack([image.extract_crop(crop) for image, crop in inputs])
        logits, relative_boxes = self.backend(pixels)
        all_confidences = 1 / (1 + np.exp(-logits.clip(-30)))
        results = []
        for (image, crop), confidences, crop_boxes in zip(
            inputs, all_confidences, relative_boxes, strict=True
        ):
            corners = crop.to_image_coordinates(crop_boxes.reshape(-1, 2) * self.backend.size)
            cells = np.column_stack(
                [boxes.clip_box(corners.reshape(-1, 4), image.size), confidences]
            )
            has_area = (boxes.compute_box_size(cells[:, :4]) >= _MIN_BOX_SIZE_PX).all(axis=1)
            results.append(cells[(confidences >= min_confidence) & has_area])
        return results


def _compute_tile_centers(length: int, tile_size: float) -> FloatArray:
    """Return the centers, along an axis of `length` pixels, of tiles that overlap by half."""
    margin = min(tile_size, length) / 2
    tile_count = max(int(np.ceil(2 * length / tile_size)) - 1, 1)
    return np.linspace(margin, length - margin, tile_count)


def _suppress_non_maxima(cells: FloatArray) -> FloatArray:
    """Merge (cells, 5) into (proposals, 5). Each best box is averaged with those that match it."""
    proposals: list[FloatArray] = []
    while len(cells) and len(proposals) < _MAX_PROPOSAL_COUNT:
        cell_boxes, confidences = cells[:, :4], cells[:, 4]
        best_cell = cells[confidences.argmax()]
        ious = boxes.compute_iou(cell_boxes, best_cell[:4])
        box = np.average(cell_boxes, axis=0, weights=(ious > _MIN_AVERAGED_IOU) * confidences**2)
        proposals.append(np.append(box, best_cell[4]))
        smaller_areas = np.minimum(boxes.compute_box_area(cell_boxes), boxes.compute_box_area(box))
        containment = boxes.compute_intersection_area(cell_boxes, box) / smaller_areas
        cells = cells[(ious < _MIN_SUPPRESSED_IOU) & (containment < _MIN_SUPPRESSED_CONTAINMENT)]
    return np.array(proposals).reshape(-1, 5)
