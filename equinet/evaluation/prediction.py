"""Run a pipeline on labelled rows, and match its predictions to their labels."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from equinet.anatomy.head import Head
from equinet.annotations.records import Record, Stage
from equinet.evaluation.outcomes import GroundTruthLevel, RecordOutcome
from equinet.evaluation.self_labels import (
    detect_self_labels,
    get_model_labelled_stages,
    has_confidences,
)
from equinet.geometry.arrays import FloatArray
from equinet.io.image import HeadCrop, ImagePyramid
from equinet.io.progress import track_progress
from equinet.models.target.classifier import BACKGROUND_BLOCK
from equinet.pipeline.batches import map_in_batches
from equinet.pipeline.matching import match_head
from equinet.pipeline.pipeline import Pipeline

_Batch = list[tuple[Record, ImagePyramid]]


def predict_outcomes(
    pipeline: Pipeline,
    records: Sequence[Record],
    evaluated_stages: Sequence[frozenset[Stage]],
    ground_truth_level: GroundTruthLevel,
) -> list[RecordOutcome]:
    """Return the outcome of each record, without the stages whose labels are predictions.

    Args:
        pipeline: The model, with its stages loaded.
        records: The rows to predict. The target is evaluated on those that have one.
        evaluated_stages: For each record, the stages whose metrics may count it.
        ground_truth_level: The last stage whose labels replace predictions.
    """
    stages_by_record = dict(zip(records, evaluated_stages, strict=True))
    predictor = _OutcomePredictor(pipeline, stages_by_record, ground_truth_level)
    outcomes = map_in_batches(
        records, lambda record: ImagePyramid.from_file(record.image_path), predictor.predict_batch
    )
    return _exclude_predicted_sheets(list(track_progress(outcomes, "evaluating", len(records))))


class _OutcomePredictor:
    """Runs the stages that follow `ground_truth_level` on batches of records."""

    def __init__(
        self,
        pipeline: Pipeline,
        stages_by_record: dict[Record, frozenset[Stage]],
        ground_truth_level: GroundTruthLevel,
    ) -> None:
        model = pipeline.model_directory
        evaluates_grades = model.has_stage(Stage.PAIN) and any(
            Stage.PAIN in stages for stages in stages_by_record.values()
        )
        evaluates_target = any(record.target is not None for record in stages_by_record)
        self._pipeline = pipeline
        self._stages_by_record = stages_by_record
        self._ground_truth_level = ground_truth_level
        self._evaluates_detector = ground_truth_level is GroundTruthLevel.NOTHING
        self._runs_scorer = evaluates_grades or evaluates_target
        self._missing_grades = np.full(len(model.scale.items), np.nan)
        self._majority_grades = self._missing_grades
        if evaluates_grades:
            calibrations = pipeline.grader.item_calibrations
            self._majority_grades = np.array(
                [np.argmax(calibration.grade_counts) for calibration in calibrations], float
            )

    def predict_batch(self, batch: _Batch) -> list[RecordOutcome]:
        detections = self._detect_heads(batch)
        input_heads = [
            self._select_input_head(record, detections.get(record, []), image.size)
            for record, image in batch
        ]
        predicted_heads = iter(self._run_later_stages(batch, input_heads))
        outcomes = []
        for (record, image), input_head in zip(batch, input_heads, strict=True):
            head = next(predicted_heads) if input_head else None
            self_labels = detect_self_labels(record, detections.get(record, []))
            candidates = detections[record] if self._evaluates_detector else [input_head]
            outcome = RecordOutcome(
                record=record,
                evaluated_stages=self._stages_by_record[record],
                detection_count=len(candidates),
                head_prediction=self._pipeline.build_head_prediction(head, image) if head else None,
                forced_grades=self._fill_missing_grades(head),
                train_majority_grades=self._majority_grades,
                excluded_point_mask=self_labels.point_mask,
                head_index=candidates.index(input_head) if input_head else 0,
                target_scores=self._compute_target_scores(record, head, image),
            )
            outcomes.append(outcome.exclude_self_labelled_stages(self_labels.stages))
        return outcomes

    def _detect_heads(self, batch: _Batch) -> dict[Record, list[Head]]:
        """Return the detections, with pose and landmarks, of the records that need them."""
        # A record with confidences is a prediction. It needs detections even if its box is given,
        # because only the full pipeline reproduces its uncorrected points.
        images = {
            record: image
            for record, image in batch
            if self._evaluates_detector or has_confidences(record.head)
        }
        crops_per_image = self._pipeline.detect_and_locate_heads(list(images.values()))
        return {
            record: [crop.head for crop in crops]
            for record, crops in zip(images, crops_per_image, strict=True)
        }

    def _select_input_head(
        self, record: Record, detections: list[Head], image_size: tuple[int, int]
    ) -> Head | None:
        """Return the detection that matches `record`, or a head with its ground-truth labels."""
        head = record.head
        if self._evaluates_detector:
            return None if record.is_background else match_head(detections, head.box, image_size)
        ground_truth_stages = self._ground_truth_level.ground_truth_stages
        pose = head.pose if Stage.POSE in ground_truth_stages else None
        landmarks = head.landmarks if Stage.LANDMARKS in ground_truth_stages else None
        return Head(head.box, pose, landmarks)

    def _run_later_stages(self, batch: _Batch, input_heads: list[Head | None]) -> list[Head]:
        """Return a predicted head for each of `input_heads` that is not None."""
        crops = [
            HeadCrop(image, head, record.mask_path)
            for (record, image), head in zip(batch, input_heads, strict=True)
            if head
        ]
        crops = self._pipeline.predict_pose_and_landmarks(crops)
        if self._runs_scorer:
            return self._pipeline.grade_heads(crops)
        return [crop.head for crop in crops]

    def _fill_missing_grades(self, head: Head | None) -> FloatArray:
        if head is None or head.grades is None:
            return self._missing_grades
        return np.where(np.isnan(head.grades), self._majority_grades, head.grades)

    def _compute_target_scores(
        self, record: Record, head: Head | None, image: ImagePyramid
    ) -> tuple[float, float] | None:
        """Return the log odds of the face classifier and of the control, if both apply."""
        classifier = self._pipeline.target_classifier
        if record.target is None or not classifier or not head:
            return None
        face_scores = np.asarray(head.target_scores)
        if np.isnan(face_scores).all():
            return None
        background_features = classifier.extract_background_features([HeadCrop(image, head)])
        control_scores = classifier.compute_block_scores(background_features, [BACKGROUND_BLOCK])
        return float(np.nansum(face_scores)), float(np.nansum(control_scores))


def _exclude_predicted_sheets(outcomes: list[RecordOutcome]) -> list[RecordOutcome]:
    """Exclude the model-labelled stages from every row of a sheet that consists of predictions.

    This covers its background rows, and the rows that a person redrew or added.
    """
    outcomes_by_sheet = defaultdict(list)
    for outcome in outcomes:
        outcomes_by_sheet[outcome.record.sheet_path].append(outcome)
    predicted_sheets = {
        sheet_path
        for sheet_path, sheet_outcomes in outcomes_by_sheet.items()
        if _is_predicted_sheet(sheet_outcomes)
    }
    return [
        outcome.exclude_self_labelled_stages(get_model_labelled_stages(outcome.record))
        if outcome.record.sheet_path in predicted_sheets
        else outcome
        for outcome in outcomes
    ]


def _is_predicted_sheet(outcomes: list[RecordOutcome]) -> bool:
    """Return whether most heads are self-labelled.

    A sheet of only background rows counts if it is model-labelled and the model detects nothing.
    """
    head_outcomes = [outcome for outcome in outcomes if not outcome.record.is_background]
    if head_outcomes:
        self_labelled_count = sum(bool(outcome.self_labelled_stages) for outcome in head_outcomes)
        return 2 * self_labelled_count > len(head_outcomes)
    return all(
        outcome.record.label_source == "model" and not outcome.detection_count
        for outcome in outcomes
    )
