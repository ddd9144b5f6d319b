"""Converting dataclasses to and from JSON objects whose keys differ from the field names."""

from collections.abc import Mapping
from dataclasses import Field, field, fields, is_dataclass
from typing import Any

_METADATA_KEY = "json_key"


def declare_json_key(key: str, **field_options: Any) -> Any:
    """Return a dataclass field that is stored as `key`, so that the field can be renamed freely."""
    return field(metadata={_METADATA_KEY: key}, **field_options)


def to_json(value: Any) -> Any:
    """Return `value` with every dataclass in it converted to a dictionary of stored keys."""
    if is_dataclass(value):
        return {
            _get_json_key(entry): to_json(getattr(value, entry.name)) for entry in fields(value)
        }
    if isinstance(value, Mapping):
        return {key: to_json(entry) for key, entry in value.items()}
    return [to_json(entry) for entry in value] if isinstance(value, list | tuple) else value


def from_json[Instance](cls: type[Instance], stored: Mapping[str, Any]) -> Instance:
    """Return the dataclass `cls` built from `stored`. Nested dataclasses are not converted.

    Raises:
        KeyError: If `stored` has a key that `cls` does not declare.
    """
    assert is_dataclass(cls)
    field_names = {_get_json_key(entry): entry.name for entry in fields(cls)}
    return cls(**{field_names[key]: value for key, value in stored.items()})


def _get_json_key(entry: Field[Any]) -> str:
    return str(entry.metadata.get(_METADATA_KEY, entry.name))
