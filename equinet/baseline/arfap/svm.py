"""Jonkers 5.2.3.4: an SVM that classifies one item's features into grades."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from equinet.geometry.arrays import FloatArray


class GradeSvm(BaseEstimator):  # type: ignore[misc]
    """An RBF SVM on standardized features, which accepts labels with fewer than two classes."""

    def fit(self, features: FloatArray, grades: FloatArray) -> Self:
        """Fit on the rows of the (rows, features) `features` whose grade is not NaN."""
        is_labelled = np.isfinite(grades)
        self._classes = np.unique(grades[is_labelled])
        self._pipeline = make_pipeline(StandardScaler(), SVC())
        if len(self._classes) > 1:
            self._pipeline.fit(features[is_labelled], grades[is_labelled])
        return self

    def predict(self, features: FloatArray) -> FloatArray:
        """Return (rows,) grades: a constant if `fit` had only one grade, and NaN if it had none."""
        if len(self._classes) > 1:
            return np.asarray(self._pipeline.predict(features))
        return np.full(len(features), self._classes[0] if len(self._classes) else np.nan)
