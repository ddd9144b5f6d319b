"""Normalization and classification of animal ids, species names and rater names."""

import re
import unicodedata

from equinet.io.table import normalize_header

_SPECIES_ALIASES = {
    "horse": ("horses", "caballus", "e_caballus", "equus_caballus", "equus_ferus_caballus"),
    "donkey": ("donkeys", "asinus", "e_asinus", "equus_asinus", "equus_africanus_asinus"),
    "mule": ("mules",),
    "zebra": ("zebras",),
}
KNOWN_SPECIES = frozenset(_SPECIES_ALIASES)
"""The canonical species names. Any other name, such as `pony` or `Pferd`, may be a synonym."""
_SPECIES_BY_ALIAS = {alias: name for name, aliases in _SPECIES_ALIASES.items() for alias in aliases}
_PLACEHOLDER_IDS = frozenset(
    ("", "unknown", "unk", "unidentified", "unnamed", "not_known", "no_id", "no_name", "missing")
)
_ANIMAL_SUFFIX_PATTERN = r"(_(animal|horse|pony|donkey|mule|one|id|name))?"
_DITTO_WORD_PATTERN = re.compile(
    rf"(the_)?same{_ANIMAL_SUFFIX_PATTERN}(_as_\w+)?|((as|see|like)_)?(above|previous|prev)(_row)?"
    r"|as_before|idem(_\w+)?|id|ibid(em)?|ditt?o|dtto|dto|s_o|(de|het)?zelfde|(der|die|das)selbe"
)
# Straight, typographic and CJK quotation marks, arrows, and the forms -"- and -//-.
_DITTO_MARK_PATTERN = re.compile(r"""[-\s]*["'`,/^=\u2018-\u201f\u2033\u2191\u3003\u00bb]+[-\s]*""")
PLACEHOLDER_PATTERN = (
    rf"({'|'.join(sorted(_PLACEHOLDER_IDS))}){_ANIMAL_SUFFIX_PATTERN}|{_DITTO_WORD_PATTERN.pattern}"
)
"""Matches normalized text that is not an animal id. The practice page's JavaScript also uses it."""
_AGGREGATE_WORD_PATTERN = re.compile(
    r"(^|_)(consensus|consenso|konsens|mean|average|avg|median|mode|majority|agreed|final|combined"
    r"|adjudicated|summary|total|sum|gold_standard|ground_truth)(?![a-z])"
)


def normalize_identifier(identifier: str) -> str:
    """Return a key that is equal for all spellings of one identifier.

    Case, whitespace, Unicode normalization form and an integer's `.0` suffix are ignored.
    Leading zeros are significant: `007` is not `7`.
    """
    text = unicodedata.normalize("NFKC", identifier).casefold()
    visible_text = "".join(char for char in text if unicodedata.category(char) != "Cf")
    return re.sub(r"^(\d+)[.,]0+$", r"\1", " ".join(visible_text.split()))


def compute_fuzzy_id_key(animal_id: str) -> str:
    """Return a key that is equal for ids that may denote one animal, and so must share a split.

    Unlike `normalize_identifier`, it also ignores leading zeros, punctuation and accents: `H-007`
    matches `h7`.
    """
    normalized_id = normalize_identifier(animal_id)
    tokens = re.findall(r"\d+|[^\W\d_]", unicodedata.normalize("NFKD", normalized_id))
    return " ".join(token.lstrip("0") or "0" for token in tokens) or normalized_id


def is_placeholder(text: str) -> bool:
    """Return whether `text`, such as `?` or `unknown`, is a placeholder for a missing name."""
    return bool(re.fullmatch(PLACEHOLDER_PATTERN, normalize_header(text))) or is_ditto(text)


def is_ditto(text: str) -> bool:
    """Return whether `text`, such as `idem` or a ditto mark, refers to another row's value."""
    return bool(
        _DITTO_WORD_PATTERN.fullmatch(normalize_header(text)) or _DITTO_MARK_PATTERN.fullmatch(text)
    )


def is_aggregate_rater(rater: str | None) -> bool:
    """Return whether a rater, tab or heading, such as `Consensus`, names an aggregate of raters."""
    return bool(rater and _AGGREGATE_WORD_PATTERN.search(normalize_header(rater)))


def is_scientific_notation(text: str) -> bool:
    """Return whether `text` is like `5.28E+14`, as spreadsheets round a microchip number."""
    return bool(re.fullmatch(r"\d([.,]\d+e\+?|e\+)\d+", text, re.IGNORECASE))


def normalize_species(text: str | None) -> str | None:
    """Return the canonical name of the species `text`, or None if `text` is a placeholder."""
    if text is None or is_placeholder(text):
        return None
    return _SPECIES_BY_ALIAS.get(normalize_header(text), normalize_header(text))
