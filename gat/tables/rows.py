"""A text file as rows of cells, without its blank lines and comments. Arrow's CSV reader does the splitting."""

import collections
import gzip
import io
import itertools
import re
import unicodedata
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gat.errors import InputError

MAX_BYTES, MAX_ROW_BYTES, MAX_COLUMNS = 2**31, 2**24, 200_000
SEPARATORS = "\t;,|"  # in order of preference; the last resort is any run of white space
SAMPLE_LINES = 200
TEXT = pa.large_string()
QUOTED = '("(?:[^"]|"")*")'


class Rows(NamedTuple):
    """Cell j of row i is `cells[starts[i] + j * steps[i]]`. Rows may differ in width, as a title does."""

    cells: pa.Array  # with no white space around them
    starts: np.ndarray
    steps: np.ndarray
    widths: np.ndarray
    filled: np.ndarray  # the width up to the last cell that is not empty
    lines: np.ndarray  # in the file, from 1
    separator: str
    heading: tuple[str, ...] = ()  # the cells of a comment just above the first row
    notes: tuple[str, ...] = ()

    def row(self, index: int) -> list[str]:
        return self.cells.take(self.starts[index] + self.steps[index] * np.arange(self.widths[index])).to_pylist()

    def columns(self, count: int) -> list[pa.Array]:
        if len(self.starts) and (np.diff(self.starts) == 1).all() and np.ptp(self.steps) == 0:  # no copy is needed
            return [self.cells.slice(self.starts[0] + j * self.steps[0], len(self.starts)) for j in range(count)]
        return [self.cells.take(self.starts + j * self.steps) for j in range(count)]

    def select(self, chosen: Any) -> "Rows":
        if isinstance(chosen, np.ndarray) and chosen.dtype == bool and chosen.all():
            return self
        return Rows(self.cells, *(each[chosen] for each in self[1:6]), *self[6:])  # type: ignore[arg-type]

    def noting(self, note: str) -> "Rows":
        return self._replace(notes=(*self.notes, note))


def read_rows(path: Path) -> Rows:
    text = _read(path)
    try:
        separator, width = _layout(text, path)
        rows = _split(_tidy(text, separator), separator, width, path)
    except pa.ArrowInvalid:
        raise InputError(
            f"{path} has a row of over {MAX_ROW_BYTES >> 20} MiB, the limit. Look for a quote that is not closed."
        ) from None
    rows = rows.select(rows.filled > 0)
    if len(rows.lines) and (b"#" in text or b"%" in text):
        rows = _without_comments(rows, text, path)
    if not len(rows.lines):
        raise InputError(f"{path} is empty.")
    return rows


def flags(booleans: pa.Array) -> np.ndarray:
    return booleans.to_numpy(zero_copy_only=False)


def matches(texts: pa.Array, pattern: str) -> np.ndarray:
    return flags(pc.match_substring_regex(texts, pattern))


def _read(path: Path) -> bytes:
    """UTF-8 with composed accents, plain line ends and no byte-order marks."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
            text = stream.read(MAX_BYTES + 1)
        if len(text) > MAX_BYTES:
            raise InputError(f"{path} unpacks to over {MAX_BYTES >> 30} GiB, the limit. Keep fewer rows or columns.")
        if not text.isascii():
            text = unicodedata.normalize("NFC", text.decode()).encode().replace(b"\n\xef\xbb\xbf", b"\n")
    except UnicodeDecodeError:
        raise InputError(
            f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'; the name of a gzip or Parquet file must end "
            "in .gz or .parquet."
        ) from None
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError(f"{path} is cut short or is not a gzip file. Copy or compress it again.") from None
    if b"\0" in text:
        raise InputError(f"{path} holds NUL bytes, so it is not UTF-8 text. Save it as 'CSV UTF-8'.")
    while text.startswith(b"\xef\xbb\xbf"):
        text = text[3:]
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def _parse(text: bytes, separator: str, width: int) -> tuple[pa.Array, list[Any]]:
    """The cells of the rows that have this width, column by column, and Arrow's record of each other row."""
    names, others = [str(position) for position in range(width)], []

    def set_aside(row: Any) -> str:
        others.append(row)
        return "skip"

    table = pyarrow.csv.read_csv(
        pa.BufferReader(text or b"\n"),
        pyarrow.csv.ReadOptions(column_names=names, block_size=MAX_ROW_BYTES, use_threads=False),  # so rows are counted
        pyarrow.csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
        ),
        pyarrow.csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, TEXT)),
    )
    return pa.chunked_array(
        [chunk for column in table.columns for chunk in column.chunks], TEXT
    ).combine_chunks(), others


