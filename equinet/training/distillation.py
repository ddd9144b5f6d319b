"""Self-training: a teacher model pseudo-labels photos and videos, which a run then trains on.

The teacher predicts on each image and on a flipped, rotated copy, and only the labels on which
both predictions agree are kept.
"""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml
from PIL import Image

from equinet.anatomy.head import Head
from equinet.anatomy.regions import compute_eye_nostril_distance
from equinet.anatomy.scheme import Scheme
from equinet.annotations.records import LabelSet, Split, Stage
from equinet.annotations.sheets.columns import serialize_head_to_cells
from equinet.data.inputs import PredictionInputs
from equinet.data.validation import load_dataset
from equinet.errors import EquinetError
from equinet.geometry.crops import Crop
from equinet.io.files import format_relative_path, write_atomically, write_json
from equinet.io.image import ImagePyramid, try_load_image
from equinet.io.progress import track_progress
from equinet.io.table import Cell, write_table
from equinet.io.video import UnreadableVideoError, is_video, read_frames
from equinet.pipeline.batches import map_in_batches
from equinet.pipeline.matching import match_head, match_records_to_heads
from equinet.pipeline.model import InferenceModel
from equinet.storage.prediction_origin import write_origin
from equinet.storage.provenance import Provenance

log = logging.getLogger(__name__)

_SAMPLING_FPS = 0.5  # Closer frames are too similar to add information.
_MAX_LANDMARK_DISAGREEMENT = 0.05  # A mean distance, in eye-nostril distances.
_MAX_AUGMENTED_SIZE_PX = 1600
_FRAME_JPEG_QUALITY = 95


class _Sample(NamedTuple):
    """A photo, or one sampled frame of a video."""

    path: Path
    file_index: int
    frame_index: int = 0
    video_frame: ImagePyramid | None = None  # None for a photo, which is decoded later.


class _LabelledSample(NamedTuple):
    """A sample with the teacher's predictions."""

    sample: _Sample
    heads: list[Head]
    pseudo_labels: list[Head | None]  # For each of `heads`; None if the predictions disagree.


@dataclass(frozen=True)
class Teacher:
    """A model, and the unlabelled inputs that it pseudo-labels.

    Attributes:
        model: The teacher model.
        paths: Photos, videos, directories and sheets.
    """

    model: InferenceModel
    paths: Sequence[Path]

    def generate_pseudo_labels(self, output_directory: Path) -> LabelSet:
        """Write the pseudo-labels as a data set in `output_directory`, and load it.

        If the directory exists, as it does in a resumed run, it is loaded as it is.

        Raises:
            EquinetError: If the two predictions agree on no head.
        """
        if not output_directory.exists():
            self._write_dataset(output_directory)
        return load_dataset([output_directory], one_photo_per_animal=True)

    def _write_dataset(self, output_directory: Path) -> None:
        model_directory = self.model.model_directory
        scheme, scale = model_directory.scheme, model_directory.scale
        inputs = PredictionInputs.from_paths(self.paths, scheme, scale)
        with write_atomically(output_directory) as temporary_directory:
            write_json(temporary_directory / "scheme.yaml", scheme.definition)
            write_json(temporary_directory / "scale.yaml", scale.definition)
            metadata = {"scheme": "scheme.yaml", "scale": "scale.yaml", "label_source": "model"}
            (temporary_directory / "dataset.yaml").write_text(yaml.safe_dump(metadata))

            rows = self._label_inputs(inputs, temporary_directory)
            if not rows:
                raise EquinetError(
                    f"--teacher {model_directory.path} found no head in --unlabelled on which its "
                    "predictions for an image and its flipped copy agree"
                )
            columns = dict.fromkeys(column for row in rows for column in row)
            write_table(temporary_directory / "labels.csv", columns, rows)
            write_origin(temporary_directory / "labels.csv", model_directory)

    def _label_inputs(
        self, inputs: PredictionInputs, dataset_directory: Path
    ) -> list[dict[str, Cell]]:
        """Return the rows of labels.csv, and save their video frames in `dataset_directory`."""
        rows: list[dict[str, Cell]] = []
        head_count = 0
        samples = _generate_samples(track_progress(inputs.files, "labelling"))
        for labelled_sample in map_in_batches(samples, _load_image, self._label_batch):
            head_count += len(labelled_sample.heads)
            rows += self._export_sample(labelled_sample, inputs, dataset_directory)
        log.info("the teacher's two predictions agree on %d of %d heads", len(rows), head_count)
        for note in inputs.skipped.format_notes():
            log.warning(note)
        return rows

    def _export_sample(
        self, labelled_sample: _LabelledSample, inputs: PredictionInputs, dataset_directory: Path
    ) -> list[dict[str, Cell]]:
        """Return a row for each pseudo-label of a sample, and save the sample if it is a frame."""
        sample, heads, pseudo_labels = labelled_sample
        if all(head is None for head in pseudo_labels):
            return []

        video_cells = {}
        if sample.video_frame is None:
            image_name = format_relative_path(sample.path, dataset_directory)
        else:
            image_name = f"{sample.file_index}_{sample.frame_index}.jpg"
            frame = Image.fromarray(sample.video_frame.pixels)
            frame.save(dataset_directory / image_name, quality=_FRAME_JPEG_QUALITY)
            video_cells["moment_id"] = f"video {sample.file_index}"

        scheme, scale = self.model.model_directory.scheme, self.model.model_directory.scale
        records = match_records_to_heads(heads, inputs.records_by_file.get(sample.path, []))
        rows: list[dict[str, Cell]] = []
        for head, record in zip(pseudo_labels, records, strict=True):
            if head is not None:
                identity_cells = record.identity_cells if record else {}
                label_cells = serialize_head_to_cells(head, scheme, scale)
                rows.append({"image": image_name, **identity_cells, **video_cells, **label_cells})
        return rows

    def _label_batch(
        self, batch: list[tuple[_Sample, ImagePyramid | None]]
    ) -> list[_LabelledSample]:
        """Predict on each readable image of `batch` and on its augmented copy, and compare."""
        samples = [sample for sample, image in batch if image is not None]
        images = [image for _, image in batch if image is not None]
        crops = [_create_augmentation_crop(image) for image in images]
        augmented_images = [
            ImagePyramid.from_array(image.extract_crop(crop))
            for image, crop in zip(images, crops, strict=True)
        ]
        heads_by_image = self._predict_heads(images + augmented_images)

        scheme = self.model.model_directory.scheme
        labelled_samples = []
        for index, (sample, crop) in enumerate(zip(samples, crops, strict=True)):
            heads = heads_by_image[index]
            augmented_heads = [
                head.apply_transform(crop.inverse_matrix, scheme)  # To the original's coordinates.
                for head in heads_by_image[len(images) + index]
            ]
            pseudo_labels = [_compute_consensus(head, augmented_heads, scheme) for head in heads]
            labelled_samples.append(_LabelledSample(sample, heads, pseudo_labels))
        return labelled_samples

    def _predict_heads(self, images: list[ImagePyramid]) -> list[list[Head]]:
        """Return the graded heads of each image."""
        crops_by_image = self.model.detect_and_locate_heads(images)
        all_crops = [crop for crops in crops_by_image for crop in crops]
        graded_heads = iter(self.model.grade_heads(all_crops))
        return [
            [self.model.build_head_prediction(next(graded_heads), c.image).head for c in crops]
            for crops in crops_by_image
        ]


