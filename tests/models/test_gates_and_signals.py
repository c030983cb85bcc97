"""Every model takes `edge_gates`, even one that was stored without them, and a `GraphData` may hold signals."""

import dataclasses

import keras
import numpy as np
import pytest
from keras import ops

from gat import Batch, Graph, GraphData, interop, layers, models, plots
from gat.batching import SampledBatches
from gat.data.batch import FIELD_LEVELS, as_dict
from gat.data.conversion import to_batch
from gat.errors import InputError
from tests.helpers import assert_close, host, normal, random_edges, value_and_gradients
from tests.saved.make import EDGES, HERE, MODELS, X

pytestmark = pytest.mark.backend

GATES = np.float32([1, 0, 1, 1, 0] * 5)
STORED = [name for name in MODELS if name not in ("layers", "fixed-graph", "edge-functions", "learned-edges")]


@pytest.mark.parametrize("name", STORED)
def test_a_stored_model_takes_closed_edges_for_removed_ones(name):
    model = keras.saving.load_model(HERE / "models" / f"{name}.keras")
    batch = to_batch(MODELS[name][1])
    kept = {key: each[GATES > 0] if FIELD_LEVELS.get(key) == "edge" else each for key, each in as_dict(batch).items()}
    y, expected = host(model(batch, edge_gates=GATES)), model(Batch(**kept | {"graph": EDGES[GATES > 0]}))
    assert_close(y[GATES > 0] if name == "functional" else y, expected, 1e-4)

    def loss(tensors):
        return ops.sum(ops.square(model(batch, edge_gates=tensors["gates"]))), []

    gradient = value_and_gradients(loss, {"gates": GATES})[1]["gates"]
    assert np.isfinite(gradient).all() and np.abs(gradient).max() > 0


class Unaware(models.GraphModel):
    input_fields = ()

    def __init__(self):
        super().__init__()
        self.inner, self.nested = layers.GraphSAGE(3), models.GAT(1, 4, 1, 2)

    def call(self, batch):
        return self.nested((self.inner((batch.features, batch.graph)), batch.graph))


@pytest.mark.parametrize("new", [Unaware, lambda: models.GAT(1, 4, 2, 2, dropout_rate=0)])
def test_gates_in_the_data_reach_training_and_prediction(tmp_path, new):
    data = GraphData(Graph.from_edges(EDGES, 9), X, X[:, :1], edge_gates=GATES, masks={"train": np.arange(9) < 3})
    smaller = dataclasses.replace(data, graph=Graph.from_edges(EDGES[GATES > 0], 9), edge_gates=None)
    model = new()
    model.compile("adam", "mse")
    model.fit(data, verbose=0)
    assert model.evaluate(data, mask="train", verbose=0) == pytest.approx(
        model.evaluate(smaller, mask="train", verbose=0), 1e-4
    )
    expected = model.predict(smaller, verbose=0)
    assert_close(model.predict([data, data], verbose=0)[1], expected, 1e-4)
    assert_close(model.predict(SampledBatches(data, fanout=[-1, -1], mask="train"), verbose=0), expected[:3], 1e-4)
    if isinstance(model, models.GAT):
        assert_close(model.predict_by_layer(data), expected, 1e-4)
        model.save(tmp_path / "model.keras")
        assert_close(keras.saving.load_model(tmp_path / "model.keras")(smaller), expected, 1e-4)


def test_a_model_that_would_ignore_gates_is_refused():
    class ReadsEdges(models.GraphModel):
        def call(self, batch):
            return ops.take(batch.features, batch.graph.senders, axis=0)

    x, edges = keras.Input((4,)), keras.Input((2,), dtype="int32")
    for model in (ReadsEdges(), models.GraphModel((x, edges), ops.take(x, edges[:, 0], axis=0))):
        with pytest.raises(InputError, match="would ignore `edge_gates`"):
            model((X, EDGES), edge_gates=GATES)


def signals(size, steps=3):
    x = normal(size, steps, 2)
    return GraphData(Graph.from_edges(random_edges(size, 9), size), x, x[..., :1], masks={"train": np.arange(size) < 3})


@pytest.mark.parametrize("data", [signals(6), [signals(3), signals(5), signals(4)]], ids=["one", "many"])
def test_a_network_takes_each_step_of_the_signals_apart(tmp_path, data):
    model = models.GAT(1, 4, 1, 2, global_attention=True)
    model.compile(keras.optimizers.Adam(0.02), "mse")
    losses = model.fit(data, epochs=10, verbose=0).history["loss"]
    assert losses[-1] < losses[0]
    model.save(tmp_path / "model.keras")
    y = keras.saving.load_model(tmp_path / "model.keras").predict(data, verbose=0)
    y, one = (y[0], data[0]) if isinstance(data, list) else (y, data)
    assert_close(y[:, 1], model((one.features[:, 1], one.graph)), 1e-4)


