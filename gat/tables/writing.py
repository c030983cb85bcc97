"""CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Mapping, Sequence


def as_csv(columns: Mapping[str, Sequence[str]]) -> str:
    stream = io.StringIO()
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(map(_inert, columns))
    writer.writerows(map(_inert, row) for row in zip(*columns.values(), strict=True))
    return stream.getvalue()


def _inert(cell: str) -> str:
    """An apostrophe goes before what would run as a formula. A signed number is no formula."""
    cell = cell.replace("\r", "\n")  # `csv` may leave a bare carriage return unquoted, which would start a row
    if cell.lstrip().startswith(("=", "+", "-", "@")) and not re.fullmatch(r"-[0-9]+(\.[0-9]+)?(e[-+][0-9]+)?", cell):
        return f"'{cell}"
    return cell
