"""A user's own model or layer gets the same inputs however it is called, and is right in a batch or refused."""

import dataclasses

import keras
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from keras import ops

from gat import Batch, Graph, GraphData, layers
from gat.batching import GraphBatches, LinkBatches, SampledBatches, WholeGraph
from gat.models import GAT, FunctionalGraphModel, GraphModel
from tests.helpers import assert_close, host, normal, random_edges

pytestmark = pytest.mark.backend


def graph(nodes, seed=0, **fields):
    edges = Graph.from_edges(random_edges(nodes, 2 * nodes, seed=seed), nodes, self_loops=True)
    return GraphData(edges, normal(nodes, 3, seed=seed), **{"labels": normal(nodes, 2, seed=seed)} | fields)


UNEVEN = [graph(nodes, seed) for seed, nodes in enumerate((5, 9, 4, 7, 6))]
ALIKE = [dataclasses.replace(UNEVEN[0], features=normal(5, 3, seed=seed)) for seed in range(4)]


def padded(graphs=UNEVEN):
    batches = GraphBatches(graphs, 3, max_shapes=1)
    assert batches.is_padded
    return batches


class Around(GraphModel):
    """A function of the nodes' states and the graph, between two dense layers."""

    def __init__(self, between):
        super().__init__()
        self.first, self.between, self.last = keras.layers.Dense(4), between, keras.layers.Dense(2)
        self.compile(keras.optimizers.SGD(0.1), "mse")

    def call(self, batch):
        return self.last(self.between(self.first(batch.features), batch.graph))


def sent(x, graph):
    return ops.take(x, graph.senders, axis=0)


def own_softmax(x, graph):
    weights = ops.exp(sent(x, graph))
    return ops.segment_sum(weights * sent(x, graph), graph.receivers, graph.num_nodes) / ops.segment_sum(
        weights, graph.receivers, graph.num_nodes
    )


def less_the_graphs_largest(x, graph):
    return x - ops.take(ops.segment_max(x, graph.graph_ids, graph.num_graphs), graph.graph_ids, axis=0)


def by_graph(x, graph):
    sums, counts = (ops.segment_sum(each, graph.graph_ids, graph.num_graphs) for each in (x, ops.ones_like(x)))
    return ops.take(sums / counts, graph.graph_ids, axis=0)


def global_attention(x, allowed=True):
    return ops.matmul(ops.softmax(ops.where(allowed, ops.matmul(x, ops.transpose(x)), -1e9)), x)


def nearest_neighbour(x, graph):
    distances = ops.sum(ops.square(x[:, None] - x[None]), axis=2) + 1e9 * ops.eye(graph.num_nodes)
    return ops.take(x, ops.argmin(distances, axis=1), axis=0)


RIGHT = {
    "sum": lambda x, graph: ops.segment_sum(sent(x, graph), graph.receivers, graph.num_nodes),
    "maximum": lambda x, graph: ops.segment_max(sent(x, graph), graph.receivers, graph.num_nodes),
    "softmax": own_softmax,
    "reversed": lambda x, graph: layers.NeighbourSum()((x, ops.flip(graph.edges, 1))),
    "cosine": lambda x, graph: x / ops.norm(x, axis=1, keepdims=True),
    "by graph": less_the_graphs_largest,
    "spread": lambda x, graph: x / ops.sqrt(by_graph(ops.square(x - by_graph(x, graph)), graph)),
    "masked attention": lambda x, graph: global_attention(x, graph.graph_ids[:, None] == graph.graph_ids[None]),
}
MIXING = {
    "attention": lambda x, graph: global_attention(x),
    "nearest neighbour": nearest_neighbour,
    "mean": lambda x, graph: x - ops.mean(x, axis=0),
    "the first node": lambda x, graph: x - x[:1],
    "a node's number": lambda x, graph: x + ops.cumsum(ops.ones_like(x), axis=0),
    "under a large offset": lambda x, graph: x - ops.mean(x, axis=0) + 1e4,
    "count": lambda x, graph: x / ops.cast(graph.num_nodes, x.dtype),
}


@pytest.mark.parametrize("name", RIGHT)
def test_ordinary_segment_operations_give_each_graph_what_it_gets_alone_and_the_same_step(name):
    together, apart = Around(RIGHT[name]), Around(RIGHT[name])
    predicted = together.predict(padded())
    for rows, data in zip(predicted, UNEVEN, strict=True):
        assert_close(rows, together.predict_on_batch(data))

    exact = GraphBatches(UNEVEN, 3, shuffle=False)
    assert not exact.is_padded
    apart.build_for(exact)
    apart.set_weights(together.get_weights())
    together.fit(padded(), shuffle=False, verbose=0)
    apart.fit(exact, verbose=0)
    for actual, expected in zip(together.get_weights(), apart.get_weights(), strict=True):
        assert_close(actual, expected, 1e-4, scale=0.01)  # a bias's gradient may cancel


