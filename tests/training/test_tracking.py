"""Logging to Weights & Biases, offline or against a local server."""

import os
import re
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from unittest.mock import Mock

import pytest
import wandb
import yaml

from equinet.cli.settings import parse_config
from equinet.training.tracking import RunLogger
from tests.support import (
    FORMAT_1_DIRECTORY,
    SMALL_CONFIG_ARGS,
    TINY_CONFIG_ARGS,
    TINY_CONFIG_PATH,
    read_metrics,
    run_command,
)

REPOSITORY_ROOT = Path(__file__).parents[2]
OFFLINE_FLAGS = "--wandb.project p --wandb.offline true"
# The signatures of PNG and JPEG files, and the prefix of an image that is embedded in text.
IMAGE_MARKERS = (b"\x89PNG\r\n\x1a\n", b"JFIF\x00", b"data:image/")


class UnavailableHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.send_error(503)


@pytest.fixture
def sweep():
    return yaml.safe_load((REPOSITORY_ROOT / "sweeps/pain.yaml").read_text())


@pytest.mark.parametrize("flags", ["", "--wandb.log_images true"], ids=["default", "log_images"])
def test_images_are_uploaded_only_with_log_images(small_dataset, tmp_path, flags):
    """W&B uploads the files of its run directory and, when online, the model directory."""
    paths = ["--data", small_dataset, "--init", FORMAT_1_DIRECTORY, "--out", tmp_path]
    run_command("train --stages [pose]", OFFLINE_FLAGS, flags, paths, TINY_CONFIG_ARGS)
    (wandb_directory,) = tmp_path.glob("wandb/offline-run-*")
    uploaded_paths = [*wandb_directory.rglob("*"), *(tmp_path / "model").rglob("*")]
    image_paths = [
        path
        for path in uploaded_paths
        if path.is_file() and any(marker in path.read_bytes() for marker in IMAGE_MARKERS)
    ]
    assert any(path.name.startswith("predictions") for path in uploaded_paths)
    assert bool(image_paths) == bool(flags), image_paths


def test_sweep_runs_train_script(sweep):
    assert sweep["program"] == "train.py"
    assert sweep["command"][:3] == ["${env}", "${interpreter}", "${program}"]
    assert sweep["command"][-1] == "${args}"


@pytest.mark.usefixtures("synthetic_starter")
def test_sweep_command_logs_objective(sweep, small_dataset, tmp_path, monkeypatch):
    parameters = {
        name: distribution.get("min") or distribution["values"][0]
        for name, distribution in sweep["parameters"].items()
    }
    environment = {
        "EQUINET_DATA": str(small_dataset),
        "EQUINET_CONFIG": str(TINY_CONFIG_PATH),
        "WANDB_PROJECT": "p",
    }
    fixed_args = [
        re.sub(r"\$\{envvar:(\w+)\}", lambda match: environment[match[1]], argument)
        for argument in sweep["command"][3:-1]
    ]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WANDB_MODE", "offline")
    wandb.teardown()  # W&B reads its environment variables once for each session.
    run_command("train", fixed_args, [f"--{name}={value}" for name, value in parameters.items()])

    (run_directory,) = tmp_path.glob("runs/*")
    stored_settings = yaml.safe_load((run_directory / "config.yaml").read_text())
    assert stored_settings["pain.network.lr"] == parameters["pain.network.lr"]
    assert sweep["metric"]["name"].encode() in next(run_directory.rglob("*.wandb")).read_bytes()


def test_outage_does_not_stop_run(small_dataset, trained_run, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(wandb.Run, "log", Mock(side_effect=wandb.errors.CommError("outage")))
    paths = ["--data", small_dataset, "--init", trained_run, "--out", tmp_path]
    run_command("train --stages [pain]", OFFLINE_FLAGS, paths, TINY_CONFIG_ARGS)
    assert "W&B failed (outage)" in capsys.readouterr().err
    assert read_metrics(tmp_path)["rows"]


@pytest.mark.parametrize("mode", ["offline", "disabled"])
def test_resume_keeps_run_id_and_mode(mode, tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", mode)
    wandb.teardown()
    config = parse_config(["--wandb.project=p", "--wandb.offline"])
    run_ids = []
    for _ in range(2):
        with RunLogger(config, tmp_path) as run_logger:
            wandb_run = run_logger.wandb_run
            run_ids.append(wandb_run.id)
            assert wandb_run.disabled == (mode == "disabled")
            assert mode == "disabled" or wandb_run.settings.resume == "allow"
    assert run_ids[0] == run_ids[1]
    assert any(tmp_path.rglob("*.wandb")) == (mode == "offline")
    monkeypatch.undo()
    wandb.teardown()


@pytest.mark.soak
def test_unavailable_server_falls_back_to_offline(small_dataset, trained_run, tmp_path):
    command = [sys.executable, REPOSITORY_ROOT / "train.py", "--stages=[pain]", "--wandb.project=p"]
    command += ["--data", small_dataset, "--init", trained_run, "--out", tmp_path]
    with ThreadingHTTPServer(("127.0.0.1", 0), UnavailableHandler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        environment = os.environ | {
            "WANDB_BASE_URL": f"http://127.0.0.1:{server.server_port}",
            "WANDB_API_KEY": "0" * 40,
            "WANDB_INIT_TIMEOUT": "5",
        }
        subprocess.run([*command, *SMALL_CONFIG_ARGS], env=environment, check=True, timeout=400)
        server.shutdown()
    assert list(tmp_path.glob("wandb/offline-run-*"))
    assert read_metrics(tmp_path)["rows"]
