"""Parsing of grade cells: numbers, the scale's terms, and codes for a missing grade."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress

from equinet.anatomy.scale import Scale
from equinet.annotations.sheets.row import is_missing_value, is_spreadsheet_error, parse_number
from equinet.io.table import normalize_header

_GRIMACE_TERMS = ("not present", "moderately present", "obviously present")
"""The standard terms of grimace scales with three grades (Langford et al. 2010)."""
_NUMBERED_TERM_PATTERN = re.compile(r"(\d+)_(.+)")


class GradeParser:
    """Parses grade cells on one scale.

    Args:
        scale: Supplies the terms for each grade.
        missing_codes: Additional cell values that mean "not graded".
    """

    def __init__(self, scale: Scale, missing_codes: Collection[str] = ()) -> None:
        self._max_grade = scale.max_grade
        self._missing_codes = {code.casefold() for code in missing_codes}
        self._terms_by_item = {item.name: _list_terms(item.grades) for item in scale.items}
        self._grade_lookups = {
            item: _index_terms(terms) for item, terms in self._terms_by_item.items()
        }

    def normalize_cell(self, item: str, cell: str) -> str:
        """Return `cell` with a word replaced by its grade, or "" if it means "not graded".

        Raises:
            ValueError: If `cell` is a word that the scale does not define for `item`.
        """
        if self._is_missing(cell):
            return ""
        if _parse_float(cell) is not None or is_spreadsheet_error(cell):
            return cell
        if (grade := self._look_up_term(item, cell)) is not None:
            return str(grade)
        choices = "; ".join(
            " or ".join([str(grade), *map(repr, terms)])
            for grade, terms in enumerate(self._terms_by_item[item])
        )
        raise ValueError(f"{cell!r} is not a grade; use {choices}; or leave it empty")

    def count_values(self, cells: Iterable[str]) -> Counter[float | None]:
        """Count the graded cells by their numeric value. Undefined terms count under None."""
        counts: Counter[float | None] = Counter()
        for cell, count in Counter(cells).items():
            if not self._is_missing(cell) and (value := _parse_float(cell)) != -1:
                grades = (self._look_up_term(item, cell) for item in self._grade_lookups)
                if value is None:
                    value = next((grade for grade in grades if grade is not None), None)
                counts[value] += count
        return counts

    def contains_grades(self, cells: Iterable[str]) -> bool:
        """Return whether more than half of the filled `cells` are grades."""
        counts = self.count_values(cells)
        return sum(counts[grade] for grade in range(self._max_grade + 1)) > counts.total() / 2

    def _is_missing(self, cell: str) -> bool:
        return is_missing_value(cell) or cell.casefold() in self._missing_codes

    def _look_up_term(self, item: str, cell: str) -> int | None:
        """Return the grade of `item` that the term in `cell` denotes, or None."""
        grades_by_term, term = self._grade_lookups[item], normalize_header(cell)
        match = _NUMBERED_TERM_PATTERN.fullmatch(term)  # such as `1 - moderately present`
        if match and str(grades_by_term.get(match[2])) == match[1]:
            term = match[2]
        return grades_by_term.get(term)


def _list_terms(descriptions: tuple[str, ...]) -> list[list[str]]:
    """Return the terms that denote each grade. A term that several grades share is omitted.

    A grade's terms are its description, the label before any colon in the description, and the
    standard grimace term if the scale has three grades and uses none of these terms itself.
    """
    terms_by_grade = [[text.partition(":")[0], text] for text in descriptions]
    defined_terms = {normalize_header(term) for terms in terms_by_grade for term in terms}
    uses_grimace_term = not defined_terms.isdisjoint(map(normalize_header, _GRIMACE_TERMS))
    if len(terms_by_grade) == len(_GRIMACE_TERMS) and not uses_grimace_term:
        for terms, grimace_term in zip(terms_by_grade, _GRIMACE_TERMS, strict=True):
            terms.append(grimace_term)
    grade_counts = Counter(
        term for terms in terms_by_grade for term in set(map(normalize_header, terms))
    )
    return [
        [term for term in dict.fromkeys(terms) if grade_counts[normalize_header(term)] == 1]
        for terms in terms_by_grade
    ]


def _index_terms(terms_by_grade: list[list[str]]) -> dict[str, int]:
    """Return the grade of each normalized term."""
    return {
        normalize_header(term): grade
        for grade, terms in enumerate(terms_by_grade)
        for term in terms
        if normalize_header(term)
    }


def _parse_float(cell: str) -> float | None:
    with suppress(ValueError):
        return parse_number(cell)
    return None
