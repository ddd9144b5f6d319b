"""Group the shapes of an image into heads."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from equinet.annotations.diagnostics import ImportDiagnostics
from equinet.annotations.head_annotation import HeadAnnotation
from equinet.annotations.shape_names import ShapeCategory, ShapeClassification, classify_shape_names
from equinet.annotations.shapes import ImageShapes, Shape
from equinet.geometry import boxes
from equinet.geometry.arrays import FloatArray
from equinet.io.skipped import format_list

MAX_SHAPES_PER_IMAGE = 1000
_MAX_SEPARATELY_REPORTED_NAMES = 30  # With more shape names, the skipped ones share one note.
# In order of priority: a head gets the box of its first shape.
_HEAD_CATEGORIES = (
    ShapeCategory.HEAD,
    ShapeCategory.FACE,
    ShapeCategory.ANIMAL,
    ShapeCategory.POINTS,
)
# Both are fractions of a box's long side.
_BOX_MARGIN_FRACTION = 0.1  # A point this far outside a box can still be assigned to it.
_MIN_HEAD_SPAN_FRACTION = 0.4  # Facial points span most of a head's box, but little of a body's.


def group_shapes_into_heads(
    images: Sequence[ImageShapes], rename_map: Mapping[str, str], diagnostics: ImportDiagnostics
) -> list[list[HeadAnnotation]]:
    """Return the heads of each image.

    An image without heads gets one annotation without a box, and an invalid image gets none.

    Args:
        images: All images of one file, since the meaning of a shape name depends on the others.
        rename_map: The `--rename` options.
        diagnostics: Receives the issues and the skipped shapes.
    """
    classifications = classify_shape_names(images, rename_map, diagnostics)
    heads_per_image = []
    for image in images:
        heads = []
        location = image.image_annotation.source_location
        with diagnostics.record_entry_errors(location, "set of shapes"):
            heads = _ShapeGrouper(image, classifications, diagnostics).build_heads()
        heads_per_image.append(heads)

    unrecognized_names = sorted(
        repr(name)
        for name, classification in classifications.items()
        if classification.category is ShapeCategory.OTHER
    )
    has_geometry = any(head.has_geometry for heads in heads_per_image for head in heads)
    if unrecognized_names and all(heads_per_image) and not has_geometry:
        diagnostics.add_issue(
            images[0].image_annotation.source_location,
            f"no shape in this file is named as a head, only {format_list(unrecognized_names)}; "
            "give --rename NAME=head for the name that means one",
        )
    return heads_per_image


class _ShapeGrouper:
    """Assigns each shape of one image to the head that it is linked to, or else contained in."""

    def __init__(
        self,
        image: ImageShapes,
        classifications: Mapping[str, ShapeClassification],
        diagnostics: ImportDiagnostics,
    ) -> None:
        if len(image.shapes) > MAX_SHAPES_PER_IMAGE:
            raise ValueError(f"over the limit of {MAX_SHAPES_PER_IMAGE:,} shapes on one photo")
        self.image_annotation = image.image_annotation
        self.classifications = classifications
        self.diagnostics = diagnostics
        self.heads: list[Shape] = []
        self.single_points = [shape for shape in image.shapes if shape.point]
        self.shapes_by_category: dict[ShapeCategory, list[Shape]] = defaultdict(list)
        for shape in image.shapes:
            if not shape.point:
                self.shapes_by_category[self._get_category(shape)].append(shape)

    def build_heads(self) -> list[HeadAnnotation]:
        """Return an annotation for each head, or the image's annotation if there is no head."""
        for category in _HEAD_CATEGORIES:
            shapes = self.shapes_by_category[category]
            for shape in sorted(shapes, key=lambda shape: shape.annotation.box is None):
                self._add_or_merge_head(shape)
        for body in self.shapes_by_category[ShapeCategory.BODY]:
            if body.annotation.has_finite_points:
                points_only = replace(body, annotation=replace(body.annotation, box=None))
                self._add_or_merge_head(points_only)
        self._assign_points()
        for head in self.heads:
            self._check_box(head)
        self._assign_part_and_body_attributes()
        for head in self.heads:
            self._resolve_candidate_values(head)
        for shape in self.shapes_by_category[ShapeCategory.OTHER]:
            self._record_non_head(shape)
        annotations = [head.annotation for head in self.heads] or [self.image_annotation]
        return [self._merge_image_cells(annotation) for annotation in annotations]

    def _get_category(self, shape: Shape) -> ShapeCategory:
        return self.classifications[shape.name].category

    def _add_or_merge_head(self, shape: Shape) -> None:
        """Add `shape` as a new head, unless it is the face or the points of exactly one head."""
        shape.annotation.cells = self._get_implied_cells(shape) | shape.annotation.cells
        has_points = shape.annotation.has_finite_points
        candidates = [head for head in self.heads if self._can_merge(head, shape, has_points)]
        parents = _find_parents(shape, candidates)
        if len(parents) != 1:
            self.heads.append(shape)
            return
        head = parents[0]
        head.group_ids |= shape.group_ids
        head.add_candidate_values(shape.annotation.cells, shape.annotation.is_prelabeled)
        for column, values in shape.candidate_values.items():
            head.candidate_values.setdefault(column, set()).update(values)
        if has_points:
            head.annotation.points = shape.annotation.points
            head.annotation.ordered_points = shape.annotation.ordered_points
            head.annotation.hidden_indices = shape.annotation.hidden_indices
        if shape.annotation.box is not None:
            self._record_skip("shape", shape, "its head already has a box")

    def _can_merge(self, head: Shape, shape: Shape, shape_has_points: bool) -> bool:
        """Return whether `shape` can describe the same animal as `head`."""
        if head.annotation.box is None:
            return False
        is_same_category = self._get_category(head) is self._get_category(shape)
        if shape.annotation.box is not None and is_same_category:
            return False
        head_has_points = bool(head.annotation.points) or head.annotation.ordered_points is not None
        if shape_has_points and head_has_points:
            return False
        return _is_species_compatible(head.annotation, shape.annotation)

    def _assign_points(self) -> None:
        """Merge the single points, and the points of each part's skeleton, into their heads."""
        part_points = [
            replace(part, name=name, point=point, annotation=replace(part.annotation, cells={}))
            for part in self.shapes_by_category[ShapeCategory.PART]
            for name, point in part.annotation.points.items()
        ]
        # If no name in the file means a head, a box with an unrecognized name may be one.
        has_head_names = any(c.category in _HEAD_CATEGORIES for c in self.classifications.values())
        non_heads = self.shapes_by_category[ShapeCategory.OTHER] if has_head_names else []
        for point_shape in self.single_points + part_points:
            parents = self._find_point_parents(point_shape, non_heads)
            if parents and parents[0] not in self.heads:
                reason = f"it belongs to {parents[0].name!r}, which is not a head"
                self._record_skip("point", point_shape, reason)
                continue
            parents = parents or self._get_or_create_heads()
            if len(parents) != 1:
                raise ValueError(
                    f"point {point_shape.name} matches {len(parents)} heads: group it with its box"
                )
            parents[0].merge_point(point_shape)

    def _find_point_parents(self, point_shape: Shape, non_heads: Sequence[Shape]) -> list[Shape]:
        candidates = (
            _find_linked_shapes(point_shape, self.heads)
            or _find_linked_shapes(point_shape, non_heads)
            or self.heads
        )
        # A sole head gets an unlinked point at any position, unless a non-head may contain it.
        if len(candidates) == 1 and (not non_heads or _find_linked_shapes(point_shape, candidates)):
            return candidates
        return _find_parents(point_shape, candidates) or _find_parents(point_shape, non_heads)

    def _check_box(self, head: Shape) -> None:
        """Remove the box of `head` if it is a body's, and otherwise note it if it was rotated."""
        box, points = head.annotation.box, head.annotation.point_coordinates
        if box is None:
            return
        if self._get_category(head) is ShapeCategory.ANIMAL and _is_body_box(box, points):
            head.annotation.box = None
            self._record_non_head(head)
        elif head.is_rotated:
            self.diagnostics.add_note(
                "A rotated box was replaced by its axis-aligned bounding box in",
                head.annotation.image_name,
            )

    def _assign_part_and_body_attributes(self) -> None:
        """Pass the cells of parts and bodies, such as an ear's grade or the species, to heads."""
        all_bodies = self.shapes_by_category[ShapeCategory.BODY]
        bodies = [body for body in all_bodies if body.annotation.box is not None]
        bodies_by_head = {head: _find_parents(head, bodies) for head in self.heads}
        for shape in self.shapes_by_category[ShapeCategory.PART] + bodies:
            cells = self._get_implied_cells(shape) | shape.annotation.cells
            if shape in bodies:
                heads = [head for head, parents in bodies_by_head.items() if parents == [shape]]
            elif len(self.heads) > 1 or (self.heads and self.heads[0].annotation.box is not None):
                heads = _find_parents(shape, self.heads)
            else:
                heads = self._get_or_create_heads() if cells else []
            if shape.annotation.box is not None or shape.annotation.ordered_points is not None:
                self._record_non_head(shape)
            if len(heads) == 1:
                heads[0].add_candidate_values(cells, shape.annotation.is_prelabeled)
                continue
            for column in shape.annotation.cells:
                self._record_skip("value", shape, f"`{column}` of a shape with no unique head")

    def _resolve_candidate_values(self, head: Shape) -> None:
        """Fill each missing cell of `head` on which its child shapes agree; report conflicts."""
        for column, values in head.candidate_values.items():
            if len(values) == 1:
                head.annotation.cells.setdefault(column, next(iter(values)))
            if values != {head.annotation.cells.get(column)}:
                self._record_skip("value", head, f"the shapes of one head disagree on `{column}`")

    def _merge_image_cells(self, annotation: HeadAnnotation) -> HeadAnnotation:
        """Return a copy of `annotation` with the image-level cells as defaults."""
        image_cells = self.image_annotation.cells
        ambiguous_columns = frozenset(image_cells if len(self.heads) > 1 else ())
        return replace(
            annotation,
            cells=image_cells | annotation.cells,
            image_level_columns=ambiguous_columns.difference(annotation.cells),
            is_prelabeled=self.image_annotation.is_prelabeled or annotation.is_prelabeled,
        )

    def _get_implied_cells(self, shape: Shape) -> dict[str, str]:
        """Return the cells that the name of `shape` implies, except those set on the image."""
        return {
            column: value
            for column, value in self.classifications[shape.name].implied_cells.items()
            if column not in self.image_annotation.cells
        }

    def _get_or_create_heads(self) -> list[Shape]:
        """Return the heads. If there is none, create one without a box for all points and parts."""
        if not self.heads:
            self.heads.append(Shape("", replace(self.image_annotation, points={}, cells={})))
        return self.heads

    def _record_non_head(self, shape: Shape) -> None:
        if len(self.classifications) > _MAX_SEPARATELY_REPORTED_NAMES:
            self.diagnostics.skipped.record_skip(
                "shape",
                f"{shape.name!r} in {shape.annotation.image_name}",
                "not named as a head; if one is, give --rename NAME=head",
            )
            return
        remedy = f"if it is a head, give --rename {shlex.quote(f'{shape.name}=head')}"
        match self._get_category(shape):
            case ShapeCategory.PART:
                reason = "is part of a head, which takes its attributes"
            case ShapeCategory.OTHER:
                reason = f"is not named as a head; {remedy}"
            case _:
                reason = f"is interpreted as a body; {remedy}"
        self._record_skip("shape", shape, f"{shape.name!r} {reason}")

    def _record_skip(self, kind: str, shape: Shape, reason: str) -> None:
        self.diagnostics.skipped.record_skip(kind, shape.annotation.image_name, reason)


