"""The sampler of training examples, and a DataLoader that prefetches across epochs."""

from collections.abc import Iterator
from copy import copy
from itertools import count
from typing import Any

from pytorch_lightning.utilities import CombinedLoader
from torch.utils.data import BatchSampler, DataLoader, DistributedSampler


class EpochSampler(DistributedSampler[int]):
    """A DistributedSampler that adds `epoch * len(dataset)` to each index.

    The datasets seed their augmentation with the index, so it differs in every epoch.
    """

    def __iter__(self) -> Iterator[int]:
        epoch_offset = self.epoch * len(self.dataset)  # type: ignore[arg-type]
        return (epoch_offset + index for index in super().__iter__())


class MultiEpochDataLoader(DataLoader[Any]):
    """A DataLoader whose workers prefetch the first batches of the next epoch.

    Otherwise every epoch would begin by waiting for a worker to load a whole batch, which takes as
    long as ten or more steps on a GPU.

    The infinite iterator is stored in `DataLoader._iterator`, like that of persistent workers. That
    is where Lightning looks for workers to stop when a fit ends, fails or is interrupted.
    """

    sampler: EpochSampler
    _next_batch_index = -1  # The position of `_iterator`, counted over all epochs.

    def __iter__(self) -> Any:
        first_batch_index = self.sampler.epoch * len(self)
        if self._iterator is None or self._next_batch_index != first_batch_index:
            stop_workers(self)
            self._iterator = self._create_infinite_loader().__iter__()
            self._next_batch_index = first_batch_index
        batches = self._iterator
        for _ in range(len(self)):
            self._next_batch_index += 1
            yield next(batches)

    def _create_infinite_loader(self) -> DataLoader[Any]:
        """Return a loader of the batches of the sampler's current epoch and of all later ones."""
        # The result has no reference to `self`, so the workers exit as soon as `self` is deleted.
        sampler = copy(self.sampler)
        batch_sampler = BatchSampler(sampler, self.batch_size or 1, self.drop_last)

        def iter_batch_indices() -> Iterator[list[int]]:
            for epoch in count(sampler.epoch):
                sampler.set_epoch(epoch)
                yield from batch_sampler

        return DataLoader(
            self.dataset,
            batch_sampler=iter_batch_indices(),
            num_workers=self.num_workers,
            collate_fn=self.collate_fn,
            pin_memory=self.pin_memory,
            worker_init_fn=self.worker_init_fn,
            multiprocessing_context=self.multiprocessing_context,
            generator=self.generator,
        )


def stop_workers(loader: DataLoader[Any]) -> None:
    """Stop the persistent workers of `loader`. Iterating it again starts new ones.

    If the garbage collector frees the loader instead, torch waits 5 s for each worker.
    """
    CombinedLoader(loader).reset()
