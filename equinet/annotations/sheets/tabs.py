"""Merging the tabs of a workbook into one table, with tab names as raters if needed."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from equinet.anatomy.scale import Scale
from equinet.anatomy.scheme import Scheme
from equinet.annotations.sheets.columns import get_label_columns, match_columns
from equinet.io.skipped import SkipLog
from equinet.io.table import TextTable, concatenate_tabs, select_similar_tabs

_TABS_AS_RATERS_NOTE = (
    "Some photos are labelled on several tabs, so each tab counts as one rater. "
    "If that is wrong, add a `rater` column, or hide the tabs that should not count."
)


def merge_label_tabs(
    path: Path, tabs: Sequence[TextTable], scheme: Scheme, scale: Scale, skipped: SkipLog
) -> tuple[TextTable, list[str]]:
    """Return the concatenation of the tabs that have labels, and notes on what was assumed.

    If no tab has labels, the tabs with similar columns are concatenated. If an image is labelled on
    several tabs and there is no `rater` column, each tab's name becomes its rater.

    Args:
        path: The workbook, for messages.
        tabs: One table for each visible tab.
        scheme: Defines the landmark columns.
        scale: Defines the grade columns.
        skipped: Receives the tabs that are left out.
    """
    if len(tabs) == 1:
        return tabs[0], []
    tabs = [_canonicalize_header(tab, scheme, scale) for tab in tabs]
    label_columns = get_label_columns(scheme, scale)
    labelled_tabs = [tab for tab in tabs if tab.rows and label_columns.intersection(tab.header)]
    table = concatenate_tabs(path, tabs, labelled_tabs or select_similar_tabs(tabs), skipped)
    if "rater" in table.header or not _has_shared_images(labelled_tabs):
        return table, []
    # The last cell of a concatenated row is the name of its tab.
    rows = {row_key: [*cells, cells[-1]] for row_key, cells in table.rows.items()}
    return TextTable([*table.header, "rater"], rows), [_TABS_AS_RATERS_NOTE]


def _canonicalize_header(tab: TextTable, scheme: Scheme, scale: Scale) -> TextTable:
    """Rename columns to canonical names, since one tab may have `Photo` and another `image`."""
    canonical_columns = match_columns(tab.header, scheme, scale)
    header = [name or cell for name, cell in zip(canonical_columns, tab.header, strict=True)]
    return replace(tab, header=header)


def _has_shared_images(tabs: Sequence[TextTable]) -> bool:
    tab_counts = Counter(name for tab in tabs for name in _collect_image_names(tab))
    return any(count > 1 for count in tab_counts.values())


def _collect_image_names(tab: TextTable) -> set[str]:
    rows = (dict(zip(tab.header, cells, strict=False)) for cells in tab.rows.values())
    return {row["image"].replace("\\", "/") for row in rows if row.get("image")}
