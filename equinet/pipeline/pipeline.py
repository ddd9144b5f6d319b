"""The public entry point for predicting on files, directories, arrays and Pillow images."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from equinet.anatomy.head import Head
from equinet.geometry.arrays import ImageArray
from equinet.io.discovery import find_images
from equinet.io.extra_images import describe_extra_images
from equinet.io.image import ImagePyramid, try_load_image
from equinet.io.image_source import ImageSource
from equinet.io.skipped import SkipLog
from equinet.io.video import DEFAULT_FPS, is_video, validate_fps
from equinet.pipeline.batches import map_in_batches
from equinet.pipeline.model import InferenceModel
from equinet.pipeline.video_prediction import predict_video
from equinet.results.head_prediction import HeadPrediction
from equinet.results.prediction import PipelineResult, Prediction, Predictions
from equinet.storage.model_directory import STARTER, ModelDirectory

type PipelineInput = str | os.PathLike[str] | ImageArray | Image.Image
type LabelledHeadsByPath = Mapping[Path, Sequence[Head]]
type _ImageOrError = ImagePyramid | str
"""A decoded image, or the error message if decoding failed."""

_logger = logging.getLogger(__name__)


class _NamedInput(NamedTuple):
    """One file or in-memory image, with the name that becomes `Prediction.image`."""

    name: str
    content: Path | _ImageOrError


class Pipeline(InferenceModel):
    """A trained model that predicts on photos and videos.

    >>> for prediction in Pipeline.load("runs/a").predict(["photo.jpg"]):
    ...     for head in prediction.heads:
    ...         print(head.pose, head.grades)
    """

    @classmethod
    def load(cls, model: str | Path = STARTER, device: str = "auto") -> Pipeline:
        """Load a model with all its stages.

        Args:
            model: "starter", or the directory of a training run or of its model.
            device: "auto", "cpu" or "cuda".
        """
        return cls(ModelDirectory.from_path(model), device).load_all_stages()

    def predict(
        self, inputs: PipelineInput | Iterable[PipelineInput], fps: float = DEFAULT_FPS
    ) -> Predictions:
        """Return one prediction for each photo, and for each sampled video frame.

        A warning is logged for the skipped files of a directory, the lost frames of a video, and
        the pages or streams of a file that are not read.

        Args:
            inputs: One or more of: the path of a photo, a video or a directory; a Pillow image; a
                (height, width, 3) uint8 RGB array.
            fps: The number of frames to sample per second of video.
        """
        predictions = (prediction for prediction, _ in self.stream(inputs, fps))
        return Predictions(predictions, self.model_directory)

    def stream(
        self, inputs: PipelineInput | Iterable[PipelineInput], fps: float = DEFAULT_FPS
    ) -> Iterator[tuple[Prediction, ImagePyramid | None]]:
        """As `predict`, but yield each prediction with its decoded image, in constant memory."""
        for result in self.iter_results(_ensure_iterable(inputs), fps):
            prediction = result.prediction
            if prediction.note and (prediction.source or is_video(Path(prediction.image))):
                _logger.warning("%s: %s", prediction.image, prediction.note)
            yield prediction, result.image

    def iter_results(
        self,
        inputs: Iterable[PipelineInput],
        fps: float,
        previous_predictions: Iterable[Prediction] = (),
        labelled_heads: LabelledHeadsByPath | None = None,
    ) -> Iterator[PipelineResult]:
        """Yield the result for each photo and sampled video frame, in input order.

        Args:
            inputs: As for `predict`.
            fps: The number of frames to sample per second of video.
            previous_predictions: If the first input is a video that an interrupted run started,
                that run's predictions for it. The video is resumed after them.
            labelled_heads: By photo, the heads whose labelled box, pose or landmarks are used
                instead of the model's.
        """
        predict_batch = partial(self._predict_batch, labelled_heads or {})
        groups = groupby(_expand_inputs(inputs), lambda named_input: is_video(named_input.content))
        for is_video_group, named_inputs in groups:
            if not is_video_group:
                yield from map_in_batches(named_inputs, _decode_input, predict_batch)
                continue
            for name, _ in named_inputs:
                yield from predict_video(Path(name), validate_fps(fps), self, previous_predictions)
                previous_predictions = ()

    def _predict_batch(
        self, labelled_heads: LabelledHeadsByPath, batch: list[tuple[_NamedInput, _ImageOrError]]
    ) -> list[PipelineResult]:
        labels_by_image = {
            image: labelled_heads.get(Path(named_input.name), ())
            for named_input, image in batch
            if isinstance(image, ImagePyramid)
        }
        heads_by_image = self._predict_heads(labels_by_image)
        results = []
        for named_input, decoded in batch:
            if isinstance(decoded, str):
                prediction = Prediction.from_error(named_input.name, decoded, self.model_directory)
                results.append(PipelineResult(prediction))
            else:
                results.append(self._build_result(named_input, decoded, heads_by_image[decoded]))
        return PipelineResult.mark_batch_end(results)

    def _predict_heads(
        self, labels_by_image: Mapping[ImagePyramid, Sequence[Head]]
    ) -> dict[ImagePyramid, tuple[HeadPrediction, ...]]:
        """Locate and grade the heads of all images. Those without labels are searched together."""
        unlabelled_images = [image for image, labels in labels_by_image.items() if not labels]
        detections = iter(self.detect_and_locate_heads(unlabelled_images))
        crops_by_image = {
            image: self.locate_labelled_heads(image, labels) if labels else next(detections)
            for image, labels in labels_by_image.items()
        }
        all_crops = [crop for crops in crops_by_image.values() for crop in crops]
        graded_heads = iter(self.grade_heads(all_crops))
        return {
            image: tuple(self.build_head_prediction(next(graded_heads), c.image) for c in crops)
            for image, crops in crops_by_image.items()
        }

    def _build_result(
        self, named_input: _NamedInput, image: ImagePyramid, heads: tuple[HeadPrediction, ...]
    ) -> PipelineResult:
        name, content = named_input
        if isinstance(content, Path):
            source = ImageSource(image.size, content.absolute())
            note = describe_extra_images(content)
        else:
            source, note = ImageSource.from_image(image), ""
        prediction = Prediction.from_heads(name, heads, self.model_directory, source, note=note)
        return PipelineResult(prediction, image)


def _ensure_iterable(inputs: PipelineInput | Iterable[PipelineInput]) -> Iterable[PipelineInput]:
    if isinstance(inputs, str | os.PathLike | Image.Image):
        return [inputs]
    if isinstance(inputs, np.ndarray) and inputs.ndim < 4:  # Four dimensions are a batch.
        return [inputs]
    return inputs


def _decode_input(named_input: _NamedInput) -> _ImageOrError:
    content = named_input.content
    return try_load_image(content) if isinstance(content, Path) else content


def _expand_inputs(inputs: Iterable[PipelineInput]) -> Iterator[_NamedInput]:
    """Yield each file and in-memory image of `inputs`, with directories expanded.

    An in-memory image is copied immediately, since the caller may reuse its buffer for the next.
    """
    skip_log = SkipLog()
    for index, pipeline_input in enumerate(inputs):
        if isinstance(pipeline_input, str | os.PathLike):
            for path in find_images(Path(pipeline_input), skipped=skip_log):
                yield _NamedInput(str(path), path)
        elif isinstance(pipeline_input, Image.Image):
            # A caller that has moved to a later frame is iterating over them, and needs no warning.
            if pipeline_input.tell() == 0 and (note := describe_extra_images(pipeline_input)):
                skip_log.add_warning(f"image {index}: {note}")
            yield _NamedInput(f"image {index}", try_load_image(pipeline_input))
        else:
            yield _NamedInput(f"array {index}", try_load_image(np.array(pipeline_input)))
    for note in skip_log.format_notes():
        _logger.warning("%s", note)
