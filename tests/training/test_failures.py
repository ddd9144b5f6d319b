"""A failure during a run ends in one error message, and loses no finished work."""

import errno
import shutil
from pathlib import Path
from unittest.mock import Mock

import pytest
import timm
import torch

from equinet.models.landmarks.module import LandmarkModule
from tests.support import (
    TINY_CONFIG_ARGS,
    read_csv_rows,
    read_dataset_rows,
    run_command,
    write_csv_rows,
)


@pytest.fixture
def sheet_path(small_dataset, tmp_path):
    return write_csv_rows(tmp_path / "a.csv", read_dataset_rows(small_dataset))


@pytest.fixture
def run_directory(tmp_path):
    return tmp_path / "run"


@pytest.fixture
def command(sheet_path, trained_run, run_directory):
    """A command that trains the landmark network for two epochs."""
    paths = ["--data", sheet_path, "--init", trained_run, "--out", run_directory]
    return ["train", "--stages=[landmarks]", *paths, *TINY_CONFIG_ARGS]


@pytest.fixture
def run_failing_command(command, capsys):
    """A function that runs `command` with more arguments, and returns its error message."""

    def get_error_message(*extra_parts):
        run_command(command, *extra_parts, expected_status=2)
        stderr = capsys.readouterr().err
        assert "Traceback" not in stderr
        return stderr.splitlines()[-1]

    return get_error_message


def test_resume_after_full_disk(
    command, run_failing_command, sheet_path, run_directory, monkeypatch, capsys
):
    checkpoint_path = run_directory / "checkpoints/landmarks/last.ckpt"
    original_write_bytes = Path.write_bytes

    def fail_on_second_checkpoint(path, content):
        if checkpoint_path.exists() and path.name.endswith("last.ckpt"):
            original_write_bytes(path, content[:1000])
            raise OSError(errno.ENOSPC, "No space left on device")
        return original_write_bytes(path, content)

    # The first checkpoint survives the partial write of the second.
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fail_on_second_checkpoint)
        assert "No space left" in run_failing_command()
    assert torch.load(checkpoint_path, weights_only=True)["epoch"] == 0

    # Resuming with other settings or other labels is rejected.
    assert "seed was 0 and is now 1" in run_failing_command("--resume --seed 1")
    rows = read_csv_rows(sheet_path)
    write_csv_rows(sheet_path, [*rows[:3], rows[3] | {"lips_x": "1"}, *rows[4:]])
    assert "a.csv, row 5 has changed" in run_failing_command("--resume")

    # The unchanged run resumes after the first epoch.
    write_csv_rows(sheet_path, rows)
    run_command(command, "--resume")
    assert "landmarks epoch 1/2" not in capsys.readouterr().err


def test_non_finite_loss(run_failing_command, run_directory, monkeypatch):
    original_run_step = LandmarkModule.run_step

    def run_step(*arguments):
        output = original_run_step(*arguments)
        return output._replace(loss=output.loss / 0)

    monkeypatch.setattr(LandmarkModule, "run_step", run_step)
    assert "the landmarks loss is not a number" in run_failing_command()
    assert not (run_directory / "model/landmarks").exists()


def test_failed_weight_download(run_failing_command, monkeypatch):
    monkeypatch.setattr(timm, "create_model", Mock(side_effect=ConnectionError("no route")))
    assert "(no route); its weights come from huggingface.co" in run_failing_command()


def test_corrupt_init_is_rejected_before_writing(
    run_failing_command, trained_run, run_directory, tmp_path
):
    model_directory = shutil.copytree(trained_run / "model", tmp_path / "model")
    (model_directory / "pain/network.safetensors").write_bytes(b"truncated")
    assert "is damaged" in run_failing_command("--init", model_directory)
    assert not run_directory.exists()
