import json
import os
import resource
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
from filelock import FileLock
from PIL import Image

from equinet import Pipeline
from equinet.anatomy.pose import Pose
from tests.clips import render_head_image, write_clip
from tests.support import FORMAT_1_DIRECTORY, read_csv_rows, run_command, write_csv_rows

BASE_OPTIONS = ["--model", FORMAT_1_DIRECTORY, "--device", "cpu", "--fps", "10"]
OPTIONS = [*BASE_OPTIONS, "--report", "--overlays"]
# The directory and sheet.csv include an unreadable photo.
EXIT_STATUS_BY_INPUT = {"photos": 1, "sheet.csv": 1, "video.mp4": 0, "night.csv": 0}

# Runs equinet, which sends itself a signal just before the nth write (an atomic rename or an
# append) to a file whose name contains a pattern.
INTERRUPT_SCRIPT = """
import itertools, os, signal, sys
from pathlib import Path
from equinet.cli.main import main

signal.signal(signal.SIGINT, signal.default_int_handler)
signal_number, write_number, name_pattern = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
write_counter = itertools.count(1)
original_replace, original_open = Path.replace, Path.open

def count_write(path):
    if name_pattern in path.name and next(write_counter) == write_number:
        os.kill(os.getpid(), signal_number)

def replace_file(source, target):
    count_write(target)
    return original_replace(source, target)

def open_file(path, mode="r", *args, **kwargs):
    if mode == "ab":
        count_write(path)
    return original_open(path, mode, *args, **kwargs)

Path.replace, Path.open = replace_file, open_file
sys.exit(main(sys.argv[4:]))
"""


def write_photo_inputs(directory):
    """Write `photos`, with 26 photos (one unreadable) and a video, and sheet.csv of the photos."""
    (directory / "photos").mkdir()
    rows = []
    for index in range(26):
        pose = Pose.PROFILE_LEFT if index % 2 else Pose.FRONTAL
        pixels = render_head_image(pose, index % 4, ears=index % 3)
        name = f"photos/{index:02}.jpg"
        Image.fromarray(np.roll(pixels, index, 1)).save(directory / name)
        rows.append(
            {
                "image": name,
                "animal_id": index % 3,
                "moment_id": index // 6,
                "taken_at": f"2026-03-0{1 + index // 6}",
                "ward": f"w{index}",
            }
        )
    (directory / "photos/03.jpg").write_bytes(b"")
    write_clip(directory / "photos/10.mp4", [render_head_image()] * 12)
    write_csv_rows(directory / "sheet.csv", rows)


