"""Photometric augmentation."""

import numpy as np

from equinet.transforms.photometric import apply_photometric_augmentation


def test_color_transforms_are_sampled_independently():
    """If the transforms shared their random draws, 40% of the images would be unchanged."""
    image = np.random.default_rng(0).integers(0, 255, (32, 32, 3), np.uint8)
    unchanged_count = 0
    for seed in range(200):
        rng = np.random.default_rng(seed)
        augmented_image = apply_photometric_augmentation(image, rng, preserve_detail=False)
        unchanged_count += np.array_equal(augmented_image, image)
    assert unchanged_count / 200 < 0.15
