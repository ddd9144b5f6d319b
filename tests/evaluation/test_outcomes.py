from dataclasses import replace

import numpy as np
import pytest

from equinet.anatomy.head import Head
from equinet.pipeline.matching import select_main_head
from tests.evaluation.support import build_ear_evaluation


@pytest.mark.parametrize(
    ("box", "detection_count", "expected"),
    [
        (None, 0, "no head found"),
        (None, 2, "several heads"),
        (np.array([0.0, 0, 9, 9]), 0, "no head found"),
        (np.array([0.0, 0, 9, 9]), 2, "none of the heads found overlaps the labelled box"),
    ],
)
def test_unmatched_reason(box, detection_count, expected):
    (outcome,) = build_ear_evaluation([0], [0], missed_indices=[0]).outcomes
    record = replace(outcome.record, head=Head(box))
    outcome = replace(outcome, record=record, detection_count=detection_count)
    assert outcome.unmatched_reason.startswith(expected)


def test_no_main_head_among_similar_sizes():
    large, similar, small = (Head(np.array([0, 0, size, size], float)) for size in (100, 85, 30))
    assert select_main_head([large, small]) is large
    assert select_main_head([large, similar]) is None
