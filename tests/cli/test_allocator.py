from unittest.mock import Mock

import pytest

from equinet.cli.allocator import configure_malloc_thresholds

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


@pytest.mark.parametrize(
    ("return_code", "expected_parameters"),
    [(1, [M_MMAP_THRESHOLD, M_TRIM_THRESHOLD]), (0, [M_MMAP_THRESHOLD])],
)
def test_trim_threshold_requires_mmap_threshold(monkeypatch, return_code, expected_parameters):
    mallopt = Mock(return_value=return_code)
    monkeypatch.setattr("platform.libc_ver", lambda: ("glibc", "2.34"))
    monkeypatch.setattr("ctypes.CDLL", lambda _: Mock(mallopt=mallopt))
    configure_malloc_thresholds()
    assert [call.args[0] for call in mallopt.call_args_list] == expected_parameters
