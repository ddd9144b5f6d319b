"""Prefetching training batches across epochs."""

import multiprocessing

import pytest
from torch.utils.data import DataLoader

from equinet.data.sampling import EpochSampler, MultiEpochDataLoader


class IndexDataset:
    """Each example is its own index."""

    def __getitem__(self, index):
        return index


def create_loader(loader_class, rank=0, **options):
    """Return the loader of one of two ranks, which has two batches per epoch."""
    sampler = EpochSampler(range(23), num_replicas=2, rank=rank, seed=5)
    return loader_class(IndexDataset(), batch_size=5, sampler=sampler, drop_last=True, **options)


def load_batches(loader, epoch, batch_count):
    """Return the first `batch_count` batches of `epoch`, without exhausting the iterator."""
    loader.sampler.set_epoch(epoch)
    batches = iter(loader)
    return [next(batches).tolist() for _ in range(batch_count)]


@pytest.mark.parametrize("rank", [0, 1])
def test_batches_match_standard_loader(rank):
    standard_loader = create_loader(DataLoader, rank)
    multi_epoch_loader = create_loader(MultiEpochDataLoader, rank)
    # Epoch 5 is interrupted, epoch 6 is repeated, and epoch 0 comes out of order.
    for epoch, batch_count in [(3, 2), (4, 2), (5, 1), (6, 2), (6, 2), (0, 2)]:
        expected_batches = load_batches(standard_loader, epoch, batch_count)
        assert load_batches(multi_epoch_loader, epoch, batch_count) == expected_batches


def test_worker_persists_until_loader_is_deleted():
    existing_processes = set(multiprocessing.active_children())
    workers = set()
    loader = create_loader(MultiEpochDataLoader, num_workers=1, multiprocessing_context="fork")
    for epoch in range(3):
        loader.sampler.set_epoch(epoch)
        assert len(list(loader)) == 2
        workers |= set(multiprocessing.active_children()) - existing_processes
    del loader
    assert [worker.is_alive() for worker in workers] == [False]