def test_a_model_of_ones_own_gets_the_signals_as_they_are():
    x, edges = keras.Input((3, 2)), keras.Input((2,), dtype="int32")
    mixed = layers.GCN(4)((ops.swapaxes(x, 0, 1), edges))
    model = models.GraphModel((x, edges), keras.layers.GRU(1)(ops.swapaxes(mixed, 0, 1)))
    graphs = [dataclasses.replace(signals(size), labels=normal(size, 1)) for size in (4, 5, 6)]
    model.compile("adam", "mse")
    model.fit(graphs, verbose=0)
    assert_close(model.predict(graphs, verbose=0)[1], model(graphs[1]), 1e-4)


def test_a_layer_takes_a_batch_of_signals_with_the_nodes_first():
    data, layer = signals(3), layers.GCN(4)
    assert_close(layer(to_batch(data))[:, 2], layer((data.features[:, 2], data.graph)))


@pytest.mark.parametrize(
    "new",
    [
        lambda: models.GAT(2, 4, 2, 2),
        lambda: models.GraphAttentionNetworkInductive(2, units_per_head=2, num_heads=2, num_layers=1),
        lambda: models.GraphAttentionNetworkTransductive(2),
    ],
    ids=["gat", "inductive", "transductive"],
)
def test_signals_go_layer_by_layer(new):
    model, data = new(), dataclasses.replace(signals(6), edge_gates=GATES[:9])
    expected = model.predict(data, verbose=0)
    assert_close(model.predict_by_layer(data, [4, 1]), expected[[4, 1]], 1e-4)


def test_a_model_multiplies_the_gates_of_its_data_and_of_its_call_once():
    class AddsGates(models.GraphModel):
        def __init__(self):
            super().__init__()
            self.nested = models.GAT(1, 4, 1, 2)

        def call(self, batch):
            return self.nested(batch, edge_gates=GATES)

    model, own = AddsGates(), np.linspace(0.1, 1, 25, dtype=np.float32)
    assert_close(model((X, EDGES), edge_gates=own), model.nested((X, EDGES), edge_gates=own * GATES))


def test_gates_outside_their_range_are_refused_in_the_data():
    graph, model = Graph.from_edges(EDGES, 9), models.GAT(1, 4, 1, 2)
    model.compile("adam", "mse")
    for call in (
        lambda: GraphData(graph, X, edge_gates=2 * GATES),
        lambda: model(Batch(X, graph, edge_gates=-GATES), edge_gates=GATES),
        lambda: model.fit(Batch(X, graph, edge_gates=-GATES), X[:, :1], verbose=0),
    ):
        with pytest.raises(InputError, match="must lie from 0 to 1"):
            call()


def test_graphs_without_gates_are_open_beside_those_with_them():
    plain, model = GraphData(Graph.from_edges(EDGES, 9), X), models.GAT(1, 4, 1, 2)
    graphs = [plain, dataclasses.replace(plain, edge_gates=GATES > 0)]
    for y, data in zip(model.predict(graphs, verbose=0), graphs, strict=True):
        assert_close(y, model(data), 1e-4)
    with pytest.raises(InputError, match="they differ in `edge_weights`"):
        model.predict([plain, dataclasses.replace(plain, edge_weights=GATES)], verbose=0)


def test_added_loops_and_a_matrix_heed_the_gates():
    graph = Graph.from_edges([[0, 0], [1, 0], [2, 0], [1, 1], [2, 2]], 3)
    data = GraphData(graph, edge_features=[[9.0], [1], [4], [0], [0]], edge_gates=[0, 0.5, 0.25, 1, 1])
    looped = data.with_self_loops(fill_value="mean")
    assert looped.graph.edges[5:].tolist() == [[0, 0]]
    assert (looped.edge_gates[5], looped.edge_features[5, 0]) == (1, 2)
    matrix = interop.to_scipy(dataclasses.replace(data, edge_weights=[2] * 5))
    assert (matrix.nnz, matrix.toarray()[:, 0].tolist()) == (4, [0, 1, 0.5])


def test_plots_leave_out_closed_edges_but_not_weak_ones():
    graph, layer = Graph.from_edges([[1, 0], [2, 0], [3, 0], [4, 0]], 5), layers.MultiHeadGraphAttention(1, 1)
    even = plots.trace(layer, (np.ones((5, 1)), graph), edge_gates=[1, 1, 0, 0])
    assert_close(plots.entropy(graph, even)[0], [1])
    assert plots.strongest_edges(graph, even, 0) == [(1, 0, 0.5), (2, 0, 0.5)]
    layer.set_weights([np.ones(each.shape) for each in layer.weights])
    sharp = plots.trace(layer, (np.float32([[0], [1e3], [0], [0], [0]]), graph))
    assert plots.entropy(graph, sharp)[0, 0] == pytest.approx(0)


def test_a_trace_keeps_the_signals_apart():
    model, data = models.GAT(1, 4, 1, 2), dataclasses.replace(signals(6), edge_gates=GATES[:9])
    trace, one = plots.trace(model, data), plots.trace(model, dataclasses.replace(data, features=data.features[:, 1]))
    assert_close(trace.attention[0][1], one.attention[0], 1e-4)
    assert_close(trace.embeddings[0][1], one.embeddings[0], 1e-4)
    with pytest.raises(InputError, match="Pick one signal"):
        plots.strongest_edges(data.graph, trace, 0)
