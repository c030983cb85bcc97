"""Small tools for Arrow's arrays of text, and for showing users' text in a message."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

TEXT = pa.large_string()


def flags(booleans: pa.Array) -> np.ndarray:
    return np.array(booleans.to_numpy(zero_copy_only=False))


def matches(texts: pa.Array, pattern: str) -> np.ndarray:
    return flags(pc.match_substring_regex(texts, pattern))


def is_bare(texts: pa.ChunkedArray) -> bool:
    """Returns True only if every cell is ASCII without white space. One pass over the bytes spares several slower."""
    buffers = (chunk.buffers()[2] for chunk in texts.chunks)
    return all(np.frombuffer(buffer, np.int8).min() > ord(" ") for buffer in buffers if buffer)  # other bytes are < 0


def quoted(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(texts: Sequence[str], most: int = 8) -> str:
    return ", ".join(map(quoted, texts[:most])) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")
