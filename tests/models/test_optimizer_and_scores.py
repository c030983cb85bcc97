"""Adan, MASE and micro-F1, against values worked out by hand."""

import itertools

import keras
import numpy as np
import pytest

from gat import losses, metrics
from gat.datasets.networks import Network
from gat.optimizers import Adan
from gat.recipes.centrality_data import Example, degree_baseline
from gat.runs import schedules
from tests.helpers import BACKEND, assert_close, host, normal

pytestmark = pytest.mark.backend


def trajectory(optimizer, gradients, exclude=False):
    theta = keras.Variable([1.0])
    if exclude:
        optimizer.exclude_from_weight_decay([theta])
    steps = []
    for gradient in gradients:
        optimizer.apply([keras.ops.convert_to_tensor([gradient])], [theta])
        steps.append(host(theta)[0])
    return steps


@pytest.mark.skipif(BACKEND != "jax", reason="the other backends take Keras's own")
def test_muon_on_stacks_takes_the_steps_of_keras_muon():
    import jax

    shapes = [(6, 6), (3, 6), (6,), (6, 6), (6, 3), (3, 6), (6, 1)]

    def after_three_steps(optimizer):
        variables = [keras.Variable(normal(*shape, seed=seed)) for seed, shape in enumerate(shapes)]
        optimizer.build(variables)
        state = [[each.value for each in group] for group in (variables, optimizer.variables)]
        apply = jax.jit(optimizer.stateless_apply)
        for step in range(1, 4):
            gradients = [normal(*shape, seed=10 * step + seed) for seed, shape in enumerate(shapes)]
            state = apply(state[1], gradients, state[0])
        return keras.tree.flatten(state)

    ours = schedules.optimizer("muon", 0.1, "constant", 3, weight_decay=0.3)
    theirs = keras.optimizers.Muon(0.1, momentum=0.9, weight_decay=0.3, adam_weight_decay=None)
    assert type(ours) is not type(theirs)
    for actual, expected in zip(after_three_steps(ours), after_three_steps(theirs), strict=True):
        assert_close(actual, expected)


def test_adan_steps():
    assert trajectory(Adan(0.1), [1.0, 0.5, -1.0]) == pytest.approx([0.9, 0.828050, 0.861385], abs=2e-6)


def test_adan_decays_once_after_the_step():
    assert trajectory(Adan(0.1, weight_decay=1), [1.0]) == pytest.approx([0.818182], abs=2e-6)
    assert trajectory(Adan(0.1, weight_decay=1), [1.0], exclude=True) == pytest.approx([0.9], abs=2e-6)


@pytest.mark.parametrize(
    "original",
    [
        Adan(0.1, 0.5, 0.6, 0.7, 1e-3, 0.2, clipnorm=1.0),
        losses.MeanAbsoluteScaledError("sum", "error"),
        metrics.MeanAbsoluteScaledError("error"),
        metrics.MicroF1("f1"),
    ],
    ids=type,
)
def test_serialisation(original):
    copy = keras.saving.deserialize_keras_object(keras.saving.serialize_keras_object(original))
    assert (type(copy), copy.get_config()) == (type(original), original.get_config())


@pytest.mark.parametrize("kind", [losses.MeanAbsoluteScaledError, metrics.MeanAbsoluteScaledError])
class TestScaledError:
    def test_the_order_of_nodes_does_not_matter(self, kind):
        for order in set(itertools.permutations([0.0, 0.0, 1.0, 7.0])):
            assert_close(kind()(np.array(order), np.array(order) + 1), 0.4)

    def test_predicting_the_mean_scores_one_in_each_column(self, kind):
        y = np.array([[1.0, 100], [2, 300], [6, 200]])
        assert_close(kind()(y, np.tile(y.mean(axis=0), (3, 1))), 1)

    def test_constant_targets_do_not_excuse_a_wrong_prediction(self, kind):
        assert host(kind()(np.ones(3), np.zeros(3))) > 1e6
        assert host(kind()(np.ones(3), np.ones(3))) == 0

    def test_a_masked_node_is_not_in_the_scale(self, kind):
        y = np.array([0, 0, 1, 7, np.nan])
        assert_close(kind()(y, np.array([1.0, 1, 2, 8, 0]), sample_weight=np.array([1, 1, 1, 1, 0])), 0.4)

    def test_a_column_does_not_broadcast_against_a_vector(self, kind):
        y = np.array([0.0, 0, 1, 7])
        assert_close(kind()(y, y[:, None] + 1), 0.4)


def test_micro_f1_takes_logits():
    assert_close(metrics.MicroF1()([1, 1, 0], [0.3, 2.0, -1.0]), 1)


def test_micro_f1_pools_counts_over_batches():
    metric = metrics.MicroF1()
    metric.update_state([[1]], [[1.0]])
    metric.update_state([[1] + [0] * 4 + [1] * 4], [[1.0] * 5 + [-1.0] * 4])
    assert_close(metric.result(), 1 / 3)
    metric.reset_state()
    assert_close(metric.result(), 0)


def test_a_graph_with_many_nodes_of_one_degree_does_not_decide_the_baseline():
    def ring(size, value):
        edges = np.column_stack([np.arange(size), np.roll(np.arange(size), 1)])
        return Example(Network(edges, size), None, np.full(size, value), 1.0)

    train = [ring(100, 9.0), *(ring(size, 1.0) for size in range(101, 112))]
    np.testing.assert_array_equal(degree_baseline(train, [ring(100, 0.0)])[0], 1)
