"""The same as `gat ppi`. The recipe is in gat/recipes/ppi.py."""

import sys

from gat.cli import main

if __name__ == "__main__":
    main(["ppi", *sys.argv[1:]])
