"""Prints each core dependency of pyproject.toml, pinned to the lowest version that it allows."""

import re
import sys
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
for requirement in project["dependencies"]:
    if not (floor := re.match(r"([\w.-]+)>=([\d.]+)", requirement)):
        sys.exit(f"{requirement} has no floor. Write it as name>=version.")
    print(f"{floor[1]}=={floor[2]}")
