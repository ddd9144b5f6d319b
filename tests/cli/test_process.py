"""Behavior of the `equinet` process: its exit, and what it imports."""

import subprocess
import sys

import pytest

# A command that leaves a thread and an exit handler behind, as libraries do.
PENDING_WORK_SCRIPT = """
import atexit, threading, time
from equinet.cli import process

def print_after_delay():
    time.sleep(0.1)
    print("thread")

def main():
    atexit.register(print, "handler", end="")
    threading.Thread(target=print_after_delay).start()
    return 2

process.main = main
process.run_cli()
"""
# Runs the command line, then prints its exit status and the large libraries that it imported.
IMPORT_REPORT_SCRIPT = """
import sys
from equinet.cli.main import main

try:
    exit_status = main(sys.argv[1:])
except SystemExit as error:
    exit_status = error.code
print(exit_status, sorted({"torch", "scipy", "sklearn"} & set(sys.modules)))
"""


def run_script(script, *args):
    return subprocess.run([sys.executable, "-c", script, *args], capture_output=True, text=True)


def test_exit_waits_for_threads_and_handlers():
    process = run_script(PENDING_WORK_SCRIPT)
    assert (process.returncode, process.stdout, process.stderr) == (2, "thread\nhandler", "")


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("train", "--data is required"),
        ("tables --data none.csv", "none.csv does not exist"),
        ("train --data none.csv --sed 1", "did you mean seed"),
        ("train --trainer.max_epochs 1 --seed -1", "seed is '-1'"),
    ],
)
def test_usage_error_precedes_large_imports(command_line, message):
    process = run_script(IMPORT_REPORT_SCRIPT, *command_line.split())
    assert message in process.stderr
    assert process.stdout == "2 []\n"


def test_help_avoids_large_imports():
    process = run_script(IMPORT_REPORT_SCRIPT, "train", "--help", "all")
    assert process.stdout.splitlines()[-1] == "0 []"
