"""The scores that a `gat train` folder stores."""

from gat.tasks.scores import ACCURACY, MAE, MICRO_F1
from gat.training import report

Scores = dict[str, float]  # by name


def listing(scores: Scores) -> str:
    return report.listing({each: scores[each.name] for each in (MICRO_F1, ACCURACY, MAE) if each.name in scores})
