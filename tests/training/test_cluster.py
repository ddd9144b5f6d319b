"""Distributed training with real processes, on the CPU and over the loopback interface."""

import math
import os
import socket
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.support import TINY_CONFIG_ARGS, read_csv_rows, read_metrics

TRAIN_SCRIPT = Path(__file__).parents[2] / "train.py"
# The code path of configs/gpu.yaml, in which every network is tuned, with tiny networks on a CPU.
TUNED_CONFIG_ARGS = [
    *["--config", "gpu", *TINY_CONFIG_ARGS],
    *["--precision=32-true", "--device=cpu", "--pose.network.tune", "--pain.network.tune"],
]
PROCESS_COUNT = 2
LANDMARK_BATCH_SIZE = 4
LANDMARK_EPOCHS = 2  # As in tiny.yaml.
PROCESS_TIMEOUT_S = 600


class LaunchResult(NamedTuple):
    exit_statuses: list[int]  # One for each launched command.
    output: str  # The stdout and stderr of all processes.
    working_directory: Path

    @property
    def run_directory(self):
        (directory,) = (self.working_directory / "runs").iterdir()
        return directory


def find_free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def build_launch_commands(launcher):
    """Return the command prefix and the environment variables of each process to start."""
    if launcher == "lightning":  # It starts the other processes itself.
        return [([sys.executable], {})]

    port = find_free_port()
    torchrun = [sys.executable, "-m", "torch.distributed.run"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    if launcher == "torchrun_one_node":
        return [([*torchrun, "--nproc-per-node=2"], {})]
    if launcher == "torchrun_two_nodes":
        return [([*torchrun, "--nnodes=2", f"--node-rank={rank}"], {}) for rank in (0, 1)]

    assert launcher == "slurm"
    job_environment = {
        "SLURM_NTASKS": "2",
        "SLURM_NTASKS_PER_NODE": "2",
        "SLURM_NNODES": "1",
        "SLURM_NODEID": "0",
        "SLURM_STEP_ID": "0",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
    }
    return [
        ([sys.executable], job_environment | {"SLURM_PROCID": rank, "SLURM_LOCALID": rank})
        for rank in ("0", "1")
    ]


def launch_training(launcher, working_directory, *args):
    """Run train.py with `args` under `launcher`, and wait for all its processes."""
    output_path = working_directory / "output.txt"
    with output_path.open("a") as output_file:
        processes = [
            subprocess.Popen(
                [*command, TRAIN_SCRIPT, *args],
                env=os.environ | {"OMP_NUM_THREADS": "1"} | environment,
                cwd=working_directory,
                stdout=output_file,
                stderr=output_file,
            )
            for command, environment in build_launch_commands(launcher)
        ]
        try:
            exit_statuses = [process.wait(PROCESS_TIMEOUT_S) for process in processes]
        finally:
            for process in processes:
                process.terminate()
    return LaunchResult(exit_statuses, output_path.read_text(), working_directory)


@pytest.fixture(
    scope="module",
    params=[
        "torchrun_two_nodes",
        pytest.param("torchrun_one_node", marks=pytest.mark.soak),
        pytest.param("lightning", marks=pytest.mark.soak),
        pytest.param("slurm", marks=pytest.mark.soak),
    ],
)
def distributed_run(request, small_dataset, tmp_path_factory):
    """A training of all four stages in two processes."""
    launcher = request.param
    args = ["--data", small_dataset, *TUNED_CONFIG_ARGS]
    args.append(f"--landmarks.network.batch_size={LANDMARK_BATCH_SIZE}")
    if launcher == "lightning":
        args.append(f"--trainer.devices={PROCESS_COUNT}")
    return launch_training(launcher, tmp_path_factory.mktemp(launcher), *args)


def test_only_rank_zero_reports_results(distributed_run):
    output = distributed_run.output
    # Six validation rows cannot confirm any item, which rank zero reports as an error.
    assert output.count("grades nothing") == 1, output
    assert not any(distributed_run.exit_statuses[1:]), output
    assert output.count("Model: ") == 1


def test_no_leak_warnings(distributed_run):
    assert "leaked" not in distributed_run.output


def test_each_stage_is_logged_once(distributed_run):
    for stage in ("detector", "landmarks", "pose", "pain"):
        assert distributed_run.output.count(f"{stage}: fitted on") == 1
        assert distributed_run.output.count(f"{stage} epoch 1/") == 1


def test_each_test_image_is_evaluated_once(distributed_run):
    run_directory = distributed_run.run_directory
    split_rows = read_csv_rows(run_directory / "splits.csv")
    test_images = sorted(row["image"] for row in split_rows if row["split"] == "test")
    prediction_rows = read_csv_rows(run_directory / "predictions.csv")
    assert sorted(row["image"] for row in prediction_rows) == test_images
    assert read_metrics(run_directory)["rows"] == len(test_images)


def test_samples_are_sharded_across_processes(distributed_run):
    run_directory = distributed_run.run_directory
    head_count = sum(row["split"] == "train" for row in read_csv_rows(run_directory / "splits.csv"))
    crop_count = head_count + head_count // 10  # A tenth as many background crops are added.
    samples_per_epoch = crop_count * round(120 / crop_count)  # They are repeated to about 120.
    steps_per_epoch = math.ceil(samples_per_epoch / PROCESS_COUNT) // LANDMARK_BATCH_SIZE

    (metrics_path,) = (run_directory / "logs/landmarks").rglob("metrics.csv")
    step_count = int(read_csv_rows(metrics_path)[-1]["step"]) + 1
    assert step_count == LANDMARK_EPOCHS * steps_per_epoch


def test_frozen_stage_does_not_deadlock(small_dataset, tmp_path):
    """Rank zero trains a network with a frozen backbone alone, despite `--trainer.devices`."""
    flags = ["--stages=pose", "--trainer.devices=2", "--device=cpu"]
    result = launch_training(
        "lightning", tmp_path, "--data", small_dataset, *TINY_CONFIG_ARGS, *flags
    )
    assert result.exit_statuses == [0], result.output
    assert result.output.count("pose: fitted on") == 1


@pytest.mark.soak
def test_missing_data_stops_every_process(tmp_path):
    result = launch_training("slurm", tmp_path, "--data", "missing.csv")
    assert result.exit_statuses == [2, 2]
    assert result.output.count("missing.csv does not exist") == 2
    assert "Traceback" not in result.output
