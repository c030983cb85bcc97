"""A text file as cells. Arrow's CSV reader splits them; this file chooses its options."""

import collections
import gzip
import itertools
import re
import unicodedata
import zlib
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gat.errors import InputError
from gat.tables.sources import is_gzip
from gat.tables.texts import TEXT

MAX_BYTES, MAX_COLUMNS, MAX_OTHER_ROWS, MAX_EMPTY_CELLS = 2**31, 200_000, 10**6, 10**8
BLOCK_BYTES = 2**22
SEPARATORS = "\t;,|"  # in order of preference; the last resort is any run of white space
SAMPLE_LINES, SAMPLE_BYTES = 200, 2**18
OTHER_ENCODING = "Save it as 'CSV UTF-8', or name its --encoding, such as cp1252 or utf-16."


def read_text(path: Path, encoding: str = "utf-8") -> bytes:
    """Returns a file's text as `decoded` gives it."""
    return decoded(read_bytes(path, MAX_BYTES), encoding, path)


def read_bytes(path: Path, limit: int) -> bytes:
    """Returns a file's bytes, unpacked if it is gzipped."""
    blocks: list[bytes] = []
    size, block_size = 0, max(path.stat().st_size, BLOCK_BYTES)  # Python reserves as much as it is asked to read
    try:
        with gzip.open(path) if is_gzip(path) else path.open("rb") as stream:
            while block := stream.read(min(BLOCK_BYTES if blocks else block_size, limit + 1)):
                blocks.append(block)
                size += len(block)
                if size > limit:
                    verb = "unpacks to" if is_gzip(path) else "is"
                    raise InputError(f"{path} {verb} over {limit >> 20:,} MiB, the limit. Keep fewer rows or columns.")
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError(f"{path} is cut short or is not a gzip file. Copy or compress it again.") from None
    return b"".join(blocks)


def decoded(text: bytes, encoding: str, path: Path) -> bytes:
    """Returns UTF-8 with composed accents, plain line ends and no byte-order marks."""
    try:
        if encoding != "utf-8" or not text.isascii():
            text = unicodedata.normalize("NFC", text.decode(encoding)).replace("\ufeff", "").encode()
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding.upper()} text. {OTHER_ENCODING} The name of a gzip, Parquet or Excel file must "
            "end in .gz, .parquet or .xlsx."
        ) from None
    except LookupError:
        raise InputError(f"There is no --encoding {encoding!r}. Name one such as cp1252, latin-1 or utf-16.") from None
    if b"\0" in text:
        raise InputError(f"{path} holds NUL bytes, so it is not {encoding.upper()} text. {OTHER_ENCODING}")
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def split(text: bytes, separator: str, width: int) -> tuple[pa.Table, list[Any]]:
    """The rows of this width, and Arrow's record of each other row: its `number`, `text` and `actual_columns`."""
    names, others = [str(position) for position in range(width)], []

    def set_aside(row: Any) -> str:
        others.append(row)
        return "skip" if len(others) <= MAX_OTHER_ROWS else "error"

    table = pyarrow.csv.read_csv(
        pa.BufferReader(text or b"\n"),
        # Arrow numbers the rows only on one thread. One block lets a row be of any length.
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=min(len(text) + 1, 2**30)),
        pyarrow.csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
        ),
        pyarrow.csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, TEXT)),
    )
    return table, others


def unpadded(text: bytes, separator: str) -> bytes:
    """Without what Arrow has no option to skip: padding, and comments in which a quote would open a cell."""
    quoted = '("(?:[^"]|"")*")'
    if comments := re.match(rb"(?:\s*+#+ .*)++", text):
        text = b"\n" * comments[0].count(b"\n") + text[comments.end() :]
    if separator == " ":
        text = text.replace(b"\t", b" ")
        pattern = f"(?:^ *|( ) *){quoted}|^ *[#%]+(?: .*)?$| +#(?: .*)?$|^ +| +$|( ) +"
    elif b'"' in text and b" " in text and b' "' in text:
        pattern = f"(^|[{separator}]) *{quoted}()"
    else:
        return text
    return pc.replace_substring_regex(pa.scalar(text, pa.large_binary()), f"(?m){pattern}", r"\1\2\3").as_py()


def layout(text: bytes, path: Path) -> tuple[str, int]:
    """The separator under which most of the first lines have one width, of two cells or more, and that width."""
    sample = _sample(text, rb"#|%[%\s]") or _sample(text, rb"[#%]+\s")  # every id may start with #
    shares, widths = {}, {}
    for separator in SEPARATORS + " ":
        single, others = split(unpadded(b"\n".join(sample), separator), separator, 1)
        counts = collections.Counter(row.actual_columns for row in others)
        count, widths[separator] = max(((count, width) for width, count in counts.items()), default=(0, 1))
        shares[separator] = count / (len(single) + len(others))

    best = max(SEPARATORS, key=shares.__getitem__)
    if _is_list([line.decode() for line in sample], best, shares[best], shares[" "], path):
        best = " "
    elif shares[best] < 0.3:
        return ",", 1
    if widths[best] > MAX_COLUMNS:
        raise InputError(f"{path} has over {MAX_COLUMNS:,} columns, the limit. Keep fewer.")
    if widths[best] > 10 and widths[best] * text.count(b"\n") > len(text) + MAX_EMPTY_CELLS:
        raise InputError(f"The empty lines of {path} stand for over {MAX_EMPTY_CELLS:,} cells, the limit. Delete them.")
    return best, widths[best]


def _sample(text: bytes, comment: bytes) -> list[bytes]:
    lines = (match[0].strip(b" ") for match in re.finditer(rb".+", text))
    lines = (line for line in lines if line.strip() and not re.match(comment, line))
    sample = list(itertools.islice(lines, SAMPLE_LINES))
    return sample[: max(20, SAMPLE_BYTES // max(map(len, sample), default=1))]


def _is_list(sample: list[str], separator: str, share: float, spaced_share: float, path: Path) -> bool:
    """Whether white space parts the cells better than the best separator does."""
    if share and all(re.match(rf"[^{separator} ]+ *[{separator}] ", line) for line in sample):  # as in `a, b`
        return False
    if spaced_share == 1 > share:
        return True
    if {".csv", ".tsv"} & {suffix.lower() for suffix in path.suffixes}:
        return False
    # The separator may occur only within cells, as in `1 2 0,5` or `a|1 b|2`.
    word = r"\d+" if separator == "\t" else r"\w+(?:\|\w+)+" if separator == "|" else f'[^\\s"{separator}]+'
    within = spaced_share == 1 and all(re.match(rf"{word} +{word}(\s|$)", line) for line in sample)
    return within or share < min(spaced_share, 0.5)
