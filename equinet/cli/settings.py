"""Parsing of a command line and its config files into a `Config`."""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from jsonargparse import ArgumentError, ArgumentParser

from equinet.anatomy.definitions import load_yaml
from equinet.cli.flags import Flag, normalize_flag, split_flags
from equinet.cli.settings_help import HELP_TOPICS, format_help
from equinet.errors import EquinetError
from equinet.storage.model_directory import ModelDirectory
from equinet.training.config import Config, reject_unused_settings
from equinet.training.settings import (
    SettingSpec,
    SettingValues,
    build_config,
    build_settings_parser,
    read_architecture_settings,
)
from equinet.training.trainer_arguments import parse_trainer_arguments

_MIN_SUGGESTION_SIMILARITY = 0.8
_HELP_HINT = "`equinet train --help all` lists the settings"
# The first pattern that matches an error of jsonargparse selects the wording of the constraint.
_CONSTRAINT_TEMPLATES = {
    r" should (.+?) \[type=": "it should {}",
    r"Expected type: Literal\[(.+?)\]\. Got value": "it should be one of {}",
    r"Expected type: (.+?)\. Got value": "its type should be {}",
}


class _ConfigFile(NamedTuple):
    """The content of one `--config`."""

    name: str
    values: SettingValues  # Validated, and without `trainer`.
    trainer_arguments: dict[str, Any]  # Not validated yet, since that imports torch.


def find_builtin_configs() -> dict[str, Path]:
    """Return the path of each built-in config, by name."""
    package_directory = Path(str(files("equinet")))
    config_directory = package_directory / "configs"
    if not config_directory.is_dir():  # In a checkout, it is beside the package.
        config_directory = package_directory.parent / "configs"
    return {path.stem: path for path in sorted(config_directory.glob("*.yaml"))}


def parse_config(args: Sequence[str], command: str = "train", description: str = "") -> Config:
    """Parse a command line into a `Config`, or print the help and exit if it has `--help`.

    Each source overrides those before it: the defaults, the architecture of `--init`, each
    `--config` in order, and the flags.

    Args:
        args: The arguments after the subcommand.
        command: The name of the subcommand, for the help.
        description: A sentence on what the subcommand does, for the help.

    Raises:
        EquinetError: If a setting is unknown, is invalid or would have no effect.
    """
    parser, specs = build_settings_parser()
    parser.add_argument("--config", action="append")
    parser.add_argument("--help", nargs="?", const="", choices=HELP_TOPICS)

    flags = split_flags(args)
    if help_flags := [flag for flag in flags if flag.name == "help"]:
        topic = _parse_flags(parser, specs, help_flags)["help"]
        print(format_help(command, description, topic, specs, find_builtin_configs()))
        sys.exit(0)

    trainer_flags = [flag for flag in flags if flag.name.startswith("trainer.")]
    flag_values = _parse_flags(parser, specs, [flag for flag in flags if flag not in trainer_flags])
    config_files = [
        _parse_config_file(parser, specs, name) for name in flag_values.pop("config", [])
    ]
    trainer_arguments = parse_trainer_arguments(
        parser,
        _merge_values(config_file.trainer_arguments for config_file in config_files),
        [argument for flag in trainer_flags for argument in flag.to_args()],
    )

    user_values = _merge_values([*(file.values for file in config_files), flag_values])
    init_values = _read_init_settings(user_values.get("init"))
    config = build_config(init_values | user_values | {"trainer": trainer_arguments})
    _reject_unused_file_settings(config, config_files, init_values)
    reject_unused_settings(flag_values, config.get_effective_settings())
    config.command_line_settings = tuple(flag_values)
    return config


def _parse_flags(
    parser: ArgumentParser, specs: Mapping[str, SettingSpec], flags: Sequence[Flag]
) -> SettingValues:
    """Return the validated values of `flags`, by dotted name."""
    _reject_unknown_settings(
        [flag.name for flag in flags if flag.name not in ("", "config", "help")], specs
    )
    args = []
    for flag in flags:
        default = specs[flag.name].default if flag.name in specs else None
        args += normalize_flag(flag, default).to_args()
    with _translate_parser_errors():
        return dict(parser.parse_args(args, defaults=False).items())


def _parse_config_file(
    parser: ArgumentParser, specs: Mapping[str, SettingSpec], name: str
) -> _ConfigFile:
    """Read and validate the config `name`, which is a path or the name of a built-in config."""
    content = load_yaml(_resolve_config_path(name)) or {}
    if not isinstance(content, dict):
        raise EquinetError(f"{name}: a config must be a YAML mapping, with lines such as `seed: 1`")
    trainer_arguments = content.pop("trainer", {})
    if not isinstance(trainer_arguments, dict):
        raise EquinetError(f"{name}: trainer is {trainer_arguments!r}, but it should be a mapping")

    values = _validate_file_values(parser, specs, _flatten_mapping(content), f"{name}: ")
    return _ConfigFile(name, values, trainer_arguments)