def _is_species_compatible(first: HeadAnnotation, second: HeadAnnotation) -> bool:
    return len({first.cells.get("species"), second.cells.get("species")} - {None}) < 2


def _is_body_box(box: FloatArray, facial_points: FloatArray) -> bool:
    """Return whether the (n, 2) `facial_points` span too little of `box` for it to be a head."""
    if len(facial_points) < 3:
        return False
    span = boxes.compute_long_side(boxes.compute_bounding_box(facial_points))
    return bool(span < _MIN_HEAD_SPAN_FRACTION * boxes.compute_long_side(box))


def _find_linked_shapes(shape: Shape, candidates: Iterable[Shape]) -> list[Shape]:
    return [candidate for candidate in candidates if candidate.group_ids & shape.group_ids]


def _find_parents(shape: Shape, candidates: Sequence[Shape]) -> list[Shape]:
    """Return the `candidates` that `shape` may belong to.

    A unique link decides. Otherwise, these are the linked candidates (or all, if none is linked)
    whose boxes contain the center of `shape`, or the linked ones if no box does.
    """
    linked_shapes = _find_linked_shapes(shape, candidates)
    if len(linked_shapes) == 1 or (center := _compute_center(shape)) is None:
        return linked_shapes
    return _find_containing_shapes(center, linked_shapes or candidates) or linked_shapes


