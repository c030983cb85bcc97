"""N-Triples, as arrays of term numbers."""

import array
import gzip
import re
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gat.errors import InputError

MAX_BYTES, MAX_LINE = 2**33, 2**24  # of the unpacked text, and of a line

_IRI, _BLANK = r"<[^<>]*>", r'_:[^\s<>"]*[^\s<>".]'
_LITERAL = rf'"[^"\\]*(?:\\.[^"\\]*)*"(?:@[A-Za-z]+(?:-[A-Za-z0-9]+)*|\^\^{_IRI})?'
_TRIPLE = re.compile(rf"\s*(?:({_IRI}|{_BLANK})\s*({_IRI})\s*({_IRI}|{_BLANK}|{_LITERAL})\s*\.\s*)?(?:#.*\s*)?")
_ESCAPE = re.compile(r"\\(?:u([0-9A-Fa-f]{4})|U(00(?:0[0-9A-Fa-f]|10)[0-9A-Fa-f]{4})|(.))")
_ESCAPED = dict(zip("tbnrf\"'\\", "\t\b\n\r\f\"'\\", strict=True))


class Triples(NamedTuple):
    """A file's distinct triples. They and the names are sorted, so that the order of its lines changes nothing."""

    rows: np.ndarray  # (T, 3): subject, predicate, object
    nodes: list[str]  # an IRI without its brackets; a literal with its quotes
    predicates: list[str]


def read_triples(path: Path) -> Triples:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES >> 30} GiB, the limit for triples. Keep fewer of them.")
    nodes: dict[str, int] = {}
    predicates: dict[str, int] = {}
    numbers, size = array.array("i"), 0
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as stream:
            for number, line in enumerate(iter(lambda: stream.readline(MAX_LINE), ""), 1):
                size += len(line)
                if size > MAX_BYTES or len(line) == MAX_LINE:
                    raise InputError(
                        f"{path} is past the limit of {MAX_BYTES >> 30} GiB, or {MAX_LINE >> 20} MiB a line."
                    )
                if not (match := _TRIPLE.fullmatch(line)):
                    raise InputError(
                        f"{path}, line {number} is not a triple: {line.strip()[:100]!r}. N-Triples has "
                        '`<subject> <predicate> <object> .` on each line, and any literal "in quotes".'
                    )
                if match[1]:
                    numbers.append(nodes.setdefault(match[1], len(nodes)))
                    numbers.append(predicates.setdefault(match[2], len(predicates)))
                    numbers.append(nodes.setdefault(match[3], len(nodes)))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as that; a gzip file's name must end in .gz.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError(f"{path} is cut short or is not a gzip file. Copy or compress it again.") from None
    if not numbers:
        raise InputError(f"{path} holds no triples.")

    (node_names, node_numbers), (predicate_names, predicate_numbers) = _sorted(nodes), _sorted(predicates)
    subjects, relations, objects = np.frombuffer(numbers, np.int32).reshape(-1, 3).T
    rows = np.stack([node_numbers[subjects], predicate_numbers[relations], node_numbers[objects]], axis=1)
    rows = rows[np.lexsort(rows.T[::-1])]
    return Triples(rows[np.append(True, (rows[1:] != rows[:-1]).any(axis=1))], node_names, predicate_names)


def name_of(term: str) -> str:
    """Returns one name for all spellings of a term."""
    if "\\" in term:
        term = _ESCAPE.sub(lambda m: chr(int(m[1] or m[2], 16)) if not m[3] else _ESCAPED.get(m[3], m[0]), term)
        term = term.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # joins escaped surrogate pairs
    if term.startswith("<") and term.endswith(">"):
        return term[1:-1]
    text, mark, language = term.rpartition('"@')
    return text + mark + language.lower() if mark and not term.endswith(('"', ">")) else term


def _sorted(terms: dict[str, int]) -> tuple[list[str], np.ndarray]:
    """Returns the distinct names in order, and each term's place among them."""
    names = [name_of(term) for term in terms]
    places = {name: place for place, name in enumerate(sorted(set(names)))}
    return list(places), np.array([places[name] for name in names], np.int32)
