"""Jonkers 5.2.4: cross-validation of one SVM, by animal."""

from dataclasses import dataclass

import numpy as np
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from equinet.annotations.records import Record
from equinet.baseline.arfap.svm import GradeSvm
from equinet.data.splits import assign_folds
from equinet.geometry.arrays import FloatArray


@dataclass(frozen=True, eq=False)
class ItemFeatures:
    """The training set of the SVM of one facing and item.

    Attributes:
        row_indices: The index of each row in the records that it was extracted from.
        features: (rows, features).
        grades: (rows,); NaN where there is no label.
    """

    row_indices: list[int]
    features: FloatArray
    grades: FloatArray

    def predict_validation_grades(
        self, records: list[Record], fold_count: int, seed: int
    ) -> FloatArray:
        """Return (records,) grades, each from an SVM fitted on the other folds of animals.

        A `fold_count` of 1 is the thesis's self-validation, which predicts the training set. A
        grade is NaN for a record outside `row_indices`, and if all rows fall in one of the folds.
        """
        predictions = np.full(len(records), np.nan)
        if fold_count == 1:
            svm = GradeSvm().fit(self.features, self.grades)
            predictions[self.row_indices] = svm.predict(self.features)
            return predictions
        fold_indices = assign_folds(records, fold_count, seed)[self.row_indices]
        if len(set(fold_indices)) > 1:
            predictions[self.row_indices] = cross_val_predict(
                GradeSvm(), self.features, self.grades, cv=PredefinedSplit(fold_indices)
            )
        return predictions
