"""Conversion of the documented flag syntax to the stricter one that jsonargparse accepts."""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

_FLAG_PATTERN = re.compile(r"--[^=\s]+(=|$)")  # As in argparse, text with a space is a value.
_REPEATABLE_SETTINGS = ("data", "labelled_by")


class Flag(NamedTuple):
    """One `--name` of a command line, and the arguments up to the next one.

    Attributes:
        name: The name without the leading dashes, and with underscores for any others. It is
            empty for the arguments that precede the first flag.
        values: The arguments, including one that is attached with `=`.
    """

    name: str
    values: list[str]

    def to_args(self) -> list[str]:
        """Return the flag as command line arguments."""
        if not self.name:
            return self.values
        if not self.values:
            return [f"--{self.name}"]
        # With `=`, a value that starts with a dash is not mistaken for a flag.
        return [f"--{self.name}={self.values[0]}", *self.values[1:]]


def split_flags(args: Sequence[str]) -> list[Flag]:
    """Group the command line `args` by flag, in order. `-h` becomes `--help`."""
    flags: list[Flag] = []
    for argument in args:
        if argument == "-h":
            flags.append(Flag("help", []))
        elif _FLAG_PATTERN.match(argument):
            name, equals_sign, value = argument.removeprefix("--").partition("=")
            flags.append(Flag(name.replace("-", "_"), [value] if equals_sign else []))
        elif flags:
            flags[-1].values.append(argument)
        else:
            flags.append(Flag("", [argument]))
    return flags


def normalize_flag(flag: Flag, default: object) -> Flag:
    """Rewrite the flag of a setting whose default value is `default` in jsonargparse's syntax.

    `--resume` becomes `--resume=true`, `--stages a,b` becomes `--stages=["a", "b"]`, and
    `--data a` becomes `--data+=["a"]`, which appends.
    """
    if not flag.values:
        return Flag(flag.name, ["true"]) if isinstance(default, bool) else flag
    value, *extra_values = flag.values  # The parser reports `extra_values` as unrecognized.
    if flag.name in _REPEATABLE_SETTINGS:
        return Flag(f"{flag.name}+", [json.dumps([value]), *extra_values])
    if isinstance(default, list):
        items = [item.strip(" '\"") for item in value.strip("[]").split(",") if item.strip()]
        return Flag(flag.name, [json.dumps(items), *extra_values])
    if isinstance(default, bool) and value in ("0", "1"):
        return Flag(flag.name, [json.dumps(value == "1"), *extra_values])
    return flag
