import numpy as np
import pytest

from equinet.anatomy.head import Head
from equinet.annotations.records import Record
from equinet.geometry.framing import Framing, classify_framing
from equinet.pipeline.matching import build_unmatched_issue, match_head, select_main_head

IMAGE_SIZE = (900, 576)
CORNER_BOX = np.array([700.0, 80, 770, 210])


@pytest.mark.parametrize(
    ("box", "expected"),
    [
        ([430, 260, 470, 320], Framing.CENTRAL),
        ([0, 0, 350, 500], Framing.CENTRAL),
        ([600, 100, 740, 280], Framing.OFF_CENTER),
        (CORNER_BOX, Framing.PERIPHERAL),
    ],
)
@pytest.mark.parametrize("scale", [0.25, 1, 5])
def test_framing(box, expected, scale):
    image_size = tuple(int(scale * length) for length in IMAGE_SIZE)
    assert classify_framing(scale * np.array(box, float), image_size) is expected


def test_peripheral_head_is_not_main_head():
    assert select_main_head([Head(CORNER_BOX)], IMAGE_SIZE) is None


def test_labelled_box_matches_peripheral_head():
    heads = [Head(CORNER_BOX)]
    assert match_head(heads, CORNER_BOX + 2, IMAGE_SIZE) is heads[0]


@pytest.mark.parametrize(
    ("head_count", "reason"), [(0, "no head found"), (1, "neighbour's"), (3, "several heads")]
)
def test_unmatched_reason(tmp_path, head_count, reason):
    assert reason in str(build_unmatched_issue(Record(tmp_path, "a.jpg", "row 2"), head_count))
