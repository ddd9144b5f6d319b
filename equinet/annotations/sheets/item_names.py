"""Parsing a column header into an item of a scale and a qualifier, such as a rater's name."""

import re
import unicodedata
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import lru_cache

from equinet.anatomy.scale import Scale

_FILLER_WORDS = frozenset(("the", "of", "and", "area", "by", "score", "grade", "rating"))
_WORD_PATTERN = re.compile(r"\d+|[^\W\d_]+")
_CAMEL_CASE_BOUNDARY_PATTERN = re.compile(r"(?<=[a-z]{2})(?=[A-Z])")
_NUMBERING_PATTERN = re.compile(r"^\s*(\d+[.):]|[Qq]\d+[.):_ ])\s*")
# Such as `(0 = absent, 1 = ...)`.
_GRADE_LEGEND_PATTERN = re.compile(r"[(\[][^()\[\]]*\d\s*[=:][^()\[\]]*[)\]]")
_GRADE_RANGE_PATTERN = re.compile(  # 0-2, 0/1/2, 0_2
    r"\d+(\s*([-\u2013\u2014/,;]|\.{2,3}|_?to_?)\s*\d+)+|(?<!\d)[01]([ _]\d)+(?!\d)"
)
_MIN_SIMILARITY = 0.85
_MIN_KEYWORD_LENGTH = 3


@dataclass(frozen=True)
class ItemHeader:
    """A header that names an item.

    Attributes:
        item: The item's name in the scale.
        qualifier: The remaining words, such as `Anna` in `ears_Anna`; empty if there are none.
        is_lowercase: Whether the words that name the item are in lowercase.
    """

    item: str
    qualifier: str
    is_lowercase: bool


class ItemNameMatcher:
    """Matches headers to the names, titles and aliases of a scale's items.

    Case, punctuation, plurals, filler words, numbering, the scale's name and a range of grades
    that agrees with the scale are ignored.
    """

    def __init__(self, scale: Scale) -> None:
        self._max_grade = scale.max_grade
        self._scale_stems = _stem_words(scale.name)
        spellings = [(item.name, item.name) for item in scale.items]
        spellings += [
            (text, item.name) for item in scale.items for text in (item.title, *item.aliases)
        ]
        # Reversed, so that an item's name takes precedence over titles and aliases.
        self._items_by_stems = {_stem_words(text): item for text, item in reversed(spellings)}
        self._items_by_stems.pop((), None)
        self._max_word_count = max(map(len, self._items_by_stems), default=0)

    def match_item(self, header: str) -> str | None:
        """Return the item that `header` names without a qualifier, or None."""
        item_header = self.parse_header(header)
        return item_header.item if item_header and not item_header.qualifier else None

    def parse_header(self, header: str) -> ItemHeader | None:
        """Return the item with the longest name that starts or ends `header`, or None."""
        text = _NUMBERING_PATTERN.sub("", header)
        for pattern in (_GRADE_LEGEND_PATTERN, _GRADE_RANGE_PATTERN):
            if match := pattern.search(text):
                bounds = re.findall(r"\d+", match[0])
                if (bounds[0], bounds[-1]) != ("0", str(self._max_grade)):
                    return None
                text = f"{text[: match.start()]} {text[match.end() :]}"
        words = _split_words(text)
        words_without_scale = [word for word in words if (_stem_word(word),) != self._scale_stems]
        return self._parse_words(words_without_scale) or self._parse_words(list(words))

    def is_similar_to_item(self, header: str) -> bool:
        """Return whether `header` contains an item's name, or a misspelling of one."""
        stems = _stem_words(header)
        keywords = [stem for stem in stems if len(stem) >= _MIN_KEYWORD_LENGTH]
        return any(
            set(item_stems) <= set(stems)
            or any(
                SequenceMatcher(None, text, " ".join(item_stems)).ratio() >= _MIN_SIMILARITY
                for text in (" ".join(stems), *keywords)
                if text[:1] == item_stems[0][:1]  # `year` is not a misspelling of `ear`.
            )
            for item_stems in self._items_by_stems
        )

    def _parse_words(self, words: list[str]) -> ItemHeader | None:
        """Match the longest prefix or suffix of `words` that names an item."""
        for word_count in range(min(len(words), self._max_word_count), 0, -1):
            prefix_split = words[:word_count], words[word_count:]
            suffix_split = words[-word_count:], words[:-word_count]
            for item_words, qualifier_words in (prefix_split, suffix_split):
                if item := self._items_by_stems.get(tuple(map(_stem_word, item_words))):
                    is_lowercase = "".join(item_words).islower()
                    return ItemHeader(item, " ".join(qualifier_words), is_lowercase)
        return None


@lru_cache(maxsize=8192)
def _split_words(text: str) -> tuple[str, ...]:
    words = _WORD_PATTERN.findall(
        _CAMEL_CASE_BOUNDARY_PATTERN.sub(" ", unicodedata.normalize("NFKC", text))
    )
    return tuple(word for word in words if _stem_word(word) not in _FILLER_WORDS)


def _stem_word(word: str) -> str:
    return word.casefold().removesuffix("s")


def _stem_words(text: str) -> tuple[str, ...]:
    return tuple(map(_stem_word, _split_words(text)))
