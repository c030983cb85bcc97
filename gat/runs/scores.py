"""What a score is, and its mean and deviation over seeds."""

import dataclasses
import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal


@dataclasses.dataclass(frozen=True)
class Score:
    name: str  # in the JSON, and of the Keras metric that measures it
    title: str
    better: Literal["higher", "lower"]
    percent: bool = False  # it is printed so; the JSON holds the fraction
    has_units: bool = False  # so its values may be of any size

    @property
    def on_validation(self) -> str:
        """Its name in Keras's logs."""
        return f"val_{self.name}"

    @property
    def heading(self) -> str:
        return self.title + " (%)" * self.percent

    def text(self, value: float) -> str:
        if self.percent:
            return f"{100 * value:.2f}"
        return f"{value:.3g}" if self.has_units and value < 0.1 else f"{value:.3f}"


LOSS = Score("loss", "loss", better="lower")

Scores = dict[Score, float]
Summary = dict[str, Any]  # "mean" and "std", each with a value for every score


def by_name(scores: Scores) -> dict[str, float]:
    return {score.name: value for score, value in scores.items()}


def summarise(runs: Sequence[Mapping[Any, float]]) -> Summary:
    """The mean and the sample standard deviation of each score of the first run, over the runs that have it."""
    columns = {score: [run[score] for run in runs if score in run] for score in runs[0]}
    return {
        "mean": {score: statistics.fmean(values) for score, values in columns.items()},
        "std": {score: statistics.stdev(values) if values[1:] else 0.0 for score, values in columns.items()},
    }


def mean_and_deviation(summary: Summary, score: Any, text: Callable[[float], str], runs: int) -> str:
    """As in `83.00 ± 0.70`. One run has no deviation."""
    return text(summary["mean"][score]) + f" ± {text(summary['std'][score])}" * (runs > 1)
