"""Creating torch DataLoaders, and choosing their number of workers."""

import math
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import torch
from lightning_fabric.plugins.environments.slurm import SLURMEnvironment
from pytorch_lightning import Trainer
from torch.utils.data import DataLoader

from equinet.data.datasets.base import HeadDataset
from equinet.data.feature_cache import CachedFeatureDataset, FeatureBatch
from equinet.data.sampling import EpochSampler, MultiEpochDataLoader
from equinet.io.cores import count_available_cores

# With Python's default, each worker would import torch and run the user's script again.
_START_METHOD = "fork" if sys.platform == "linux" else None
_MAX_WORKER_COUNT = 12


@dataclass(frozen=True)
class LoaderFactory:
    """Creates the loaders of one rank.

    Attributes:
        worker_count: Loader processes for image datasets. Cached features need none.
        is_on_gpu: Whether the batches go to an accelerator.
    """

    worker_count: int
    is_on_gpu: bool

    @classmethod
    def from_trainer(cls, trainer: Trainer | None, worker_count: int | None) -> LoaderFactory:
        """If `worker_count` is None, use `get_default_worker_count` on a GPU and 0 on a CPU."""
        is_on_gpu = trainer is not None and trainer.strategy.root_device.type != "cpu"
        if worker_count is None:
            worker_count = get_default_worker_count(trainer) if trainer and is_on_gpu else 0
        return cls(worker_count, is_on_gpu)

    def create_loader(
        self,
        dataset: HeadDataset | CachedFeatureDataset,
        batch_size: int,
        sampler: EpochSampler | Sequence[int] | None = None,
    ) -> DataLoader[Any]:
        """Return a loader of `dataset`.

        Args:
            sampler: An `EpochSampler` for training, which drops the last incomplete batch; or the
                example indices. By default, all examples in order.
        """
        is_cached = isinstance(dataset, CachedFeatureDataset)
        is_training = isinstance(sampler, EpochSampler)
        worker_count = 0 if is_cached else self.worker_count
        if not is_training:  # A worker loads whole batches, so further workers would stay idle.
            example_count = len(dataset if sampler is None else sampler)
            worker_count = min(worker_count, math.ceil(example_count / batch_size))
        loader_class = MultiEpochDataLoader if is_training and worker_count else DataLoader
        return loader_class(
            dataset,
            batch_size=batch_size,  # Lightning can rebuild a loader only from keyword arguments.
            sampler=sampler,
            drop_last=is_training,
            collate_fn=_skip_collation if is_cached else None,  # type: ignore[arg-type]
            num_workers=worker_count,
            persistent_workers=worker_count > 0,
            multiprocessing_context=_START_METHOD if worker_count else None,
            worker_init_fn=_disable_opencv_threads,
            pin_memory=self.is_on_gpu and torch.cuda.is_available(),
            generator=torch.Generator(),  # Drawing from the global one would shift dropout.
        )


def get_default_worker_count(trainer: Trainer) -> int:
    """Return the number of loader workers for one rank of `trainer`.

    The ranks of a node share its cores, and each rank keeps one core for its main process.
    `OMP_NUM_THREADS` is ignored, because torchrun sets it to 1.
    """
    core_count = count_available_cores() // trainer.num_devices
    # srun usually restricts each task to its own cores, which must not be divided again.
    environment = getattr(trainer.strategy, "cluster_environment", None)
    if isinstance(environment, SLURMEnvironment) and "SLURM_CPUS_PER_TASK" in os.environ:
        core_count = min(count_available_cores(), int(os.environ["SLURM_CPUS_PER_TASK"]))
    return max(0, min(core_count - 1, _MAX_WORKER_COUNT))


def _skip_collation(batch: FeatureBatch) -> FeatureBatch:
    """`CachedFeatureDataset.__getitems__` returns a collated batch."""
    return batch


def _disable_opencv_threads(worker_id: int) -> None:
    cv2.setNumThreads(0)
