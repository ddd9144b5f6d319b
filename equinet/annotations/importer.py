"""Convert other tools' annotations and a score sheet to a native dataset."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from equinet.anatomy.scale import Scale
from equinet.anatomy.scheme import Scheme
from equinet.annotations.clips import assign_clip_ids
from equinet.annotations.column_mapping import ColumnMapping
from equinet.annotations.deeplabcut import assign_raters
from equinet.annotations.diagnostics import ImportDiagnostics
from equinet.annotations.format_detection import find_annotation_files, read_annotations
from equinet.annotations.head_annotation import HeadAnnotation
from equinet.annotations.image_index import ImageIndex
from equinet.annotations.native_sheet import write_native_dataset
from equinet.annotations.ordered_points import assign_point_names
from equinet.annotations.scores import join_scores, mark_model_grades, read_score_rows
from equinet.annotations.sheets.reader import Sheet
from equinet.annotations.utrecht import is_utrecht_directory, read_utrecht
from equinet.errors import EquinetError


@dataclass(frozen=True)
class DatasetImporter:
    """The implementation of `equinet import`.

    Attributes:
        source_paths: Annotation files, or directories of annotation files or of images.
        image_directory: Where to search for images; by default, the first source's directory.
        score_sheet_path: A sheet of grades and other columns, joined to the annotations by image.
        scheme: The landmark scheme; by default, inferred from the points.
        scale: The grading scale; by default, inferred from the columns.
        rename_map: New names for shapes, points and columns. An empty name drops the entry.
        label_source: Who assigned the grades in the rows that have no `label_source`.
    """

    source_paths: Sequence[Path]
    image_directory: Path | None = None
    score_sheet_path: Path | None = None
    scheme: Scheme | None = None
    scale: Scale | None = None
    rename_map: Mapping[str, str] = field(default_factory=dict)
    label_source: str | None = None

    def write_dataset(self, output_directory: Path) -> tuple[int, list[str]]:
        """Write labels.csv and dataset.yaml to `output_directory`.

        Returns:
            The row count, and notes for the user.

        Raises:
            EquinetError: If any input is invalid. Nothing is written in that case.
        """
        diagnostics = ImportDiagnostics()
        if is_utrecht_directory(self.source_paths[0]):
            annotations, mapping = self._read_utrecht(diagnostics)
        else:
            annotations, mapping = self._read_sources_and_scores(diagnostics)
        assign_clip_ids(annotations, self.rename_map, diagnostics)
        assign_point_names(annotations, mapping.scheme, diagnostics)
        if self.label_source is None:
            mark_model_grades(annotations, mapping.scale, diagnostics)
        rows = mapping.build_rows(annotations, diagnostics)
        diagnostics.raise_for_issues()
        if not rows:
            message = f"found no labels or photos in {', '.join(map(str, self.source_paths))}."
            raise EquinetError(" ".join([message, *diagnostics.format_notes()]))
        write_native_dataset(
            rows, mapping.scheme, mapping.scale, self.label_source, output_directory
        )
        return len(rows), diagnostics.format_notes()

    def _read_utrecht(
        self, diagnostics: ImportDiagnostics
    ) -> tuple[list[HeadAnnotation], ColumnMapping]:
        directory, *other_sources = self.source_paths
        for source in other_sources:
            reason = "the Utrecht data set is imported alone"
            diagnostics.skipped.record_skip("source", source, reason)
        annotations = read_utrecht(directory, self.score_sheet_path, diagnostics)
        mapping = ColumnMapping.from_annotations(
            annotations, self.rename_map, Scheme.load("utrecht"), self.scale
        )
        return mapping.rename_columns(annotations, diagnostics), mapping

    def _read_sources_and_scores(
        self, diagnostics: ImportDiagnostics
    ) -> tuple[list[HeadAnnotation], ColumnMapping]:
        image_index = ImageIndex(self._resolve_image_directory())
        annotations = self._read_sources(image_index, diagnostics)
        if self.score_sheet_path is None:
            mapping = ColumnMapping.from_annotations(
                annotations, self.rename_map, self.scheme, self.scale
            )
            return mapping.rename_columns(annotations, diagnostics), mapping

        sheet = Sheet.read_and_log_notes(self.score_sheet_path, self.scheme, self.scale)
        score_rows = read_score_rows(sheet, diagnostics)
        score_rows = image_index.resolve_image_paths(score_rows, sheet.path.parent, diagnostics)
        sheet_has_grades = not set(sheet.canonical_columns).isdisjoint(sheet.scale.item_names)
        scale = sheet.scale if sheet_has_grades else self.scale
        mapping = ColumnMapping.from_annotations(
            annotations + score_rows, self.rename_map, self.scheme, scale
        )
        annotations = mapping.rename_columns(annotations, diagnostics)
        score_rows = mapping.rename_columns(score_rows, diagnostics)
        return list(join_scores(annotations, score_rows, mapping.scale, diagnostics)), mapping

    def _read_sources(
        self, image_index: ImageIndex, diagnostics: ImportDiagnostics
    ) -> list[HeadAnnotation]:
        """Return the annotations of all sources; without annotation files, one per image."""
        annotation_paths = self._find_annotation_files(image_index, diagnostics)
        if not annotation_paths:
            image_paths = dict.fromkeys(str(path.resolve()) for path in image_index.image_paths)
            return [HeadAnnotation(path, source_location=path) for path in image_paths]
        annotations = []
        for path in annotation_paths:
            unresolved = read_annotations(path, self.rename_map, diagnostics)
            annotations += image_index.resolve_image_paths(unresolved, path.parent, diagnostics)
        assign_raters(annotations)
        return _deduplicate_annotations(annotations, diagnostics)

    def _find_annotation_files(
        self, image_index: ImageIndex, diagnostics: ImportDiagnostics
    ) -> list[Path]:
        """Return the annotation files of all sources, without duplicates."""
        explicit_paths = list(self.source_paths)
        if self.score_sheet_path:
            explicit_paths.append(self.score_sheet_path)
        paths_by_target = {}
        for source in self.source_paths:
            # `image_paths` scans the directory tree on first use, which a file does not need.
            image_paths = image_index.image_paths if source.is_dir() else ()
            for path in find_annotation_files(source, image_paths, explicit_paths, diagnostics):
                paths_by_target[path.resolve()] = path
        return list(paths_by_target.values())

    def _resolve_image_directory(self) -> Path:
        if self.image_directory and not self.image_directory.is_dir():
            raise EquinetError(f"--photos {self.image_directory} is not a directory")
        source = self.source_paths[0].resolve()
        directory = self.image_directory or (source if source.is_dir() else source.parent)
        # In COCO's layout, `annotations` and `images` are sibling directories.
        return directory.parent if directory.name == "annotations" else directory


def _deduplicate_annotations(
    annotations: Sequence[HeadAnnotation], diagnostics: ImportDiagnostics
) -> list[HeadAnnotation]:
    """Drop exact duplicates, which come from merged or copied files.

    A score row would match both copies of a head, and so be joined to neither.
    """
    unique_annotations: dict[Hashable, HeadAnnotation] = {}
    for annotation in annotations:
        key = (
            annotation.image_path,
            None if annotation.box is None else annotation.box.tobytes(),
            annotation.point_coordinates.tobytes(),
            frozenset(annotation.points),
            frozenset(annotation.cells.items()),
        )
        if unique_annotations.setdefault(key, annotation) is not annotation:
            reason = "a duplicate of an earlier one"
            diagnostics.skipped.record_skip("label", annotation.source_location, reason)
    return list(unique_annotations.values())
