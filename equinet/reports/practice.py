"""The grading page of `equinet practice`, on which raters grade heads in a browser."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import cv2
import numpy as np
import yaml

from equinet.anatomy.definitions import list_builtin_definitions
from equinet.anatomy.head import Head
from equinet.anatomy.scale import Scale
from equinet.annotations.identity import PLACEHOLDER_PATTERN
from equinet.annotations.records import LabelSet, Record, Stage, ValidationIssue
from equinet.annotations.sheets.columns import BOX_COLUMNS
from equinet.data.validation import load_dataset
from equinet.errors import EquinetError
from equinet.geometry.affine import transform_points
from equinet.geometry.arrays import FloatArray, ImageArray
from equinet.io.cache import compute_cache_key
from equinet.io.discovery import find_images
from equinet.io.files import write_text
from equinet.io.image import HeadCrop, ImagePyramid, try_load_image
from equinet.io.progress import track_progress
from equinet.pipeline.batches import map_in_batches
from equinet.pipeline.matching import build_unmatched_issue, match_head, select_main_head
from equinet.pipeline.pipeline import Pipeline
from equinet.reports.head_crops import HeadCropWriter
from equinet.reports.images import ImageWriter
from equinet.reports.pages import write_page
from equinet.reports.provenance_line import format_provenance_line
from equinet.storage.model_directory import ModelDirectory
from equinet.visualization.overlay import LABEL_COLOR

_MODEL_LABELLED_NOTE = (
    "{} photos have grades that a model made. These are refused as a reference and are not shown; "
    "the page collects people's grades for them instead."
)
_SYNTHETIC_DATA_NOTE = (
    "These heads are drawings, for trying the page. They teach nothing about animals."
)
_CUSTOM_SCALE_NOTE = (
    "Keep downloaded sheets beside the dataset.yaml and scale.yaml of this page's folder, which "
    "tell equinet their scale."
)
_FULL_IMAGE_SIZE_PX = 1280


@dataclass(frozen=True)
class _GradingCase:
    """One head to grade, as it is serialized for the page's JavaScript.

    Attributes:
        key: The key of its answers in a stored attempt. It is the same on any page with this head.
        name: The record's display name.
        cells: The cells of its sheet row that the downloaded sheet repeats.
        group: Equal for heads that must be in the same split.
        box: (x0, y0, x1, y1) in image pixels.
        is_main_head: Whether training selects this head by itself, so that its row needs no box.
        image_url: The full image, with the box drawn on it.
        head_url: The head crop.
        region_urls: The region crops of each face part.
        item_indices: The indices in `scale.items` of the items to grade.
        reference_grades: A grade or None per item. None if the page collects grades for this head.
    """

    key: str
    name: str
    cells: dict[str, str | None]
    group: str
    box: list[float]
    is_main_head: bool
    image_url: str
    head_url: str
    region_urls: dict[str, list[str]]
    item_indices: list[int]
    reference_grades: list[int | None] | None


def load_practice_dataset(path: Path, model: ModelDirectory, scale: Scale | None) -> LabelSet:
    """Load the heads to grade.

    Args:
        path: A sheet or a directory with labels.csv, which is validated, or a directory of images.
        model: Supplies the default landmark scheme and the default scale.
        scale: If set, the grades are converted to this scale.
    """
    if path.is_dir() and not (path / "labels.csv").exists():
        names_by_path = {p: p.relative_to(path).as_posix() for p in find_images(path)}
        records = tuple(
            Record(image_path, name, str(path), sheet_path=str(path))
            for image_path, name in names_by_path.items()
        )
        return LabelSet(records, model.scheme, scale or model.scale)
    dataset = load_dataset([path], True, model.scheme, scale or model.scale)
    return dataset.convert_to_scale(scale) if scale else dataset


def write_practice_page(
    dataset: LabelSet, pipeline: Pipeline, collect: bool, output_directory: Path, model_name: str
) -> list[str]:
    """Write index.html and its images. No model grade is computed or written to the page.

    Args:
        dataset: The heads to grade. Grades given by people are the reference.
        pipeline: Locates the heads and their regions.
        collect: Whether to omit the reference, so that the page only collects grades.
        output_directory: Receives the page.
        model_name: The name of the pipeline's model, for the provenance line.

    Returns:
        The messages to print, of which the last gives the page's path.

    Raises:
        EquinetError: If no record has a head to grade.
    """
    head_records = [record for record in dataset.records if not record.is_background]
    # Shuffle, because a sheet's row order often reveals the grades.
    permutation = np.random.default_rng(0).permutation(len(head_records))
    records = [head_records[index] for index in permutation]
    cases, issues = _CaseBuilder(
        dataset, records, pipeline, output_directory, collect
    ).build_cases()
    skip_messages = [f"Left out: {issue}" for issue in issues]
    if not cases:
        raise EquinetError("\n  ".join(["DATA has no head to grade.", *skip_messages]))
    notes = _list_dataset_notes(dataset, records)
    if not _is_builtin_scale(dataset.scale):
        _write_scale_files(dataset.scale, output_directory)
        notes.append(_CUSTOM_SCALE_NOTE)
    reference_count = sum(case.reference_grades is not None for case in cases)
    page_data = {
        "storagePrefix": _compute_storage_prefix(dataset.scale, reference_count > 0),
        "legacyStorageKey": _compute_legacy_storage_key(cases, dataset.scale),
        "items": list(map(asdict, dataset.scale.items)),
        "cases": list(map(asdict, cases)),
        "boxColumns": BOX_COLUMNS,
        "isSynthetic": dataset.is_synthetic,
        "placeholderPattern": PLACEHOLDER_PATTERN,
    }
    page_path = output_directory / "index.html"
    write_page(
        page_path,
        "practice.html",
        title="Practise grading" if reference_count else "Grade these photos",
        notes=(),
        dataset_notes=notes,
        provenance=format_provenance_line(dataset, [f"{model_name}, which only finds the regions"]),
        page_data=page_data,
    )
    summary = f"{len(cases)} heads to grade, {reference_count} with a reference: {page_path}"
    return [*skip_messages, *notes, summary]


def _list_dataset_notes(dataset: LabelSet, records: Sequence[Record]) -> list[str]:
    notes = []
    model_labelled_count = sum(
        record.has_labels_for(Stage.PAIN) and record.label_source == "model" for record in records
    )
    if model_labelled_count:
        notes.append(_MODEL_LABELLED_NOTE.format(model_labelled_count))
    if dataset.is_synthetic:
        notes.append(_SYNTHETIC_DATA_NOTE)
    return notes


def _is_builtin_scale(scale: Scale) -> bool:
    return scale.name in list_builtin_definitions("scale") and Scale.load(scale.name) == scale


def _write_scale_files(scale: Scale, output_directory: Path) -> None:
    write_text(output_directory / "scale.yaml", yaml.safe_dump(scale.definition, sort_keys=False))
    write_text(output_directory / "dataset.yaml", "scale: scale.yaml\n")


def _compute_storage_prefix(scale: Scale, has_reference: bool) -> str:
    """Return the prefix of the page's localStorage keys. Changing it orphans stored attempts.

    `has_reference` is hashed so that grades given with the reference visible are never offered on
    a page that collects independent grades.
    """
    digest = compute_cache_key(scale.name, scale.item_names, scale.max_grade, has_reference)
    return f"equinet/{digest}/"


def _compute_legacy_storage_key(cases: Sequence[_GradingCase], scale: Scale) -> str:
    """Return the localStorage key that release 0.1.0 used for a page of `cases`.

    That release hashed exactly this structure, so its keys and their order must not change.
    """
    legacy_cases = [
        {
            "name": case.name,
            "cells": case.cells,
            "box": None if case.is_main_head else case.box,
            "head": case.head_url,
            "parts": case.region_urls,
            "reference": case.reference_grades,
        }
        for case in cases
    ]
    items = list(map(asdict, scale.items))
    digest = compute_cache_key({"items": items, "cases": legacy_cases, "box": BOX_COLUMNS})
    return f"equinet-{digest}"


def _draw_box_on_image(image: ImagePyramid, box: FloatArray) -> ImageArray:
    """Return `image`, downscaled to at most `_FULL_IMAGE_SIZE_PX`, with `box` drawn on it."""
    resized = image.resample_region(image.box, min(_FULL_IMAGE_SIZE_PX / max(image.size), 1))
    corners = transform_points(resized.pixel_transform, box.reshape(2, 2))
    top_left, bottom_right = corners.round().astype(int).tolist()
    thickness_px = max(resized.pixels.shape) // 200 + 1  # Still visible in a thumbnail.
    cv2.rectangle(resized.pixels, top_left, bottom_right, LABEL_COLOR, thickness_px)
    return resized.pixels


class _CaseBuilder:
    """Locates the head of each record and writes its images, named by the record's index."""

    def __init__(
        self,
        dataset: LabelSet,
        records: Sequence[Record],
        pipeline: Pipeline,
        output_directory: Path,
        hide_reference: bool,
    ) -> None:
        self._dataset = dataset
        self._records = records
        self._pipeline = pipeline
        self._hide_reference = hide_reference
        self._index_by_record = {record: index for index, record in enumerate(records)}
        self._digest_counts: Counter[str] = Counter()
        self._image_writer = ImageWriter(output_directory / "pictures")
        self._crop_writer = HeadCropWriter(self._image_writer, dataset.scale, draw_overlay=False)

    def build_cases(self) -> tuple[list[_GradingCase], list[ValidationIssue]]:
        """Return the cases, and an issue for each record without a readable image or a head."""
        lazy_results = map_in_batches(
            self._records, lambda record: try_load_image(record.image_path), self._process_batch
        )
        results = list(track_progress(lazy_results, "cutting regions", len(self._records)))
        cases = [result for result in results if isinstance(result, _GradingCase)]
        issues = [result for result in results if isinstance(result, ValidationIssue)]
        return cases, issues

    def _process_batch(
        self, batch: list[tuple[Record, ImagePyramid | str]]
    ) -> list[_GradingCase | ValidationIssue]:
        return [
            self._build_case(record, image_or_error)
            if isinstance(image_or_error, ImagePyramid)
            else ValidationIssue(record.source_location, "", f"{record.name}: {image_or_error}")
            for record, image_or_error in batch
        ]

    def _build_case(self, record: Record, image: ImagePyramid) -> _GradingCase | ValidationIssue:
        (detections,) = self._pipeline.detect_heads([image])
        main_head = select_main_head(detections, image.size)
        head = main_head if record.head.box is None else record.head
        if head is None or head.box is None:
            return build_unmatched_issue(record, len(detections))
        scheme = self._dataset.scheme
        if head.pose is None or head.landmarks is None:
            head_crop = HeadCrop(image, Head(head.box, head.pose))
            (located_crop,) = self._pipeline.predict_pose_and_landmarks([head_crop])
            head, scheme = located_crop.head, self._pipeline.model_directory.scheme
        box = np.asarray(head.box)
        file_stem = str(self._index_by_record[record])
        crop_urls = self._crop_writer.write_crops(file_stem, image, head, scheme)
        image_url = self._image_writer.write_image(
            f"{file_stem}_photo.jpg", _draw_box_on_image(image, box)
        )
        reference_grades = self._get_reference_grades(record)
        is_main_head = (
            main_head is not None and match_head(detections, record.head.box) is main_head
        )
        return _GradingCase(
            key=self._allocate_case_key(record),
            name=record.name,
            cells={
                "image": record.image_path.resolve().as_posix(),
                "split": record.split,
                **record.identity_cells,
            },
            group=record.group,
            box=np.round(box, 1).tolist(),
            is_main_head=is_main_head,
            image_url=image_url,
            head_url=crop_urls.head_url,
            region_urls={part.name: part.image_urls for part in crop_urls.parts},
            item_indices=self._select_item_indices(head, reference_grades),
            reference_grades=reference_grades,
        )

    def _get_reference_grades(self, record: Record) -> list[int | None] | None:
        grades = record.head.grades
        if grades is None or self._hide_reference or record.label_source == "model":
            return None
        return [None if np.isnan(grade) else int(grade) for grade in grades]

    def _allocate_case_key(self, record: Record) -> str:
        """Hash the file's content, so that the key survives a move and no other image reuses it."""
        file_bytes = np.fromfile(record.image_path, np.uint8)
        digest = compute_cache_key(record.image_path.name, file_bytes, record.head.box)[:16]
        self._digest_counts[digest] += 1
        return f"{digest}-{self._digest_counts[digest]}"

    def _select_item_indices(
        self, head: Head, reference_grades: list[int | None] | None
    ) -> list[int]:
        """Return the gradable items that the head's view shows, or all of them if it shows none.

        With a reference, only the items that it grades are gradable.
        """
        items = self._dataset.scale.items
        gradable_indices = [
            index
            for index in range(len(items))
            if reference_grades is None or reference_grades[index] is not None
        ]
        visible_indices = [
            index
            for index in gradable_indices
            if head.pose and head.pose.view in items[index].views
        ]
        return visible_indices or gradable_indices
