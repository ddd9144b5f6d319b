"""The metrics of a `--target` classifier."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from equinet.evaluation.target import _build_rank_rows, compute_auc


@given(st.lists(st.tuples(st.booleans(), st.integers(-3, 3)), max_size=30))
def test_auc_matches_scikit_learn(labelled_scores):
    # The AUC is defined only if both classes occur.
    labels, scores = np.array([(False, 0), (True, 0), *labelled_scores], float).T
    rank_counts = _build_rank_rows(labels, scores).sum(axis=0)
    assert compute_auc(rank_counts) == pytest.approx(roc_auc_score(labels, scores))