def _validate_file_values(
    parser: ArgumentParser,
    specs: Mapping[str, SettingSpec],
    raw_values: SettingValues,
    error_prefix: str,
) -> SettingValues:
    """Return the `raw_values` of a config file, converted to the types of their settings."""
    _reject_unknown_settings(raw_values, specs, error_prefix)
    normalized_values = dict(raw_values)
    for name, value in raw_values.items():
        default = specs[name].default
        if value is None and isinstance(default, str):
            raise EquinetError(f"{error_prefix}{name} is null, but it should be a string")
        if value is None:  # jsonargparse accepts None for any type, but it validates "null".
            normalized_values[name] = "null"
        elif isinstance(default, bool) and value in (0, 1):
            normalized_values[name] = bool(value)
    with _translate_parser_errors(error_prefix):
        return dict(parser.parse_object(normalized_values, defaults=False).items())


def _resolve_config_path(name: str) -> Path:
    if Path(name).is_file():
        return Path(name)
    builtin_paths = find_builtin_configs()
    builtin_name = name.removeprefix("configs/").removesuffix(".yaml")
    if builtin_name not in builtin_paths:
        raise EquinetError(
            f"--config {name!r} was not found: pass a YAML file, or one of "
            f"{', '.join(builtin_paths)}"
        )
    return builtin_paths[builtin_name]


def _flatten_mapping(mapping: Mapping[Any, Any], prefix: str = "") -> SettingValues:
    """Return the leaves of a nested mapping, by dotted name."""
    values: SettingValues = {}
    for key, value in mapping.items():
        if isinstance(value, dict):
            values |= _flatten_mapping(value, f"{prefix}{key}.")
        else:
            values[f"{prefix}{key}"] = value
    return values


def _merge_values(layers: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Merge mappings, of which later ones override earlier ones."""
    return {name: value for layer in layers for name, value in layer.items()}


def _read_init_settings(init: str | None) -> SettingValues:
    """Return the settings that follow from `--init`."""
    if not init:
        return {}
    return {"init": init, **read_architecture_settings(ModelDirectory.from_path(init))}


def _reject_unknown_settings(
    names: Iterable[str], specs: Mapping[str, SettingSpec], error_prefix: str = ""
) -> None:
    """Raise one `EquinetError` for all the `names` that `specs` lacks, with suggestions."""
    messages = []
    for name in names:
        if name not in specs:
            matches = get_close_matches(name, specs, n=1, cutoff=_MIN_SUGGESTION_SIMILARITY)
            suggestion = f" (did you mean {matches[0]}?)" if matches else ""
            messages.append(f"there is no setting {name}{suggestion}")
    if messages:
        raise EquinetError(f"{error_prefix}{'; '.join(messages)}. {_HELP_HINT}")


def _reject_unused_file_settings(
    config: Config, config_files: Iterable[_ConfigFile], init_values: SettingValues
) -> None:
    """Raise `EquinetError` for a file's setting that has no effect, either at first or finally.

    It is no error if a later file or flag disables the setting, as `--stages` does.
    """
    final_settings = config.get_effective_settings()
    values_so_far = dict(init_values)
    for config_file in config_files:
        values_so_far |= config_file.values
        settings_so_far = build_config(values_so_far).get_effective_settings()
        reject_unused_settings(
            config_file.values, settings_so_far | final_settings, f"{config_file.name}: "
        )


@contextmanager
def _translate_parser_errors(error_prefix: str = "") -> Iterator[None]:
    """Re-raise an `ArgumentError` of jsonargparse as an `EquinetError` of one line."""
    try:
        yield
    except ArgumentError as error:
        summary = _summarize_parser_error(str(error))
        raise EquinetError(f"{error_prefix}{summary}. {_HELP_HINT}") from error


def _summarize_parser_error(message: str) -> str:
    """Reduce an error of jsonargparse to the name, the value and the violated constraint.

    The full text has a paragraph for each member of a union, with links to pydantic's manual.
    """
    name = re.search(r'Parser key "(.+?)"', message)
    value = re.search(r"Got value: (.*)", message)
    if name and value:
        for pattern, template in _CONSTRAINT_TEMPLATES.items():
            if constraint := re.search(pattern, message):
                return f"{name[1]} is {value[1]!r}, but {template.format(constraint[1])}"
    return " ".join(message.split())
