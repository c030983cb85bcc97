"""What the processes of a distributed run tell each other, outside the training step."""

import io
import json
import zlib
from typing import Any

import numpy as np

from gat.errors import InputError


def largest(number: int) -> int:
    """Returns the largest number of all the processes, each of which must call this."""
    import jax
    from jax.experimental import multihost_utils

    return number if jax.process_count() == 1 else int(multihost_utils.process_allgather(np.int32(number)).max())


def from_first(record: Any, arrays: list[np.ndarray]) -> tuple[Any, list[np.ndarray]]:
    """Returns the first process's JSON and arrays in all of them, so that they need share no disk."""
    import jax
    from jax.experimental import multihost_utils

    if jax.process_count() == 1:
        return record, arrays
    np.savez(stream := io.BytesIO(), json.dumps(record).encode(), *arrays)
    data = np.frombuffer(stream.getvalue(), np.uint8)
    size = largest(len(data) if jax.process_index() == 0 else 0)
    data = multihost_utils.broadcast_one_to_all(np.resize(data, size)).astype(np.uint8)
    with np.load(io.BytesIO(data.tobytes()), allow_pickle=False) as saved:
        text, *arrays = saved.values()
    return json.loads(text.item()), arrays


def check_same_data(arrays: list[np.ndarray]) -> None:
    checksums = [zlib.crc32(np.ascontiguousarray(array).tobytes()) for array in arrays]
    if largest(from_first(checksums, [])[0] != checksums):
        raise InputError("The processes have loaded different data. Give each the same files.")
