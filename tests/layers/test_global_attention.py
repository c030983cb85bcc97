"""Attention among all the nodes of each graph."""

import keras
import numpy as np
import pytest
from keras import ops

from gat import Graph, GraphData
from gat.batching import SampledBatches
from gat.batching.padding import Shape, padded_union
from gat.errors import InputError
from gat.layers import GlobalAttention
from gat.models import GAT
from tests import reference
from tests.helpers import assert_close, host, normal, random_edges, randomize, value_and_gradients

pytestmark = pytest.mark.backend

SIZES = 4, 0, 1, 6


def with_all_pairs(arrays, ids):
    """The equation as it is written, with a weight for each pair of nodes."""

    def by_head(name):
        return (arrays["x"] @ arrays[f"{name}_kernel"]).reshape(len(ids), 2, -1)

    queries, keys = (np.where(each > 0, each + 1, np.exp(each)) for each in map(by_head, ("query", "key")))
    weights = np.einsum("ihk,jhk->hij", queries, keys) * (ids[:, None] == ids)
    heads = np.einsum("hij,jhu->ihu", weights / weights.sum(axis=2, keepdims=True), by_head("value"))
    return heads.reshape(len(ids), -1) @ arrays["output_kernel"] + arrays["bias"]


@pytest.mark.parametrize("is_batch", [True, False])
def test_against_weights_for_all_pairs(implementation, is_batch):
    graph, ids = Graph.from_edges([], 11), np.zeros(11)
    if is_batch:
        graph, ids = (
            padded_union([Graph.from_edges([], size) for size in SIZES], Shape(16, 7, 6)),
            np.repeat(range(4), SIZES),
        )
    layer = GlobalAttention(6, 2, key_units=4, implementation=implementation)
    layer.build(((None, 3), (None, 2)))
    randomize(layer)
    arrays = {each.name: host(each) for each in layer.weights} | {"x": host(normal(11, 3))}

    def loss(tensors):
        x = ops.pad(tensors["x"], [(0, graph.num_nodes - 11), (0, 0)], constant_values=5.0)
        y, _ = layer.stateless_call([tensors[each.name] for each in layer.weights], [], (x, graph))
        return ops.sum(ops.multiply(y[:11], normal(11, 6))), [y[:11]]

    (y,), gradients = value_and_gradients(loss, {name: np.float32(array) for name, array in arrays.items()})
    assert_close(y, with_all_pairs(arrays, ids), 1e-4)
    for name, expected in reference.gradients(
        lambda each: (with_all_pairs(each, ids) * normal(11, 6)).sum(), arrays
    ).items():
        assert_close(gradients[name], expected, 2e-4, name)


def test_a_graph_too_large_for_all_pairs():
    x, layer = np.tile(normal(4, 3), (50_000, 1)), GlobalAttention(4, 2)
    assert_close(layer((x, Graph.from_edges([], len(x))))[:4], layer((x[:4], Graph.from_edges([], 4))), 1e-3)


def graphs_with_a_far_label(count):
    """Each node's label is whether its graph has a marked node. No edge leads to that node."""
    graphs = []
    for number in range(count):
        size, x = 4 + number % 5, np.zeros((4 + number % 5, 2), np.float32)
        x[:, 0], x[-1, 1] = 1, number % 2
        graphs.append(GraphData(Graph.from_edges(random_edges(size - 1, 6), size), x, labels=np.full(size, number % 2)))
    return graphs


def test_a_model_learns_what_no_edge_carries_and_keeps_its_graphs_apart(tmp_path):
    graphs, model = graphs_with_a_far_label(10), GAT(2, 8, 1, 2, global_attention=True, dropout_rate=0.05)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.03), loss, metrics=["accuracy"])
    model.fit(graphs, batch_size=10, epochs=60, verbose=0)
    assert model.evaluate(graphs, verbose=0)[1] == 1
    model.save(tmp_path / "model.keras")
    assert_close(
        keras.saving.load_model(tmp_path / "model.keras")(graphs[3]), model.predict(graphs, verbose=0)[3], 1e-4
    )


def test_training_on_a_mask_reads_the_whole_graph():
    edges, x = random_edges(4, 6), normal(30, 3)
    data = GraphData(Graph.from_edges(edges, 30), x, labels=normal(30, 1), masks={"test": np.arange(30) < 2})
    model = GAT(1, 4, 1, 2, global_attention=True)
    model.compile("adam", "mse")
    errors = host(model(data))[:2] - data.labels[:2]
    assert model.evaluate(data, verbose=0) == pytest.approx(np.mean(errors**2), rel=1e-4)


def test_parts_of_a_graph_are_refused():
    data, model = graphs_with_a_far_label(1)[0], GAT(1, 4, 1, 2, global_attention=True)
    model(data)
    model.compile("adam", "mse")
    for call in (model.fit, model.predict):
        with pytest.raises(InputError, match="would depend on the sample"):
            call(SampledBatches(data, fanout=[2], batch_size=2), verbose=0)
    with pytest.raises(InputError, match="cannot go layer by layer"):
        model.predict_by_layer(data)
