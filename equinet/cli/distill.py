"""`equinet distill`: train a fast model on labelled data and a teacher's pseudo-labels."""

from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path

from equinet.cli.settings import parse_config
from equinet.cli.train import train_and_print_results

_DESCRIPTION = "--teacher MODEL labels --unlabelled PATH; a fast model learns from that and --data."


def main(args: Sequence[str]) -> int:
    """Run the command with the arguments `args`, and return its exit status."""
    # `parse_config` handles --help and all the arguments but these two, which are not settings.
    is_help_requested = "-h" in args or "--help" in args
    parser = ArgumentParser("equinet distill", add_help=False, allow_abbrev=False)
    parser.add_argument("--teacher", required=not is_help_requested)
    parser.add_argument("--unlabelled", action="append", type=Path, required=not is_help_requested)
    arguments, setting_args = parser.parse_known_args(args)
    config = parse_config(["--config", "fast", *setting_args], "distill", _DESCRIPTION)

    from equinet.models.runtime import Runtime
    from equinet.pipeline.model import InferenceModel
    from equinet.storage.model_directory import ModelDirectory
    from equinet.training.distillation import Teacher

    teacher_model = InferenceModel(
        ModelDirectory.from_path(arguments.teacher), Runtime(config.device, config.precision)
    )
    teacher = Teacher(teacher_model.load_all_stages(), arguments.unlabelled)
    return train_and_print_results(config, teacher)