def _layout(text: bytes, path: Path) -> tuple[str, int]:
    """The separator under which most of the first lines have one width, of two cells or more, and that width."""
    lines = (line.strip(b" \n") for line in io.BytesIO(text))
    sample = list(itertools.islice((line for line in lines if not re.match(rb"\s*$|#|%[%\s]", line)), SAMPLE_LINES))
    shares, widths = {}, {}
    for separator in SEPARATORS + " ":
        single, others = _parse(_tidy(b"\n".join(sample), separator), separator, 1)
        counts = collections.Counter(row.actual_columns for row in others)
        widths[separator], count = (counts.most_common(1) or [(1, 0)])[0]
        shares[separator] = count / (len(single) + len(others))

    best, spaced = max(SEPARATORS, key=shares.__getitem__), shares[" "]
    if shares[best] and all(re.match(rb"[^ ]+[%b] " % best.encode(), line) for line in sample):  # as in `a, b`
        spaced = 0
    may_be_list = not {".csv", ".tsv"} & {suffix.lower() for suffix in path.suffixes}
    # The separator may only occur within the cells of a list, as in `1 2 0,5` or `a|1 b|2`.
    word = r"\d+" if best == "\t" else r"\w+(?:\|\w+)+" if best == "|" else f'[^\\s"{best}]+'
    within = spaced == 1 and all(re.match(rf"{word} +{word}(\s|$)", line.decode()) for line in sample)
    if spaced == 1 > shares[best] or (may_be_list and (within or shares[best] < min(spaced, 0.5))):
        return " ", widths[" "]
    return (best, widths[best]) if shares[best] >= 0.3 else (",", 1)


def _tidy(text: bytes, separator: str) -> bytes:
    """Without what Arrow has no option to skip: padding, and comments in which a quote would open a cell."""
    if comments := re.match(rb"(?:\s*+#+ .*)++", text):
        text = b"\n" * comments[0].count(b"\n") + text[comments.end() :]
    if separator == " ":
        text = text.replace(b"\t", b" ")
        pattern = f"(?:^ *|( ) *){QUOTED}|^ *[#%]+(?: .*)?$| +#(?: .*)?$|^ +| +$|( ) +"
    elif b'"' in text and b" " in text and b' "' in text:
        pattern = f"(^|[{separator}]) *{QUOTED}()"
    else:
        return text
    return pc.replace_substring_regex(pa.scalar(text, pa.large_binary()), f"(?m){pattern}", r"\1\2\3").as_py()


def _split(text: bytes, separator: str, width: int, path: Path) -> Rows:
    """Arrow reads rows of one width, so those of each other width are a table of their own."""
    quoted = b'"' in text
    text += b"\n\n" * quoted  # an unclosed quote then always runs past its line
    cells, others = _parse(text, separator, width if width <= MAX_COLUMNS else 1)
    groups = collections.defaultdict(list)
    for row in others:
        groups[row.actual_columns].append(row)
    if max(width, sum(groups)) > MAX_COLUMNS:
        raise InputError(f"{path} has over {MAX_COLUMNS:,} columns, the limit, or its rows have many different widths.")

    count = len(cells) // width + len(others)
    parts = [(cells, np.delete(np.arange(count, dtype=np.int32), [row.number - 1 for row in others]), width)]
    for size, group in groups.items():
        cells = _parse("\n".join(row.text for row in group).encode() + b"\n", separator, size)[0]
        parts.append((cells, np.array([row.number - 1 for row in group]), size))

    fields, start = np.empty((5, count), np.int32), 0
    multiline = quoted and text.count(b"\n") > count
    trimmed = [pc.utf8_trim_whitespace(cells) for cells, _, _ in parts]
    for (cells, numbers, size), bare in zip(parts, trimmed, strict=True):
        filled = flags(pc.not_equal(bare, "")).reshape(size, -1) * np.arange(1, size + 1, dtype=np.int32)[:, None]
        breaks = pc.count_substring(cells, "\n").to_numpy().reshape(size, -1).sum(axis=0) if multiline else 0
        starts = np.arange(start, start + len(numbers), dtype=np.int32)
        for field, values in zip(fields, (starts, len(numbers), size, filled.max(axis=0), breaks + 1), strict=True):
            field[numbers if others else slice(None)] = values
        start += len(cells)
    spans = fields[4]
    lines = np.cumsum(spans, dtype=np.int32) - spans + 1
    rows = Rows(pa.concat_arrays(trimmed) if others else trimmed[0], *fields[:4], lines, separator)  # type: ignore[call-arg]
    return _check_quotes(rows, text.split(b"\n"), spans, width, path) if multiline else rows


