"""Generation of a synthetic dataset, with the same directory layout as a real one."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from equinet.anatomy.head import Head
from equinet.anatomy.pose import POSES, Pose
from equinet.anatomy.scale import Scale
from equinet.anatomy.scheme import Scheme
from equinet.annotations.sheets.columns import (
    BOX_COLUMNS,
    list_landmark_columns,
    serialize_head_to_cells,
)
from equinet.data.synthetic.head_model import LEFT, RIGHT, YAW_RANGES_DEGREES, SyntheticHead
from equinet.data.synthetic.landmarks import compute_face28_landmarks, compute_utrecht_landmarks
from equinet.data.synthetic.rendering import (
    compute_head_outline,
    render_background,
    render_head,
    sample_coat_color,
)
from equinet.geometry import boxes
from equinet.geometry.affine import build_flip_matrix, build_similarity_matrix, transform_points
from equinet.geometry.arrays import FloatArray, ImageArray
from equinet.io.files import write_text
from equinet.io.table import Cell, open_table_writer

SYNTHETIC_IMAGE_SIZE = (320, 288)  # (width, height) in pixels.
_LANDMARK_FUNCTIONS = {"face28": compute_face28_landmarks, "utrecht": compute_utrecht_landmarks}
_IMAGES_PER_ANIMAL = 2
_GRADE_PROBABILITIES = (0.45, 0.3, 0.25)  # Of grades 0, 1 and 2.
_METADATA_COLUMNS = ("image", "animal_id", "moment_id", "species", "status", "pose")


class _LabelledImage(NamedTuple):
    file_stem: str
    pixels: ImageArray
    cells: dict[str, Cell]  # Its row of labels.csv, without the `image` column.


def render_random_head(
    pose: Pose,
    grades: dict[str, int],
    is_donkey: bool,
    coat_color: FloatArray,
    scheme: Scheme,
    rng: np.random.Generator,
) -> tuple[ImageArray, Head]:
    """Render a head with a random yaw, size and position on a random background.

    Args:
        pose: The pose class, which determines the range of the yaw.
        grades: The grade of each item of the `utrecht` scale.
        is_donkey: Whether to use a donkey's proportions and markings.
        coat_color: (3,) RGB color, from 0 to 255.
        scheme: The `face28` or `utrecht` landmark scheme.
        rng: Source of every random draw.

    Returns:
        An image of `SYNTHETIC_IMAGE_SIZE`, and a head with its box, pose and landmarks.
    """
    yaw_degrees = rng.uniform(*YAW_RANGES_DEGREES[pose.view])
    head_model = SyntheticHead(is_donkey, yaw_degrees, grades, width_factor=rng.uniform(0.92, 1.08))
    silhouette_points = np.concatenate(
        [
            compute_head_outline(head_model),
            head_model.compute_ear_points(LEFT),
            head_model.compute_ear_points(RIGHT),
        ]
    )
    model_to_image = _sample_model_to_image(boxes.compute_bounding_box(silhouette_points), rng)
    if pose.is_facing_right:
        model_to_image = build_flip_matrix(SYNTHETIC_IMAGE_SIZE[0]) @ model_to_image

    image = render_background(SYNTHETIC_IMAGE_SIZE, rng)
    render_head(image, head_model, pose.view, model_to_image, coat_color)

    landmarks = _LANDMARK_FUNCTIONS[scheme.name](head_model, pose.view)
    head = Head(pose=pose.view.canonical_pose, landmarks=landmarks)
    head = head.apply_transform(model_to_image, scheme)
    box = boxes.compute_bounding_box(transform_points(model_to_image, silhouette_points))
    return image, replace(head, box=boxes.clip_box(box, SYNTHETIC_IMAGE_SIZE))


def write_synthetic_dataset(
    output_directory: Path,
    horse_count: int,
    donkey_count: int,
    background_count: int = 0,
    scheme_name: str = "face28",
    seed: int = 0,
) -> None:
    """Write `images/`, `labels.csv` and `dataset.yaml`, with grades on the `utrecht` scale.

    Args:
        output_directory: Created if it does not exist.
        horse_count: Number of horses. Each animal has two images, which share a `moment_id`.
        donkey_count: Number of donkeys.
        background_count: Number of images without a head.
        scheme_name: `face28` or `utrecht`.
        seed: Seed of every random draw. It is also part of each `animal_id`.
    """
    scheme = Scheme.load(scheme_name)
    scale = Scale.load("utrecht")
    rng = np.random.default_rng(seed)
    (output_directory / "images").mkdir(parents=True, exist_ok=True)
    write_text(
        output_directory / "dataset.yaml",
        f"scheme: {scheme.name}\nscale: {scale.name}\nlabel_source: drawn\n",
    )

    species_by_animal = ["horse"] * horse_count + ["donkey"] * donkey_count
    labelled_images = chain(
        _generate_animal_images(species_by_animal, scheme, scale, seed, rng),
        _generate_background_images(background_count, rng),
    )
    columns = [*_METADATA_COLUMNS, *BOX_COLUMNS, *scale.item_names, *list_landmark_columns(scheme)]
    with open_table_writer(output_directory / "labels.csv", columns) as write_row:
        for file_stem, pixels, cells in labelled_images:
            relative_path = f"images/{file_stem}.jpg"
            Image.fromarray(pixels).save(output_directory / relative_path, quality=92)
            write_row({"image": relative_path, **cells})


def _sample_model_to_image(model_box: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Return a similarity matrix that gives `model_box` a random size, position and rotation."""
    image_size = np.array(SYNTHETIC_IMAGE_SIZE)
    head_size_px = rng.uniform(0.55, 0.85) * min(SYNTHETIC_IMAGE_SIZE)
    head_center = image_size / 2 + rng.uniform(-0.4, 0.4, 2) * (image_size - head_size_px)
    scale = head_size_px / boxes.compute_long_side(model_box)
    degrees = rng.uniform(-10, 10)
    return build_similarity_matrix(boxes.compute_box_center(model_box), head_center, scale, degrees)


def _generate_animal_images(
    species_by_animal: list[str], scheme: Scheme, scale: Scale, seed: int, rng: np.random.Generator
) -> Iterator[_LabelledImage]:
    for animal_index, species in enumerate(species_by_animal):
        is_donkey = species == "donkey"
        animal_id = f"drawn_{seed}_{species}_{animal_index}"
        identity_cells = {"animal_id": animal_id, "moment_id": animal_id, "species": species}
        coat_color = sample_coat_color(is_donkey, rng)
        grades = rng.choice(len(_GRADE_PROBABILITIES), len(scale.items), p=_GRADE_PROBABILITIES)
        grade_by_item = dict(zip(scale.item_names, grades.tolist(), strict=True))

        for image_index in range(_IMAGES_PER_ANIMAL):
            pose = POSES[(animal_index + 2 * image_index) % len(POSES)]
            image, head = render_random_head(
                pose, grade_by_item, is_donkey, coat_color, scheme, rng
            )
            is_item_visible = [pose.view in item.views for item in scale.items]
            head = replace(head, grades=np.where(is_item_visible, grades, np.nan))
            cells = {**identity_cells, **serialize_head_to_cells(head, scheme, scale)}
            yield _LabelledImage(f"{species}_{animal_index}_{image_index}", image, cells)


def _generate_background_images(count: int, rng: np.random.Generator) -> Iterator[_LabelledImage]:
    for image_index in range(count):
        image = render_background(SYNTHETIC_IMAGE_SIZE, rng)
        yield _LabelledImage(f"empty_{image_index}", image, {"status": "no_head"})
