"""Runs the scripts in examples/, and writes each as a page with its output and its pictures.

python docs/make_tutorials.py
python docs/make_tutorials.py links.py

A script is in the percent format that editors open as a notebook: `# %%` starts code, and `# %% [markdown]` prose.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PAGES = Path(__file__).with_name("tutorials")
EXAMPLES = PAGES.parents[1] / "examples"
SCRIPTS = sorted([*EXAMPLES.glob("*.py"), *EXAMPLES.glob("*.sh")])
END_OF_CELL = "-- end of cell --"


def cells(script: Path) -> list[tuple[bool, str]]:
    """Whether each cell is prose, and its text."""
    _, *parts = re.split(r"^# %%(.*)\n", script.read_text(encoding="utf-8"), flags=re.MULTILINE)
    return [(bool(kind), text.strip()) for kind, text in zip(parts[::2], parts[1::2], strict=True)]


def outputs(script: Path, folder: Path) -> list[str]:
    """What each cell prints, when the script runs in that folder."""
    mark = f"print('{END_OF_CELL}')" if script.suffix == ".py" else f"echo '{END_OF_CELL}'"
    program = "".join(f"{text}\n{mark}\n" for _, text in cells(script))
    command = [sys.executable, "-c"] if script.suffix == ".py" else ["bash", "-ec"]
    wide = os.environ | {"COLUMNS": "100"}  # so that no table wraps
    printed = subprocess.check_output([*command, program], cwd=folder, env=wide, encoding="utf-8")
    return [each.strip("\n") for each in printed.split(END_OF_CELL)[:-1]]


def page(script: Path, printed: list[str]) -> str:
    language, program = ("python", "python") if script.suffix == ".py" else ("sh", "bash")
    parts = [f"<!-- Made from examples/{script.name} by docs/make_tutorials.py. -->"]
    for (is_prose, text), output in zip(cells(script), printed, strict=True):
        parts.append(re.sub(r"^# ?", "", text, flags=re.MULTILINE) if is_prose else f"```{language}\n{text}\n```")
        parts += [f"```text\n{output}\n```"] * bool(output)
    parts.append(
        f"To run this page as a script, use `{program} examples/{script.name}`. It writes its files into the current "
        "folder.\nThe output above is from one seed on a CPU, and yours may differ a little."
    )
    return "\n\n".join(parts) + "\n"


def main(names: list[str]) -> None:
    for script in [EXAMPLES / name for name in names] or SCRIPTS:
        with tempfile.TemporaryDirectory() as folder:
            text = page(script, outputs(script, Path(folder)))
            for picture in re.findall(r"\]\((\w+\.png)\)", text):
                shutil.copy(Path(folder, picture), PAGES)
        (PAGES / f"{script.stem}.md").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1:])
