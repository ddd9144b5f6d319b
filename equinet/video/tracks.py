"""Summarize each track of a video as a row of tracks.csv."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from statistics import fmean, pstdev
from typing import NamedTuple

from equinet.anatomy.scale import Scale
from equinet.io.table import Cell


class TrackedHead(NamedTuple):
    """A head in one frame.

    Attributes:
        track_id: The head's track.
        is_usable: Whether the head has landmarks and is not blurred.
        grades: Each item's grade; None if it is withheld.
        animal_id: The animal that the head was matched to, if any.
    """

    track_id: int
    is_usable: bool
    grades: dict[str, int | None]
    animal_id: str | None = None


@dataclass
class TrackSummary:
    """The running statistics of one track.

    Attributes:
        video_name: The video's `image` cell.
        track_id: The track, which is unique within the video.
        start_s: The time of the first detection.
        end_s: The time of the last detection.
        frame_count: The frames sampled from `start_s` to `end_s`, with or without a detection.
        usable_frame_count: The frames in which the head was detected and usable.
        animal_ids: The animals that the head was matched to. None stands for unmatched frames.
        grade_counts: For each item, the number of frames with each grade.
    """

    video_name: str
    track_id: int
    start_s: float
    end_s: float = 0.0
    frame_count: int = 0
    usable_frame_count: int = 0
    animal_ids: set[str | None] = field(default_factory=set)
    grade_counts: dict[str, Counter[int]] = field(default_factory=dict)

    def add_head(self, head: TrackedHead) -> None:
        """Count the track's `head` in one frame."""
        self.usable_frame_count += head.is_usable
        self.animal_ids.add(head.animal_id)
        for item, grade in head.grades.items():
            counts = self.grade_counts.setdefault(item, Counter())
            if grade is not None:
                counts[grade] += 1

    @property
    def usable_fraction(self) -> float:
        """The fraction of the track's frames that are usable."""
        return self.usable_frame_count / self.frame_count

    def compute_grade_mean(self, item: str) -> float | None:
        """Return the mean grade of `item` over frames; None if no frame grades it."""
        return fmean(self.grade_counts[item].elements()) if self.grade_counts[item] else None

    def compute_grade_std(self, item: str) -> float | None:
        """Return the standard deviation of the grades of `item`; None if no frame grades it."""
        return pstdev(self.grade_counts[item].elements()) if self.grade_counts[item] else None

    def to_cells(self) -> dict[str, Cell]:
        """Return the track's cells of tracks.csv, by column."""
        animal_ids = self.animal_ids - {None}
        cells: dict[str, Cell] = {
            "image": self.video_name,
            "track": self.track_id,
            "animal_id": next(iter(animal_ids)) if len(animal_ids) == 1 else None,
            "label_source": "model",
            "start_s": self.start_s,
            "end_s": self.end_s,
            "frames": self.frame_count,
            "usable_share": self.usable_fraction,
        }
        for item, counts in self.grade_counts.items():
            statistics = self.compute_grade_mean(item), self.compute_grade_std(item), counts.total()
            cells.update(zip(_list_item_columns(item), statistics, strict=True))
        return cells


def list_track_columns(scale: Scale) -> list[str]:
    """Return the header of tracks.csv."""
    return [
        *("image", "track", "animal_id", "start_s", "end_s", "frames", "usable_share"),
        *(column for item in scale.item_names for column in _list_item_columns(item)),
        "label_source",
    ]


def summarize_tracks(
    frames: Iterable[tuple[str, float, Sequence[TrackedHead]]], timeout_s: float
) -> Iterator[TrackSummary]:
    """Yield a summary of each track, in order of first detection, without holding ended tracks.

    Args:
        frames: (video name, time in seconds, heads) of each frame, video by video in time order.
        timeout_s: The tracker's timeout. A track has ended once it is undetected for longer.
    """
    for video_name, video_frames in groupby(frames, lambda frame: frame[0]):
        open_tracks: dict[int, TrackSummary] = {}
        first_frame_indices: dict[int, int] = {}
        for frame_index, (_, time_s, heads) in enumerate(video_frames):
            while open_tracks:
                oldest_track = next(iter(open_tracks.values()))
                if time_s - oldest_track.end_s <= timeout_s:
                    break
                del first_frame_indices[oldest_track.track_id]
                yield open_tracks.pop(oldest_track.track_id)
            for head in heads:
                if head.track_id not in open_tracks:
                    open_tracks[head.track_id] = TrackSummary(video_name, head.track_id, time_s)
                    first_frame_indices[head.track_id] = frame_index
                track = open_tracks[head.track_id]
                track.end_s = time_s
                track.frame_count = frame_index - first_frame_indices[head.track_id] + 1
                track.add_head(head)
        yield from open_tracks.values()


def _list_item_columns(item: str) -> list[str]:
    return [f"{item}_mean", f"{item}_sd", f"{item}_frames"]
