"""Attention diffusion and its consistency loss, against dense matrices."""

import numpy as np
import pytest
import scipy.sparse
from keras import ops, optimizers, tree
from scipy.special import softmax

from gat import Graph, GraphData
from gat.batching import SampledBatches
from gat.errors import InputError
from gat.models import GraphAttentionNetworkDiffusion
from gat.ops.sums import weighted_sum
from tests.helpers import (
    assert_close,
    graph_data,
    host,
    normal,
    padded_batches,
    random_edges,
    unindexed,
    value_and_gradients,
)

pytestmark = pytest.mark.backend

NODES = 9
X, EDGES = normal(NODES, 4), random_edges(NODES, 30)
PLAIN = {"input_dropout": 0, "node_dropout": 0, "hidden_dropout": 0, "weight_decay": 0, "attention_decay": 0}


def built(**options):
    model = GraphAttentionNetworkDiffusion(3, **{"units": 5, "num_heads": 2, "hops": 3, "hop_decay": 0.8} | options)
    model.build(((None, 4), (None, 2)))
    for seed, variable in enumerate(model.trainable_variables):
        variable.assign(normal(*variable.shape, seed=seed))
    return model


def adjacency(weights):
    return scipy.sparse.coo_array((weights, (EDGES[:, 1], EDGES[:, 0])), (NODES, NODES)).toarray()


@pytest.mark.parametrize("fused", [True, False])
@pytest.mark.parametrize("graph", [EDGES.astype("int64"), Graph.from_edges(EDGES, NODES)], ids=["edges", "graph"])
def test_a_weighted_sum_and_its_gradients(fused, graph):
    values, weights, upstream = normal(NODES, 1, 5), normal(len(EDGES)), normal(NODES, 1, 5, seed=1)

    def function(tensors):
        out = weighted_sum(tensors["values"], tensors["weights"], tensor_graph, fused)
        return ops.sum(ops.multiply(out, upstream)), [out]

    is_indexed = isinstance(graph, Graph)
    tensor_graph = tree.map_structure(ops.convert_to_tensor, graph) if is_indexed else unindexed(graph, NODES)
    (out,), gradients = value_and_gradients(function, {"values": values, "weights": weights})
    assert_close(out[:, 0], adjacency(weights) @ values[:, 0])
    assert_close(gradients["values"][:, 0], adjacency(weights).T @ upstream[:, 0])
    assert_close(gradients["weights"], (values[EDGES[:, 0]] * upstream[EDGES[:, 1]]).sum(axis=(1, 2)))


@pytest.mark.parametrize("x", [X, scipy.sparse.csr_array(X)], ids=["dense", "sparse"])
@pytest.mark.parametrize("center", [False, True])
def test_the_logits_are_a_mean_of_powers_of_the_attention(implementation, x, center):
    model = built(implementation=implementation, degree_power=0.5, center=center)
    z = (X - X.mean(axis=0) if center else X) @ host(model.kernel)
    attention = adjacency(host(model.scorer((z, EDGES), return_attention_scores=True)[1]).mean(axis=1))
    degrees = np.maximum(np.bincount(EDGES[:, 1], minlength=NODES), 1)
    attention *= np.sqrt(degrees[:, None] / degrees)
    spread = sum(0.8**hop * np.linalg.matrix_power(attention, hop) for hop in range(4)) / (1 + 0.8 + 0.64 + 0.512)
    hidden = np.maximum(spread @ z + host(model.bias), 0)
    for graph in (EDGES, Graph.from_edges(EDGES, NODES)):
        assert_close(model((x, graph)), hidden @ host(model.readout.kernel) + host(model.readout.bias))


def test_each_graph_of_a_padded_batch_is_centred_by_itself():
    model = built(center=True)
    graphs = [GraphData(Graph.from_edges(EDGES, NODES), X + 3 * shift) for shift in range(2)]
    graphs.append(GraphData(Graph.from_edges([[0, 1], [1, 2]], 3), X[:3]))
    together = model.predict(graphs, batch_size=2, verbose=0)
    assert_close(together[1], together[0], 1e-4)
    assert_close(together[2], model(graphs[2]))


def test_a_centred_model_refuses_samples():
    model = built(center=True)
    model.compile("adam", "sparse_categorical_crossentropy")
    data = GraphData(Graph.from_edges(EDGES, NODES), X, np.arange(NODES) % 3)
    with pytest.raises(InputError, match="sample"):
        model.fit(SampledBatches(data, fanout=[2, 2, 2], batch_size=3), verbose=0)


def test_consistency_warms_up_acts_only_in_training_and_ignores_padding():
    model = built(**PLAIN, consistency=3.0, temperature=0.5, balance=0.7, warm_up_steps=2)
    predicted = softmax(host(model((X, EDGES))), axis=1)
    assert sum(map(float, map(host, model.losses))) == 0

    targets = (predicted / predicted.mean(axis=0) ** 0.7) ** 2
    distance = np.square(predicted - targets / targets.sum(axis=1, keepdims=True)).sum(axis=1).mean()
    padded = padded_batches([graph_data(X, EDGES), graph_data(normal(20, 4), random_edges(20, 50))])[0][0]
    for inputs, strength in (((X, EDGES), 1.5), ((X, EDGES), 3.0), (padded, 3.0)):
        model(inputs, training=True)
        assert sum(map(float, map(host, model.losses))) == pytest.approx(strength * distance, rel=1e-3)


def test_unlabelled_nodes_move_the_weights_only_through_consistency():
    moved = []
    for consistency in (0.0, 1.0):
        model = built(**PLAIN, consistency=consistency, warm_up_steps=1)
        before = [host(variable) for variable in (model.kernel, model.scorer.kernel)]
        model.compile("sgd", "mse")
        model.fit((X, EDGES), np.zeros((NODES, 3)), sample_weight=np.zeros(NODES), verbose=0)
        moved.append(
            [
                bool((host(new) != old).any())
                for new, old in zip((model.kernel, model.scorer.kernel), before, strict=True)
            ]
        )
    assert moved == [[False, False], [True, True]]


def test_mixed_precision_trains_and_is_close_to_full():
    mixed = built(dtype="mixed_bfloat16")
    assert_close(mixed((X, EDGES)), built()((X, EDGES)), tolerance=0.05)
    labels = normal(NODES, 3)
    before = np.square(host(mixed((X, EDGES))) - labels).mean()
    mixed.compile(optimizers.Adam(0.05), "mse")
    mixed.fit((X, EDGES), labels, epochs=30, verbose=0)
    assert np.square(host(mixed((X, EDGES))) - labels).mean() < before / 2


@pytest.mark.parametrize("option", [{"hops": 0}, {"temperature": 0}, {"consistency": -1}, {"node_dropout": 1}])
def test_a_bad_setting_is_named(option):
    with pytest.raises(InputError, match=next(iter(option))):
        GraphAttentionNetworkDiffusion(3, **option)
