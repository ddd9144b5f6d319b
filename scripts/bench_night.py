"""Benchmark the output writers on an overnight recording, simulated from one clip's predictions.

Prints the peak memory after each simulated hour. Open the report in a browser to time its loading.
"""

import resource
import sys
import time
from argparse import ArgumentParser
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from equinet.cli.main import main as run_cli
from equinet.io.table import write_table
from equinet.io.video import DEFAULT_FPS
from equinet.pipeline.pipeline import Pipeline
from equinet.results.prediction import PipelineResult, Prediction, PredictionStatus

_FRAMES_PER_HOUR = int(3600 * DEFAULT_FPS)
_NO_HEAD_FRACTION = 0.3  # Of each hour.
_TRACK_IDS_PER_REPEAT = 100
_BATCH_SIZE = 8


def simulate_long_recording(
    clip_predictions: Sequence[Prediction], hours: float
) -> Iterator[PipelineResult]:
    """Repeat `clip_predictions` for `hours`, with new track IDs in each repeat."""
    if not clip_predictions:
        return
    for frame_index in range(int(hours * _FRAMES_PER_HOUR)):
        repeat_index, index_in_clip = divmod(frame_index, len(clip_predictions))
        hour, index_in_hour = divmod(frame_index, _FRAMES_PER_HOUR)
        if index_in_hour == 0:
            _print_resource_usage(f"{hour} h")

        prediction = clip_predictions[index_in_clip]
        is_head_present = index_in_hour < (1 - _NO_HEAD_FRACTION) * _FRAMES_PER_HOUR
        heads = tuple(
            replace(head, track=_TRACK_IDS_PER_REPEAT * repeat_index + (head.track or 0))
            for head in (prediction.heads if is_head_present else ())
        )
        prediction = replace(
            prediction,
            status=PredictionStatus.OK if heads else PredictionStatus.NO_HEAD,
            heads=heads,
            time_s=frame_index / DEFAULT_FPS,
        )
        yield PipelineResult(prediction, ends_batch=(frame_index + 1) % _BATCH_SIZE == 0)


def _print_resource_usage(label: str) -> None:
    peak_memory_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    # Inference on the clip determines the peak, so only the object count reveals a slow leak.
    memory_text = f"{peak_memory_mb:.0f} MB at most, {sys.getallocatedblocks():,} objects"
    print(f"{label}: {memory_text}, {time.process_time():.0f} s of CPU", flush=True)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("clip", type=Path, help="a short video")
    parser.add_argument("output_directory", type=Path, help="a new directory")
    parser.add_argument("--hours", type=float, default=8)
    arguments = parser.parse_args()

    clip_path = str(arguments.clip.resolve())
    sheet_path = arguments.output_directory / "night.csv"
    results_directory = arguments.output_directory / "results"
    row = {"image": clip_path, "animal_id": "A", "taken_at": "2026-03-01 22:00"}
    write_table(sheet_path, list(row), [row])
    results = simulate_long_recording(Pipeline.load().predict(clip_path), arguments.hours)
    with patch.object(Pipeline, "iter_results", lambda *_: results):
        run_cli(["predict", str(sheet_path), "--report", "--out", str(results_directory)])
    _print_resource_usage("the end")


if __name__ == "__main__":
    main()
