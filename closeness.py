"""The same as `gat closeness`. The recipe is in gat/recipes/centrality.py."""

import sys

from gat.cli import main

if __name__ == "__main__":
    main(["closeness", *sys.argv[1:]])
