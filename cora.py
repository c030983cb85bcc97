"""The same as `gat cora`. The recipe is in gat/recipes/citation.py."""

import sys

from gat.cli import main

if __name__ == "__main__":
    main(["cora", *sys.argv[1:]])
