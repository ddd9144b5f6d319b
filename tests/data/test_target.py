import pytest

from equinet.annotations.sheets.reader import read_sheet
from equinet.data.target import Target


@pytest.mark.parametrize(
    ("cells", "expected"),
    [(["severe", "none", "NA"], [1, 0, None]), (["severe", "None", "mild"], [1, None, 0])],
)
def test_none_is_a_class_unless_two_others_exist(write_sheet, cells, expected):
    labels, _ = read_sheet(write_sheet("image,pain", *(f"p0.png,{cell}" for cell in cells)))
    records = Target.from_argument("pain=severe", labels).assign_targets(labels).records
    assert [record.target for record in records] == expected