def write_video_inputs(directory):
    """Write video.mp4, and night.csv, whose box selects the video's left head."""
    open_eye, closed_eye = render_head_image(), render_head_image(orbital=2)
    second_head = render_head_image(Pose.FRONTAL)
    frames = []
    for index in range(80):
        # The eye blinks just before a checkpoint and just after one. A second head enters late.
        left_half = np.roll(closed_eye if index in (30, 31, 32, 65) else open_eye, index // 4, 1)
        right_half = second_head if index > 20 else np.zeros_like(second_head)
        frames.append(np.hstack([left_half, right_half]))
    write_clip(directory / "video.mp4", frames)
    height, width, _ = second_head.shape
    box = {"box_x0": 0, "box_y0": 0, "box_x1": width, "box_y1": height}
    row = {"image": "video.mp4", "animal_id": "A", "taken_at": "2026-03-01 22:00", **box}
    write_csv_rows(directory / "night.csv", [row])


def read_output_files(directory):
    """Return the bytes of each output file, by relative path, without the checkpoint."""
    return {
        path.relative_to(directory): path.read_bytes()
        for path in directory.rglob("*")
        if path.is_file() and ".resume" not in path.parts
    }


def run_until_signal(input_path, output_directory, signal_number, write_number, name_pattern):
    command = [sys.executable, "-c", INTERRUPT_SCRIPT, int(signal_number), write_number]
    command += [name_pattern, "predict", input_path, *OPTIONS]
    command += ["--resume", "--out", output_directory]
    return subprocess.run(list(map(str, command)), capture_output=True, text=True)


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    """The inputs, each with the output of an uninterrupted run in `<name>.out`."""
    directory = tmp_path_factory.mktemp("inputs")
    write_photo_inputs(directory)
    write_video_inputs(directory)
    for name, status in EXIT_STATUS_BY_INPUT.items():
        arguments = [directory / name, *OPTIONS, "--out", directory / f"{name}.out"]
        run_command("predict", arguments, expected_status=status)
    return directory


@pytest.fixture
def processed_images(monkeypatch):
    """A list that collects the photos and frames that reach the detector in this process."""
    images, original_detect = [], Pipeline.detect_and_locate_heads

    def record_and_detect(pipeline, batch, *args):
        images.extend(batch)
        return original_detect(pipeline, batch, *args)

    monkeypatch.setattr(Pipeline, "detect_and_locate_heads", record_and_detect)
    return images


@pytest.mark.parametrize(
    ("input_name", "signal_number", "write_number", "name_pattern", "remaining_count"),
    [
        ("photos", signal.SIGKILL, 1, "20.jpg", 7),
        ("photos", signal.SIGINT, 1, "10.mp4", 15 + 12),
        ("sheet.csv", signal.SIGTERM, 1, "17.jpg", 10),
        ("sheet.csv", signal.SIGKILL, 1, "report.html", 0),
        ("video.mp4", signal.SIGKILL, 2, "jsonl", 80 - 32),
        ("video.mp4", signal.SIGKILL, 1, "tracks.csv", 0),
        ("night.csv", signal.SIGKILL, 3, "jsonl", 80 - 64),
    ],
)
def test_resume_reproduces_uninterrupted_run(
    input_directory,
    tmp_path_factory,
    processed_images,
    input_name,
    signal_number,
    write_number,
    name_pattern,
    remaining_count,
):
    input_path = input_directory / input_name
    reference_directory = input_directory / f"{input_name}.out"
    # Beside the reference, so that the relative paths in the outputs are equal.
    output_directory = input_directory / tmp_path_factory.mktemp("out").name
    process = run_until_signal(
        input_path, output_directory, signal_number, write_number, name_pattern
    )
    is_keyboard_interrupt = signal_number == signal.SIGINT
    assert process.returncode == (130 if is_keyboard_interrupt else -signal_number)
    assert ("--resume" in process.stderr) == is_keyboard_interrupt

    partial_rows = read_csv_rows(output_directory / "predictions.unfinished.csv")
    expected_rows = read_csv_rows(reference_directory / "predictions.csv")
    if input_name == "night.csv":  # Heads are matched to animals only at the end of their video.
        assert {row["animal_id"] for row in expected_rows} == {"A", ""}
        expected_rows = [row | {"animal_id": "", "taken_at": ""} for row in expected_rows]
    assert len(partial_rows) >= 8
    assert partial_rows == expected_rows[: len(partial_rows)]
    assert not (output_directory / "predictions.csv").exists()

    arguments = [input_path, *OPTIONS, "--resume", "--out", output_directory]
    run_command("predict", arguments, expected_status=EXIT_STATUS_BY_INPUT[input_name])
    assert read_output_files(output_directory) == read_output_files(reference_directory)
    assert len(processed_images) == remaining_count


def test_resume_after_full_disk(input_directory):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))

    output_directory = input_directory / "full"
    arguments = ["predict", input_directory / "video.mp4", *BASE_OPTIONS, "--out", output_directory]
    command = [sys.executable, "-m", "equinet", *arguments]
    process = subprocess.run(command, preexec_fn=limit_file_size, capture_output=True)
    assert process.returncode == 2
    assert b"--resume" in process.stderr

    expected_rows = read_csv_rows(input_directory / "video.mp4.out/predictions.csv")
    partial_rows = read_csv_rows(output_directory / "predictions.unfinished.csv")
    assert 0 < len(partial_rows) < len(expected_rows)
    assert partial_rows == expected_rows[: len(partial_rows)]

    with (output_directory / ".resume/predictions.jsonl").open("a") as log_file:
        log_file.write('[{"file": 0, "sta')  # As after a kill in the middle of a line.
    run_command(arguments, "--resume")
    assert read_csv_rows(output_directory / "predictions.csv") == expected_rows


