"""Resolve the image names in annotation files and score sheets to files on disk."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path, PurePosixPath

from equinet.annotations.diagnostics import ImportDiagnostics
from equinet.annotations.head_annotation import HeadAnnotation
from equinet.io.discovery import find_images
from equinet.io.image import IMAGE_SUFFIXES
from equinet.io.image_decoding import UnreadableImageError, read_image_size

# Label Studio prefixes an upload's name with eight hex digits, and removes its punctuation.
_UPLOAD_PATTERN = re.compile(
    r"(?:/data)?/upload/(?:\d+/)?(?P<stored_name>(?:[0-9a-f]{8}-)?(?P<original_name>.+))"
)
_ABSOLUTE_PATH_PATTERN = re.compile(r"/|[A-Za-z]:/")


class ImageIndex:
    """The images under `root_directory`, which is scanned only when a lookup needs it."""

    def __init__(self, root_directory: Path) -> None:
        self.root_directory = root_directory.resolve()
        self._contains_images = cache(_contains_images)

    @cached_property
    def image_paths(self) -> list[Path]:
        """All images under `root_directory`, recursively."""
        return list(find_images(self.root_directory))

    def resolve_image_paths(
        self,
        annotations: Sequence[HeadAnnotation],
        annotation_directory: Path,
        diagnostics: ImportDiagnostics,
    ) -> list[HeadAnnotation]:
        """Return copies of `annotations` with an absolute `image_path`.

        Args:
            annotations: All annotations of one file. Their `image` cells are removed.
            annotation_directory: The directory of that file.
            diagnostics: Receives an issue for each image that is missing, ambiguous, unreadable or
                of another size than the annotated one.
        """
        referenced_directories = {
            name for annotation in annotations for name in _split_path(annotation.image_path)[:-1]
        }
        first_annotation_by_path: dict[Path, HeadAnnotation] = {}
        resolved_annotations = []
        for annotation in annotations:
            # `equinet export` stores the path relative to the exported file in this cell.
            path = annotation_directory / annotation.cells.pop("image", "")
            try:
                if not path.is_file():
                    path = self._find_image(
                        annotation, annotation_directory, referenced_directories
                    )
                path = path.resolve()
                actual_size = read_image_size(path) if annotation.image_size else None
            except (LookupError, UnreadableImageError) as error:
                diagnostics.add_issue(annotation.source_location, str(error))
                continue
            if actual_size != annotation.image_size:
                diagnostics.add_issue(
                    annotation.source_location,
                    f"was labelled at {annotation.image_size} pixels, and {path} is {actual_size} "
                    "when upright; use the photos that were labelled, saved without an EXIF "
                    "rotation",
                )
            elif origin := _get_origin(annotation):
                first_annotation = first_annotation_by_path.setdefault(path, annotation)
                if _get_origin(first_annotation) != origin:
                    diagnostics.add_issue(
                        annotation.source_location,
                        f"only {path} matches both this photo and that of "
                        f"{first_annotation.source_location}; add the missing photo, or remove one "
                        "of the two entries",
                    )
            resolved_annotations.append(replace(annotation, image_path=str(path)))
        return resolved_annotations

    def _find_image(
        self,
        annotation: HeadAnnotation,
        annotation_directory: Path,
        referenced_directories: set[str],
    ) -> Path:
        """Return the file at `annotation.image_path`, or else the one whose path ends most like it.

        The file name may lack its suffix.

        Args:
            annotation: Its `image_path` and `subset` are looked up.
            annotation_directory: The directory of the annotation file.
            referenced_directories: The normalized directory names in all image paths of that file.

        Raises:
            LookupError: If no image or several match. The message is for the user.
        """
        query = annotation.image_path.replace("\\", "/")
        if upload := _UPLOAD_PATTERN.fullmatch(query):
            return self._find_upload(upload["stored_name"], upload["original_name"])
        root = self.root_directory
        if PurePosixPath(query).suffix.lower() in IMAGE_SUFFIXES:
            for directory in (root / annotation.subset, root, annotation_directory):
                if (directory / query).is_file():
                    return directory / query
        path = self._require_single_match(self._find_best_matches(query, annotation.subset), query)
        if self._has_directory_conflict(query, path, annotation_directory, referenced_directories):
            raise LookupError(
                f"no photo {query!r} under {root}, and {path.relative_to(root)} is in another "
                "directory; correct the path, give that directory as --photos or, if the "
                "directory was renamed, restore its name"
            )
        return path

    def _find_upload(self, stored_name: str, original_name: str) -> Path:
        """Return Label Studio's copy of an upload, or else the file that was uploaded."""
        matches = self._paths_by_name.get(_normalize_name(stored_name))
        if not matches:
            matches = self._paths_by_upload_name.get(_sanitize_upload_name(original_name), [])
        return self._require_single_match(matches, original_name)

    def _find_best_matches(self, query: str, subset: str) -> list[Path]:
        """Return the images with the file name of `query`, narrowed by its parent directories."""
        query_parts = _split_path(query)
        matches = self._paths_by_name.get(query_parts[-1], []) if query_parts else []
        parts = _split_path(f"{subset}/{query}")
        for depth in range(2, len(parts) + 1):
            parent_names = parts[-depth:-1]
            closer_matches = [p for p in matches if _split_path(p)[-depth:-1] == parent_names]
            matches = closer_matches or matches
        return matches

    def _require_single_match(self, matches: Sequence[Path], query: str) -> Path:
        if not matches:
            raise LookupError(f"no photo {query!r} under {self.root_directory}; give --photos DIR")
        if len(matches) > 1:
            raise LookupError(
                f"{query!r} could be {matches[0]} or {matches[1]}; give its full path"
            )
        return matches[0]

    def _has_directory_conflict(
        self, query: str, path: Path, annotation_directory: Path, referenced_directories: set[str]
    ) -> bool:
        """Return whether `query` names a directory that `path` is not in, and so another image.

        A mismatch is accepted if the images were merely moved: from another machine, which leaves
        an absolute `query`, or into `annotation_directory`.
        """
        root = self.root_directory
        query_directories = set(_split_path(query)[:-1])
        query_only_names = query_directories - set(_split_path(path.parent))
        if not query_only_names:
            return False
        path_only_names = set(_split_path(path.parent.relative_to(root))) - query_directories
        unmatched_root_name = {_normalize_name(root.name)} - query_directories

        # The query's directory exists under the root, so it is distinct from the image's.
        if query_only_names & self._directory_names:
            return True
        # Other entries of the same file refer to the image's directory by its actual name.
        if referenced_directories & (path_only_names | unmatched_root_name):
            return True
        sibling = root.parent / PurePosixPath(query).parent.name
        if _normalize_name(sibling.name) in query_only_names and self._contains_images(sibling):
            return True
        if _ABSOLUTE_PATH_PATTERN.match(query):
            return False
        if not annotation_directory.resolve().is_relative_to(root):
            path_only_names |= unmatched_root_name
        return bool(path_only_names) or (annotation_directory / query).parent.is_dir()

    @cached_property
    def _directory_names(self) -> set[str]:
        """The normalized names of the subdirectories that contain images, at any depth."""
        directories = {path.parent.relative_to(self.root_directory) for path in self.image_paths}
        return {name for directory in directories for name in _split_path(directory)}

    @cached_property
    def _paths_by_name(self) -> dict[str, list[Path]]:
        """The images by normalized file name, both with and without the suffix."""
        paths_by_name = defaultdict(list)
        for path in self.image_paths:
            for name in (path.name, path.stem):
                paths_by_name[_normalize_name(name)].append(path)
        return paths_by_name

    @cached_property
    def _paths_by_upload_name(self) -> dict[str, list[Path]]:
        paths_by_name = defaultdict(list)
        for path in self.image_paths:
            paths_by_name[_sanitize_upload_name(path.name)].append(path)
        return paths_by_name


def _contains_images(directory: Path) -> bool:
    return any(path.suffix.lower() in IMAGE_SUFFIXES for path in directory.glob("*"))


def _get_origin(annotation: HeadAnnotation) -> list[str]:
    """Return the path components that distinguish two images of the same name in the tool."""
    parts = _split_path(f"{annotation.subset}/{annotation.image_path}")
    return parts if _UPLOAD_PATTERN.fullmatch(annotation.image_path) else parts[:-1]


def _sanitize_upload_name(name: str) -> str:
    """Return the normalized file name that Label Studio would store for an upload of `name`."""
    return re.sub(r"[^-\w.]", "", _normalize_name(name).strip().replace(" ", "_"))


def _normalize_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _split_path(path: str | Path) -> list[str]:
    """Return the normalized components of a POSIX or Windows path, without `.` and `..`."""
    parts = re.split(r"[/\\]", _normalize_name(str(path)))
    return [part for part in parts if part not in ("", ".", "..")]
