"""Dataset validation, deduplication, splits, caches and PyTorch datasets."""
