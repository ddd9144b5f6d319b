"""The ARFAP scorer's settings."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ArfapSettings:
    """Jonkers' five measures and seven SVMs.

    Args:
        prune_lips: Keep only the longest path of the lip's skeleton.
        save_pictures: Write each measure's intermediate images to the run's `measures` directory.
    """

    prune_lips: bool = False
    save_pictures: bool = False
