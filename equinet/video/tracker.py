"""Track heads across frames, with a constant-velocity model and Hungarian matching."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from equinet.geometry import boxes
from equinet.geometry.arrays import FloatArray

_MAX_MATCH_COST = 1.0  # See `_Track.compute_match_cost` for the unit.
_MAX_EXTRAPOLATION_S = 0.6  # A lost head is assumed to keep its velocity for this long.
_MIN_TIMEOUT_S = 2.0
_MIN_TIME_STEP_S = 1e-3


def compute_track_timeout_s(fps: float) -> float:
    """Return how long a track survives without a detection: at least one missed frame at `fps`."""
    return max(_MIN_TIMEOUT_S, 2.5 / fps)


@dataclass
class _Track:
    """A head's last detection, and its velocity in pixels per second."""

    track_id: int
    box: FloatArray
    time_s: float
    velocity: FloatArray = field(default_factory=lambda: np.zeros(2))

    def compute_match_cost(self, box: FloatArray, time_s: float) -> float:
        """Return the distance from the predicted center, in box lengths, plus |log size ratio|."""
        elapsed_s = min(time_s - self.time_s, _MAX_EXTRAPOLATION_S)
        predicted_center = boxes.compute_box_center(self.box) + self.velocity * elapsed_s
        distance_px = np.linalg.norm(boxes.compute_box_center(box) - predicted_center)
        old_size, new_size = boxes.compute_long_side(self.box), boxes.compute_long_side(box)
        return float(distance_px / max(old_size, new_size) + abs(np.log(new_size / old_size)))

    def update_state(self, box: FloatArray, time_s: float) -> None:
        displacement = boxes.compute_box_center(box) - boxes.compute_box_center(self.box)
        measured_velocity = displacement / max(time_s - self.time_s, _MIN_TIME_STEP_S)
        self.velocity = (measured_velocity + self.velocity) / 2
        self.box, self.time_s = box, time_s


class Tracker:
    """Assigns track IDs to heads by their position and size.

    Args:
        timeout_s: A head that is undetected for longer than this starts a new track.
    """

    def __init__(self, timeout_s: float) -> None:
        self.timeout_s = timeout_s
        self._new_track_ids = count()
        self._tracks: list[_Track] = []

    def assign_tracks(self, head_boxes: Sequence[FloatArray], time_s: float) -> list[int]:
        """Return the track ID of each (4,) box of the next frame, which is at `time_s`."""
        self._tracks = [track for track in self._tracks if time_s - track.time_s <= self.timeout_s]
        track_by_box_index = self._match_boxes(head_boxes, time_s)
        track_ids = []
        for box_index, box in enumerate(head_boxes):
            if track := track_by_box_index.get(box_index):
                track.update_state(box, time_s)
            else:
                track = _Track(next(self._new_track_ids), box, time_s)
                self._tracks.append(track)
            track_ids.append(track.track_id)
        return track_ids

    def _match_boxes(self, head_boxes: Sequence[FloatArray], time_s: float) -> dict[int, _Track]:
        from scipy.optimize import linear_sum_assignment

        costs: FloatArray = np.array(
            [track.compute_match_cost(box, time_s) for box in head_boxes for track in self._tracks]
        )
        costs = costs.reshape(len(head_boxes), len(self._tracks)).clip(max=_MAX_MATCH_COST)
        return {
            box_index: self._tracks[track_index]
            for box_index, track_index in zip(*linear_sum_assignment(costs), strict=True)
            if costs[box_index, track_index] < _MAX_MATCH_COST
        }
