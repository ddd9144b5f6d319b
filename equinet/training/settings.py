"""The parser of the settings, and the conversion of their values to a `Config`.

A setting has a dotted name, such as `pain.network.lr`. jsonargparse takes its type, bounds and
help text from the dataclass that declares it.
"""

from collections.abc import Collection, Mapping
from dataclasses import is_dataclass, replace
from typing import Any, Literal, NamedTuple

import yaml
from jsonargparse import ArgumentParser

from equinet.annotations.records import Stage
from equinet.pipeline.stages import METHODS, import_method_class
from equinet.stage import Method
from equinet.storage.model_directory import ModelDirectory
from equinet.training.config import SHARED_SETTING_NAMES, Config, get_init_values

SettingValues = dict[str, Any]
"""Values by dotted name."""

_TRAINER_HELP = "Arguments of Lightning's Trainer, such as --trainer.max_time 00:12:00:00."


class SettingSpec(NamedTuple):
    """The default value and the help text of one setting."""

    default: Any
    help: str

    def format_default(self) -> str:
        """Return `default` in YAML flow style, or an empty string if it is None or empty."""
        if self.default in (None, "", [], {}):
            return ""
        # PyYAML ends a bare scalar with a document marker, so dump a list and drop its brackets.
        return yaml.safe_dump([self.default], default_flow_style=True).strip()[1:-1]


def build_settings_parser() -> tuple[ArgumentParser, dict[str, SettingSpec]]:
    """Build a parser with the settings of `Config` and of every method in `METHODS`.

    The methods of a stage share its prefix. If several declare one name, the first defines it.
    `--trainer.*` is left to `parse_trainer_arguments`, because its signature needs torch.

    Returns:
        The parser, and the spec of each setting by dotted name, in the order of declaration.
    """
    parser = ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    specs: dict[str, SettingSpec] = {}
    default_config = Config()
    _add_dataclass_arguments(parser, specs, default_config, "", excluded_names=tuple(Stage))
    for stage in Stage:
        methods = _create_default_methods(stage)
        if len(methods) > 1:
            parser.add_argument(f"--{stage}.method", type=Literal[tuple(methods)])
            default_name = getattr(default_config, stage).method_name
            specs[f"{stage}.method"] = SettingSpec(default_name, f"One of {', '.join(methods)}.")
        for method in methods.values():
            _add_dataclass_arguments(parser, specs, method, f"{stage}.", SHARED_SETTING_NAMES)
    return parser, specs


def collect_setting_specs() -> dict[str, SettingSpec]:
    """Return the spec of every setting by dotted name, in the order of declaration."""
    return build_settings_parser()[1]


def build_config(values: Mapping[str, Any]) -> Config:
    """Return the default `Config` with the validated `values`, which are keyed by dotted name.

    A value that the selected method of its stage does not declare is ignored.
    """
    config = Config()
    for stage in Stage:
        if method_name := values.get(f"{stage}.method"):
            setattr(config, stage, _create_default_methods(stage)[method_name])
    return _replace_nested_values(config, values)


def read_architecture_settings(model: ModelDirectory) -> SettingValues:
    """Return the method, backbone and input size of each stage of `model`, by dotted name."""
    values: SettingValues = {}
    for stage in filter(model.has_stage, Stage):
        values[f"{stage}.method"] = model.read_stage_kind(stage).removesuffix(f"_{stage}")
        network_arguments = model.read_network_arguments(stage)
        for name in ("backbone", "size"):
            if name in network_arguments:
                values[f"{stage}.network.{name}"] = network_arguments[name]
    return values


def _create_default_methods(stage: Stage) -> dict[str, Method]:
    """Return an instance with default settings of each method of `stage`, by method name."""
    methods = (import_method_class(kind)() for kind in METHODS)
    return {method.method_name: method for method in methods if method.stage is stage}


def _add_dataclass_arguments(
    parser: ArgumentParser,
    specs: dict[str, SettingSpec],
    defaults: Any,
    prefix: str,
    excluded_names: Collection[str] = (),
) -> None:
    """Add the fields of the dataclass instance `defaults` that `specs` lacks, to it and `parser`.

    Nested dataclasses are added by recursion, not by jsonargparse: two methods of one stage may
    give one group, such as `network`, different classes whose fields have to be merged.
    """
    init_values = get_init_values(defaults)
    new_values = {
        name: value
        for name, value in init_values.items()
        if name not in excluded_names and prefix + name not in specs
    }
    leaf_names = {
        name
        for name, value in new_values.items()
        if not is_dataclass(value) and prefix + name != "trainer"
    }
    if leaf_names:
        parser.add_class_arguments(
            type(defaults),
            prefix.removesuffix(".") or None,
            skip={name for name in init_values if name not in leaf_names},
            as_group=False,
            instantiate=False,
        )

    # argparse has no public accessor for the help texts that jsonargparse read from the docstring.
    help_texts = {action.dest: action.help or "" for action in parser._actions}
    help_texts["trainer"] = _TRAINER_HELP
    for name, value in new_values.items():
        if is_dataclass(value):
            _add_dataclass_arguments(parser, specs, value, f"{prefix}{name}.")
        else:
            specs[prefix + name] = SettingSpec(value, " ".join(help_texts[prefix + name].split()))


def _replace_nested_values[T](settings: T, values: Mapping[str, Any], prefix: str = "") -> T:
    """Return a copy of the dataclass instance `settings` with the `values` under `prefix`."""
    changes = {}
    for name, value in get_init_values(settings).items():
        if is_dataclass(value):
            changes[name] = _replace_nested_values(value, values, f"{prefix}{name}.")
        elif prefix + name in values:
            changes[name] = values[prefix + name]
    return replace(settings, **changes)  # type: ignore[type-var]
