"""Schemas of COCO and Label Studio JSON, validated so that an error names the invalid field.

Only the fields whose type the readers rely on are listed. Other fields may have any value.
"""

import json
from functools import cache
from typing import Annotated, Any, Required, TypedDict

from pydantic import AfterValidator, TypeAdapter, ValidationError

_MAX_VALUE_LENGTH = 40  # Characters of a value that are quoted in a message.
# By pydantic error type.
_EXPECTED_TYPE_DESCRIPTIONS = {
    "dict_type": "an object",
    "list_type": "a list",
    "tuple_type": "a list",
    "too_long": "shorter",
    "string_type": "text",
    "float_type": "a number",
    "float_parsing": "a number",
}


def _validate_bbox(values: list[float | None]) -> list[float | None]:
    if any(values) and (len(values) != 4 or None in values):
        raise ValueError("four numbers: x, y, width and height")
    return values


class CocoImage(TypedDict, total=False):
    """An element of `images`."""

    id: Required[Any]
    file_name: Required[Any]
    attributes: dict[str, Any] | None


class CocoCategory(TypedDict, total=False):
    """An element of `categories`. `keypoints` lists the point names."""

    id: Required[Any]
    keypoints: list[Any] | None


class CocoVideo(TypedDict):
    """An element of `videos`."""

    id: Any


class CocoFile(TypedDict, total=False):
    """The top level. Each annotation is validated separately, so that all errors are reported."""

    images: Required[list[CocoImage]]
    categories: list[CocoCategory]
    videos: list[CocoVideo] | None
    annotations: list[dict[str, Any]]


class CocoAnnotation(TypedDict, total=False):
    """An element of `annotations`. `keypoints` is flat: x, y and visibility for each point."""

    bbox: Annotated[list[float | None], AfterValidator(_validate_bbox)] | None
    keypoints: list[Any] | None
    attributes: dict[str, Any] | None


class LabelStudioResult(TypedDict, total=False):
    """A region's geometry, label or attribute, or a relation between regions."""

    type: Required[str]
    value: dict[str, Any]


class LabelStudioAnnotation(TypedDict, total=False):
    """A user's annotation of a task, or a prediction."""

    result: list[LabelStudioResult] | None


class PassthroughRow(TypedDict, total=False):
    """The cells and hidden points of an exported row that Label Studio does not display."""

    cells: dict[str, Any]
    hidden: dict[str, tuple[float, float]]


class LabelStudioData(TypedDict, total=False):
    """A task's input. `equinet` maps region ids to the exported rows."""

    equinet: dict[str, PassthroughRow]


class LabelStudioTask(TypedDict, total=False):
    """One image. Older versions write `completions` instead of `annotations`."""

    data: Required[LabelStudioData]
    annotations: list[LabelStudioAnnotation] | None
    completions: list[LabelStudioAnnotation] | None
    predictions: list[Any] | None
    drafts: list[Any] | None


def validate_structure(content: object, structure: type) -> None:
    """Raise ValueError, naming the first invalid field and its value, unless `content` conforms.

    Args:
        content: Parsed JSON. It is not modified.
        structure: One of this module's TypedDict classes.
    """
    try:
        _get_adapter(structure).validate_python(content)
    except ValidationError as validation_error:
        error = validation_error.errors()[0]
        path = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in error["loc"])
        field = f"`{path.removeprefix('.')}`" if path else "it"
        if error["type"] == "missing":
            raise ValueError(f"{field} is missing") from None
        validator_message = error.get("ctx", {}).get("error", "valid")
        expected = _EXPECTED_TYPE_DESCRIPTIONS.get(error["type"], validator_message)
        value = json.dumps(error["input"])[:_MAX_VALUE_LENGTH]
        raise ValueError(f"{field} must be {expected}, but is {value}") from None


@cache
def _get_adapter(structure: type) -> TypeAdapter[Any]:
    return TypeAdapter(structure)
