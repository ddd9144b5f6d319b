from threading import get_ident

import pytest

from equinet.baseline.parallel import map_in_threads
from equinet.io.cores import get_thread_count


@pytest.mark.parametrize(
    ("omp_setting", "expected_count"), [("", 4), ("2", 2), ("3,1", 3), ("9", 4), ("0", 4)]
)
def test_thread_count_respects_quota_and_omp_setting(monkeypatch, omp_setting, expected_count):
    monkeypatch.setattr("os.process_cpu_count", lambda: 16)
    monkeypatch.setattr("cv2.getNumberOfCPUs", lambda: 4)
    monkeypatch.setenv("OMP_NUM_THREADS", omp_setting)
    assert get_thread_count() == expected_count


def test_baseline_thread_pool_respects_omp_setting(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert set(map_in_threads(lambda _: get_ident(), range(20))) == {get_ident()}
