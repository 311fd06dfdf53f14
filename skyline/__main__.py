"""`python -m skyline`."""

import sys

from skyline.cli import main

if __name__ == "__main__":
    sys.exit(main())
