"""What a check found."""

import dataclasses
from typing import Literal

Outcome = Literal["passed", "wrong", "slower", "failed", "crashed", "hung", "unavailable"]

TOLERANCE = 1e-3  # see `measuring.difference`
SLOWDOWN = 1.1  # the kernels lose if they take longer than this, relative to the portable path


@dataclasses.dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    reason: str | None = None  # a clause that follows "because". None if it passed
    differences: dict[str, float | None] = dataclasses.field(default_factory=dict)  # by case. None if not finite
    seconds: dict[str, float] = dataclasses.field(default_factory=dict)  # for a step, by implementation, if timed
    timed_edges: int = 0
    log: str = ""  # the end of what the child printed, if it did not finish


def agrees(difference: float | None) -> bool:
    return difference is not None and difference <= TOLERANCE


def loses(seconds: dict[str, float]) -> bool:
    """Returns whether the kernels were too slow against the portable path."""
    return seconds["fused"] > SLOWDOWN * seconds["portable"]