def add_pseudo_labels(labels: LabelSet, pseudo_labels: LabelSet) -> LabelSet:
    """Return `labels` with the records of `pseudo_labels` appended to its training split.

    A pseudo-labelled record is dropped if its image or animal is in the validation or test split
    of `labels`, or if its image already has grades there.

    Raises:
        EquinetError: If the two have different landmark schemes.
    """
    if pseudo_labels.scheme.point_names != labels.scheme.point_names:
        raise EquinetError(
            f"--teacher has the scheme {pseudo_labels.scheme.name}, but --data has "
            f"{labels.scheme.name}. They must have the same landmarks"
        )
    held_out_records = [record for record in labels.records if record.split is not Split.TRAIN]
    graded_fingerprints = frozenset(
        record.fingerprint for record in labels.records if record.has_labels_for(Stage.PAIN)
    )
    exclusions = Provenance.from_records(held_out_records) | Provenance(graded_fingerprints)

    candidates = pseudo_labels.convert_to_scale(labels.scale).records
    excluded_mask = exclusions.compute_seen_mask(candidates)
    added_records = [
        replace(record, split=Split.TRAIN)
        for record, is_excluded in zip(candidates, excluded_mask, strict=True)
        if not is_excluded
    ]
    return replace(labels, records=(*labels.records, *added_records))


def _generate_samples(paths: Iterable[Path]) -> Iterator[_Sample]:
    """Yield a sample for each photo, and for frames of each video at `_SAMPLING_FPS`."""
    for file_index, path in enumerate(paths):
        if not is_video(path):
            yield _Sample(path, file_index)
            continue
        try:
            for frame_index, frame in enumerate(read_frames(path, _SAMPLING_FPS)):
                yield _Sample(path, file_index, frame_index, frame.image)
        except UnreadableVideoError as error:
            log.warning("%s: %s", path, error)


def _load_image(sample: _Sample) -> ImagePyramid | None:
    """Return the image of `sample`, or log a warning and return None if decoding fails."""
    if sample.video_frame is not None:
        return sample.video_frame
    image_or_error = try_load_image(sample.path)
    if isinstance(image_or_error, ImagePyramid):
        return image_or_error
    log.warning("%s: %s", sample.path, image_or_error)
    return None


def _create_augmentation_crop(image: ImagePyramid) -> Crop:
    """Return a crop of the whole of `image` that is rotated and flipped horizontally."""
    size = min(max(image.size), _MAX_AUGMENTED_SIZE_PX)
    return Crop.from_head_box(image.box, size, context=1.1, degrees=8).flip_horizontal()


def _compute_consensus(head: Head, augmented_heads: list[Head], scheme: Scheme) -> Head | None:
    """Return `head` with only the grades that its match among `augmented_heads` shares.

    The result is None if it has no match, or if their poses or landmarks disagree.
    """
    match = match_head(augmented_heads, head.box)
    if match is None or head.pose is None or match.pose is not head.pose:
        return None

    distances = np.linalg.norm(head.visible_landmarks - match.visible_landmarks, axis=1)
    eye_nostril_distance = compute_eye_nostril_distance(
        scheme.get_layout(head.pose), head.visible_landmarks
    )
    max_distance = _MAX_LANDMARK_DISAGREEMENT * eye_nostril_distance
    landmarks_agree = np.isfinite(distances).any() and np.nanmean(distances) <= max_distance
    if not landmarks_agree:
        return None
    if head.grades is None:
        return head
    return replace(head, grades=np.where(head.grades == match.grades, head.grades, np.nan))
