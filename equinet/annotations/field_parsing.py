"""Parsers for the untyped values in other tools' JSON, XML and text files."""

import math
import reprlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from equinet.geometry.arrays import FloatArray

type JsonObject = dict[str, Any]

_MAX_COORDINATE_PX = 1e6
_EMPTY_ATTRIBUTE_VALUES = ("", "__undefined__")  # CVAT writes the second for an unset choice.


def parse_number_field(fields: Mapping[str, Any], name: str, default: float | None = None) -> float:
    """Return `fields[name]` as a float, or `default` if it is set and the field is absent or empty.

    Raises:
        KeyError: If the field is absent and `default` is None.
        ValueError: If the value is not a finite number.
    """
    value = fields[name] if default is None else fields.get(name) or default
    with suppress(TypeError, ValueError, OverflowError):
        if math.isfinite(parsed_value := float(value)):
            return parsed_value
    raise ValueError(f"`{name}` must be a finite number, but is {reprlib.repr(value)}")


def parse_image_size(fields: Mapping[str, Any], prefix: str = "") -> tuple[int, int]:
    """Return the fields `<prefix>width` and `<prefix>height`, in pixels."""
    width = int(parse_number_field(fields, f"{prefix}width"))
    height = int(parse_number_field(fields, f"{prefix}height"))
    return width, height


def parse_coordinates(values: object) -> FloatArray:
    """Convert a number or nested sequences of pixel coordinates to an array. NaN means missing.

    Raises:
        ValueError: If a value is not a number, or is too large to be a coordinate.
    """
    try:
        coordinates = np.array(values, float)
    except TypeError, ValueError, OverflowError:
        elements = np.array(values, object).ravel()
        invalid = next((value for value in elements if not isinstance(value, int | float)), values)
        raise ValueError(f"coordinates must be numbers, not {reprlib.repr(invalid)}") from None
    if (np.abs(coordinates) > _MAX_COORDINATE_PX).any():
        raise ValueError(f"a coordinate exceeds the limit of {_MAX_COORDINATE_PX:,.0f} pixels")
    return coordinates


def convert_attributes_to_cells(attributes: Mapping[str, object]) -> dict[str, str]:
    """Return the non-empty scalar `attributes` as strings."""
    return {
        str(name): str(value)
        for name, value in attributes.items()
        if isinstance(value, str | int | float) and value not in _EMPTY_ATTRIBUTE_VALUES
    }
