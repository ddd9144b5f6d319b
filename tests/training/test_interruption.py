"""A run that a signal stops resumes to the same model as an uninterrupted one."""

import multiprocessing
import os
import signal
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from tests.support import TINY_CONFIG_ARGS, read_metrics, run_command
from tests.training.signal_injection import patch_training_events, train_until_signal

# Each seed kills the run at a random event that starts with one of these.
EVENT_PREFIXES = [
    "step landmarks",
    "step detector",
    "step pose",
    "step pain",
    "save last.ckpt",
    "save best.ckpt",
    "save ",
    "save detector",
    "save landmarks",
    "save pain",
    "save config.yaml",
    "save splits.csv",
    "save model.json",
    "save metrics.json",
]
QUICK_SEED = 2  # The other seeds are soak tests.
SEEDS = [
    seed if seed == QUICK_SEED else pytest.param(seed, marks=pytest.mark.soak) for seed in range(20)
]
TRAINING_FLAGS = (
    "--detector.network.epochs 2 --landmarks.network.epochs 3 --pain.network.epochs 3 "
    "--pose.network.epochs 3 --device cpu --resume"
)
FORKSERVER_CONTEXT = multiprocessing.get_context("forkserver")
FORKSERVER_CONTEXT.set_forkserver_preload(["equinet.training.run"])


class ReferenceRun(NamedTuple):
    directory: Path
    events: list[str]


@pytest.fixture(scope="module")
def command(small_dataset):
    """The training command, without `--out`."""
    return ["train", "--data", small_dataset, *TINY_CONFIG_ARGS, *TRAINING_FLAGS.split()]


@pytest.fixture(scope="module")
def reference_run(command, tmp_path_factory):
    """An uninterrupted run."""
    run_directory = tmp_path_factory.mktemp("reference") / "run"
    return ReferenceRun(run_directory, train_and_record_events(command, run_directory))


@pytest.fixture
def run_directory(tmp_path):
    return tmp_path / "run"


def train_and_record_events(command, run_directory):
    events = []
    with patch_training_events(run_directory, events.append):
        run_command(command, "--out", run_directory)
    return events


def run_interrupted_training(command, run_directory, event_index, signal_number, expected_status=0):
    """Call `train_until_signal` in a subprocess, and return the exit code of that."""
    args = command, run_directory, event_index, signal_number, expected_status, dict(os.environ)
    process = FORKSERVER_CONTEXT.Process(target=train_until_signal, args=args)
    process.start()
    process.join()
    return process.exitcode


def train_until_killed(command, run_directory, event_index):
    exit_code = run_interrupted_training(command, run_directory, event_index, signal.SIGKILL)
    assert exit_code == -signal.SIGKILL


def read_model_files(run_directory):
    paths = run_directory.glob("model/*/*.*")
    return {path.relative_to(run_directory): path.read_bytes() for path in paths}


def find_event_indices(events, prefix):
    return [index for index, event in enumerate(events) if event.startswith(prefix)]


def select_steps(events):
    return [event for event in events if event.startswith("step ")]


def assert_resume_matches_reference(command, run_directory, event_index, reference_run):
    """Resume the run that was interrupted at `event_index`, and compare it with the reference."""
    finished_paths = list(run_directory.glob("model/[!.]*/*"))
    modification_times = [path.stat().st_mtime_ns for path in finished_paths]
    resumed_events = train_and_record_events(command, run_directory)
    assert [path.stat().st_mtime_ns for path in finished_paths] == modification_times

    # Exactly the steps since the last checkpoint are run.
    checkpoint_indices = find_event_indices(reference_run.events[:event_index], "save last.ckpt")
    remaining_events = reference_run.events[max(checkpoint_indices, default=0) :]
    assert select_steps(resumed_events) == select_steps(remaining_events)

    # Identical weights imply the same optimizer state, schedule, sample order and augmentation.
    assert read_model_files(run_directory) == read_model_files(reference_run.directory)
    assert read_metrics(run_directory) == read_metrics(reference_run.directory)
    assert not list(run_directory.rglob(".*"))  # No temporary file remains.


@pytest.mark.parametrize("seed", SEEDS)
def test_resume_after_random_kill(command, reference_run, run_directory, seed):
    prefix = EVENT_PREFIXES[seed % len(EVENT_PREFIXES)]
    candidate_indices = find_event_indices(reference_run.events, prefix)
    event_index = np.random.default_rng(seed).choice(candidate_indices)
    train_until_killed(command, run_directory, event_index)
    assert_resume_matches_reference(command, run_directory, event_index, reference_run)


@pytest.mark.soak
def test_resume_after_kill_following_last_epoch(command, reference_run, run_directory):
    event_index = reference_run.events.index("save pose")
    train_until_killed(command, run_directory, event_index)
    assert_resume_matches_reference(command, run_directory, event_index, reference_run)


@pytest.mark.soak
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_resume_after_catchable_signal(command, reference_run, run_directory, signal_number):
    event_index = reference_run.events.index("step landmarks")
    exit_code = run_interrupted_training(
        command, run_directory, event_index, signal_number, expected_status=130
    )
    assert exit_code == 0  # The subprocess asserts the command's status.
    assert_resume_matches_reference(command, run_directory, event_index, reference_run)


@pytest.mark.soak
def test_resume_with_workers(command, reference_run, run_directory):
    event_index = find_event_indices(reference_run.events, "step landmarks")[-1]
    train_until_killed(command, run_directory, event_index)
    run_command(command, "--workers 2 --out", run_directory)
    assert read_model_files(run_directory) == read_model_files(reference_run.directory)


@pytest.mark.soak
def test_workers_do_not_change_model(command, reference_run, tmp_path):
    run_command(command, "--workers 2 --out", tmp_path)
    assert read_model_files(tmp_path) == read_model_files(reference_run.directory)
