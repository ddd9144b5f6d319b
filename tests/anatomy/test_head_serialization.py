import json
from dataclasses import fields

import numpy as np
import pytest

from equinet.anatomy.head import Head
from equinet.anatomy.pose import Pose
from equinet.anatomy.scale import DegradationType
from equinet.anatomy.withheld_reason import WithheldKind, WithheldReason

TOO_SMALL = WithheldReason(WithheldKind.HEAD_TOO_SMALL, {"size": 31, "min_size": 39.6})
COMPLETE_HEAD = Head(
    box=np.array([0.1, 0.2, 30.3, 40.4], np.float32),
    pose=Pose.TILTED_LEFT,
    landmarks=np.array([[1 / 3, 2 / 3], [np.nan, np.nan]]),
    grades=np.array([np.nan, 1]),
    box_conf=0.9,
    pose_conf=1 / 7,
    landmark_conf=np.array([0.7, 0], np.float32),
    grade_conf=np.array([np.nan, 0.6]),
    scores=np.array([np.nan, 1.1], np.float32),
    withheld_reasons={"ears": TOO_SMALL},
    degradations=(DegradationType.BLURRED, None),
    target_scores=np.array([-0.3]),
)


@pytest.mark.parametrize("head", [COMPLETE_HEAD, Head()], ids=["complete", "empty"])
def test_json_round_trip(head):
    restored = Head.from_dict(json.loads(json.dumps(head.to_dict())))
    for field in fields(Head):
        actual, expected = getattr(restored, field.name), getattr(head, field.name)
        assert type(actual) is type(expected)
        if isinstance(expected, np.ndarray):
            np.testing.assert_array_equal(actual, expected, strict=True)
        else:
            assert actual == expected


def test_every_field_is_serialized():
    assert list(Head().to_dict()) == [field.name for field in fields(Head)]


def test_notes_format_reasons():
    assert COMPLETE_HEAD.notes == ("ears: too few pixels (31 from eye to nostril, needs 40)",)


def test_summary_omits_measurements():
    assert TOO_SMALL.summary == "too few pixels"
