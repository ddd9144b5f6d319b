"""Find annotation files, and dispatch each to the reader of its format."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from equinet.annotations import deeplabcut
from equinet.annotations.coco import read_coco
from equinet.annotations.cvat import read_cvat
from equinet.annotations.diagnostics import ImportDiagnostics
from equinet.annotations.grouping import group_shapes_into_heads
from equinet.annotations.head_annotation import HeadAnnotation
from equinet.annotations.label_studio import read_label_studio
from equinet.annotations.point_files import POINT_FILE_SUFFIXES, read_point_file
from equinet.annotations.shapes import ImageShapes
from equinet.errors import EquinetError
from equinet.io.discovery import find_files
from equinet.io.image import IMAGE_SUFFIXES
from equinet.io.table import TABLE_SUFFIXES, read_text

_ANNOTATION_SUFFIXES = (".json", ".xml", ".h5", ".zip", *TABLE_SUFFIXES, *POINT_FILE_SUFFIXES)
_COCO_KEYS = ("images", "categories")


def find_annotation_files(
    source: Path,
    image_paths: Iterable[Path],
    explicit_paths: Iterable[Path],
    diagnostics: ImportDiagnostics,
) -> list[Path]:
    """Return `source` if it is a file; for a directory, its DeepLabCut files or else point files.

    Args:
        source: A file or a directory from the command line.
        image_paths: The available images, which decide whether a .txt file is a point file.
        explicit_paths: All paths from the command line. They are not reported as skipped.
        diagnostics: Receives the other files in the directory that may contain annotations.
    """
    if not source.exists():
        raise EquinetError(f"{source} does not exist")
    if not source.is_dir():
        return [source]
    # Including the images keeps `find_files` from reporting them as skipped.
    paths = find_files(source, (*_ANNOTATION_SUFFIXES, *IMAGE_SUFFIXES), diagnostics.skipped)
    candidates = [path for path in paths if path.suffix.lower() in _ANNOTATION_SUFFIXES]
    deeplabcut_paths = [
        path
        for path in candidates
        if path.name.startswith(deeplabcut.LABEL_FILE_PREFIX) and path.suffix in (".csv", ".h5")
    ]
    selected_paths = deeplabcut.select_project_files(deeplabcut_paths, diagnostics)
    if not selected_paths:
        selected_paths = _select_point_files(candidates, image_paths)
    handled_paths = {p.resolve() for p in (*explicit_paths, *deeplabcut_paths, *selected_paths)}
    for path in candidates:
        if path.resolve() not in handled_paths:
            reason = "to read one, name it in the command, or give it as --scores"
            diagnostics.skipped.record_skip("file", path.relative_to(source), reason)
    return selected_paths


def read_annotations(
    path: Path, rename_map: Mapping[str, str], diagnostics: ImportDiagnostics
) -> list[HeadAnnotation]:
    """Read the file at `path`, in the format that its suffix and its content indicate.

    Args:
        path: The annotation file.
        rename_map: The `--rename` options, which apply to shape names here.
        diagnostics: Receives an issue for each malformed entry, or for a malformed file.

    Raises:
        EquinetError: If the format is not supported.
    """
    suffix = path.suffix.lower()
    with diagnostics.record_entry_errors(path, "annotation file"):
        if suffix in POINT_FILE_SUFFIXES:
            return read_point_file(path, diagnostics)
        if suffix in TABLE_SUFFIXES:
            return deeplabcut.read_deeplabcut(path, diagnostics)
        if suffix == ".xml":
            return _convert_shapes_to_heads(read_cvat(path, diagnostics), rename_map, diagnostics)
        if suffix == ".json":
            return _read_json_annotations(path, rename_map, diagnostics)
        if suffix == ".h5":
            raise EquinetError(f"{path}: {deeplabcut.H5_UNSUPPORTED_MESSAGE}")
        raise EquinetError(
            f"{path}: unsupported file type; give COCO or Label Studio JSON, CVAT XML, "
            "DeepLabCut CSV, point files or a directory, and unpack an archive first"
        )
    return []


def _select_point_files(candidates: Sequence[Path], image_paths: Iterable[Path]) -> list[Path]:
    if pts_paths := [path for path in candidates if path.suffix.lower() == ".pts"]:
        return pts_paths
    # Notes and score sheets are .txt files too, so a point file must have the stem of an image.
    image_stems = {path.stem.casefold() for path in image_paths}
    return [
        path
        for path in candidates
        if path.suffix.lower() == ".txt" and path.stem.casefold() in image_stems
    ]


def _read_json_annotations(
    path: Path, rename_map: Mapping[str, str], diagnostics: ImportDiagnostics
) -> list[HeadAnnotation]:
    document = json.loads(read_text(path, diagnostics.skipped))
    if isinstance(document, dict) and any(key in document for key in _COCO_KEYS):
        images = read_coco(path, document, diagnostics)
        return _convert_shapes_to_heads(images, rename_map, diagnostics)
    tasks = document if isinstance(document, list) else [document]
    return read_label_studio(path, tasks, rename_map, diagnostics)


def _convert_shapes_to_heads(
    images: Sequence[ImageShapes], rename_map: Mapping[str, str], diagnostics: ImportDiagnostics
) -> list[HeadAnnotation]:
    heads_per_image = group_shapes_into_heads(images, rename_map, diagnostics)
    return [
        replace(head, video_name=image.image_annotation.video_name)
        for image, heads in zip(images, heads_per_image, strict=True)
        for head in heads
    ]
