"""The same command as `equinet evaluate`."""

import sys

from equinet.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
