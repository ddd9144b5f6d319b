from itertools import count

import pytest

from equinet.io.batches import map_batched, map_prefetched


def test_batches_are_lists_with_shorter_last_batch():
    assert list(map_batched(lambda batch: [batch], range(5), 2)) == [[0, 1], [2, 3], [4]]


def test_prefetching_preserves_order():
    assert list(map_prefetched(str, range(20), 3)) == list(map(str, range(20)))


@pytest.mark.parametrize(("output_count", "expected_input_count"), [(0, 0), (1, 4), (2, 5)])
def test_prefetching_consumes_inputs_lazily(output_count, expected_input_count):
    inputs = count()
    outputs = map_prefetched(str, inputs, 3)
    for _ in range(output_count):
        next(outputs)
    outputs.close()
    assert next(inputs) == expected_input_count
