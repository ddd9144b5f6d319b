"""Data augmentation: warps, photometric changes, occlusion and donkify."""
