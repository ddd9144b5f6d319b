"""Decide which track of a video belongs to the animal that a sheet's row names: the subject.

A track does not identify an animal. So a head is the subject's only if no other animal appears
near it in time, and only if its track comes near the center of the frame. Both conditions are known
only after the last frame.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping

from equinet.geometry import boxes
from equinet.geometry.arrays import FloatArray
from equinet.geometry.framing import Framing, classify_framing

# A track that appears beside another in fewer frames is treated as a false detection.
_MIN_MULTI_HEAD_FRAME_COUNT = 3
# For this long before and after a frame with several animals, a single head may be any of them.
_AMBIGUITY_RADIUS_S = 300.0


class SubjectTrackResolver:
    """Finds the subject's track in each frame. Call `add_frame` on all frames before any query.

    Args:
        box: (4,) a region of interest, in pixels. Heads whose centers lie outside it are ignored.
            None means the whole frame.
    """

    def __init__(self, box: FloatArray | None) -> None:
        self._region_box = box
        self._multi_head_frame_counts: Counter[int] = Counter()
        self._ambiguous_tracks: set[int] = set()
        self._best_framings: dict[int, Framing] = {}
        # The disjoint time intervals in which every head is ambiguous, in order.
        self._interval_starts_s: list[float] = []
        self._interval_ends_s: list[float] = []

    def add_frame(
        self,
        time_s: float,
        box_by_track: Mapping[int, FloatArray],
        frame_size: tuple[int, int] | None = None,
    ) -> None:
        """Record the next frame.

        Args:
            time_s: The frame's time, which must not decrease from call to call.
            box_by_track: The (4,) box of each head, by track ID.
            frame_size: Width and height in pixels. Framing is checked only with a `frame_size`,
                and only without a region of interest.
        """
        tracks = self._list_tracks_in_region(box_by_track)
        if frame_size and self._region_box is None:
            for track in tracks:
                framing = classify_framing(box_by_track[track], frame_size)
                self._best_framings[track] = max(framing, self._best_framings.get(track, framing))
        if len(tracks) > 1:
            self._multi_head_frame_counts.update(tracks)
        confirmed_tracks = [
            track
            for track in tracks
            if self._multi_head_frame_counts[track] >= _MIN_MULTI_HEAD_FRAME_COUNT
        ]
        if len(confirmed_tracks) > 1:
            self._ambiguous_tracks.update(confirmed_tracks)
            self._add_ambiguous_interval(time_s - _AMBIGUITY_RADIUS_S, time_s + _AMBIGUITY_RADIUS_S)

    def find_subject_track(
        self, time_s: float, box_by_track: Mapping[int, FloatArray]
    ) -> int | None:
        """Return the subject's track in a frame; None if it is ambiguous or always peripheral."""
        track = self.find_unambiguous_track(time_s, box_by_track)
        return None if track is None or self.get_framing(track) is Framing.PERIPHERAL else track

    def get_framing(self, track: int) -> Framing:
        """Return the most central framing that `track` has in any frame."""
        return self._best_framings.get(track, Framing.CENTRAL)

    def find_unambiguous_track(
        self, time_s: float, box_by_track: Mapping[int, FloatArray]
    ) -> int | None:
        """Return the track of a frame's only head; None if it may be one of several animals."""
        tracks = self._list_tracks_in_region(box_by_track)
        if len(tracks) != 1 or tracks[0] in self._ambiguous_tracks:
            return None
        return None if self._is_in_ambiguous_interval(time_s) else tracks[0]

    def _add_ambiguous_interval(self, start_s: float, end_s: float) -> None:
        if self._interval_ends_s and start_s <= self._interval_ends_s[-1]:
            self._interval_ends_s[-1] = end_s
        else:
            self._interval_starts_s.append(start_s)
            self._interval_ends_s.append(end_s)

    def _is_in_ambiguous_interval(self, time_s: float) -> bool:
        index = bisect_left(self._interval_ends_s, time_s)
        return index < len(self._interval_starts_s) and self._interval_starts_s[index] <= time_s

    def _list_tracks_in_region(self, box_by_track: Mapping[int, FloatArray]) -> list[int]:
        if self._region_box is None:
            return list(box_by_track)
        region_center = boxes.compute_box_center(self._region_box)
        max_offsets = boxes.compute_box_size(self._region_box) / 2
        return [
            track
            for track, box in box_by_track.items()
            if (abs(boxes.compute_box_center(box) - region_center) <= max_offsets).all()
        ]
