"""Select the rows with the largest errors, and draw their labels and predictions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from equinet.anatomy.scale import Item
from equinet.anatomy.scheme import Scheme
from equinet.evaluation.evaluator import Evaluation
from equinet.evaluation.metrics import compute_ratio
from equinet.evaluation.outcomes import RecordOutcome
from equinet.evaluation.statistics import stack_labelled_grades, stack_reported_grades
from equinet.geometry.arrays import FloatArray, ImageArray
from equinet.io.image import ImagePyramid
from equinet.reports.head_crops import extract_region_crops
from equinet.visualization.overlay import draw_label_comparison

_MAX_CASES_PER_CATEGORY = 8


@dataclass(frozen=True)
class GradeMismatch:
    """An item whose predicted grade differs from its label."""

    item: Item
    true_grade: int
    predicted_grade: int

    def __str__(self) -> str:
        return f"{self.item.name} labelled {self.true_grade}, predicted {self.predicted_grade}"


@dataclass(frozen=True, eq=False)
class MisgradedPart:
    """A part of the face, the region crops that the model graded, and its errors on them."""

    name: str
    region_images: list[ImageArray]
    mismatches: list[GradeMismatch]


@dataclass(frozen=True, eq=False)
class FailureCase:
    """A row with an error.

    Attributes:
        overlay_image: The image with the labelled and the predicted head drawn on it.
        name: The row's `image` cell.
        description: The pose or landmark error, or "".
        parts: The parts with a wrong grade, if the case is of grade errors.
    """

    overlay_image: ImageArray
    name: str
    description: str
    parts: list[MisgradedPart]

    @property
    def caption(self) -> str:
        """The name and all errors, on one line."""
        mismatches = "; ".join(str(mismatch) for part in self.parts for mismatch in part.mismatches)
        return ": ".join(filter(None, (self.name, self.description, mismatches)))


def select_failure_cases(evaluation: Evaluation) -> dict[str, list[FailureCase]]:
    """Return the worst rows of each category of error, by heading. A withheld grade is no error."""
    outcomes, statistics = evaluation.outcomes, evaluation.statistics
    scale, scheme = evaluation.model_directory.scale, evaluation.model_directory.scheme
    labels = stack_labelled_grades(outcomes, scale)
    reported_grades = stack_reported_grades(outcomes, scale)
    grade_errors = np.nansum((labels - reported_grades) ** 2, axis=1)
    is_missed = 1 - compute_ratio(statistics["detection.recall"].rows)
    is_false_positive = compute_ratio(statistics["detection.false_heads"].rows)
    pose_errors = _compute_pose_errors(statistics["pose.f1"].rows)
    landmark_errors = compute_ratio(statistics["landmarks.error"].rows)

    def build_grade_case(row_index: int) -> FailureCase:
        grade_pairs = zip(scale.items, labels[row_index], reported_grades[row_index], strict=True)
        mismatches = [
            GradeMismatch(item, int(label), int(grade))
            for item, label, grade in grade_pairs
            if abs(label - grade) > 0  # False if either is NaN.
        ]
        return _build_case(outcomes[row_index], scheme, mismatches=mismatches)

    def build_detection_case(row_index: int) -> FailureCase:
        return _build_case(outcomes[row_index], scheme)

    def build_pose_case(row_index: int) -> FailureCase:
        outcome = outcomes[row_index]
        predicted_pose = outcome.head_prediction and outcome.head_prediction.pose
        description = f"labelled {outcome.record.head.pose}, predicted {predicted_pose}"
        return _build_case(outcome, scheme, description.replace("_", " "))

    def build_landmark_case(row_index: int) -> FailureCase:
        return _build_case(outcomes[row_index], scheme, f"error {landmark_errors[row_index]:.3f}")

    categories: dict[str, tuple[FloatArray, Callable[[int], FailureCase]]] = {
        "Largest grade errors": (grade_errors, build_grade_case),
        "Heads missed": (is_missed, build_detection_case),
        "False detections": (is_false_positive, build_detection_case),
        "Wrong poses": (pose_errors, build_pose_case),
        "Largest landmark errors": (landmark_errors, build_landmark_case),
    }
    cases_by_heading = {}
    for title, (errors, build_case) in categories.items():
        if row_indices := _find_largest_errors(errors):
            heading = f"{title} ({len(row_indices)} of {(errors > 0).sum()})"
            cases_by_heading[heading] = list(map(build_case, row_indices))
    return cases_by_heading


def _compute_pose_errors(confusions: FloatArray) -> FloatArray:
    """Return the (rows,) distances between labelled and predicted pose indices, 0 if missed."""
    confusions = confusions[:, :-1, :-1]  # The last class is that of a missed head.
    pose_indices = np.arange(confusions.shape[-1])
    distances = np.abs(pose_indices[:, None] - pose_indices)
    return np.asarray((confusions * distances).sum(axis=(1, 2)))


def _find_largest_errors(errors: FloatArray) -> list[int]:
    """Return the indices of the largest positive `errors`, in descending order."""
    indices = np.argsort(-errors, kind="stable")[:_MAX_CASES_PER_CATEGORY]
    return [int(index) for index in indices if errors[index] > 0]


def _build_case(
    outcome: RecordOutcome,
    scheme: Scheme,
    description: str = "",
    mismatches: Sequence[GradeMismatch] = (),
) -> FailureCase:
    record = outcome.record
    predicted_head = outcome.head_prediction.head if outcome.head_prediction else None
    image = ImagePyramid.from_file(record.image_path)
    parts = [
        MisgradedPart(
            part,
            extract_region_crops(image, predicted_head, scheme, part) if predicted_head else [],
            [mismatch for mismatch in mismatches if mismatch.item.part == part],
        )
        for part in dict.fromkeys(mismatch.item.part for mismatch in mismatches)
    ]
    overlay_image = draw_label_comparison(image, record.head, predicted_head)
    return FailureCase(overlay_image, record.name, description, parts)
