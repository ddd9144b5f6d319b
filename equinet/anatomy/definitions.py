"""Loading YAML files with size and depth limits, and the schemes and scales that they define."""

import os
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

MAX_YAML_BYTES = 200_000
MAX_YAML_DEPTH = 30
_DEPTH_LIMIT_MESSAGE = f"nested over the limit of {MAX_YAML_DEPTH} levels"
_MERGE_KEY = "<<"


class DefinitionError(ValueError):
    """A YAML file, such as a scheme or scale, is missing or malformed."""


def load_yaml(path: Path) -> Any:
    """Return the content of a YAML file as built-in types, or None if the file is empty.

    Raises:
        DefinitionError: If the file is malformed, repeats a key, or exceeds `MAX_YAML_BYTES` or
            `MAX_YAML_DEPTH`.
        OSError: If the file cannot be read.
    """
    with path.open("rb") as file:
        content = file.read(MAX_YAML_BYTES + 1)
    if len(content) > MAX_YAML_BYTES:
        raise DefinitionError(f"{path}: over the limit of {MAX_YAML_BYTES // 1000} kB for YAML")
    try:
        loader = yaml.SafeLoader(content)
        loader.name = path.name
        if (root := loader.get_single_node()) is None:
            return None
        _validate_node_tree(root)
        return loader.construct_document(root)
    except RecursionError as error:
        raise DefinitionError(f"{path}: not valid YAML: {_DEPTH_LIMIT_MESSAGE}") from error
    # PyYAML propagates built-in exceptions for a value that is invalid for its tag.
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, OverflowError) as error:
        raise DefinitionError(f"{path}: not valid YAML: {error}") from error


def _validate_node_tree(root: yaml.Node) -> None:
    """Check the size, depth and keys of a document, breadth first and with aliases expanded."""
    nodes, expanded_size = [root], 0
    for _ in range(MAX_YAML_DEPTH + 1):
        expanded_size += sum(len(node.value) for node in nodes)
        if expanded_size > MAX_YAML_BYTES:
            raise ValueError(f"its aliases expand it past the limit of {MAX_YAML_BYTES // 1000} kB")
        for node in nodes:
            _check_unique_keys(node)
        nodes = [child for node in nodes for child in _get_child_nodes(node)]
        if not nodes:
            return
    raise ValueError(_DEPTH_LIMIT_MESSAGE)


def _check_unique_keys(node: yaml.Node) -> None:
    if not isinstance(node, yaml.MappingNode):
        return
    key_counts = Counter(key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode))
    for key, count in key_counts.items():
        if count > 1 and key != _MERGE_KEY:
            raise ValueError(f"key `{key}` is given twice; remove one of the entries")


def _get_child_nodes(node: yaml.Node) -> list[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        return [child for pair in node.value for child in pair]
    return node.value if isinstance(node, yaml.SequenceNode) else []


def list_builtin_definitions(kind: str) -> list[str]:
    """Return the sorted names of the built-in definitions of a `kind`: "scheme" or "scale"."""
    return sorted(path.stem for path in _get_builtin_directory(kind).glob("*.yaml"))


def load_definition[Definition](
    kind: str, name: str, parse: Callable[[Any], Definition], base_directory: Path
) -> Definition:
    """Load and parse a scheme or scale.

    Args:
        kind: "scheme" or "scale".
        name: The name of a built-in definition, or the path of a YAML file.
        parse: Converts the content of the file to the result.
        base_directory: The directory that a relative path is resolved against.

    Raises:
        DefinitionError: If the definition does not exist or is invalid.
    """
    builtin_names = list_builtin_definitions(kind)
    if name in builtin_names:
        path = _get_builtin_directory(kind) / f"{name}.yaml"
    else:
        path = base_directory / name
    if not os.path.isfile(path):  # noqa: PTH113  Path.is_file raises for an overlong name
        raise DefinitionError(
            f"unknown {kind} {name!r}: use {', '.join(builtin_names)} or the path of a YAML file"
        )
    definition = load_yaml(path)
    try:
        return parse(definition)
    except KeyError as error:
        raise DefinitionError(f"{path}: the {kind} lacks {error}, a required key") from error
    except (AttributeError, TypeError, ValueError, OverflowError) as error:
        raise DefinitionError(f"{path}: not a valid {kind}: {error}") from error


def parse_string(value: object) -> str:
    """Convert a YAML scalar to a string. YAML parses unquoted `No` as a bool and `1` as an int."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, str | int | float):
        raise ValueError(f"expected text, found {str(value)[:40]}; put it in quotes")
    return str(value)


def parse_strings(values: object) -> tuple[str, ...]:
    """Convert a YAML sequence, or a single scalar, to a tuple of strings."""
    return tuple(map(parse_string, values if isinstance(values, list | tuple) else [values]))


def _get_builtin_directory(kind: str) -> Path:
    return Path(__file__).with_name(f"{kind}s")
