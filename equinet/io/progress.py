"""Progress bars."""

import sys
from collections.abc import Iterable


def track_progress[T](iterable: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    """Wrap `iterable` in a progress bar of `total` steps, if standard output is a terminal."""
    if not sys.stdout.isatty():
        return iterable
    from rich.progress import track

    return track(iterable, label, total, transient=True)
