"""The entry point of the `equinet` executable, which shortens the exit of the process.

`python -m scripts.bench_tuning` measures the effect.
"""

import atexit
import os
import sys
from typing import NoReturn

from equinet.cli.main import main


def run_cli() -> NoReturn:
    """Run `main`, and exit without the interpreter's teardown.

    Freeing every object takes two seconds once torch is loaded. Threads are still joined, and
    `atexit` handlers still run.
    """
    exit_status: int | None = None

    # Handlers run in reverse order, so this one must be registered before any library is imported.
    @atexit.register
    def skip_teardown() -> None:
        if exit_status is not None:  # It is None if `main` raised.
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(exit_status)

    exit_status = main()
    sys.exit(exit_status)
