"""The prediction for one head, with its values keyed by name."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from statistics import fmean

import numpy as np

from equinet.anatomy.head import Head, LocatedHeadMixin
from equinet.anatomy.measurements import Measurements, compute_measurements
from equinet.anatomy.regions import AlignedHead
from equinet.anatomy.withheld_reason import WithheldReason
from equinet.annotations.sheets.columns import serialize_head_to_cells
from equinet.geometry.arrays import FloatArray
from equinet.io.table import Cell
from equinet.results.eye_state import EyeState
from equinet.storage.model_directory import ModelDirectory


@dataclass(frozen=True, eq=False)
class HeadPrediction(LocatedHeadMixin):
    """One head's result, keyed by the names of its landmarks and items.

    Attributes:
        head: The same result as arrays, with all the confidences.
        model_directory: The model that made the prediction.
        track: In a video, the ID that this head keeps from frame to frame.
        is_usable: False in a blurred video frame.
        blur_score: In a video, the blur of the head crop, from 0 to 1.
        eye_state: In a video, the input of blink detection.
        frame_scores: In a video, each item's score in this frame, before smoothing.
    """

    head: Head
    model_directory: ModelDirectory = field(repr=False)
    track: int | None = None
    is_usable: bool = True
    blur_score: float = np.nan
    eye_state: EyeState = field(default_factory=EyeState)
    frame_scores: tuple[float | None, ...] = ()

    def __repr__(self) -> str:
        return f"HeadPrediction({self.head.pose}, {self.grades})"

    @property
    def landmarks(self) -> dict[str, tuple[float, float]]:
        """The x and y of each visible landmark, in pixels."""
        point_names = self.model_directory.scheme.point_names
        points = zip(point_names, self.head.visible_landmarks.tolist(), strict=True)
        return {name: (x, y) for name, (x, y) in points if not np.isnan(x)}

    @property
    def measurements(self) -> Measurements:
        """The angles and ratios of the landmarks; all NaN if the head cannot be aligned."""
        aligned_head = AlignedHead.from_head(self.head, self.model_directory.scheme)
        return compute_measurements(aligned_head) if aligned_head else Measurements()

    @property
    def grades(self) -> dict[str, int | None]:
        """Each item's grade; None if it is withheld, for the cause in `reasons`."""
        grades = self._map_values_to_items(self.head.grades)
        return {name: None if grade is None else int(grade) for name, grade in grades.items()}

    @property
    def is_graded(self) -> bool:
        """Whether at least one item has a grade."""
        return self.head.grades is not None and not np.isnan(self.head.grades).all()

    @property
    def scores(self) -> dict[str, float | None]:
        """Each item's continuous score, which is thresholded into its grade."""
        return self._map_values_to_items(self.head.scores)

    @property
    def mean_score(self) -> float | None:
        """The mean score over all items that the model grades; None if this head has no score.

        A withheld item is imputed: it is assumed to deviate from its reference score by the mean
        deviation of the graded items. Heads with different graded items are thus comparable.
        """
        reference_scores = {
            name: calibration.reference_score
            for name, calibration in self.model_directory.item_calibrations.items()
            if not calibration.withheld_reason
        }
        deviations = [
            score - reference_scores[name]
            for name, score in self.scores.items()
            if score is not None and name in reference_scores
        ]
        return fmean(reference_scores.values()) + fmean(deviations) if deviations else None

    @property
    def confidences(self) -> dict[str, float | None]:
        """The probability that each item's grade is correct."""
        return self._map_values_to_items(self.head.grade_conf)

    @property
    def confidence(self) -> float | None:
        """The mean confidence of the graded items, rounded to three decimals."""
        confidences = [value for value in self.confidences.values() if value is not None]
        return round(fmean(confidences), 3) if confidences else None

    @property
    def total(self) -> int | None:
        """The sum of the grades of the items that were trained on people's grades."""
        grades = self._list_grades_in_total()
        return sum(grades) if grades else None

    @property
    def total_max(self) -> int | None:
        """The highest `total` that the same items could have."""
        return len(self._list_grades_in_total()) * self.model_directory.scale.max_grade or None

    @property
    def probability(self) -> float | None:
        """The probability of the value that the model was trained on with `--target`."""
        calibration, scores = self.model_directory.target_calibration, self.head.target_scores
        if not calibration or scores is None or not self.shares:
            return None
        return calibration.compute_probability(scores)

    @property
    def shares(self) -> dict[str, float]:
        """What each visible face part, and the geometry, add to the log odds of `probability`."""
        calibration, scores = self.model_directory.target_calibration, self.head.target_scores
        if not calibration or scores is None:
            return {}
        if calibration.get_withheld_reason(scores) or not self.is_usable:
            return {}
        return calibration.compute_logit_contributions(scores)

    @property
    def reasons(self) -> dict[str, str]:
        """Why each withheld item has no grade, as a sentence."""
        return {name: str(reason) for name, reason in self.head.withheld_reasons.items()}

    @property
    def note(self) -> str:
        """All `reasons` in one line, as in the `note` column."""
        return "; ".join(self.head.notes)

    def withhold_items(self, reasons: Mapping[str, WithheldReason]) -> HeadPrediction:
        """Return a copy without the grades of the items in `reasons`.

        An item that is already withheld keeps its first reason.
        """
        grades = self.grades
        new_reasons = {name: reason for name, reason in reasons.items() if grades[name] is not None}
        if not new_reasons:
            return self
        item_names = self.model_directory.scale.item_names
        return replace(self, head=self.head.withhold_grades(item_names, new_reasons))

    def to_row(self) -> dict[str, Cell]:
        """Return the cells of predictions.csv that describe this head, by column."""
        model_directory = self.model_directory
        row = serialize_head_to_cells(self.head, model_directory.scheme, model_directory.scale)
        row |= {f"{name}_score": score for name, score in self.scores.items()}
        row |= asdict(self.measurements)
        row |= {"total": self.total, "total_max": self.total_max, "note": self.note}
        if self.track is not None:
            row["track"] = self.track
        row["mean_score"] = self.mean_score
        if calibration := model_directory.target_calibration:
            contributions = self.shares
            for block in calibration.blocks:
                row[calibration.get_contribution_column(block)] = contributions.get(block)
            row[calibration.probability_column] = self.probability
        return row

    def _map_values_to_items(self, values: FloatArray | None) -> dict[str, float | None]:
        """Return the (items,) `values` by item name, with None for NaN."""
        item_names = self.model_directory.scale.item_names
        if values is None:
            return dict.fromkeys(item_names)
        return {
            name: None if np.isnan(value) else value
            for name, value in zip(item_names, values.tolist(), strict=True)
        }

    def _list_grades_in_total(self) -> list[int]:
        return [
            grade
            for name, grade in self.grades.items()
            if grade is not None and self.model_directory.get_label_source(name) == "observer"
        ]