@pytest.fixture(scope="module")
def interrupted_run(input_directory, tmp_path_factory):
    """A directory with a copy of `photos`, and the output of a killed run on it in `out`."""
    directory = tmp_path_factory.mktemp("interrupted")
    shutil.copytree(input_directory / "photos", directory / "photos")
    run_until_signal(directory / "photos", directory / "out", signal.SIGKILL, 1, "09.jpg")
    return directory


@pytest.fixture
def get_refusal(interrupted_run, capsys, processed_images):
    """A function that runs with some options, asserts that nothing ran, and returns stderr."""

    def run_refused_command(*options):
        output_directory = interrupted_run / "out"
        files_before = read_output_files(output_directory)
        arguments = [interrupted_run / "photos", "--out", output_directory]
        run_command("predict", arguments, *options, expected_status=2)
        assert read_output_files(output_directory) == files_before
        assert not processed_images
        return capsys.readouterr().err

    return run_refused_command


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (OPTIONS, "finish that run with --resume"),
        ([*OPTIONS, "--fps", "5", "--resume"], "--fps was 10.0, and is now 5.0"),
        ([*BASE_OPTIONS, "--report", "--resume"], "--overlays was given"),
        ([*OPTIONS, "--model", "starter", "--resume"], "another model"),
    ],
)
def test_changed_options_are_refused(get_refusal, options, expected_message):
    assert expected_message in get_refusal(options)


def test_locked_directory_is_refused(get_refusal, interrupted_run):
    with FileLock(interrupted_run / "out/.resume/lock"):
        assert "still writing" in get_refusal(OPTIONS, "--resume")


def test_renamed_input_is_refused(get_refusal, interrupted_run):
    old_path, new_path = interrupted_run / "photos/01.jpg", interrupted_run / "photos/new.jpg"
    old_path.rename(new_path)
    try:
        message = get_refusal(OPTIONS, "--resume")
    finally:
        new_path.rename(old_path)
    assert f"new inputs: {new_path}; inputs left out: {old_path}" in message


def test_modified_input_is_refused(get_refusal, interrupted_run):
    path = interrupted_run / "photos/02.jpg"
    original_stat = path.stat()
    os.utime(path)
    try:
        message = get_refusal(OPTIONS, "--resume")
    finally:
        os.utime(path, ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))
    assert f"changed inputs: {path}" in message


def test_request_keys_are_stable(interrupted_run):
    """A run of another version can be named as such only if its request still parses."""
    request = json.loads((interrupted_run / "out/.resume/request.json").read_text())
    assert set(request) == {"version", "model", "inputs", "options"}


def test_copied_model_resumes_once(interrupted_run, tmp_path, processed_images):
    model = shutil.copytree(FORMAT_1_DIRECTORY / "model", tmp_path / "model")
    output_directory = shutil.copytree(interrupted_run / "out", interrupted_run / "out_copy")
    arguments = [interrupted_run / "photos", *OPTIONS, "--resume", "--out", output_directory]
    run_command("predict", arguments, "--model", model, expected_status=1)
    finished_files = read_output_files(output_directory)

    processed_images.clear()
    run_command("predict", arguments, expected_status=1)
    assert read_output_files(output_directory) == finished_files
    assert not processed_images


def test_resume_requires_output_directory(tmp_path, capsys):
    run_command("predict", tmp_path, "--resume", expected_status=2)
    (message,) = capsys.readouterr().err.splitlines()
    assert "--resume requires the output directory" in message


def test_resume_refuses_unrelated_directory(tmp_path, capsys):
    (tmp_path / "a.jpg").touch()
    run_command("predict", tmp_path, "--resume --out", tmp_path, expected_status=2)
    (message,) = capsys.readouterr().err.splitlines()
    assert "not empty" in message
