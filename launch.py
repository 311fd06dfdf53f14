"""Run one cell, or a sweep with --multirun. Try `python launch.py --help`."""

import sys

from skyline.cli import main

if __name__ == "__main__":
    sys.exit(main(["run", *sys.argv[1:]]))
