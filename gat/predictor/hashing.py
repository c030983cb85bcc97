"""Hashes of ids and of rows of numbers, which are the same in any order and on any machine."""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse


def of_names(names: Sequence[str]) -> np.ndarray:
    return mixed(np.array([zlib.crc32(name.encode()) for name in names], np.uint64))


def of_rows(x: Any) -> np.ndarray:
    entries = scipy.sparse.coo_array(x)
    bits = entries.data.astype(np.float32).view(np.uint32).astype(np.uint64)
    return mixed(sums(mixed(bits << np.uint64(32) | entries.col.astype(np.uint64)), entries.row, x.shape[0]))


def sums(hashes: np.ndarray, owners: np.ndarray, count: int) -> np.ndarray:
    totals = np.zeros(count, np.uint64)
    np.add.at(totals, owners, hashes)
    return totals


def mixed(hashes: np.ndarray) -> np.ndarray:
    """Scrambles each number's bits, so that sums of different numbers differ."""
    for factor in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9):
        hashes = (hashes + np.uint64(1)) * np.uint64(factor)
        hashes ^= hashes >> np.uint64(31)
    return hashes
