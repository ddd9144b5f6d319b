"""Merge the predictions for several photos of one animal at one moment."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta

import numpy as np

from equinet.anatomy.head import Head
from equinet.anatomy.pose import VIEWS
from equinet.anatomy.withheld_reason import WithheldKind, WithheldReason
from equinet.annotations.records import Record
from equinet.annotations.sheets.columns import serialize_head_to_cells
from equinet.annotations.sheets.dates import TAKEN_AT_COLUMN, CaptureTime, get_taken_at_cell
from equinet.io.table import Cell
from equinet.results.head_prediction import HeadPrediction
from equinet.storage.model_directory import ModelDirectory

_MAX_GAP_WITHIN_VISIT = timedelta(hours=1)


@dataclass(frozen=True)
class Moment:
    """The merged result of the photos that share a `moment_id`: one row of moments.csv.

    Attributes:
        records: The sheet's rows for the photos.
        head_prediction: The merged grades and their confidences, without a box or landmarks.
        image_by_item: The name of the photo that each grade was taken from.
    """

    records: Sequence[Record]
    head_prediction: HeadPrediction
    image_by_item: dict[str, str]

    @classmethod
    def from_predictions(
        cls,
        record_heads: Sequence[tuple[Record, HeadPrediction | None]],
        model_directory: ModelDirectory,
    ) -> Moment:
        """Take each item from the most lateral view that grades it, then by highest confidence.

        Args:
            record_heads: Each photo's row, with the head that was matched to it, if any.
            model_directory: The model that made the predictions.
        """
        item_names = model_directory.scale.item_names
        grades, confidences = np.full((2, len(item_names)), np.nan)
        image_by_item, withheld_reasons = {}, {}
        for item_index, item in enumerate(item_names):
            candidates = [
                (VIEWS.index(head.pose.view), head.confidences[item] or 0, record.name, grade)
                for record, head in record_heads
                if head and (grade := head.grades[item]) is not None
            ]
            if not candidates:
                withheld_reasons[item] = WithheldReason(WithheldKind.UNGRADED_IN_MOMENT)
                continue
            _, confidences[item_index], image_by_item[item], grades[item_index] = max(candidates)
        merged_head = Head(grades=grades, grade_conf=confidences, withheld_reasons=withheld_reasons)
        records = [record for record, _ in record_heads]
        return cls(records, HeadPrediction(merged_head, model_directory), image_by_item)

    @property
    def taken_at(self) -> str:
        """The first `taken_at` cell of `records` that is not empty."""
        return next(filter(None, map(get_taken_at_cell, self.records)), "")

    def to_row(self) -> dict[str, Cell]:
        """Return the moment's cells of moments.csv, by column."""
        prediction = self.head_prediction
        scheme, scale = prediction.model_directory.scheme, prediction.model_directory.scale
        return {
            **self.records[0].identity_cells,
            **serialize_head_to_cells(prediction.head, scheme, scale),
            **{f"{item}_from": image_name for item, image_name in self.image_by_item.items()},
            TAKEN_AT_COLUMN: self.taken_at,
            "photos": len(self.records),
            "total": prediction.total,
            "total_max": prediction.total_max,
            "note": prediction.note,
            "label_source": "model",
        }


def group_moments(
    head_by_record: Mapping[Record, HeadPrediction | None],
    dates: Mapping[Record, CaptureTime],
    model_directory: ModelDirectory,
) -> list[Moment]:
    """Return the moments of the rows that have a `moment_id`.

    A `moment_id` needs to be unique only within one animal and one visit.

    Args:
        head_by_record: The head that was matched to each photo's row, if any.
        dates: The parsed `taken_at` of the rows that have one.
        model_directory: The model that made the predictions.
    """
    records_by_id: dict[tuple[str | None, str], list[Record]] = defaultdict(list)
    for record in head_by_record:
        if record.moment_id:
            records_by_id[record.animal_id, record.moment_id].append(record)
    moments = []
    for records in records_by_id.values():
        for visit in _split_into_visits(records, dates):
            record_heads = [(record, head_by_record[record]) for record in visit]
            moments.append(Moment.from_predictions(record_heads, model_directory))
    return moments


def fill_dates_from_moments(
    moments: Sequence[Moment], dates: Mapping[Record, CaptureTime]
) -> dict[Record, CaptureTime]:
    """Return a copy of `dates` in which each undated row has the first date of its moment."""
    filled_dates = dict(dates)
    for moment in moments:
        if moment_date := next(filter(None, map(dates.get, moment.records)), None):
            undated_records = [record for record in moment.records if record not in dates]
            filled_dates |= dict.fromkeys(undated_records, moment_date)
    return filled_dates


def list_moment_columns(model_directory: ModelDirectory) -> list[str]:
    """Return the header of moments.csv."""
    item_names = model_directory.scale.item_names
    return [
        *("moment_id", "animal_id", "species", TAKEN_AT_COLUMN, "photos"),
        *item_names,
        *("total", "total_max", "note", "label_source"),
        *(f"{name}_conf" for name in item_names),
        *(f"{name}_from" for name in item_names),
    ]


def _split_into_visits(
    records: Sequence[Record], dates: Mapping[Record, CaptureTime]
) -> list[list[Record]]:
    """Group `records` by visit. Undated rows join the dated ones only if those are one visit."""
    dated_records = [record for record in records if get_taken_at_cell(record)]
    dated_records.sort(key=lambda record: str(dates.get(record, get_taken_at_cell(record))))
    visits: list[list[Record]] = []
    for record in dated_records:
        if visits and _is_same_visit(visits[-1][-1], record, dates):
            visits[-1].append(record)
        else:
            visits.append([record])
    if len(visits) <= 1:
        return [list(records)]
    undated_records = [record for record in records if not get_taken_at_cell(record)]
    return [*visits, undated_records] if undated_records else visits


def _is_same_visit(earlier: Record, later: Record, dates: Mapping[Record, CaptureTime]) -> bool:
    if earlier not in dates or later not in dates:
        return get_taken_at_cell(earlier) == get_taken_at_cell(later)
    if dates[earlier].has_time and dates[later].has_time:
        return dates[later].time - dates[earlier].time <= _MAX_GAP_WITHIN_VISIT
    return dates[earlier].is_same_day(dates[later])
