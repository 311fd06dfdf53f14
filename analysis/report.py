"""`skyline report`, from a clone. Try --help."""

import sys

from skyline.cli import main

if __name__ == "__main__":
    sys.exit(main(["report", *sys.argv[1:]]))