@given(
    st.lists(st.tuples(st.integers(0, 9), st.integers(0, 20)), min_size=2, max_size=9),
    st.integers(1, 4),
    st.integers(1, 3),
)
def test_the_padding_is_graphs_of_its_own_with_nothing_empty(sizes, batch_size, max_shapes):
    graphs = []
    for number, (nodes, edges) in enumerate(sizes):
        pairs = np.random.default_rng(number).integers(max(nodes, 1), size=(edges if nodes else 0, 2))
        graphs.append(GraphData(Graph.from_edges(pairs, nodes), np.full((nodes, 1), number), graph_labels=number))
    batches = GraphBatches(graphs, batch_size, shuffle=True, max_shapes=max_shapes)
    for epoch in range(3):
        batches.set_epoch(epoch)
        for index in range(len(batches)):
            (x, graph), labels, weights = keras.tree.map_structure(np.asarray, batches.padded(index)[1])
            nodes, edges, ids = graph.real_nodes, graph.real_edges, graph.graph_ids
            np.testing.assert_array_equal(nodes[graph.edges], np.stack([edges, edges], axis=1))
            np.testing.assert_array_equal(graph.real_graphs, weights > 0)
            np.testing.assert_array_equal(graph.real_graphs[ids], nodes)
            np.testing.assert_array_equal(labels[ids][nodes], x[nodes, 0])
            assert set(graph.senders[~edges]) == set(graph.receivers[~edges]) == set(np.flatnonzero(~nodes))
            assert set(ids[~nodes]) == set(np.flatnonzero(~graph.real_graphs))


def test_a_graphs_properties_are_the_same_on_the_device():
    on_device = padded()[1][0].graph
    on_host = Graph(*(host(field).astype(np.int32) for field in on_device))
    tensors = Graph(*map(ops.convert_to_tensor, on_host))
    for name in ("graph_ids", "real_nodes", "real_edges", "real_graphs"):
        np.testing.assert_array_equal(ops.convert_to_numpy(getattr(tensors, name)), getattr(on_host, name))
    assert on_host.real_graphs.tolist() == [True, True, False, False]


@pytest.mark.parametrize(
    "batches", [lambda data: SampledBatches(data, fanout=[1], batch_size=2), LinkBatches], ids=["sampled", "links"]
)
def test_the_padded_edges_of_samples_and_of_pairs_join_only_padded_nodes(batches):
    graph = Graph(*(host(field).astype(np.int32) for field in batches(UNEVEN[1])[0][0].graph))
    assert not graph.real_edges.all()
    assert not graph.real_nodes[graph.edges[~graph.real_edges]].any()


@pytest.mark.parametrize("name", MIXING)
def test_a_model_that_mixes_graphs_of_one_size_is_refused_unless_it_says_so(name):
    model = Around(MIXING[name])
    assert not GraphBatches(ALIKE, 32).is_padded
    for use in (model.fit, model.evaluate, model.predict):
        with pytest.raises(ValueError, match=r"mixes the graphs.*`graph.graph_ids`.*`mixes_graphs = True`"):
            use(ALIKE, verbose=0)
    model.mixes_graphs = True
    assert np.abs(model.predict(ALIKE)[1] - model.predict_on_batch(ALIKE[1])).max() > 1e-3


def test_graphs_without_edges_or_nodes_do_not_pass_a_model():
    def softmax_over_all_edges(x, graph):
        return ops.segment_sum(ops.softmax(sent(x, graph), axis=0), graph.receivers, graph.num_nodes)

    model, (empty, edgeless) = (
        Around(softmax_over_all_edges),
        (GraphData(Graph.from_edges([], n), normal(n, 3)) for n in (0, 3)),
    )
    model.predict([edgeless, UNEVEN[0]])
    with pytest.raises(ValueError, match="mixes the graphs"):
        model.predict([empty, edgeless, *UNEVEN])


def test_mixing_in_training_alone_is_refused():
    class InTraining(Around):
        def call(self, batch, training=False):
            return self.last(global_attention(batch.features) if training else batch.features)

        def build(self, _):
            self.first.build((None, 3))

    with pytest.raises(ValueError, match="mixes the graphs"):
        InTraining(None).fit(ALIKE, verbose=0)


def test_statistics_and_penalties_that_count_the_padding_as_zeros_are_refused():
    inputs = keras.Input((3,)), keras.Input((2,), dtype="int32")
    pooled = keras.layers.Dropout(0.5)(layers.MeanPooling()(inputs))
    model = GraphModel(inputs, keras.layers.BatchNormalization()(pooled))
    model.compile("sgd", "mse")
    with pytest.raises(ValueError, match="padding changes"):
        model.fit(padded([dataclasses.replace(each, labels=None, graph_labels=np.ones(3)) for each in UNEVEN]))

    def penalised(x, graph):
        model.add_loss(ops.mean(ops.where(graph.real_nodes[:, None], x**2, 0)))
        return x

    model = Around(penalised)
    with pytest.raises(ValueError, match="padding changes"):
        model.evaluate(padded())


