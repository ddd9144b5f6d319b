"""Training in a subprocess that sends itself a signal at a chosen step or save."""

import os
import signal
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from equinet.models.module import NetworkModule
from tests.support import run_command


@contextmanager
def patch_training_events(run_directory, on_event):
    """Call `on_event` with "step NETWORK" or "save FILE_NAME" as the training proceeds.

    A step is reported before it starts. A save in `run_directory` is reported after its temporary
    file is written and before that is renamed.
    """
    original_replace = Path.replace

    def replace(temporary_path, target_path):
        if run_directory in target_path.parents:
            on_event(f"save {target_path.name}")
        return original_replace(temporary_path, target_path)

    def on_train_batch_start(module, *_):
        on_event(f"step {module.name}")

    with (
        patch.object(Path, "replace", replace),
        patch.object(NetworkModule, "on_train_batch_start", on_train_batch_start),
    ):
        yield


def train_until_signal(
    command, run_directory, event_index, signal_number, expected_status, environment
):
    """Run `command` in this process, and send it `signal_number` at the event `event_index`."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores SIGINT.
    os.environ.update(environment)
    events = []

    def record_event(event):
        events.append(event)
        if len(events) == event_index + 1:
            os.kill(os.getpid(), signal_number)

    with patch_training_events(run_directory, record_event):
        run_command(command, "--out", run_directory, expected_status=expected_status)
