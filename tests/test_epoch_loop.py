"""The scripts' own loop over epochs, against Keras's `fit`."""

import keras
import numpy as np
import pytest

from gat import Graph
from gat.batching import GraphBatches, WholeGraph
from gat.models import GraphAttentionNetworkDiffusion, GraphAttentionNetworkTransductive
from gat.models.baselines import Penalised
from gat.training import loop
from gat.training.checkpoint import state_of
from tests.helpers import assert_close, host, normal, random_edges


@pytest.mark.parametrize(
    ("kind", "last"), [(GraphAttentionNetworkTransductive, 2), (GraphAttentionNetworkDiffusion, 9), (Penalised, 3)]
)
def test_the_logs_and_the_state_are_those_of_fit_whether_it_is_stopped_or_runs_out(kind, last):
    inputs, labels = (normal(20, 4), Graph.from_edges(random_edges(20, 60), 20)), np.arange(20) % 3
    train, validation = (WholeGraph(inputs, labels, np.arange(20) % 2 == odd) for odd in range(2))
    if kind is Penalised:
        graphs = [(normal(6, 4, seed=seed), random_edges(6, 9, seed=seed)) for seed in range(7)]
        train, validation = (GraphBatches(graphs, labels[:7], 3, each, level="graph") for each in (True, False))

    def outcome(fit):
        keras.utils.set_random_seed(0)
        model, history = kind(3), keras.callbacks.History()
        model.build(((None, 4), (None, 2)))
        model.compile(
            "sgd" if kind is Penalised else "adam",
            keras.losses.SparseCategoricalCrossentropy(from_logits=True),
            metrics=["accuracy"],
        )
        stop = keras.callbacks.LambdaCallback(
            on_epoch_end=lambda epoch, _: setattr(model, "stop_training", epoch == last)
        )
        fit(model, [history, stop])
        return history, [host(variable) for variable in state_of(model)]

    ours, state = outcome(lambda model, listeners: loop.fit(model, train, validation, range(1, 5), listeners))
    span = {"initial_epoch": 1, "epochs": 5, "verbose": 0}
    theirs, expected = outcome(lambda model, each: model.fit(train, validation_data=validation, callbacks=each, **span))
    assert ours.epoch == theirs.epoch == list(range(1, min(last, 4) + 1))
    assert list(ours.history) == list(theirs.history)
    assert_close(list(ours.history.values()), list(theirs.history.values()))
    for actual, wanted in zip(state, expected, strict=True):
        assert_close(actual, wanted)
