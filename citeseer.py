"""The same as `gat citeseer`. The recipe is in gat/recipes/citation.py."""

import sys

from gat.cli import main

if __name__ == "__main__":
    main(["citeseer", *sys.argv[1:]])
