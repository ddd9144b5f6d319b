"""The summary paragraph of a target, on hand-written scores."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest

from equinet.data.target import Target
from equinet.reports.target import summarize_target_results
from equinet.storage.model_directory import ModelDirectory
from equinet.storage.target_calibration import TargetCalibration
from tests.evaluation.support import build_ear_evaluation


def build_design(animal_count):
    """Return each row's label and animal index, with two rows per animal and label."""
    row_indices = np.arange(4 * animal_count)
    return row_indices % 2, row_indices // 4


def summarize_scores(labels, animal_indices, face_scores, control_scores, species=None):
    evaluation = build_ear_evaluation([np.nan] * len(labels), [0] * len(labels))
    outcomes = []
    for index, outcome in enumerate(evaluation.outcomes):
        record = replace(
            outcome.record,
            target=int(labels[index]),
            group=str(animal_indices[index]),
            animal_id=str(animal_indices[index]),
            species=species and species[index],
        )
        scores = face_scores[index], control_scores[index]
        outcomes.append(replace(outcome, record=record, target_scores=scores))
    calibration = TargetCalibration(Target("when", "after", "before"), [], 1, 0, "")
    with patch.object(ModelDirectory, "target_calibration", calibration):
        (paragraph,) = summarize_target_results(replace(evaluation, outcomes=outcomes))
    return paragraph


@pytest.mark.parametrize(
    ("animal_count", "expected"),
    [(4, "was tested on too few animals to tell (4)"), (6, "can be told from the face")],
)
def test_perfect_scores_require_enough_animals(animal_count, expected):
    labels, animal_indices = build_design(animal_count)
    paragraph = summarize_scores(labels, animal_indices, labels - 0.5, np.zeros(len(labels)))
    assert paragraph.startswith(f"when=after {expected}: AUC 1.00")


def test_warning_if_control_equals_face():
    labels, animal_indices = build_design(10)
    scores, warning = labels - 0.5, "may be reading the stall"
    assert warning in summarize_scores(labels, animal_indices, scores, scores)
    assert warning not in summarize_scores(labels, animal_indices, scores, np.zeros(len(labels)))


def test_summary_names_failing_species():
    labels, animal_indices = build_design(20)
    species = ["horse"] * 48 + ["donkey"] * 32
    scores = np.where(animal_indices < 12, labels - 0.5, 0)
    paragraph = summarize_scores(labels, animal_indices, scores, np.zeros(len(labels)), species)
    assert "For donkey alone, it may be no better than chance: AUC 0.50" in paragraph
    assert "For horse alone, it can be told from the face: AUC 1.00" in paragraph
