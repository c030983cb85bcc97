"""The same as `gat betweenness`. The recipe is in gat/recipes/centrality.py."""

import sys

from gat.cli import main

if __name__ == "__main__":
    main(["betweenness", *sys.argv[1:]])
