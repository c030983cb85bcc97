"""Attributing one prediction of the served model to columns and to nodes."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import scipy.special

from gat.predictor import objective
from gat.predictor.inputs.base import Inputs, Shares, by_source
from gat.predictor.rivals.rival import Rival
from gat.predictor.serving.served import NETWORK, Served
from gat.tables.encoder import as_dense

MAX_PLAYERS = 512  # beyond so many columns that are not blank, several are filled in at once
MAX_SLOPE = 0.25  # of a probability against its logit


def shares(served: Served, inputs: Inputs, row: Any, number: int) -> Shares:
    """Returns what each column and node adds to one target's amount, or to the probability of its predicted class.

    The comparison is with blank inputs, which each member has its own of. A blend is a weighted sum, and so are its
    members' shares.
    """
    rows, target = np.array([row]), served.targets[number]
    chosen = int(served.predict(inputs, rows).values[0, number]) if target.classes else 0
    slots, parts, factors = objective.slots(served.targets)[number], [], []
    for name, weight in served.members.items():
        if name != NETWORK:
            parts.append(_of_rival(served.rivals[name], inputs, row, slots[chosen]))
            factors.append(weight)
            continue
        for network in served.networks:
            if target.classes:
                part, factor = _of_class(network, inputs, row, slots, chosen)
            else:
                part, factor = inputs.traced(network, row, np.eye(network.output_dim)[slots[0]])[0], target.scale
            parts.append(part)
            factors.append(factor * weight / len(served.networks))
    return Shares.summed(parts, factors)


def _of_class(network: keras.Model, inputs: Inputs, row: Any, slots: np.ndarray, chosen: int) -> tuple[Shares, float]:
    """Returns the shares in a class's margin over the others, and the factor that turns them into probability."""
    logits, others = inputs.outputs(network, np.array([row]))[0].astype(np.float64), np.delete(slots, chosen)
    weights = np.zeros(len(logits))
    weights[slots[chosen]], weights[others] = 1, -scipy.special.softmax(logits[others])
    part, blank = inputs.traced(network, row, weights)
    change, odds = logits @ weights - blank, logits[slots[chosen]] - scipy.special.logsumexp(logits[others])
    if abs(change) < 1e-4:
        return part, float(scipy.special.expit(odds) * scipy.special.expit(-odds))
    return part, float(min((scipy.special.expit(odds) - scipy.special.expit(odds - change)) / change, MAX_SLOPE))


def _of_rival(rival: Rival, inputs: Inputs, row: Any, output: int) -> Shares:
    values = as_dense(inputs.table(rival.view, np.array([row])))[0]
    contributions = shapley_values(lambda x: rival(x)[:, output], values, rival.blanks)
    return Shares(by_source(inputs.sources(rival.view), contributions), inputs.spread(rival.view, row, contributions))


def shapley_values(function: Callable[[np.ndarray], np.ndarray], values: np.ndarray, blanks: np.ndarray) -> np.ndarray:
    """Returns each column's mean effect on a function, as the columns go from a blank row to `values` one by one.

    Each of the `blanks` is filled in a random order, and in its reverse. The effects sum to the function's value less
    its mean on the blanks. The columns that move furthest each have their turn, and the rest share one.
    """
    sizes, random = np.abs(values - blanks).mean(axis=0), np.random.default_rng(0)
    filled = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    players, count = np.minimum(np.arange(len(filled)), MAX_PLAYERS - 1), min(len(filled), MAX_PLAYERS)
    effects, contributions = np.zeros(count), np.zeros(len(values))
    for blank in blanks:
        order = random.permutation(count)
        for turns in (order, count - 1 - order):
            table = np.tile(blank, (count + 1, 1))
            table[:, filled] = np.where(np.arange(count + 1)[:, None] > turns[players], values[filled], blank[filled])
            effects += np.diff(function(table))[turns] / (2 * len(blanks))
    contributions[filled] = effects[players] * sizes[filled] / np.bincount(players, sizes[filled])[players]
    return contributions
