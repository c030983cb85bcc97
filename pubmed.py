"""The same as `gat pubmed`. The recipe is in gat/recipes/citation.py."""

import sys

from gat.cli import main

if __name__ == "__main__":
    main(["pubmed", *sys.argv[1:]])
