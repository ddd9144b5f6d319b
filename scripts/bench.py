"""Benchmark CPU prediction against the paper's VGG16 feature extraction, in a single run."""

import statistics
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser
from collections.abc import Callable
from itertools import count
from pathlib import Path

import torch
from PIL import Image

from equinet import Pipeline
from equinet.cli.allocator import configure_malloc_thresholds
from equinet.io.discovery import find_images
from equinet.models.descriptor import DescriptorNet

_REGIONS_PER_IMAGE = 5
# Runs in an environment with DeepLabCut 3, and prints the seconds that its ResNet-50 takes for one
# crop of the size that equinet's landmark network uses.
_DEEPLABCUT_SCRIPT = """
import time, torch
from deeplabcut.pose_estimation_pytorch.models.backbones.resnet import ResNet
from deeplabcut.pose_estimation_pytorch.models.heads import HeatmapHead

def build_layer_config(output_channels):
    return {"channels": [2048, output_channels], "kernel_size": [3], "strides": [2]}

backbone = ResNet("resnet50", output_stride=16, pretrained=False).eval()
head = HeatmapHead(None, None, None, None, build_layer_config(28), build_layer_config(56)).eval()
crops = torch.rand(8, 3, 192, 192)
durations_s = []
with torch.inference_mode():
    for _ in range(4):
        start_s = time.perf_counter()
        head(backbone(crops))
        durations_s.append((time.perf_counter() - start_s) / len(crops))
print(min(durations_s))
"""


def measure_median_time_s(function: Callable[[], object], repeat_count: int) -> float:
    """Return the median wall time of `repeat_count` calls to `function`."""
    durations_s = []
    for _ in range(repeat_count):
        start_s = time.perf_counter()
        function()
        durations_s.append(time.perf_counter() - start_s)
    return statistics.median(durations_s)


def _run_process(*arguments: str | Path) -> str:
    """Run a command and return its standard output."""
    return subprocess.run(arguments, check=True, capture_output=True, text=True).stdout


def _run_equinet(*arguments: str | Path) -> None:
    _run_process(sys.executable, "-m", "equinet", *arguments)


def _measure_equinet(
    image_directory: Path, model: str, temporary_directory: Path
) -> tuple[float, dict[str, float]]:
    """Return the seconds per image for `image_directory`, and the seconds of every case by name."""
    image_paths = list(find_images(image_directory))
    first_image_path = image_paths[0]
    run_indices = count()

    def run_predict(input_path: Path) -> None:
        output_directory = temporary_directory / str(next(run_indices))
        _run_equinet(
            "predict", input_path, "--model", model, "--device", "cpu", "--out", output_directory
        )

    pipeline = Pipeline.load(model, "cpu")
    large_image_path = temporary_directory / "large.jpg"
    large_image = Image.open(first_image_path).convert("RGB").resize((4000, 3000))
    large_image.save(large_image_path, quality=92)

    per_image_s = measure_median_time_s(lambda: run_predict(image_directory), 1) / len(image_paths)
    return per_image_s, {
        f"a photo, in a folder of {len(image_paths)}": per_image_s,
        "one photo, whole process": measure_median_time_s(lambda: run_predict(first_image_path), 3),
        "--help": measure_median_time_s(lambda: _run_equinet("--help"), 3),
        "one photo, from Python": measure_median_time_s(
            lambda: pipeline.predict(first_image_path), 9
        ),
        "a 12-megapixel JPEG, from Python": measure_median_time_s(
            lambda: pipeline.predict(large_image_path), 5
        ),
    }


def _measure_vgg16_time_s() -> float:
    """Return the seconds that VGG16 takes for the region crops of one image."""
    vgg16 = DescriptorNet("vgg16", 224).eval()
    region_crops = torch.zeros(_REGIONS_PER_IMAGE, 224, 224, 3)
    # For a fair comparison, use the allocator settings and memory format that are fastest for it.
    configure_malloc_thresholds()
    vgg16.to(memory_format=torch.channels_last)
    with torch.inference_mode():
        return measure_median_time_s(lambda: vgg16(region_crops), 5)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("image_directory", type=Path, help="directory of images")
    parser.add_argument("--model", default="starter")
    parser.add_argument(
        "--deeplabcut", metavar="PYTHON", help="also benchmark DeepLabCut, with this interpreter"
    )
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as temporary_directory:
        per_image_s, equinet_times_s = _measure_equinet(
            arguments.image_directory, arguments.model, Path(temporary_directory)
        )
    reference_times_s = {"the paper's VGG16 step, a photo": _measure_vgg16_time_s()}
    if arguments.deeplabcut:
        output = _run_process(arguments.deeplabcut, "-c", _DEEPLABCUT_SCRIPT)
        reference_times_s["DeepLabCut ResNet-50, a crop"] = float(output.split()[-1])

    for name, time_s in equinet_times_s.items():
        print(f"{name}: {1000 * time_s:.0f} ms")
    for name, time_s in reference_times_s.items():
        ratio = time_s / per_image_s
        print(f"{name}: {1000 * time_s:.0f} ms, {ratio:.1f} times our whole pipeline")


if __name__ == "__main__":
    main()
