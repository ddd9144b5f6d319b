"""Measure the process tuning in equinet/cli: python -m scripts.bench_tuning

Each workload runs in subprocesses that alternate between all tunings on and one of them off. A
tuning helps if the times with it off are longer. Run it on an idle machine.
"""

import resource
import subprocess
import sys
import tempfile
import time
from argparse import SUPPRESS, ArgumentParser
from pathlib import Path
from statistics import median
from typing import NamedTuple
from unittest.mock import patch

# The tunings that can affect each workload.
_TUNINGS_BY_WORKLOAD = {
    "predict": ("fast_exit",),
    "train_imports": ("fast_exit",),
    "train_steps": ("malloc",),
}
_BASELINE = "nothing"  # No tuning is disabled.
_STEP_COUNT = 4
_BATCH_SHAPE = (16, 3, 192, 192)  # That of the landmark network.


class Timing(NamedTuple):
    """The duration of one subprocess. The CPU time is user plus system, over all threads."""

    wall_time_s: float
    cpu_time_s: float


def main() -> None:
    """Print the median times of each workload with each tuning off."""
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="subprocesses for each row")
    parser.add_argument(
        "--workloads", nargs="+", choices=_TUNINGS_BY_WORKLOAD, default=list(_TUNINGS_BY_WORKLOAD)
    )
    parser.add_argument("--child", nargs=3, help=SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        workload, disabled_tuning, image_directory = arguments.child
        _run_child(workload, disabled_tuning, Path(image_directory))
        return

    from equinet.data.synthetic.dataset import write_synthetic_dataset

    print(f"{'workload':15}{'off':18}{'wall s':>8}{'change':>8}{'CPU s':>8}{'change':>8}")
    with tempfile.TemporaryDirectory() as directory:
        write_synthetic_dataset(Path(directory), horse_count=1, donkey_count=0)
        for workload in arguments.workloads:
            timings = _measure_workload(workload, arguments.repeats, Path(directory, "images"))
            for disabled_tuning, timing in timings.items():
                print(_format_row(workload, disabled_tuning, timing, timings[_BASELINE]))


def _measure_workload(workload: str, repeat_count: int, image_directory: Path) -> dict[str, Timing]:
    """Return the median timing of `workload` by disabled tuning, the baseline first."""
    samples: dict[str, list[Timing]] = {
        tuning: [] for tuning in (_BASELINE, *_TUNINGS_BY_WORKLOAD[workload])
    }
    for _ in range(repeat_count):  # Alternate, so that a drift affects every variant alike.
        for tuning, timings in samples.items():
            timings.append(_time_subprocess(workload, tuning, image_directory))
    return {
        tuning: Timing(
            median(timing.wall_time_s for timing in timings),
            median(timing.cpu_time_s for timing in timings),
        )
        for tuning, timings in samples.items()
    }


def _time_subprocess(workload: str, disabled_tuning: str, image_directory: Path) -> Timing:
    command = [sys.executable, "-m", "scripts.bench_tuning", "--child"]
    command += [workload, disabled_tuning, str(image_directory)]
    start_cpu_time_s = _get_children_cpu_time()
    start_wall_time_s = time.perf_counter()
    process = subprocess.run(command, capture_output=True, text=True)
    wall_time_s = time.perf_counter() - start_wall_time_s
    if process.returncode != 0:
        raise SystemExit(f"{workload} with {disabled_tuning} off failed:\n{process.stderr[-2000:]}")
    return Timing(wall_time_s, _get_children_cpu_time() - start_cpu_time_s)


def _get_children_cpu_time() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _format_row(workload: str, disabled_tuning: str, timing: Timing, baseline: Timing) -> str:
    cells = [
        f"{time_s:8.2f}{time_s / baseline_time_s - 1:+8.0%}"
        for time_s, baseline_time_s in zip(timing, baseline, strict=True)
    ]
    return f"{workload:15}{disabled_tuning:18}{''.join(cells)}"


def _run_child(workload: str, disabled_tuning: str, image_directory: Path) -> None:
    """Run `workload` through the entry point of `equinet`, with `disabled_tuning` patched out."""
    from equinet.cli.process import run_cli

    # The patches are never stopped, since they must last until the `atexit` handlers have run.
    match disabled_tuning:
        case "fast_exit":
            patch("os._exit").start()
        case "malloc":
            patch("equinet.cli.allocator.configure_malloc_thresholds").start()

    if workload == "predict":
        output_directory = tempfile.mkdtemp(dir=image_directory.parent)
        sys.argv[1:] = ["predict", str(image_directory), "--out", output_directory]
    else:
        function = _import_training_modules if workload == "train_imports" else _run_training_steps
        patch("equinet.cli.process.main", function).start()
    run_cli()


def _import_training_modules() -> int:
    """Import what `equinet train` does, and return the exit status."""

    import equinet.training.run  # noqa: F401

    return 0


def _run_training_steps() -> int:
    """Run forward and backward passes of MobileNetV3 on the CPU, and return the exit status."""
    from equinet.cli.allocator import configure_malloc_thresholds

    configure_malloc_thresholds()
    import timm
    import torch

    network = timm.create_model("mobilenetv3_large_100")
    images = torch.randn(_BATCH_SHAPE)
    for _ in range(_STEP_COUNT):
        network.zero_grad()
        network(images).mean().backward()
    return 0


if __name__ == "__main__":
    main()