def _check_quotes(rows: Rows, lines: list[bytes], spans: np.ndarray, width: int, path: Path) -> Rows:
    """A stray quote swallows the rows after it, up to the next quote, and Arrow takes them for one cell."""
    separator, long = rows.separator.encode(), np.flatnonzero(spans > 1)
    cell = rb'(?:"(?:[^"]++|"")*+" *|(?!")[^%b\n]*+)' % separator
    well_formed = re.compile(rb"%b(?:[%b]%b)*" % (cell, separator, cell))
    records = {
        line: lines[line - 1 : line - 1 + span] for line, span in zip(rows.lines[long], spans[long], strict=True)
    }
    stray = [line for line, parts in records.items() if not well_formed.fullmatch(b"\n".join(parts))]
    row_like = [
        line for line, parts in records.items() if {p.count(separator) + 1 for p in parts if p} == {width} != {1}
    ]
    if separator == b"\t" or (len(row_like) == len(long) and width > 2 and spans.max() > 2):
        stray += row_like
    if stray:
        raise InputError(
            f"{path}, line {min(stray)}: a quote opens and is not closed on its line. Close it, and double any quote "
            "in a cell."
        )
    if row_like:
        return rows.noting(f"{path}, line {row_like[0]}: a quoted cell runs on over lines that look like rows.")
    return rows


def _without_comments(rows: Rows, text: bytes, path: Path) -> Rows:
    """Ids are any text, so between commas or tabs a full row such as `#rust,#python` is no comment."""
    first = rows.columns(1)[0]
    hashed = flags(pc.starts_with(first, "#"))
    marked = hashed | flags(pc.starts_with(first, "%"))
    full = rows.widths == np.bincount(rows.widths if marked.all() else rows.widths[~marked]).argmax()
    comment = marked & ~full
    if rows.separator != " ":
        comment[hashed] |= matches(first.filter(hashed), "^#+( |$)")
        if len(doubtful := rows.lines[comment & full & np.maximum.accumulate(~marked)]):
            rows = rows.noting(f"Skipped as comments in {path}: {len(doubtful):,} lines, from line {doubtful[0]}.")
    else:
        comment |= hashed | (np.minimum.accumulate(marked) & bool(re.match(rb"%[%\s]", text)))
        pairs = rows.select(~marked & (rows.widths > 1)) if (hashed & full).any() else rows.select(slice(0))
        if pc.starts_with(pairs.columns(2)[1], "#").true_count:
            raise InputError(
                f"{path}, line {rows.lines[hashed & full][0]}: some ids start with #, which also starts a comment "
                "in a space-separated list. Separate the columns with commas or tabs."
            )
    if text.startswith(b"%%MatrixMarket"):  # its first row is the matrix's size
        comment[(~marked).argmax()] = True
    rows = rows.select(~comment)

    above = [*itertools.islice(io.BytesIO(text), rows.lines[0] - 1 if len(rows.lines) else 0)]
    if heading := above and re.match(rb" *[#%]+ *([^#%\n].*)", above[-1]):
        cells = _parse(_tidy(heading[1], rows.separator), rows.separator, rows.widths[0])[0]
        return rows._replace(heading=tuple(pc.utf8_trim_whitespace(cells).to_pylist()))
    return rows
