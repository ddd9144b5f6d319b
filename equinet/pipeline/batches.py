"""Decode and process a stream of images in parallel batches, in order and in bounded memory."""

from collections.abc import Callable, Iterable, Iterator

from equinet.io.batches import map_prefetched
from equinet.io.cores import get_thread_count
from equinet.io.image import ImagePyramid

# The batch size grows with the number of decoding threads, since a machine with a GPU has many.
_MAX_IMAGES_PER_THREAD = 4
_MAX_BYTES_PER_THREAD = 32_000_000
_CONCURRENT_BATCH_COUNT = 2


def map_in_batches[Source, Decoded, Result](
    sources: Iterable[Source],
    decode: Callable[[Source], Decoded],
    process_batch: Callable[[list[tuple[Source, Decoded]]], Iterable[Result]],
) -> Iterator[Result]:
    """Yield the results of `process_batch` in the order of `sources`, while decoding ahead.

    Args:
        sources: The inputs, which are consumed lazily.
        decode: Loads one source. It runs on several threads.
        process_batch: Takes a list of (source, decoded) pairs. It runs on several threads.
    """
    pairs = map_prefetched(lambda source: (source, decode(source)), sources, get_thread_count())
    for results in map_prefetched(process_batch, _iter_batches(pairs), _CONCURRENT_BATCH_COUNT):
        yield from results


def _iter_batches[Source, Decoded](
    pairs: Iterable[tuple[Source, Decoded]],
) -> Iterator[list[tuple[Source, Decoded]]]:
    thread_count = max(get_thread_count(), 2)
    max_image_count = _MAX_IMAGES_PER_THREAD * thread_count
    max_byte_count = _MAX_BYTES_PER_THREAD * thread_count
    batch, byte_count = [], 0
    for source, decoded in pairs:
        batch.append((source, decoded))
        if isinstance(decoded, ImagePyramid):
            byte_count += decoded.nbytes
        if len(batch) == max_image_count or byte_count >= max_byte_count:
            yield batch
            batch, byte_count = [], 0
    if batch:
        yield batch
