"""CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Mapping, Sequence


def as_csv(columns: Mapping[str, Sequence[str]], exact: bool = False) -> str:
    """An apostrophe goes before each cell that would run as a formula, unless the text is to be `exact`."""

    def written(cell: str) -> str:
        cell = cell.replace("\r", "\n")  # `csv` may leave a bare carriage return unquoted, which would start a row
        return f"'{cell}" if not exact and _is_formula(cell) else cell

    stream = io.StringIO()
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(map(written, columns))
    writer.writerows(map(written, row) for row in zip(*columns.values(), strict=True))
    return stream.getvalue()


def apostrophe_notes(columns: Mapping[str, Sequence[str]]) -> list[str]:
    """A note on the cells that `as_csv` changes, if there are any."""
    guarded = [cell for name, cells in columns.items() for cell in (name, *cells) if _is_formula(cell)]
    return [
        f"An apostrophe was put before {len(guarded):,} cells such as {cell[:60]!r}, which a spreadsheet would run as "
        "formulas. `gat predict --exact-text` writes them unchanged."
        for cell in guarded[:1]
    ]


def _is_formula(cell: str) -> bool:
    """A signed number is no formula."""
    return cell.lstrip().startswith(("=", "+", "-", "@")) and not re.fullmatch(
        r"-[0-9]+(\.[0-9]+)?(e[-+][0-9]+)?", cell
    )
