"""A dataset of a frozen backbone's features, which are computed once and cached on disk."""

import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sized
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, from_numpy
from torch.utils.data import Dataset

from equinet.io.batches import map_prefetched
from equinet.io.cache import get_cache_directory

type ImageBatch = Any
"""A named tuple of collated tensors. Its first field is `image`, and the others are labels."""

type BatchLoader = Callable[[list[int]], Iterable[ImageBatch]]


class FeatureBatch(NamedTuple):
    """A batch of cached features.

    Attributes:
        features: (batch, ...) outputs of the encoder.
        labels: The source dataset's batch, with `image` set to None.
    """

    features: Tensor
    labels: ImageBatch


class CachedFeatureDataset(Dataset[FeatureBatch]):
    """The features and labels of `copy_count` augmented copies of each example.

    Index `i + epoch * len(self)` is copy `epoch % copy_count` of example `i`.

    The cache is a temporary file with one fixed-size row per copy. It is not memory-mapped, because
    writing to a mapping on a full disk would kill the process.

    Args:
        dataset: The source dataset, whose index `i + k * len(dataset)` is copy k of example `i`.
        copy_count: Number of augmented copies of each example.
        load_batches: Returns the batches of `dataset` for a list of indices, in that order.
        encode_images: Maps a batch of images to (batch, ...) features on the CPU.
        thread_count: Number of batches that are encoded concurrently, each on one core.
    """

    def __init__(
        self,
        dataset: Sized,
        copy_count: int,
        load_batches: BatchLoader,
        encode_images: Callable[[Tensor], Tensor],
        thread_count: int = 1,
    ) -> None:
        self.dataset = dataset
        self.example_count = len(dataset)
        self.copy_count = copy_count

        cache_directory = get_cache_directory()
        cache_directory.mkdir(parents=True, exist_ok=True)
        self._cache_file = tempfile.TemporaryFile(dir=cache_directory)  # noqa: SIM115
        weakref.finalize(self, self._cache_file.close)

        # The copies of an example are consecutive, so that its image is decoded only once.
        indices = [
            example_index + copy_index * self.example_count
            for example_index in range(self.example_count)
            for copy_index in range(copy_count)
        ]
        for batch, features in _encode_batches(load_batches(indices), encode_images, thread_count):
            self._write_batch(batch, features)

    def __len__(self) -> int:
        return self.example_count

    def __getitems__(self, indices: list[int]) -> FeatureBatch:
        """Return the batch at `indices`. DataLoader calls this instead of `__getitem__`."""
        rows = np.empty(len(indices), self._row_dtype)
        row_buffers = rows.view(np.uint8).reshape(len(rows), -1)
        for row_buffer, index in zip(row_buffers, indices, strict=True):
            self._cache_file.seek(self._get_row_index(index) * self._row_dtype.itemsize)
            self._cache_file.readinto(row_buffer.data)
        field_names = self._row_dtype.names or ()
        features, *labels = (from_numpy(rows[name].copy()) for name in field_names)
        return FeatureBatch(features, self._batch_type(None, *labels))

    def _write_batch(self, batch: ImageBatch, features: Tensor) -> None:
        """Append one row per example to the cache file: its features, and then its labels."""
        columns = [np.asarray(column) for column in (features, *batch[1:])]
        self._batch_type = type(batch)
        self._row_dtype = np.dtype([("", column.dtype, column.shape[1:]) for column in columns])
        self._cache_file.write(np.rec.fromarrays(columns, self._row_dtype).tobytes())

    def _get_row_index(self, index: int) -> int:
        epoch, example_index = divmod(index, self.example_count)
        return example_index * self.copy_count + epoch % self.copy_count


def _encode_batches(
    batches: Iterable[ImageBatch], encode_images: Callable[[Tensor], Tensor], thread_count: int
) -> Iterator[tuple[ImageBatch, Tensor]]:
    """Yield each batch with its features, using `thread_count` single-threaded encoder calls."""
    previous_thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield from map_prefetched(
            lambda batch: (batch, encode_images(batch.image)), batches, thread_count
        )
    finally:
        torch.set_num_threads(previous_thread_count)
