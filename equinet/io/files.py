"""Atomic file writes, and output directories that never overwrite earlier results."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from equinet.errors import EquinetError


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path for a file or directory, and rename it to `path` on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex[:8]}.part.{path.name[-40:]}")
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        _remove_path(temporary_path)


def remove_partial_files(directory: Path) -> None:
    """Remove the temporary paths that `write_atomically` left when a process was killed."""
    for path in list(directory.rglob(f".{'[0-9a-f]' * 8}.part.*")):
        _remove_path(path)


def _remove_path(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes | memoryview) -> None:
    """Write `content` to `path` atomically, creating the parent directories."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


def append_bytes(path: Path, content: bytes) -> None:
    """Append `content` to `path`. On an error such as a full disk, restore the original size."""
    with path.open("ab", buffering=0) as file:
        original_size = file.tell()
        remaining_bytes = memoryview(content)
        try:
            while remaining_bytes:
                written_count = file.write(remaining_bytes)
                remaining_bytes = remaining_bytes[written_count:]
        except OSError:
            file.truncate(original_size)
            raise


def write_text(path: Path, text: str) -> None:
    """Write `text` to `path` atomically as UTF-8, escaping characters that cannot be encoded."""
    write_bytes(path, text.encode("utf-8", "backslashreplace"))


def write_json(path: Path, content: object) -> None:
    """Write `content` to `path` atomically as JSON. NaN and infinity raise `ValueError`."""
    write_text(path, json.dumps(content, indent=1, allow_nan=False) + "\n")


def resolve_output_directory(
    requested_path: str | Path | None, command: str, advice: str = ""
) -> Path:
    """Return the output directory of a command, without creating it.

    Args:
        requested_path: The value of `--out`, or None for a new directory under `runs/`.
        command: The prefix of the default directory's name.
        advice: Text to append to the error message.

    Raises:
        EquinetError: If `requested_path` exists and is not an empty directory.
    """
    if requested_path is None:
        # The random suffix distinguishes runs that a sweep starts within the same second.
        return Path("runs", f"{command}-{datetime.now():%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:4]}")
    path = Path(requested_path)
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise EquinetError(
            f"{path} is not empty, and earlier results are never overwritten; choose "
            f"another --out{advice}"
        )
    return path


def format_relative_path(path: Path, base_directory: Path) -> str:
    """Return `path` in POSIX form, relative to `base_directory` unless it is on another drive."""
    path = path.parent.resolve() / path.name  # The file itself may be a symlink, which is kept.
    base_directory = base_directory.resolve()
    if path.drive != base_directory.drive:
        return path.as_posix()
    return Path(os.path.relpath(path, base_directory)).as_posix()
