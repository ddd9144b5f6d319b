"""The base class of the datasets: seeded indexing, image caching and shared augmentation."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import numpy as np
from torch.utils.data import Dataset

from equinet.anatomy.scheme import Scheme
from equinet.annotations.records import Record
from equinet.data.image_cache import load_head_crop, load_scene
from equinet.geometry.arrays import ImageArray
from equinet.io.batches import map_prefetched
from equinet.io.cores import get_thread_count
from equinet.io.image import HeadCrop, ImagePyramid
from equinet.transforms.donkify import donkify_head_crop
from equinet.transforms.photometric import apply_photometric_augmentation

type NumpyValue = np.ndarray | np.generic
"""The type of an example's fields, before collation converts them to tensors."""

_PRESERVE_DETAIL_BELOW_STRENGTH = 0.5


@dataclass(eq=False)
class HeadDataset[Example = Any](Dataset[Example]):
    """A dataset whose augmentation is a deterministic function of `seed` and the index.

    Index `i + k * len(self)` is the k-th augmentation of example `i`. Subclasses implement
    `build_example`.

    Attributes:
        records: The labelled images.
        scheme: Landmark scheme of `records`.
        size: Width and height of each example's image, in pixels.
        seed: Seed of the augmentation.
        strength: Multiplier of the geometric jitter. 0 disables all augmentation.
        donkify: Probability that augmentation warps a horse to a donkey's proportions.
        cache_budget_bytes: Remaining memory for caching decoded images across epochs.
    """

    records: Sequence[Record]
    scheme: Scheme
    size: int
    seed: int = 0
    strength: float = 0.0
    donkify: float = 0.0
    cache_budget_bytes: int = 0
    _image_cache: dict[tuple[Record, int | None], ImagePyramid] = field(
        default_factory=dict, init=False
    )

    def __len__(self) -> int:
        return len(self.records)

    def __iter__(self) -> Iterator[Example]:
        # __getitem__ never raises IndexError, so the default iteration would not terminate.
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> Example:
        return self.build_example(index % len(self), np.random.default_rng([self.seed, index]))

    def iter_examples_threaded(self, indices: Iterable[int]) -> Iterator[Example]:
        """Yield the examples at `indices` in order, building them in a thread pool.

        Consecutive examples of one record share a thread, so that its image is decoded once.
        """

        def build_examples(index_group: list[int]) -> list[Example]:
            return [self[index] for index in index_group]

        groups_by_record = groupby(indices, lambda index: self.get_record_index(index % len(self)))
        index_groups = (list(group) for _, group in groups_by_record)
        for examples in map_prefetched(build_examples, index_groups, get_thread_count()):
            yield from examples

    def get_record_index(self, example_index: int) -> int:
        """Return the index in `records` of the record that an example is built from."""
        return example_index

    def build_example(self, example_index: int, rng: np.random.Generator) -> Example:
        """Build example `example_index`, below `len(self)`, with augmentation drawn from `rng`."""
        raise NotImplementedError

    def augment_colors(self, image: ImageArray, rng: np.random.Generator) -> ImageArray:
        """Apply photometric augmentation to `image`, in its milder form if `strength` is low."""
        preserve_detail = self.strength < _PRESERVE_DETAIL_BELOW_STRENGTH
        return apply_photometric_augmentation(image, rng, preserve_detail)

    def load_image(self, record: Record, max_head_size_px: int | None = None) -> ImagePyramid:
        """Load a record's image, and cache it in memory if `cache_budget_bytes` allows.

        Args:
            record: The record to load.
            max_head_size_px: If set, load only the head and its context, with at most this long
                side. Otherwise load the whole scene.
        """
        cache_key = (record, max_head_size_px)
        if cache_key in self._image_cache:
            return self._image_cache[cache_key]
        if max_head_size_px:
            image = load_head_crop(record, max_head_size_px).image
        else:
            image = load_scene(record)
        if image.pixels.nbytes <= self.cache_budget_bytes:
            self._image_cache[cache_key] = image
            self.cache_budget_bytes -= image.pixels.nbytes
        return image

    def sample_head_crop(
        self, record: Record, rng: np.random.Generator, max_head_size_px: int
    ) -> HeadCrop:
        """Load a record's head and, when augmenting, warp a horse with probability `donkify`."""
        head_crop = HeadCrop(self.load_image(record, max_head_size_px), record.head)
        if self.strength and record.species != "donkey" and rng.random() < self.donkify:
            return donkify_head_crop(head_crop, self.scheme, rng, max_head_size_px)
        return head_crop
