"""The `--trainer.*` settings, which have the syntax of LightningCLI."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import yaml
from jsonargparse import ArgumentError, ArgumentParser

from equinet.errors import EquinetError

_MAX_ERROR_LENGTH = 400  # In characters. jsonargparse may list every member of a long union.


def parse_trainer_arguments(
    parser: ArgumentParser, config_arguments: dict[str, Any], args: Sequence[str]
) -> dict[str, Any]:
    """Validate the arguments of Lightning's `Trainer`. This imports torch only if there are any.

    Args:
        parser: The settings parser, to which the signature of `Trainer` is added.
        config_arguments: The merged `trainer` sections of the config files.
        args: The `--trainer.*` part of the command line, which overrides `config_arguments`.

    Returns:
        The arguments as YAML data, in which an object is a `class_path` and its `init_args`.
    """
    if not config_arguments and not args:
        return {}
    _add_trainer_arguments(parser)
    try:
        namespace = parser.parse_object({"trainer": config_arguments}, defaults=False)
        namespace = parser.parse_args(args, namespace, defaults=False)
    except ArgumentError as error:
        raise EquinetError(" ".join(str(error).split())[:_MAX_ERROR_LENGTH]) from error
    return dict(yaml.safe_load(parser.dump(namespace))["trainer"])


def instantiate_trainer_arguments(arguments: dict[str, Any]) -> dict[str, Any]:
    """Convert the result of `parse_trainer_arguments` to keyword arguments for one `Trainer`.

    Each call creates new callbacks, loggers and plugins, since trainers cannot share them.
    """
    if not arguments:
        return {}
    parser = _build_instantiation_parser()
    namespace = parser.parse_object({"trainer": arguments}, defaults=False)
    instances = parser.instantiate(namespace)["trainer"]
    return {name: instances[name] for name in arguments}


@cache
def _build_instantiation_parser() -> ArgumentParser:
    parser = ArgumentParser(exit_on_error=False)
    _add_trainer_arguments(parser)
    return parser


def _add_trainer_arguments(parser: ArgumentParser) -> None:
    from pytorch_lightning import Trainer

    parser.add_class_arguments(Trainer, "trainer", instantiate=False, fail_untyped=False)
