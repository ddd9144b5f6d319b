"""Lazy variants of `map` that batch or prefetch their inputs."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import batched


def map_batched[Input, Output](
    function: Callable[[list[Input]], Iterable[Output]],
    inputs: Iterable[Input],
    batch_size: int = 32,
) -> Iterator[Output]:
    """Call `function` on lists of up to `batch_size` inputs, and yield its outputs one by one."""
    for batch in batched(inputs, batch_size, strict=False):
        yield from function(list(batch))


def map_prefetched[Input, Output](
    function: Callable[[Input], Output], inputs: Iterable[Input], thread_count: int
) -> Iterator[Output]:
    """Yield `function(input)` in input order, computing up to `thread_count` outputs in advance.

    No input is consumed until the first output is requested. Closing the iterator waits for the
    running calls to finish.
    """
    with ThreadPoolExecutor(thread_count) as executor:
        yield from executor.map(function, inputs, buffersize=thread_count)
