"""Running a model's four stages in order on decoded images."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Self, cast

import numpy as np

from equinet.anatomy.head import Head
from equinet.anatomy.pose import POSES
from equinet.annotations.records import Stage
from equinet.geometry import boxes
from equinet.geometry.arrays import FloatArray
from equinet.io.image import HeadCrop, ImagePyramid
from equinet.models.runtime import Runtime
from equinet.models.target.classifier import TargetClassifier
from equinet.pipeline.grading import Grader, build_head_prediction
from equinet.pipeline.head_search import HeadSearch
from equinet.pipeline.stages import import_method_class
from equinet.results.head_prediction import HeadPrediction
from equinet.stage import Detector, Landmarker, Method, PoseClassifier, Scorer
from equinet.storage.migrations import find_legacy_class, migrate_stage_values
from equinet.storage.model_directory import ModelDirectory, wrap_load_errors
from equinet.storage.target_calibration import TARGET_DIRECTORY_NAME

_MIN_DUPLICATE_IOU = 0.6
_ZOOMS = (1, 2, 4)


class InferenceModel:
    """A model's stages. Each is loaded when it is first used.

    Args:
        runtime: Where the networks run; may be just the name of a device.

    Attributes:
        min_confidence: The detection threshold. Training sets it before the model is complete.
    """

    def __init__(self, model_directory: ModelDirectory, runtime: Runtime | str = "auto") -> None:
        self.model_directory = model_directory
        self.min_confidence = model_directory.min_confidence or 0.0
        self._runtime = Runtime(runtime) if isinstance(runtime, str) else runtime
        self._methods: dict[Stage, Method] = {}

    def load_all_stages(self) -> Self:
        """Load every stored stage now, so that a damaged one is reported before any work."""
        for stage in Stage:
            if stage is not Stage.PAIN or self.model_directory.has_stage(stage):
                self.load_stage(stage)
        _ = self.target_classifier, self.model_directory.item_calibrations
        return self

    def load_stage(self, stage: Stage) -> Method:
        """Return the fitted method of `stage`, loading it on the first call."""
        if stage not in self._methods:
            model = self.model_directory
            stage_directory = model.path / stage
            with wrap_load_errors(model.path):
                method_class = find_legacy_class(stage_directory) or import_method_class(
                    model.read_stage_kind(stage)
                )
                method = method_class.load(
                    stage_directory, model.scheme, model.scale, self._runtime
                )
                method.values |= migrate_stage_values(stage_directory)
            self._methods[stage] = method
        return self._methods[stage]

    def replace_detector(self, detector: Detector) -> Self:
        """Return a copy that runs `detector` with this model's other stages and threshold."""
        model = copy(self)
        model._methods = self._methods | {Stage.DETECTOR: detector}
        return model

    @property
    def detector(self) -> Detector:
        return cast(Detector, self.load_stage(Stage.DETECTOR))

    @property
    def pose_classifier(self) -> PoseClassifier:
        return cast(PoseClassifier, self.load_stage(Stage.POSE))

    @property
    def landmarker(self) -> Landmarker:
        return cast(Landmarker, self.load_stage(Stage.LANDMARKS))

    @property
    def scorer(self) -> Scorer:
        return cast(Scorer, self.load_stage(Stage.PAIN))

    @property
    def head_search(self) -> HeadSearch:
        return HeadSearch(self.detector, self.landmarker, self.min_confidence)

    @cached_property
    def grader(self) -> Grader:
        return Grader.from_directory(self.model_directory)

    @cached_property
    def target_classifier(self) -> TargetClassifier | None:
        model = self.model_directory
        if not model.target_calibration:
            return None
        with wrap_load_errors(model.path):
            target_directory = model.path / TARGET_DIRECTORY_NAME
            return TargetClassifier.load(target_directory, model.scheme, self._runtime)

    def predict_proposals(
        self, images: Sequence[ImagePyramid], min_confidence: float
    ) -> list[FloatArray]:
        """See `Detector.predict_proposals`."""
        return self.detector.predict_proposals(images, min_confidence)

    def analyze_heads(self, head_crops: Sequence[HeadCrop]) -> list[HeadCrop]:
        """See `Landmarker.analyze_heads`."""
        return self.landmarker.analyze_heads(head_crops)

    def detect_heads(self, images: Sequence[ImagePyramid]) -> list[list[Head]]:
        """Return each image's heads, largest first, with only their boxes."""
        return [
            [head_crop.head for head_crop in _sort_by_area(head_crops)]
            for head_crops in self.head_search.find_heads(images, _ZOOMS)
        ]

    def detect_and_locate_heads(
        self,
        images: Sequence[ImagePyramid],
        thorough: bool = True,
        expected: Sequence[FloatArray] = (),
    ) -> list[list[HeadCrop]]:
        """Return each image's heads, largest first, with their poses and landmarks.

        Args:
            thorough: Whether to search the smallest tiles too, which is slow.
            expected: Per image, (boxes, 4) in which a head is likely.
        """
        crops_by_image = self.head_search.find_heads(
            images, _ZOOMS if thorough else _ZOOMS[:-1], expected
        )
        all_crops = [head_crop for head_crops in crops_by_image for head_crop in head_crops]
        located_crops = iter(self._complete_analyzed_heads(all_crops))
        return [
            _remove_duplicates([next(located_crops) for _ in head_crops])
            for head_crops in crops_by_image
        ]

    def locate_labelled_heads(
        self, image: ImagePyramid, labelled_heads: Sequence[Head]
    ) -> list[HeadCrop]:
        """Return the image's heads, largest first, using whatever geometry the labels give.

        The detector runs only if one of `labelled_heads` has no box.
        """
        boxed_crops = [
            HeadCrop(image, Head(head.box, head.pose, head.landmarks))
            for head in labelled_heads
            if head.box is not None
        ]
        head_crops = self.predict_pose_and_landmarks(boxed_crops)
        if len(boxed_crops) < len(labelled_heads):
            max_iou = boxes.MIN_MATCH_IOU / 2
            head_crops += [
                detection
                for detection in self.detect_and_locate_heads([image])[0]
                if all(boxes.compute_iou(detection.box, crop.box) < max_iou for crop in head_crops)
            ]
        return _sort_by_area(head_crops)

    def predict_pose_and_landmarks(self, head_crops: Sequence[HeadCrop]) -> list[HeadCrop]:
        """Return the crops with a pose and landmarks predicted wherever they lack them."""
        incomplete_crops = [
            crop for crop in head_crops if crop.head.pose is None or crop.head.landmarks is None
        ]
        completed_crops = self._complete_analyzed_heads(self.analyze_heads(incomplete_crops))
        replacements = dict(zip(incomplete_crops, completed_crops, strict=True))
        return [replacements.get(head_crop, head_crop) for head_crop in head_crops]

    def grade_heads(self, head_crops: Sequence[HeadCrop], score_target: bool = True) -> list[Head]:
        """Return the heads with their item and target scores, before anything is withheld."""
        heads = [head_crop.head for head_crop in head_crops]
        if heads and self.model_directory.has_stage(Stage.PAIN):
            scores, degradations = self.scorer.predict_with_degradations(head_crops)
            heads = list(map(self.grader.grade_head, heads, scores, degradations, strict=True))
        calibration = self.model_directory.target_calibration
        if score_target and calibration and (classifier := self.target_classifier):
            unreadable_parts = [self.find_unreadable_parts(head) for head in heads]
            features = classifier.extract_face_features(head_crops, unreadable_parts)
            all_scores = classifier.compute_block_scores(features, calibration.blocks)
            heads = [
                replace(head, target_scores=target_scores)
                for head, target_scores in zip(heads, all_scores, strict=True)
            ]
        return heads

    def find_unreadable_parts(self, head: Head) -> set[str]:
        """Return the parts of a graded head on which the scorer could read no item."""
        pairs = list(zip(self.model_directory.scale.items, head.degradations, strict=False))
        degraded_parts = {item.part for item, degradation in pairs if degradation}
        return degraded_parts - {item.part for item, degradation in pairs if not degradation}

    def build_head_prediction(self, head: Head, image: ImagePyramid) -> HeadPrediction:
        """Return a graded head as users get it, with its unreliable items withheld."""
        grader = None if head.scores is None else self.grader
        return build_head_prediction(head, image, self.model_directory, grader)

    def _complete_analyzed_heads(self, head_crops: Sequence[HeadCrop]) -> list[HeadCrop]:
        """Predict the missing poses, and then the missing landmarks, of `analyze_heads`' crops."""
        crops = list(head_crops)
        if indices := [index for index, crop in enumerate(crops) if crop.head.pose is None]:
            all_probabilities = self.pose_classifier.predict([crops[index] for index in indices])
            for index, probabilities in zip(indices, all_probabilities, strict=True):
                crops[index] = _attach_pose(crops[index], probabilities)
        if indices := [index for index, crop in enumerate(crops) if crop.head.landmarks is None]:
            all_landmarks = self.landmarker.predict([crops[index] for index in indices])
            for index, landmarks in zip(indices, all_landmarks, strict=True):
                crops[index] = _attach_landmarks(crops[index], landmarks)
        return crops


