"""Matching predicted heads to the records of an input sheet."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from equinet.annotations.records import Record
from equinet.geometry.arrays import FloatArray
from equinet.geometry.framing import Framing, classify_framing
from equinet.io.video import is_video
from equinet.pipeline.matching import has_similar_sizes, match_records_to_heads, select_main_head
from equinet.results.head_prediction import HeadPrediction
from equinet.results.prediction import Prediction
from equinet.video.recordings import (
    MULTIPLE_ANIMALS_REASON,
    NO_HEAD_IN_BOX_REASON,
    POSSIBLE_NEIGHBOR_REASON,
)
from equinet.video.subject_track import SubjectTrackResolver

_UNMATCHED_NOTE = "no head is beyond doubt that of the sheet's row ({}); add a box to the row"
_WEAK_MATCH_NOTE = "this head may be a neighbour's ({}); check it, or add a box to the sheet's row"


class RecordMatcher:
    """Assigns each predicted head to the record that describes it, where that is unambiguous.

    Args:
        records_by_file: The sheet's records for each image or video.

    Attributes:
        is_finalized: Set it once every frame has been passed to `update_tracks`. Until then, heads
            in videos match no record, because a later frame can make a match ambiguous.
    """

    def __init__(self, records_by_file: Mapping[Path, Sequence[Record]]) -> None:
        self.is_finalized = False
        self._records_by_file = records_by_file
        self._track_resolvers = {
            record: SubjectTrackResolver(record.head.box)
            for video_path in filter(is_video, records_by_file)
            for record in records_by_file[video_path]
        }

    def get_records(self, prediction: Prediction) -> Sequence[Record]:
        """Return the records of the file that `prediction` comes from."""
        return self._records_by_file.get(Path(prediction.image), [])

    def update_tracks(self, prediction: Prediction) -> None:
        """Add a video frame to the track resolvers of its records. A still image is ignored."""
        if prediction.time_s is None:
            return
        for record in self.get_records(prediction):
            self._track_resolvers[record].add_frame(
                prediction.time_s, _get_boxes_by_track(prediction), _get_image_size(prediction)
            )

    def match_records(self, prediction: Prediction) -> list[Record | None]:
        """Return the record of each head in `prediction`, or None where no match is unambiguous."""
        records = self.get_records(prediction)
        if prediction.time_s is None:
            heads = [head_prediction.head for head_prediction in prediction.heads]
            return match_records_to_heads(heads, records, _get_image_size(prediction))
        boxes_by_track = _get_boxes_by_track(prediction)
        if not self.is_finalized:
            return [None] * len(boxes_by_track)
        track_by_record = {
            record: self._track_resolvers[record].find_subject_track(
                prediction.time_s, boxes_by_track
            )
            for record in records
        }
        matched_records = []
        for track in boxes_by_track:
            candidates = [record for record in track_by_record if track_by_record[record] == track]
            animal_ids = {record.animal_id for record in candidates}
            matched_records.append(candidates[0] if len(animal_ids) == 1 else None)
        return matched_records

    def describe_unmatched_record(self, prediction: Prediction, record: Record) -> str:
        """Return why `record` matches no head of `prediction`, which has at least one."""
        if record.head.box is not None:
            return NO_HEAD_IN_BOX_REASON
        if prediction.time_s is None:
            heads = [head_prediction.head for head_prediction in prediction.heads]
            main_head = select_main_head(heads, _get_image_size(prediction))
            is_possible_neighbor = not main_head and not has_similar_sizes(heads)
        else:
            resolver = self._track_resolvers[record]
            boxes_by_track = _get_boxes_by_track(prediction)
            unambiguous_track = resolver.find_unambiguous_track(prediction.time_s, boxes_by_track)
            subject_track = resolver.find_subject_track(prediction.time_s, boxes_by_track)
            is_possible_neighbor = unambiguous_track != subject_track
        return POSSIBLE_NEIGHBOR_REASON if is_possible_neighbor else MULTIPLE_ANIMALS_REASON

    def get_notes(self, prediction: Prediction) -> list[str]:
        """Return, per head, why its match with a record is missing or weak, or an empty string."""
        records = self.get_records(prediction)
        matched_records = self.match_records(prediction)
        is_pending = prediction.time_s is not None and not self.is_finalized
        if not records or not matched_records or is_pending:
            return [""] * len(matched_records)
        if not any(matched_records):
            reason = self.describe_unmatched_record(prediction, records[0])
            return [_UNMATCHED_NOTE.format(reason)] * len(matched_records)
        notes = []
        for head, record in zip(prediction.heads, matched_records, strict=True):
            reason = self._describe_weak_match(prediction, head, record) if record else ""
            notes.append(_WEAK_MATCH_NOTE.format(reason) if reason else "")
        return notes

    def _describe_weak_match(
        self, prediction: Prediction, head: HeadPrediction, record: Record
    ) -> str:
        """Return why the match of `head` with `record` is weak, or an empty string."""
        if record.head.box is not None or not prediction.source:
            return ""
        if head.track is None:
            framing = classify_framing(head.box, prediction.source.size)
        else:
            framing = self._track_resolvers[record].get_framing(head.track)
        if framing is not Framing.CENTRAL:
            return "it is small and off-center"
        return "it is only the largest of several" if len(prediction.heads) > 1 else ""


def _get_image_size(prediction: Prediction) -> tuple[int, int] | None:
    return prediction.source.size if prediction.source else None


def _get_boxes_by_track(prediction: Prediction) -> dict[int, FloatArray]:
    return {head.track: head.box for head in prediction.heads if head.track is not None}


def find_unmatched_records(
    records: Sequence[Record], matched_records: Sequence[Record | None]
) -> list[Record]:
    """Return the `records` of an image whose `animal_id` is not among its `matched_records`."""
    matched_animal_ids = {record.animal_id for record in matched_records if record}
    return [record for record in records if record.animal_id not in matched_animal_ids]
