"""The check's own process. It records each stage before it begins, to show where a crash or a hang was."""

import faulthandler
import functools
import re
import sys
from pathlib import Path
from typing import Any

import keras

from gat.errors import InputError
from gat.kernels import bridges
from gat.kernels.verdicts.verdict import agrees
from gat.layers import MultiHeadGraphAttention
from gat.selfcheck import cases, measuring
from gat.system.files import write_json


def main(kind: str, path: str, stage_limit: str) -> None:
    faulthandler.enable()
    keras.config.disable_traceback_filtering()  # which would bury an error's message in its own
    found: dict[str, Any] = {}

    def record(**news: Any) -> None:
        found.update(news)
        write_json(Path(path), found)
        # This shows where a stage hangs, and ends the process even if its parent has gone.
        faulthandler.dump_traceback_later(float(stage_limit), exit=True)

    record()
    sys.excepthook = functools.partial(_record_error, record)
    if (actual := bridges.active().device()) != kind:
        raise InputError(f"a second process gets the {actual} device, not {kind}")
    MultiHeadGraphAttention(1, implementation="fused", dtype="float32").choose_implementation()
    keras.ops.convert_to_numpy(keras.ops.ones(1))  # a GPU that admits only one process refuses here

    differences = {}
    for name, make_case in cases.COMPARED.items():
        record(stage=f"comparing {name}")
        differences[name] = measuring.compare(make_case())
        record(differences=differences)
    if all(map(agrees, differences.values())):
        record(stage="timing both paths")
        edges = cases.edges_to_time(kind)
        record(seconds=measuring.time_steps(cases.timed(edges)) if edges else {}, timed_edges=edges or 0)


def _record_error(record: Any, kind: type[BaseException], error: BaseException, traceback: Any) -> None:
    record(error=summary(error))
    sys.__excepthook__(kind, error, traceback)


def summary(error: BaseException) -> str:
    """Returns the error as one line. Where a backend quotes a callback's traceback, its last error is the cause."""
    quoted = re.findall(r"^[\w.]+(?:Error|Exception): .+", str(error), re.MULTILINE)
    first_line = str(error).strip().partition("\n")[0]
    own = first_line if isinstance(error, InputError) else f"{type(error).__name__}: {first_line}"
    return (quoted[-1] if quoted else own).rstrip(".: ")


if __name__ == "__main__":
    main(*sys.argv[1:])
