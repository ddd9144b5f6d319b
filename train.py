"""The same command as `equinet train`."""

import sys

from equinet.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
