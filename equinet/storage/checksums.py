"""Checksums of a model directory's files, which detect a damaged copy."""

import zlib
from collections.abc import Mapping
from pathlib import Path


def compute_checksums(model_path: Path) -> dict[str, int]:
    """Return the CRC-32 of each stage's files, by their path relative to `model_path`."""
    paths = sorted(path for path in model_path.glob("[!.]*/**/*") if path.is_file())
    return {path.relative_to(model_path).as_posix(): _compute_checksum(path) for path in paths}


def verify_checksums(model_path: Path, expected_checksums: Mapping[str, int]) -> None:
    """Raise ValueError if a file that `expected_checksums` lists is missing or has changed."""
    # Files are looked up by name, since a glob would skip subdirectories that are symbolic links.
    for name, expected in expected_checksums.items():
        # The names come from the model's author, and must not point outside `model_path`.
        if Path(name).anchor or ".." in Path(name).parts:
            raise ValueError(f"{name} is outside the model directory")
        path = model_path / name
        if not path.is_file():
            raise ValueError(f"{name} is missing")
        if (actual := _compute_checksum(path)) != expected:
            raise ValueError(
                f"Checksum mismatch in {name}: expected {expected:08x}, got {actual:08x}"
            )


def _compute_checksum(path: Path) -> int:
    content = path.read_bytes()
    # Git and Windows may convert the line endings of text files.
    return zlib.crc32(content.replace(b"\r", b"") if path.suffix == ".json" else content)
