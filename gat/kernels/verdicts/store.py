"""Verdicts on disk, one file for each setup. Where the cache cannot be written, each process checks for itself."""

import contextlib
import dataclasses
import hashlib
import json
from pathlib import Path

from gat.kernels import cache
from gat.kernels.verdicts import supervisor
from gat.kernels.verdicts.verdict import Verdict
from gat.system.files import write_json

FORMAT = 1
MOST_STAGES = 10


def path_of(setup: dict[str, str]) -> Path:
    name = hashlib.sha256(json.dumps(setup, sort_keys=True).encode()).hexdigest()[:16]
    return cache.folder() / "verdicts" / f"{name}.json"


def recall(setup: dict[str, str]) -> Verdict | None:
    """Returns the stored verdict, or None if its file is missing, damaged or in another format."""
    with contextlib.suppress(OSError, ValueError, TypeError, KeyError):
        record = json.loads(path_of(setup).read_bytes())
        verdict = Verdict(**record["verdict"])
        consistent = (verdict.outcome == "passed") == (not verdict.reason)
        if record["format"] == FORMAT and record["setup"] == setup and consistent:
            return verdict
    return None


def keep(setup: dict[str, str], verdict: Verdict) -> None:
    if verdict.outcome != "unavailable":  # a full or busy GPU says nothing about the kernels
        with contextlib.suppress(OSError):
            write_json(path_of(setup), {"format": FORMAT, "setup": setup, "verdict": dataclasses.asdict(verdict)})


def locked(setup: dict[str, str]) -> contextlib.AbstractContextManager[None]:
    """Waits for a running check, which would spoil this one's timings, but no longer than a check can take."""
    return cache.locked(path_of(setup), MOST_STAGES * supervisor.STAGE_LIMIT)
