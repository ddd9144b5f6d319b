"""The `equinet` command: dispatches to a subcommand, and maps errors to exit statuses."""

import io
import logging
import sys
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Sequence
from importlib import import_module
from keyword import iskeyword

from equinet.anatomy.definitions import DefinitionError
from equinet.errors import EquinetError
from equinet.version import __version__

_COMMAND_SUMMARIES = {
    "predict": "grade the heads in photos and videos",
    "train": "train a model, and evaluate it on held-out animals",
    "distill": "train a fast model that also learns from unlabelled photos and videos",
    "evaluate": "score one or more models on labelled data",
    "check": "list a data set's problems and count its labels",
    "import": "make a data set from other tools' labels, or from photos and a score sheet",
    "export": "write predictions for correction in Label Studio or CVAT",
    "practice": "build a page on which people practise grading, or grade new photos",
    "tables": "rerun both papers' experiments and write their tables",
    "draw": "write a data set of drawn heads, to try the software on",
}
_ERROR_STATUS = 2
_INTERRUPTED_STATUS = 130  # 128 + SIGINT, as shells report it.


def main(args: Sequence[str] | None = None) -> int:
    """Run the subcommand that `args` names.

    Args:
        args: The command line without the program name. Defaults to `sys.argv[1:]`.

    Returns:
        The exit status: 0 on success, 1 if some inputs failed, 2 on bad usage or data, and 130
        after a keyboard interrupt.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        # As on stderr, escape the characters that the console cannot encode instead of raising.
        sys.stdout.reconfigure(errors="backslashreplace")
    args = list(sys.argv[1:] if args is None else args)
    command = _build_parser().parse_args(args[:1] or ["--help"]).command
    module_name = f"{command}_" if iskeyword(command) else command

    stderr_handler = logging.StreamHandler()
    package_logger = logging.getLogger("equinet")
    package_logger.addHandler(stderr_handler)
    package_logger.setLevel(logging.INFO)
    try:
        exit_status: int = import_module(f"equinet.cli.{module_name}").main(args[1:])
    except (EquinetError, DefinitionError, OSError) as error:
        print(f"equinet {command}: {error}", file=sys.stderr)
        return _ERROR_STATUS
    except KeyboardInterrupt:
        print(f"equinet {command}: interrupted", file=sys.stderr)
        return _INTERRUPTED_STATUS
    finally:
        package_logger.removeHandler(stderr_handler)
    return exit_status


def _build_parser() -> ArgumentParser:
    """Build the parser of the first argument. Each subcommand parses the others itself."""
    summary_lines = [f"  {name:10}{summary}" for name, summary in _COMMAND_SUMMARIES.items()]
    parser = ArgumentParser(
        "equinet",
        usage="equinet COMMAND [--help] ...",
        description="Grade signs of pain on the faces of horses and donkeys. For research.",
        epilog="\n".join(["commands:", *summary_lines]),
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=__version__)
    parser.add_argument(
        "command", choices=_COMMAND_SUMMARIES, metavar="COMMAND", help="one of the commands below"
    )
    return parser
