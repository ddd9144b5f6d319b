"""Recovery from corrupt entries in the disk cache."""

from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest

from equinet.data.image_cache import load_scene
from equinet.data.validation import load_dataset
from equinet.io.cache import load_or_compute_arrays

pytestmark = pytest.mark.parametrize(
    "corrupt_bytes",
    [
        pytest.param(lambda content: b"", id="empty"),
        pytest.param(lambda content: content[:-20], id="truncated"),
        pytest.param(lambda content: content[:-8] + bytes(8), id="zeroed"),
    ],
)


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("EQUINET_CACHE", str(tmp_path))
    return tmp_path


def corrupt_cache_entries(cache_directory, corrupt_bytes):
    entry_paths = list(cache_directory.glob("*/*"))
    assert entry_paths
    for entry_path in entry_paths:
        entry_path.write_bytes(corrupt_bytes(entry_path.read_bytes()))


def test_corrupt_image_entry_is_recomputed(small_dataset, cache_directory, corrupt_bytes):
    record = load_dataset([small_dataset]).records[0]
    expected_pixels = load_scene(record).pixels
    corrupt_cache_entries(cache_directory, corrupt_bytes)
    # A copy of the record misses the in-memory cache.
    np.testing.assert_array_equal(load_scene(replace(record)).pixels, expected_pixels)


def test_corrupt_array_entry_is_recomputed_once(cache_directory, corrupt_bytes):
    expected_array = np.arange(9.0)
    compute_arrays = Mock(return_value=[expected_array])

    def load_array_twice():
        return [load_or_compute_arrays(["key"], compute_arrays)[0] for _ in range(2)]

    np.testing.assert_equal(load_array_twice(), [expected_array] * 2)
    corrupt_cache_entries(cache_directory, corrupt_bytes)
    np.testing.assert_equal(load_array_twice(), [expected_array] * 2)
    assert compute_arrays.call_count == 2
