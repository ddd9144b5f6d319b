"""Evaluate predicted landmarks against human-annotated ear, eye and nostril boxes.

A frame is a hit for a part if its largest box of that part contains a predicted center of the part.
"""

from argparse import ArgumentParser
from collections import defaultdict
from pathlib import Path

import numpy as np

from equinet import Pipeline
from equinet.anatomy.regions import compute_region_center
from equinet.anatomy.scheme import Scheme
from equinet.geometry import boxes
from equinet.geometry.arrays import FloatArray
from equinet.io.table import read_table
from equinet.results.prediction import Prediction

type _BoxesByPart = dict[str, list[FloatArray]]

PARTS = ("ear", "eye", "nostril")


def compute_part_hits(dataset_directory: Path, model: str) -> dict[str, list[bool]]:
    """Return, for each part, whether each frame that has a box for that part is a hit.

    Args:
        dataset_directory: Contains `boxes.csv` and the images that it lists.
        model: A model directory, or "starter".
    """
    boxes_by_image = _read_part_boxes(dataset_directory / "boxes.csv")
    pipeline = Pipeline.load(model)
    scheme = pipeline.model_directory.scheme
    predictions = pipeline.predict([dataset_directory / name for name in boxes_by_image])
    hits_by_part = defaultdict(list)
    for boxes_by_part, prediction in zip(boxes_by_image.values(), predictions, strict=True):
        for part in PARTS:
            if part not in boxes_by_part:
                continue
            box = max(boxes_by_part[part], key=lambda box: float(boxes.compute_box_area(box)))
            centers = _compute_part_centers(prediction, part, scheme)
            hits_by_part[part].append(any(_contains_point(box, center) for center in centers))
    return hits_by_part


def _read_part_boxes(csv_path: Path) -> dict[str, _BoxesByPart]:
    boxes_by_image: dict[str, _BoxesByPart] = defaultdict(lambda: defaultdict(list))
    for image_name, part, *coordinates in read_table(csv_path, ["image"]).rows.values():
        boxes_by_image[image_name][part].append(np.array(coordinates, float))
    return boxes_by_image


def _compute_part_centers(prediction: Prediction, part: str, scheme: Scheme) -> list[FloatArray]:
    """Return the center of each region of `part` on the largest head; empty without a head."""
    if not prediction.heads:
        return []
    largest_head = prediction.heads[0]
    regions = scheme.get_layout(largest_head.pose).get_part_regions(part)
    landmarks = largest_head.head.visible_landmarks
    return [compute_region_center(region, landmarks) for region in regions]


def _contains_point(box: FloatArray, point: FloatArray) -> bool:
    return bool(((box[:2] <= point) & (point <= box[2:])).all())


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument(
        "dataset_directory", type=Path, help="contains boxes.csv: image, part, x0, y0, x1, y1"
    )
    parser.add_argument("--model", default="starter")
    arguments = parser.parse_args()
    for part, hits in compute_part_hits(arguments.dataset_directory, arguments.model).items():
        print(f"{part}: {sum(hits)} of {len(hits)}")


if __name__ == "__main__":
    main()
