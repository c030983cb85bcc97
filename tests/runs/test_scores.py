"""Scores against values worked out by hand, with ties and with one class."""

import numpy as np
import pytest

from gat.recipes.step_metrics import Matthews
from gat.runs import scores
from tests.helpers import normal, python

pytestmark = [pytest.mark.floors, pytest.mark.filterwarnings("error::UserWarning")]


def test_tied_rows_count_as_half_in_roc_auc_and_together_in_average_precision():
    is_positive, predicted = np.array([True, True, False, False]), np.array([3, 2, 2, 1])
    assert scores.roc_auc(is_positive, predicted) == 3.5 / 4
    assert scores.average_precision(is_positive, predicted) == pytest.approx((1 + 2 / 3) / 2)
    assert scores.roc_auc(is_positive, np.zeros(4)) == 0.5


def test_macro_f1_counts_the_classes_that_occur_on_either_side():
    assert scores.f1(np.array([0, 0, 5]), np.array([0, 7, 5]), "macro") == pytest.approx((2 / 3 + 1 + 0) / 3)
    assert scores.f1(np.arange(40), np.arange(40), "macro") == 1


def test_one_class_gives_a_number_and_no_warning():
    zeros = np.zeros(3, int)
    assert (scores.f1(zeros, zeros, "binary"), scores.f1(zeros, zeros, "macro")) == (0, 1)
    assert scores.matthews(zeros, zeros) == scores.matthews(np.arange(3), zeros) == 0


@pytest.mark.backend
def test_matthews_is_the_same_inside_a_step():
    labels, logits = normal(30, 3).argmax(axis=1), normal(30, 3) + normal(30, 3, seed=1)
    assert float(Matthews(3)(labels, logits)) == pytest.approx(scores.matthews(labels, logits.argmax(axis=1)))


def test_a_command_starts_without_scikit_learn_and_can_import_it_later():
    code = """
import sys, gat.cli, gat.runs.command_line

def stop(*_, **__):
    print("keras" in sys.modules, "sklearn" in sys.modules, gat.runs.scores.r2([0, 2], [0, 1]))
    sys.exit()

gat.runs.command_line.CommandLine.parse = stop
gat.cli.main(["ciga"])
"""
    done = python("-c", code)
    assert done.stdout == "True False 0.5\n", done.stderr