def _attach_pose(head_crop: HeadCrop, probabilities: FloatArray) -> HeadCrop:
    pose, confidence = POSES[probabilities.argmax()], float(probabilities.max())
    return replace(head_crop, head=replace(head_crop.head, pose=pose, pose_conf=confidence))


def _attach_landmarks(head_crop: HeadCrop, landmarks: FloatArray) -> HeadCrop:
    """`landmarks` is (points, 3). A point outside the image gets a confidence of 0."""
    points = landmarks[:, :2]
    is_outside = ((points < 0) | (points > head_crop.image.size)).any(axis=1)
    confidences = np.where(is_outside, 0.0, landmarks[:, 2])
    head = replace(head_crop.head, landmarks=points, landmark_conf=confidences)
    return replace(head_crop, head=head)


def _remove_duplicates(head_crops: list[HeadCrop]) -> list[HeadCrop]:
    """Fit each box to its landmarks. Of boxes that then coincide, keep the most confident."""
    distinct_crops: list[HeadCrop] = []
    for head_crop in sorted(head_crops, key=lambda crop: -(crop.head.box_conf or 0)):
        refined_box = boxes.refine_box(head_crop.box, head_crop.head.visible_landmarks)
        box = boxes.clip_box(refined_box, head_crop.image.size)
        if all(boxes.compute_iou(box, crop.box) < _MIN_DUPLICATE_IOU for crop in distinct_crops):
            distinct_crops.append(replace(head_crop, head=replace(head_crop.head, box=box)))
    return _sort_by_area(distinct_crops)


def _sort_by_area(head_crops: Sequence[HeadCrop]) -> list[HeadCrop]:
    return sorted(head_crops, key=lambda crop: -float(boxes.compute_box_area(crop.box)))
