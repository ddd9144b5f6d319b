"""`equinet draw`: write a synthetic data set."""

from argparse import ArgumentParser
from collections.abc import Sequence

from equinet.cli import options


def main(args: Sequence[str]) -> int:
    """Run the command with the arguments `args`, and return its exit status."""
    parser = ArgumentParser(
        "equinet draw",
        description="Write a labelled data set of drawn heads, with two images for each animal.",
    )
    parser.add_argument("--horses", type=int, default=100)
    parser.add_argument("--donkeys", type=int, default=30)
    parser.add_argument("--empty", type=int, default=15, help="the number of images without a head")
    parser.add_argument("--scheme", choices=["face28", "utrecht"], default="face28")
    parser.add_argument("--seed", type=int, default=0)
    options.add_output_argument(parser)
    arguments = parser.parse_args(args)

    from equinet.data.synthetic.dataset import write_synthetic_dataset
    from equinet.io.files import resolve_output_directory

    output_directory = resolve_output_directory(arguments.out, "draw")
    write_synthetic_dataset(
        output_directory,
        arguments.horses,
        arguments.donkeys,
        arguments.empty,
        arguments.scheme,
        abs(arguments.seed),
    )
    print(
        f"Wrote {output_directory}. These are drawings, not photos: metrics measured on them are "
        "not accuracy on animals."
    )
    return 0
