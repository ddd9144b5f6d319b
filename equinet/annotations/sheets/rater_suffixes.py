"""Deciding which qualifiers of item headers, as in `ears_Anna` and `ears_left`, name raters."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping

from equinet.annotations.identity import is_aggregate_rater, normalize_identifier
from equinet.annotations.sheets.item_names import ItemHeader
from equinet.io.table import normalize_header

UNNAMED_RATER = "unnamed rater"
_DECLARED_RATER_PATTERN = re.compile(
    r"(?:rater|observer|scorer|grader|annotator) (.+)", re.IGNORECASE
)
_NUMBERED_RATER_PATTERN = re.compile(r"((r|o|obs|vet|student|expert) )?\d+", re.IGNORECASE)
# Qualifiers that divide grades by side or time, or that describe a grade.
_NON_RATER_WORD_PATTERN = re.compile(
    r"(^|_)(left|right|lt|rt|side|front|frontal|profile|upper|lower|before|after|pre|post|baseline"
    r"|day|week|hours?|min|time|visit|session|round|t_\d+|d_\d+|\d+_h|old|new|raw|own|score|grade"
    r"|conf|confidence|certainty|sure|unsure|visible|visibility|hidden|quality|difficulty|notes?"
    r"|comments?|remarks?|tag|id|count|sd|std|diff|difference|model|predicted|prediction|pred"
    r"|reference|from|binary|am|pm|morning|evening|links|rechts|voor|na|vor|nach)(_|$)|^0$"
)


def _is_non_rater(qualifier: str) -> bool:
    """Return whether `qualifier`, such as `Left` or `Day 1`, is known not to be a person."""
    return bool(_NON_RATER_WORD_PATTERN.search(normalize_header(qualifier)))


def assign_raters(
    headers: Mapping[int, ItemHeader], contains_grades: Callable[[list[int]], bool]
) -> dict[int, str]:
    """Return the rater of each column of grades, or nothing if the headers name no raters.

    A qualifier needs evidence that it is a name, since `Nostril discharge` names no rater.

    Args:
        headers: The headers that name an item, by column index.
        contains_grades: Returns whether the columns at the given indices mostly contain grades.
    """
    indices_by_qualifier: dict[str, list[int]] = defaultdict(list)
    for index, header in headers.items():
        indices_by_qualifier[normalize_identifier(header.qualifier)].append(index)
    unqualified_indices = indices_by_qualifier.pop("", [])
    indices_by_candidate = {
        headers[indices[0]].qualifier: indices
        for key, indices in indices_by_qualifier.items()
        if _is_declared_rater(key)
        or (not _is_non_rater(key) and (is_aggregate_rater(key) or contains_grades(indices)))
    }
    items_by_candidate = {
        qualifier: {headers[index].item for index in indices}
        for qualifier, indices in indices_by_candidate.items()
    }

    def is_rater(qualifier: str) -> bool:
        if _is_declared_rater(qualifier):
            return True
        if qualifier.casefold() in ("l", "r") and {"l", "r"} <= indices_by_qualifier.keys():
            return False  # left and right
        if _NUMBERED_RATER_PATTERN.fullmatch(qualifier):
            return "0" not in indices_by_qualifier  # `ears_0` to `ears_2` are a one-hot encoding.
        items = items_by_candidate[qualifier]
        is_lowercase_item = headers[indices_by_candidate[qualifier][0]].is_lowercase
        if qualifier[0].isupper() and (is_lowercase_item or len(items) > 1):
            return True
        has_counterpart = list(items_by_candidate.values()).count(items) > 1
        return has_counterpart and (len(items) > 1 or not unqualified_indices)

    raters = [
        qualifier
        for qualifier in indices_by_candidate
        if not is_aggregate_rater(qualifier) and is_rater(qualifier)
    ]
    unqualified_items = {headers[index].item for index in unqualified_indices}
    # Next to several raters' columns, an unqualified one may be their consensus or another rater.
    if sum(bool(items_by_candidate[rater] & unqualified_items) for rater in raters) > 1:
        raters = list(filter(_is_declared_rater, raters))
    if raters or not unqualified_indices:
        raters += filter(is_aggregate_rater, indices_by_candidate)
    if not raters:
        return {}
    return dict.fromkeys(unqualified_indices, UNNAMED_RATER) | {
        index: _remove_rater_keyword(rater)
        for rater in raters
        for index in indices_by_candidate[rater]
    }


def _is_declared_rater(qualifier: str) -> bool:
    """Return whether `qualifier` starts with a keyword such as `rater` or `observer`."""
    return bool(_DECLARED_RATER_PATTERN.fullmatch(qualifier))


def _remove_rater_keyword(qualifier: str) -> str:
    """Return `Anna` for `rater Anna`, and any other `qualifier` unchanged."""
    match = _DECLARED_RATER_PATTERN.fullmatch(qualifier)
    return match[1] if match else qualifier
