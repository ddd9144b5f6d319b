"""Recursive search for images and other files."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from equinet.io.image import IMAGE_SUFFIXES
from equinet.io.image_decoding import RAW_FILE_MESSAGE, RAW_SUFFIXES
from equinet.io.skipped import SkipLog

OUTPUT_MARKER_FILE_NAME = ".equinet-output"
"""Marks a directory of images that equinet rendered, so that they are not read as inputs."""
# Microsoft Office creates a lock file named ~$... for each open document.
_SYSTEM_NAME_PREFIXES = (".", "~$", "__MACOSX", "@eaDir", "Thumbs.db", "desktop.ini")
_SYSTEM_NAME_REASON = "hidden, or the system's"


def find_images(
    path: Path, suffixes: Collection[str] = IMAGE_SUFFIXES, skipped: SkipLog | None = None
) -> Iterator[Path]:
    """Return the result of `find_files` if `path` is a directory, and otherwise only `path`."""
    return find_files(path, suffixes, skipped) if path.is_dir() else iter([path])


def find_files(
    root_directory: Path, suffixes: Collection[str], skipped: SkipLog | None = None
) -> Iterator[Path]:
    """Yield the files of a directory in sorted order, and then those of its subdirectories.

    Args:
        root_directory: The directory to search. Symbolic links in it are followed.
        suffixes: The accepted suffixes, in lower case and with the dot.
        skipped: Receives every file and directory that is excluded, with the reason.
    """
    skip_log = SkipLog() if skipped is None else skipped
    resolved_roots = [root_directory.resolve()]

    def record_listing_error(error: OSError) -> None:
        skip_log.record_skip("folder", error.filename, error.strerror or "not readable")

    for directory, subdirectory_names, file_names in os.walk(
        root_directory, onerror=record_listing_error, followlinks=True
    ):
        for name in sorted(subdirectory_names):
            subdirectory = Path(directory, name)
            if reason := _get_directory_skip_reason(subdirectory, resolved_roots):
                skip_log.record_skip("folder", subdirectory, reason)
                subdirectory_names.remove(name)
            elif subdirectory.is_symlink():
                resolved_roots.append(subdirectory.resolve())
        subdirectory_names.sort()
        for name in sorted(file_names):
            path = Path(directory, name)
            if reason := _get_file_skip_reason(path, suffixes):
                skip_log.record_skip("file", path, reason)
            else:
                yield path


def _get_directory_skip_reason(directory: Path, resolved_roots: list[Path]) -> str:
    """Return the reason to skip `directory`, or "" to search it.

    Args:
        resolved_roots: The root of the search, followed by the target of each followed symlink.
    """
    if directory.name.startswith(_SYSTEM_NAME_PREFIXES):
        return _SYSTEM_NAME_REASON
    # Path.exists raises if the directory is not accessible.
    if os.path.exists(directory / OUTPUT_MARKER_FILE_NAME):  # noqa: PTH110
        return "pictures that equinet drew"
    target = directory.resolve()
    if not directory.is_symlink():
        return "already read through a link" if target in resolved_roots else ""
    is_duplicate = any(_is_reachable(target, root) for root in resolved_roots)
    if is_duplicate or resolved_roots[0].is_relative_to(target):
        return "a link that leads back to what is read anyway"
    return ""


def _is_reachable(directory: Path, root: Path) -> bool:
    """Return whether a search of `root`, which skips hidden directories, visits `directory`."""
    return directory.is_relative_to(root) and not any(
        part.startswith(_SYSTEM_NAME_PREFIXES) for part in directory.relative_to(root).parts
    )


def _get_file_skip_reason(path: Path, suffixes: Collection[str]) -> str:
    """Return the reason to skip the file at `path`, or "" to include it."""
    if path.name.startswith(_SYSTEM_NAME_PREFIXES):
        return _SYSTEM_NAME_REASON
    suffix = path.suffix.lower()
    if suffix in suffixes:
        return ""
    if suffix in RAW_SUFFIXES:
        return RAW_FILE_MESSAGE
    return "not of a kind that is read from a folder"
