"""``python -m skcr`` is the ``skcr`` command."""

import sys

from skcr.cli import main

if __name__ == "__main__":
    sys.exit(main())
