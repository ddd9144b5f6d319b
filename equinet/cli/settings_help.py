"""The `--help` text of the commands that take training settings.

jsonargparse's own help lists every setting with its type, which takes several screens.
"""

import textwrap
from collections.abc import Iterable, Mapping

from equinet.annotations.records import Stage
from equinet.training.config import get_stage_of_setting
from equinet.training.settings import SettingSpec

HELP_TOPICS = ("", "all", *map(str, Stage))
"""The values of `--help`. The empty topic is the overview."""

_LINE_WIDTH = 100
_FLAG_WIDTH = 23
_TEXT_INDENT = " " * (_FLAG_WIDTH + 4)


def format_help(
    command: str,
    description: str,
    topic: str,
    specs: Mapping[str, SettingSpec],
    config_names: Iterable[str],
) -> str:
    """Return the help text of `equinet COMMAND --help TOPIC`.

    Args:
        command: The name of the subcommand.
        description: A sentence on what it does.
        topic: One of `HELP_TOPICS`. All but the overview show the defaults.
        specs: Every setting, by dotted name.
        config_names: The names of the built-in configs.
    """
    lines = [
        f"usage: equinet {command} --data PATH [--config FILE] [--any.setting VALUE]",
        "",
        description,
        "",
        *_format_flag(
            "config", "A YAML file of settings, or one of the following. May be repeated."
        ),
        _TEXT_INDENT + ", ".join(config_names),
    ]
    for name, spec in specs.items():
        if _is_in_topic(name, topic):
            default = spec.format_default() if topic else ""
            lines += _format_flag(
                name, f"{spec.help} Default: {default}." if default else spec.help
            )
    footer = "`--help STAGE` lists the settings of one stage, and `--help all` every setting."
    return "\n".join([*lines, "", footer])


def _is_in_topic(name: str, topic: str) -> bool:
    stage = get_stage_of_setting(name)
    if topic:
        return topic in ("all", stage)
    return stage is None or name == f"{stage}.method"


def _format_flag(name: str, help_text: str) -> list[str]:
    text = f"{f'--{name}':{_FLAG_WIDTH}}  {help_text}"
    return textwrap.wrap(text, _LINE_WIDTH, initial_indent="  ", subsequent_indent=_TEXT_INDENT)
