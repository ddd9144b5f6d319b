"""A key-value disk cache that training reuses between epochs and runs. It is safe to delete."""

import hashlib
import io
import os
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from equinet.geometry.arrays import FloatArray
from equinet.io.files import write_bytes

_CHECKSUM_BYTES = 4  # Each entry starts with the CRC-32 of its content.


def get_cache_directory() -> Path:
    """Return `$EQUINET_CACHE`, or by default `equinet` in the user's cache directory."""
    user_cache_directory = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("EQUINET_CACHE") or user_cache_directory / "equinet")


def compute_cache_key(*parts: object) -> str:
    """Return a hex digest of `parts`: the shape and bytes of an array, or any value's `repr`."""
    digest = hashlib.blake2b(digest_size=16)
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(repr(part.shape).encode() + part.tobytes())
        else:
            digest.update(repr(part).encode())
    return digest.hexdigest()


def get_file_signature(path: Path) -> tuple[str, int, int]:
    """Return a file's absolute path, size in bytes and modification time in nanoseconds."""
    status = path.stat()
    return str(path.absolute()), status.st_size, status.st_mtime_ns


def read_cache_entry(key: str) -> bytes | None:
    """Return the content stored under `key`, or None if it is missing, empty or corrupt."""
    try:
        entry = _get_entry_path(key).read_bytes()
    except FileNotFoundError:
        return None
    checksum, content = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
    return content if content and checksum == _compute_checksum(content) else None


def write_cache_entry(key: str, content: bytes) -> None:
    """Store `content` under `key`, atomically."""
    write_bytes(_get_entry_path(key), _compute_checksum(content) + content)


def load_or_compute_arrays(
    keys: Sequence[str], compute: Callable[[list[int]], Sequence[FloatArray]]
) -> list[FloatArray]:
    """Return one array for each key, computing and storing those that are not in the cache.

    Args:
        keys: Cache keys.
        compute: Takes the indices into `keys` of the cache misses, and returns an array for each.
    """
    arrays = {
        index: np.load(io.BytesIO(content))
        for index, key in enumerate(keys)
        if (content := read_cache_entry(key))
    }
    if missing_indices := [index for index in range(len(keys)) if index not in arrays]:
        for index, array in zip(missing_indices, compute(missing_indices), strict=True):
            buffer = io.BytesIO()
            np.save(buffer, array)
            write_cache_entry(keys[index], buffer.getvalue())
            arrays[index] = array
    return [arrays[index] for index in range(len(keys))]


def _get_entry_path(key: str) -> Path:
    return get_cache_directory() / key[:2] / key


def _compute_checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(_CHECKSUM_BYTES)
