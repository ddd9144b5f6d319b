"""The cache of a frozen backbone's features."""

import torch

from equinet.data.datasets.heads import ClassificationExample
from equinet.data.feature_cache import CachedFeatureDataset


def load_batches(indices):
    """Return batches in which each example's image and label are its index."""
    return [ClassificationExample(batch, batch) for batch in torch.tensor(indices).split(5)]


def encode_images(images):
    return 10.0 * images[:, None]


def test_epochs_cycle_through_cached_copies():
    example_count, copy_count = 4, 3
    dataset = CachedFeatureDataset(range(example_count), copy_count, load_batches, encode_images)
    epochs_and_indices = [(0, 1), (1, 1), (2, 3), (3, 1)]
    indices = [epoch * example_count + index for epoch, index in epochs_and_indices]
    features, labels = dataset.__getitems__(indices)
    assert labels.label.tolist() == [1, 5, 11, 1]
    assert features[:, 0].tolist() == [10, 50, 110, 10]
