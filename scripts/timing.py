"""Time and peak memory of a command, and realistic image and video inputs for benchmarks."""

import os
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np

from equinet.geometry.arrays import ImageArray
from equinet.geometry.crops import Crop
from equinet.io.image import ImagePyramid

_PREDICT_SCRIPT = "import sys, equinet; equinet.Pipeline.load().predict(sys.argv[1])"
_PREDICT_EACH_SCRIPT = """
import pathlib, sys, equinet
pipeline = equinet.Pipeline.load()
for image_path in sorted(pathlib.Path(sys.argv[1]).iterdir())[:100]:
    pipeline.predict(image_path)
"""
# A process inherits its parent's peak RSS, so a small intermediate process starts the command.
_PEAK_MEMORY_SCRIPT = """
import resource, subprocess, sys
exit_status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(exit_status)
"""
_MAXRSS_UNITS_PER_GB = 2**30 if sys.platform == "darwin" else 2**20  # Bytes, or KiB on Linux.


class _Program(NamedTuple):
    python_arguments: list[str]
    expected_exit_status: int = 0


_PROGRAMS = {
    "equinet": _Program(["-m", "equinet"]),
    "equinet-invalid-input": _Program(["-m", "equinet"], expected_exit_status=2),
    "api-predict": _Program(["-c", _PREDICT_SCRIPT]),
    "api-predict-each": _Program(["-c", _PREDICT_EACH_SCRIPT]),
}

_NOISE_TILE_SIZE_PX = 256
_NOISE_TILE = np.random.default_rng(0).integers(
    0, 10, (_NOISE_TILE_SIZE_PX, _NOISE_TILE_SIZE_PX, 3), np.uint8
)
_VIDEO_WIDTH_PX, _VIDEO_HEIGHT_PX = 1920, 1080
_VIDEO_FPS = 30
_VIDEO_BITS_PER_S = 16_000_000
_PAN_AMPLITUDE_PX = 50


def add_sensor_noise(image: ImageArray) -> ImageArray:
    """Add noise to an upsampled `image`, which would otherwise decode faster than a camera's."""
    height, width = image.shape[:2]
    tile_counts = (height // _NOISE_TILE_SIZE_PX + 1, width // _NOISE_TILE_SIZE_PX + 1, 1)
    noise = np.tile(_NOISE_TILE, tile_counts)[:height, :width]
    return np.asarray(cv2.add(image, noise), np.uint8)


def write_panning_video(video_path: Path, image_path: Path, duration_s: float) -> None:
    """Write an H.264 video that pans over an image, with a phone's resolution and bit rate."""
    image = ImagePyramid.from_file(image_path)
    square_image = image.extract_crop(Crop.from_head_box(image.box, _VIDEO_HEIGHT_PX, context=1))
    padding_px = (_VIDEO_WIDTH_PX - _VIDEO_HEIGHT_PX) // 2 + _PAN_AMPLITUDE_PX
    padded_image = np.pad(square_image, ((0, 0), (padding_px, padding_px), (0, 0)), "edge")
    with av.open(str(video_path), "w") as container:
        stream = container.add_stream("libx264", _VIDEO_FPS, options={"preset": "superfast"})
        stream.cctx.width, stream.cctx.height = _VIDEO_WIDTH_PX, _VIDEO_HEIGHT_PX
        stream.cctx.bit_rate = _VIDEO_BITS_PER_S
        for frame_index in range(round(_VIDEO_FPS * duration_s)):
            left = round(_PAN_AMPLITUDE_PX + _PAN_AMPLITUDE_PX * np.sin(frame_index / _VIDEO_FPS))
            pixels = add_sensor_noise(padded_image[:, left : left + _VIDEO_WIDTH_PX])
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())  # Flush the encoder.


class ResourceUsage(NamedTuple):
    """The wall time and peak resident memory of a process."""

    wall_time_s: float
    peak_memory_gb: float

    def __str__(self) -> str:
        return f"{self.wall_time_s:.2f} s, {self.peak_memory_gb:.2f} GB"


def add_case_argument(parser: ArgumentParser, cases: Collection[str]) -> None:
    """Add `--only`, which selects among a benchmark's `cases`. The default is all of them."""
    parser.add_argument("--only", nargs="+", choices=cases, default=list(cases), metavar="CASE")


def measure_command(
    command: str, working_directory: Path, checkout: Path | None = None
) -> ResourceUsage:
    """Run `command` in a new process with an empty cache, and measure it.

    Args:
        command: A key of `_PROGRAMS` and its arguments, separated by spaces. The argument `OUT` is
            replaced by a temporary output directory.
        working_directory: The directory in which the process runs.
        checkout: If set, import equinet from this source tree.

    Raises:
        SystemExit: If the exit status is not the expected one.
    """
    program_name, *tokens = command.split()
    program = _PROGRAMS[program_name]
    with tempfile.TemporaryDirectory(dir=working_directory.absolute()) as temporary_directory:
        environment = os.environ | {"EQUINET_CACHE": f"{temporary_directory}/cache"}
        if checkout:
            environment["PYTHONPATH"] = str(checkout.absolute())
        arguments = [f"{temporary_directory}/out" if token == "OUT" else token for token in tokens]
        measured_command = [sys.executable, *program.python_arguments, *arguments]
        start_s = time.perf_counter()
        process = subprocess.run(
            [sys.executable, "-c", _PEAK_MEMORY_SCRIPT, *measured_command],
            cwd=working_directory,
            env=environment,
            capture_output=True,
            text=True,
        )
        wall_time_s = time.perf_counter() - start_s
    if process.returncode != program.expected_exit_status:
        raise SystemExit(
            f"{command!r} exited with status {process.returncode}, expected "
            f"{program.expected_exit_status}:\n{process.stderr[-2000:]}"
        )
    return ResourceUsage(wall_time_s, int(process.stdout) / _MAXRSS_UNITS_PER_GB)
