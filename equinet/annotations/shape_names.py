"""Classify shapes as heads, bodies or parts by their names, with one rule for all formats."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from equinet.annotations.diagnostics import ImportDiagnostics
from equinet.annotations.identity import KNOWN_SPECIES, normalize_species
from equinet.annotations.shapes import ImageShapes
from equinet.annotations.sheets.row import LABEL_SOURCES
from equinet.io.table import normalize_header

# These are tokens of `_tokenize_name`, which strips a final `s`: `ponies` becomes `ponie`.
_EQUINE_TOKENS = {"equine", "equid", "pony", "ponie", "foal", "mare", "stallion", "gelding"}
_EQUINE_TOKENS |= {"animal"}
_PART_TOKENS = {"ear", "eye", "eyelid", "orbital", "sclera", "nostril", "nose", "muzzle", "mouth"}
_PART_TOKENS |= {"lip", "chin", "jaw", "cheek"}
_POINT_SET_TOKENS = {"skeleton", "landmark", "keypoint", "point", "pose"}
_STOP_WORDS = {"box", "bbox", "bounding", "facial", "key", "of"}


class ShapeCategory(Enum):
    """What a shape depicts. HEAD and FACE differ only where one animal has a box of each."""

    HEAD = auto()
    FACE = auto()
    ANIMAL = auto()  # Ambiguous: either the head or the body.
    BODY = auto()
    POINTS = auto()
    PART = auto()
    OTHER = auto()


# In order of priority, for names with several tokens.
_TOKENS_BY_CATEGORY = {
    ShapeCategory.BODY: {"body"},
    ShapeCategory.HEAD: {"head"},
    ShapeCategory.FACE: {"face"},
    ShapeCategory.POINTS: _POINT_SET_TOKENS,
}
_RECOGNIZED_TOKENS = _EQUINE_TOKENS.union(KNOWN_SPECIES, *_TOKENS_BY_CATEGORY.values())


@dataclass(frozen=True)
class ShapeClassification:
    """The meaning of a shape name. `implied_cells` may contain `species` and `label_source`."""

    category: ShapeCategory
    implied_cells: Mapping[str, str] = field(default_factory=dict)


def classify_shape_names(
    images: Sequence[ImageShapes], rename_map: Mapping[str, str], diagnostics: ImportDiagnostics
) -> dict[str, ShapeClassification]:
    """Classify each shape name in one file, using the file's other names as context.

    `horse` is a head, unless the file has boxes named `head` or `face`. An unrecognized name is a
    head if no other name has sets of points, and no name contains a species.

    Args:
        images: All images of the file. Their single points are not classified.
        rename_map: The `--rename` options.
        diagnostics: Receives a note for each ambiguous name that is interpreted as a head.
    """
    shapes = [shape for image in images for shape in image.shapes if shape.point is None]
    classifications = {
        name: _classify_with_rename(name, rename_map) for name in {shape.name for shape in shapes}
    }

    names_with_points = {shape.name for shape in shapes if shape.annotation.has_finite_points}
    has_species = any("species" in c.implied_cells for c in classifications.values())
    if len(names_with_points) == 1 and not has_species:
        (name,) = names_with_points
        if classifications[name].category is ShapeCategory.OTHER and name not in rename_map:
            classifications[name] = ShapeClassification(ShapeCategory.ANIMAL)
            diagnostics.add_note("Interpreted as heads, as no other shapes have points", repr(name))

    has_head_boxes = any(
        classifications[shape.name].category in (ShapeCategory.HEAD, ShapeCategory.FACE)
        for shape in shapes
        if shape.annotation.box is not None
    )
    for name, classification in sorted(classifications.items()):
        if classification.category is not ShapeCategory.ANIMAL:
            continue
        if has_head_boxes:
            classifications[name] = replace(classification, category=ShapeCategory.BODY)
        elif name not in names_with_points:
            diagnostics.add_note(
                "Boxes with these names are interpreted as heads; if they are whole animals, "
                "give --rename NAME=body",
                repr(name),
            )
    return classifications


def _classify_with_rename(name: str, rename_map: Mapping[str, str]) -> ShapeClassification:
    """Classify `name`. After `--rename horse=head`, the old name still implies its species."""
    original = _classify_name(name)
    if name not in rename_map:
        return original
    renamed = _classify_name(rename_map[name])
    return replace(renamed, implied_cells={**original.implied_cells, **renamed.implied_cells})


def _classify_name(name: str) -> ShapeClassification:
    tokens = _tokenize_name(name)
    content_tokens = tokens.difference(LABEL_SOURCES, _STOP_WORDS)
    if content_tokens & _PART_TOKENS:
        return ShapeClassification(ShapeCategory.PART)
    if not content_tokens or content_tokens - _RECOGNIZED_TOKENS:
        return ShapeClassification(ShapeCategory.OTHER)

    implied_cells = {}
    for column, valid_values in (("species", KNOWN_SPECIES), ("label_source", LABEL_SOURCES)):
        if len(values := tokens.intersection(valid_values)) == 1:
            implied_cells[column] = values.pop()
    for category, category_tokens in _TOKENS_BY_CATEGORY.items():
        if content_tokens & category_tokens:
            return ShapeClassification(category, implied_cells)
    return ShapeClassification(ShapeCategory.ANIMAL, implied_cells)


def _tokenize_name(name: str) -> set[str]:
    """Return lowercase singular words: `Horse's heads 2` and `horseHead` have the same tokens."""
    if (species := normalize_species(name)) in KNOWN_SPECIES:
        return {str(species)}
    snake_case_name = normalize_header(re.sub(r"(?<=[a-z])(?=[A-Z])|\d", " ", name))
    return {word.removesuffix("s") for word in snake_case_name.split("_")} - {""}
