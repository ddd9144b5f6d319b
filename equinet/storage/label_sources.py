"""The sources of each item's training grades, and the sentences that describe them."""

from collections.abc import Iterable, Mapping

OBSERVER = "observer"
_DESCRIPTIONS = {  # Ordered from the weakest source to the strongest.
    "drawn": "were learnt from drawings, and mean nothing on animals.",
    "model": "were learnt from model-labelled photos, without veterinary assessment. They "
    "describe appearance, and count towards no total.",
    OBSERVER: "were learnt from grades that people gave.",
}


def get_weakest_source(sources: Iterable[str]) -> str:
    """Return the least reliable of `sources`, or `OBSERVER` if it is empty."""
    return min(sources, key=list(_DESCRIPTIONS).index, default=OBSERVER)


def describe_label_sources(source_by_item: Mapping[str, str]) -> str:
    """Return one sentence for each source. Items are named only if their sources differ."""
    sentences = []
    for source, description in _DESCRIPTIONS.items():
        items = [item for item in source_by_item if source_by_item[item] == source]
        if items and len(items) == len(source_by_item):
            sentences.append(f"This model's grades {description}")
        elif items:
            sentences.append(f"The grades of {', '.join(items)} {description}")
    return " ".join(sentences)
