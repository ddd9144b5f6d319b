"""Running a frozen backbone once over a dataset, to cache its features."""

import math
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

import torch
from torch.utils.data import default_collate

from equinet.data.datasets.base import HeadDataset
from equinet.data.feature_cache import CachedFeatureDataset
from equinet.data.loaders import LoaderFactory
from equinet.data.protocols import FeatureEncoder
from equinet.data.sampling import stop_workers
from equinet.io.batches import map_batched
from equinet.io.progress import track_progress

_MAX_THREAD_COUNT = 8


def get_feature_batch_size(loaders: LoaderFactory) -> int:
    """Return the number of images that are encoded at once."""
    return 128 if loaders.is_on_gpu else 16


def get_encoding_thread_count(loaders: LoaderFactory) -> int:
    """A GPU needs one thread, and cuDNN would plan its convolutions again in each further one."""
    return 1 if loaders.is_on_gpu else min(torch.get_num_threads(), _MAX_THREAD_COUNT)


def cache_features(
    dataset: HeadDataset,
    copy_count: int,
    encoder: FeatureEncoder,
    loaders: LoaderFactory,
    progress_label: str,
) -> CachedFeatureDataset:
    """Return `dataset` with the features of `copy_count` augmented copies of each image."""
    batch_size = get_feature_batch_size(loaders)
    with ExitStack() as cleanup:

        def load_batches(indices: list[int]) -> Iterable[Any]:
            batches: Iterable[Any]
            if loaders.worker_count:
                batches = loader = loaders.create_loader(dataset, batch_size, indices)
                cleanup.callback(stop_workers, loader)
            else:
                examples = dataset.iter_examples_threaded(indices)
                batches = map_batched(lambda chunk: [default_collate(chunk)], examples, batch_size)
            description = f"{progress_label}: features of {len(indices)} crops"
            return track_progress(batches, description, math.ceil(len(indices) / batch_size))

        thread_count = get_encoding_thread_count(loaders)
        return CachedFeatureDataset(
            dataset, copy_count, load_batches, encoder.encode_images, thread_count
        )