def test_mixing_behind_a_gate_that_starts_at_zero_is_refused_too():
    gate = keras.layers.Dense(4, kernel_initializer="zeros")
    model = Around(lambda x, graph: x + gate(global_attention(x)))
    model.gate = gate
    with pytest.raises(ValueError, match="mixes the graphs"):
        model.fit(ALIKE, verbose=0)


@pytest.mark.parametrize("batches", [padded, lambda: SampledBatches(UNEVEN[1], fanout=[2])], ids=["many", "sampled"])
def test_keras_own_batch_normalisation_is_refused_on_padding_unless_it_is_given_the_mask(batches):
    def model(mask):
        norm = keras.layers.BatchNormalization(momentum=0.0)
        around = Around(lambda x, graph: norm(x, mask=mask(graph)))
        around.norm = norm
        return around

    with pytest.raises(ValueError, match=r"padding changes.*GraphBatchNormalization"):
        model(lambda graph: None).fit(batches(), verbose=0)
    masked = model(lambda graph: graph.real_nodes)
    masked.compile(keras.optimizers.SGD(0.0), "mse")
    masked.fit(last := batches(), shuffle=False, verbose=0)
    x, graph = last[len(last) - 1][0]
    assert_close(masked.norm.moving_mean, host(masked.first(x))[host(graph.real_nodes) > 0].mean(axis=0), 1e-4)


def test_dropout_and_noise_are_not_taken_for_mixing():
    dropout = keras.layers.Dropout(0.5)
    model = Around(lambda x, graph: dropout(x, training=True))
    model.dropout = dropout
    model.fit(padded(), verbose=0)
    first, second = (model.predict(padded())[0] for _ in range(2))
    assert np.abs(first - second).max() > 0.01


@keras.saving.register_keras_serializable(package="tests")
class Largest(layers.GraphLayer):
    def __init__(self, units, **kwargs):
        super().__init__(**kwargs)
        self.dense = keras.layers.Dense(units)

    def call(self, inputs):
        x, graph = inputs
        assert isinstance(graph, Graph)
        return less_the_graphs_largest(RIGHT["maximum"](self.dense(x), graph), graph)


@keras.saving.register_keras_serializable(package="tests")
class ReadsSenders(GraphModel):
    def __init__(self, layer=None, **kwargs):
        super().__init__(**kwargs)
        self.layer = layer or Largest(2)

    def call(self, batch):
        assert isinstance(batch, Batch) and isinstance(batch.graph, Graph)
        return self.layer(batch._replace(features=RIGHT["sum"](batch.features, batch.graph)))


