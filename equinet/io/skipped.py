"""A log of skipped inputs, so that no input is dropped silently."""

from collections import Counter, defaultdict
from collections.abc import Sequence

MAX_LISTED_NAMES = 5


class SkipLog:
    """Counts skipped inputs by kind and reason, and stores the first few names of each group."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, str]] = Counter()
        self._names: dict[tuple[str, str], list[str]] = defaultdict(list)
        self._warnings: list[str] = []

    def record_skip(self, kind: str, name: object, reason: str) -> None:
        """Record one skipped input.

        Args:
            kind: A singular noun, such as "file", "tab", "row", "shape" or "frame".
            name: Identifies the input to the user, such as its path.
            reason: A short phrase. Inputs with the same kind and reason share one note.
        """
        self._counts[kind, reason] += 1
        if len(names := self._names[kind, reason]) < MAX_LISTED_NAMES:
            names.append(str(name))

    def add_warning(self, message: str) -> None:
        """Add a note about input that is used, but perhaps not as the user expects."""
        self._warnings.append(message)

    def __len__(self) -> int:
        return self._counts.total()

    def format_notes(self) -> list[str]:
        """Return one sentence for each kind and reason, followed by the warnings."""
        notes = []
        for (kind, reason), count in self._counts.items():
            noun = f"{kind}s" if count > 1 else kind
            names = format_list(self._names[kind, reason], count)
            notes.append(f"Skipped {count} {noun} ({reason}): {names}.")
        return notes + self._warnings


def format_list(names: Sequence[object], count: int | None = None) -> str:
    """Join the first `MAX_LISTED_NAMES` of `names`, as in "a, b, c, d, e and 2 more".

    Args:
        names: The values to list.
        count: The total number of values, if `names` is already truncated.
    """
    listed_names = names[:MAX_LISTED_NAMES]
    omitted_count = (len(names) if count is None else count) - len(listed_names)
    text = ", ".join(map(str, listed_names))
    return f"{text} and {omitted_count} more" if omitted_count else text
