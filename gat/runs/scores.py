"""The scores that commands report: their names, how they are computed, and their mean and deviation over seeds.

Outside a compiled step, scikit-learn computes them. It is imported on use, since importing it is slow.
"""

import dataclasses
import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import numpy as np


@dataclasses.dataclass(frozen=True)
class Score:
    name: str  # its key in the JSON, and the name of the Keras metric that measures it
    title: str
    better: Literal["higher", "lower"]
    percent: bool = False  # it is printed as a percentage, though the JSON holds the fraction
    has_units: bool = False  # its values may be tiny, so they are printed to three significant digits

    @property
    def on_validation(self) -> str:
        """Its name in Keras's logs."""
        return f"val_{self.name}"

    @property
    def sign(self) -> int:
        """The factor that makes a higher value the better one."""
        return 1 if self.better == "higher" else -1

    @property
    def heading(self) -> str:
        return f"{self.title} (%)" if self.percent else self.title

    def text(self, value: float) -> str:
        if self.percent:
            return f"{100 * value:.2f}"
        return f"{value:.3g}" if self.has_units and value < 0.1 else f"{value:.3f}"


LOSS = Score("loss", "loss", better="lower")
ACCURACY = Score("accuracy", "accuracy", better="higher", percent=True)
MACRO_F1 = Score("macro_f1", "macro-F1", better="higher", percent=True)
MICRO_F1 = Score("micro_f1", "micro-F1", better="higher", percent=True)
ROC_AUC = Score("roc_auc", "ROC-AUC", better="higher")
AVERAGE_PRECISION = Score("average_precision", "average precision", better="higher")
MCC = Score("mcc", "Matthews correlation", better="higher")
MRR = Score("mrr", "MRR", better="higher", percent=True)
HITS_AT_10 = Score("hits_at_10", "hits at 10", better="higher", percent=True)
REPEATED_MRR = Score("repeated_mrr", "repeats: MRR", better="higher", percent=True)
REPEATED_HITS_AT_10 = Score("repeated_hits_at_10", "repeats: hits at 10", better="higher", percent=True)
NEW_MRR = Score("new_mrr", "new pairs: MRR", better="higher", percent=True)
NEW_HITS_AT_10 = Score("new_hits_at_10", "new pairs: hits at 10", better="higher", percent=True)
RECALL_AT_10 = Score("recall_at_10", "recall at 10", better="higher", percent=True)
NDCG_AT_10 = Score("ndcg_at_10", "NDCG at 10", better="higher", percent=True)
KENDALL_TAU = Score("kendall_tau", "Kendall τ", better="higher")
MAE = Score("mae", "MAE", better="lower", has_units=True)
RMSE = Score("rmse", "RMSE", better="lower", has_units=True)
R2 = Score("r2", "R²", better="higher")
MASE = Score("mase", "MASE", better="lower")
CROSS_ENTROPY = Score("cross_entropy", "cross-entropy", better="lower")

_BY_NAME = {each.name: each for each in [*globals().values()] if isinstance(each, Score)}

Scores = dict[Score, float]
Summary = dict[str, Any]  # "mean" and "std", each with a value for every score


def roc_auc(is_positive: np.ndarray, predicted: np.ndarray) -> float:
    """Returns the chance that a positive row scores above a negative one, with a tie as half. Both must occur."""
    from sklearn.metrics import roc_auc_score

    return float(roc_auc_score(is_positive, predicted))


def average_precision(is_positive: np.ndarray, predicted: np.ndarray) -> float:
    """Returns the mean of the precision at each positive row, where tied rows are taken together."""
    from sklearn.metrics import average_precision_score

    return float(average_precision_score(is_positive, predicted))


def f1(true: np.ndarray, predicted: np.ndarray, average: Literal["binary", "macro"]) -> float:
    """Returns the F1 of class 1 ("binary"), or its mean over the classes that occur on either side ("macro")."""
    from sklearn.metrics import f1_score

    return float(f1_score(true, predicted, average=average, zero_division=0))


def matthews(true: np.ndarray, predicted: np.ndarray) -> float:
    """Returns the Matthews correlation of any number of classes. It is 0 where either side has only one."""
    from sklearn.metrics import matthews_corrcoef

    if np.ptp(true) == 0:  # scikit-learn may warn here
        return 0.0
    return float(matthews_corrcoef(true, predicted))


def r2(true: np.ndarray, predicted: np.ndarray) -> float:
    """Returns the share of the true values' variance that the predictions explain."""
    from sklearn.metrics import r2_score

    return float(r2_score(true, predicted))


def by_name(scores: Scores) -> dict[str, float]:
    return {score.name: value for score, value in scores.items()}


def from_names(scores: Mapping[str, float]) -> Scores:
    """The inverse of `by_name`."""
    return {_BY_NAME[name]: value for name, value in scores.items()}


def summarise(runs: Sequence[Mapping[Any, float]]) -> Summary:
    """Returns the mean and the sample deviation of each of the fullest run's scores, over the runs that have it."""
    columns = {score: [run[score] for run in runs if score in run] for score in max(runs, key=len)}
    return {
        "mean": {score: statistics.fmean(values) for score, values in columns.items()},
        "std": {score: statistics.stdev(values) if len(values) > 1 else 0.0 for score, values in columns.items()},
    }


def mean_and_deviation(summary: Summary, score: Any, text: Callable[[float], str], runs: int) -> str:
    """Returns a text such as `83.00 ± 0.70`. One run has no deviation."""
    mean, deviation = text(summary["mean"][score]), text(summary["std"][score])
    return f"{mean} ± {deviation}" if runs > 1 else mean