@keras.saving.register_keras_serializable(package="tests")
class Plain(keras.Layer):
    """It knows nothing of ours, and passes on whatever it is given as the graph."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.inner = Largest(2)

    def call(self, inputs):
        return self.inner(inputs)


def declared(layer, form=tuple):
    inputs = form([keras.Input((3,)), keras.Input((2,), dtype="int32")])
    return GraphModel(inputs, layer(inputs))


@pytest.mark.parametrize(
    "new_model",
    [
        ReadsSenders,
        lambda: ReadsSenders(Largest(2)),
        lambda: declared(Largest(2)),
        lambda: declared(Largest(2), list),
        lambda: declared(Plain()),
        lambda: declared(ReadsSenders()),
        lambda: declared(declared(Largest(2))),
    ],
    ids=["subclass", "a layer as argument", "functional", "from a list", "in a plain layer", "nested", "nested twice"],
)
def test_call_gets_a_graph_in_training_after_loading_and_from_any_form(new_model, tmp_path):
    model, data = new_model(), UNEVEN[1]
    model.compile("sgd", "mse")
    model.fit(padded(), verbose=0)
    model.save(tmp_path / "model.keras")
    opened = keras.saving.load_model(tmp_path / "model.keras")
    expected, x, edges = model(data), data.features, data.graph.edges
    forms = [(x, edges), [x, data.graph], (ops.convert_to_tensor(x), data.graph), {"graph": edges, "features": x}]
    for inputs in forms:
        assert_close(opened(inputs), expected)
    assert_close(opened.predict(padded())[1], expected)
    assert opened.fit(data, verbose=0).history["loss"] == pytest.approx([np.mean((host(expected) - data.labels) ** 2)])


@keras.saving.register_keras_serializable(package="tests")
class OfFixedSize(GraphModel):
    """It has a weight for each node, and joins a field of the whole graph to the pooled nodes."""

    input_fields = ("dose",)

    def build(self, _):
        self.by_node = self.add_weight((5, 3))

    def call(self, batch):
        return ops.concatenate([layers.SumPooling()((batch.features * self.by_node, batch.graph)), batch.dose], axis=1)


def test_a_model_that_depends_on_its_inputs_sizes_loads(tmp_path):
    model, data = OfFixedSize(), dataclasses.replace(UNEVEN[0], graph_data={"dose": [2.0]})
    expected = model.predict(data)
    model.save(tmp_path / "model.keras")
    assert_close(keras.saving.load_model(tmp_path / "model.keras")(data), expected)


def test_a_layer_of_ones_own_may_hold_a_relational_one_in_a_functional_model():
    class Typed(layers.GraphLayer):
        def __init__(self):
            super().__init__()
            self.attention = layers.RelationalGraphAttention(2, 2, implementation="portable")

        def call(self, inputs):
            return self.attention(inputs, relations=inputs[1].senders % 2)

    layer, data = Typed(), UNEVEN[0]
    assert_close(declared(layer)(data), layer((data.features, data.graph)))


def test_a_network_inside_a_functional_model_keeps_its_fields_names_when_saved(tmp_path):
    names = ("positions", "edge_features")
    inputs = keras.Input((3,)), keras.Input((2,), dtype="int32"), *(keras.Input((2,), name=name) for name in names)
    model = GraphModel(inputs, GAT(2, 4, 1, 2)(Batch(*inputs[:2], **dict(zip(names, inputs[2:], strict=True)))))
    data = dataclasses.replace(UNEVEN[0], positions=normal(5, 2), edge_features=normal(UNEVEN[0].graph.num_edges, 2))
    model.mixes_graphs = True
    model.save(tmp_path / "model.keras")
    opened = keras.saving.load_model(tmp_path / "model.keras")
    assert_close(opened(data), model.layers[-1](data))
    assert opened.mixes_graphs


def test_a_layer_under_fixed_graph_gets_a_graph():
    class Sums(keras.Layer):
        def call(self, inputs):
            return RIGHT["sum"](*inputs)

    model = keras.Sequential([keras.Input((2, 1)), layers.FixedGraph(Sums(), Graph.from_edges([[0, 1]], 2))])
    assert_close(model(np.float32([[[1], [2]], [[3], [4]]])), [[[0], [1]], [[0], [3]]])


def test_a_subclass_that_declares_its_inputs_is_told_its_base():
    def kind(base):
        class Declared(base):
            def __init__(self):
                inputs = keras.Input((3,)), keras.Input((2,), dtype="int32")
                super().__init__(inputs, layers.NeighbourSum()(inputs))

        return Declared

    with pytest.raises(ValueError, match="derives from `FunctionalGraphModel`"):
        kind(GraphModel)()
    assert_close(kind(FunctionalGraphModel)()(UNEVEN[0]), layers.NeighbourSum()((UNEVEN[0].features, UNEVEN[0].graph)))


def test_a_dense_layer_takes_sparse_features_unless_the_model_asks_for_them():
    sparse = dataclasses.replace(UNEVEN[0], features=scipy.sparse.csr_array(UNEVEN[0].features))
    model = Around(RIGHT["sum"])
    assert model.evaluate(sparse, verbose=0) == pytest.approx(model.evaluate(UNEVEN[0], verbose=0))
    assert_close(model.predict(SampledBatches(sparse, fanout=[-1])), model(UNEVEN[0]))
    model.takes_sparse = True
    assert type(model.prepare(sparse).features).__name__ == "SparseFeatures"
    with pytest.raises(ValueError, match="too many to make dense"):
        Largest(2)((scipy.sparse.csr_array((2**11, 2**20)), []))


@pytest.mark.parametrize(
    "wrap",
    [WholeGraph, lambda data: GraphBatches([data]), lambda data: SampledBatches(data, fanout=[-1])],
    ids=["whole", "many", "sampled"],
)
def test_a_batcher_of_ones_own_brings_the_fields_that_the_model_reads(wrap):
    class Shifted(GraphModel):
        input_fields = ("shift",)

        def call(self, batch):
            return batch.features[:, :2] + batch.shift

    data = dataclasses.replace(UNEVEN[0], node_data={"shift": UNEVEN[0].labels - UNEVEN[0].features[:, :2] + 3})
    model = Shifted()
    model.compile("sgd", "mae")
    assert model.evaluate(wrap(data), verbose=0) == pytest.approx(3)
    assert_close(np.reshape(model.predict(wrap(data)), (5, 2)), data.labels + 3)
    with pytest.raises(ValueError, match="reads a field 'shift'"):
        model((data.features, data.graph))
