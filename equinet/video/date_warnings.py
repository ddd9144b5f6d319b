"""Detect dates that probably come from a reset camera clock or a typing error."""

from collections.abc import Sequence
from datetime import date, timedelta

_LAST_RESET_YEAR = 2000  # Clocks commonly restart in 1970, 1980 or 2000.
_MAX_GAP = timedelta(days=3 * 365)
# Newer cameras restart on 1 January of the year in which they were made.
_MAX_GAP_AFTER_NEW_YEAR = timedelta(days=180)
_TIME_ZONE_MARGIN = timedelta(days=1)


def find_implausible_dates(dates: Sequence[date], today: date) -> dict[date, str]:
    """Return each implausible date with the reason, as a predicate such as "is in the future".

    Args:
        dates: The date of each recording of one animal, in any order.
        today: The day of the run.
    """
    reasons = {day: "is in the future" for day in dates if day > today + _TIME_ZONE_MARGIN}
    reasons |= {day: "is typical of a reset clock" for day in dates if day.year <= _LAST_RESET_YEAR}
    clusters: list[list[date]] = []
    for day in sorted(day for day in dates if day not in reasons):
        if clusters and day - clusters[-1][-1] <= _get_max_gap(clusters[-1][0]):
            clusters[-1].append(day)
        else:
            clusters.append([day])
    # The main cluster is the largest that a reset does not explain, and the latest of equal ones.
    clusters.sort(key=lambda cluster: (not _is_new_year(cluster[0]), len(cluster), cluster[0]))
    outliers = (day for cluster in clusters[:-1] for day in cluster)
    return reasons | dict.fromkeys(outliers, "is far from the animal's other dates")


def _is_new_year(day: date) -> bool:
    return (day.month, day.day) == (1, 1)


def _get_max_gap(cluster_start: date) -> timedelta:
    return _MAX_GAP_AFTER_NEW_YEAR if _is_new_year(cluster_start) else _MAX_GAP