def _find_containing_shapes(position: FloatArray, shapes: Sequence[Shape]) -> list[Shape]:
    """Return the `shapes` whose boxes contain `position`; if none does, allow a margin."""
    box_by_shape = {shape: box for shape in shapes if (box := _compute_extent(shape)) is not None}
    if not box_by_shape:
        return []
    stacked_boxes = np.array(list(box_by_shape.values()))  # (n, 4)
    sizes = boxes.compute_box_size(stacked_boxes)
    center_offsets = np.abs(position - boxes.compute_box_center(stacked_boxes))
    signed_distances = (center_offsets - sizes / 2).max(axis=1)  # Negative inside a box.
    is_inside = signed_distances <= 0
    if not is_inside.any():
        is_inside = signed_distances <= _BOX_MARGIN_FRACTION * sizes.max(axis=1)
    return [shape for shape, inside in zip(box_by_shape, is_inside, strict=True) if inside]


def _compute_extent(shape: Shape) -> FloatArray | None:
    """Return the box of `shape`, or else the bounding box of its points."""
    if shape.annotation.box is not None:
        return shape.annotation.box
    points = shape.annotation.point_coordinates
    return boxes.compute_bounding_box(points) if len(points) else None


def _compute_center(shape: Shape) -> FloatArray | None:
    """Return the median of the points of `shape`, or else the center of its box."""
    if shape.point:
        return np.array(shape.point[:2])
    if len(points := shape.annotation.point_coordinates):
        return np.asarray(np.median(points, axis=0))
    return None if shape.annotation.box is None else boxes.compute_box_center(shape.annotation.box)
