"""Build evaluations from arrays of grades, without a trained model or images."""

from pathlib import Path

import numpy as np

from equinet.anatomy.head import Head
from equinet.anatomy.pose import Pose
from equinet.anatomy.scale import Scale
from equinet.anatomy.scheme import Scheme
from equinet.annotations.records import LabelSet, Record, Stage
from equinet.evaluation.evaluator import Evaluation
from equinet.evaluation.outcomes import GroundTruthLevel, RecordOutcome
from equinet.results.head_prediction import HeadPrediction
from equinet.storage.model_directory import ModelDirectory

SCHEME, SCALE = Scheme.load("face28"), Scale.load("utrecht")

# On 40 horses and then 10 donkeys, whose majority grades are 0 and 1.
SPECIES = ["horse"] * 40 + ["donkey"] * 10
EAR_LABELS = np.array([0, 0, 0, 1, 2] * 8 + [1] * 8 + [0, 2])


def build_evaluation(
    labels, predictions, withheld_mask=False, missed_indices=(), scale=SCALE, **record_columns
):
    """Return an evaluation of the pain stage, by default with one animal per row.

    Args:
        labels: (rows, items) labelled grades.
        predictions: (rows, items) predicted grades.
        withheld_mask: Broadcasts to (rows, items): the predictions that are withheld.
        missed_indices: The rows whose head is not detected.
        scale: The model's scale.
        **record_columns: For fields of `Record`, a value per row.
    """
    model = ModelDirectory(Path("none"), SCHEME, scale, "observer")
    labels, predictions = np.array(labels, float), np.array(predictions, float)
    reported_grades = np.where(withheld_mask, np.nan, predictions)
    outcomes = []
    for index, row_labels in enumerate(labels):
        fields = {"group": str(index)}
        fields |= {name: column[index] for name, column in record_columns.items()}
        is_missed = index in missed_indices
        head = Head(pose=Pose.FRONTAL, grades=reported_grades[index])
        outcome = RecordOutcome(
            record=Record(Path(), "", f"row {index}", Head(grades=row_labels), **fields),
            evaluated_stages=frozenset([Stage.PAIN]),
            detection_count=0 if is_missed else 1,
            head_prediction=None if is_missed else HeadPrediction(head, model),
            forced_grades=np.full_like(row_labels, np.nan) if is_missed else predictions[index],
            train_majority_grades=np.zeros(len(row_labels)),
        )
        outcomes.append(outcome)
    dataset = LabelSet(tuple(outcome.record for outcome in outcomes), SCHEME, scale)
    return Evaluation(model, dataset, GroundTruthLevel.NOTHING, outcomes, {})


def build_ear_evaluation(labels, predictions, **options):
    """Like `build_evaluation`, with (rows,) grades of the first item and no other labels."""

    def pad_items(grades, fill_value):
        column = np.array(grades, float)[:, None]
        return np.pad(column, [(0, 0), (0, 5)], constant_values=fill_value)

    return build_evaluation(pad_items(labels, np.nan), pad_items(predictions, 0), **options)


def build_donkey_failure_evaluation():
    """Return an evaluation of `EAR_LABELS` that is right on every horse and on no donkey."""
    return build_ear_evaluation(EAR_LABELS, [*EAR_LABELS[:40], *[2] * 9, 0], species=SPECIES)
