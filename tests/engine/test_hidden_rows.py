"""Masked nodes, missing labels and padding reach no loss, metric, gradient or statistic; or else we refuse."""

import contextlib
import dataclasses
import warnings

import keras
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from keras import ops

from gat import Graph, GraphData, layers
from gat.batching import GraphBatches, SampledBatches, WholeGraph
from gat.models import GAT, GraphModel, RelationalGraphAttentionNetwork
from tests.echo import RING, echo, fitted
from tests.helpers import assert_close, column, host, normal, padded_batches, random_edges

pytestmark = pytest.mark.backend

MASK = np.arange(6) < 2
DATA = GraphData(
    RING, column(0.2, 0.4, 0.6, 0.8, 0.5, 0.5), column(1, 0, 1, 1, 0, 1), masks={"train": MASK, "test": MASK}
)


class Unweighted(keras.metrics.Mean):
    def update_state(self, y_true, y_pred, sample_weight=None):
        super().update_state(y_pred)


class WeightedRoot(keras.Loss):
    def __call__(self, y_true, y_pred, sample_weight=None):
        return ops.sqrt(ops.sum(sample_weight * ops.square(y_true - y_pred)[:, 0]) / ops.sum(sample_weight))


@pytest.mark.parametrize(
    "options",
    [
        {"loss": lambda y, p: ops.mean((y - p) ** 2)},
        {"loss": keras.losses.Dice()},
        {"loss": "tversky"},
        {"loss": lambda y, p: ops.abs(y - p)[:, 0] / ops.std(p)},
        {"metrics": [lambda y, p: ops.mean(p)]},
        {"metrics": ["mae", Unweighted()]},
    ],
    ids=["one number", "dice", "by name", "a statistic", "a metric's one number", "a metric without weights"],
)
def test_what_mixes_the_rows_is_refused_only_where_some_are_hidden(options):
    whole = dataclasses.replace(DATA, masks={})
    uneven = padded_batches([whole, GraphData(Graph.from_edges([], 2), column(1, 1), column(0, 1))])
    model = echo(**options)
    assert np.isfinite(model.evaluate(whole, verbose=0)).all()
    uses = [
        lambda: model.fit(DATA),
        lambda: model.fit(whole, validation_data=WholeGraph(DATA, mask="test")),
        lambda: model.evaluate(uneven),
    ]
    for use in [*uses, lambda: model.train_on_batch((DATA.features, RING), DATA.labels, MASK)]:
        with pytest.raises(ValueError, match=r"masked nodes and padding.* each row"):
            use()


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        (lambda y, p: ops.mean((y - p) ** 2, axis=-1), 0.4),
        (lambda y, p: ops.log(p) ** 2, np.mean(np.log([0.2, 0.4]) ** 2)),
        (WeightedRoot(), 0.4**0.5),
    ],
    ids=["by row", "infinite at 0", "weighted by itself"],
)
def test_a_loss_of_the_users_own_is_taken_over_the_mask(loss, expected):
    model = echo(loss, metrics=[keras.losses.MeanAbsoluteError(name="error")])
    data = dataclasses.replace(DATA, features=DATA.features * MASK[:, None])
    assert fitted(model, data) == pytest.approx({"loss": expected, "error": 0.6})
    assert np.isfinite(host(model.idle))


@pytest.mark.parametrize(
    ("loss", "width"),
    [
        ("sparse_categorical_crossentropy", 2),
        (lambda y, p: keras.losses.sparse_categorical_crossentropy(y, p), 2),
        ("binary_crossentropy", 1),
    ],
    ids=["sparse", "the user's own", "binary"],
)
def test_a_class_of_minus_one_is_no_label(loss, width):
    chances = np.array([[0.8, 0.2]] * 6)[:, -width:]
    scores = echo(loss, metrics=["accuracy"]).evaluate((chances, RING), np.array([0, 0, 1, -1, -1, -1]), verbose=0)
    assert scores == pytest.approx([-np.log(0.8 * 0.8 * 0.2) / 3, 2 / 3], rel=1e-5)


@pytest.mark.parametrize("shape", [(6, 6), (6, 6, 2)])
def test_the_mask_is_of_rows_even_where_a_loss_gives_as_many_columns(shape):
    labels = np.broadcast_to(np.arange(6.0), shape[::-1]).T
    model = echo(lambda y, p: ops.abs(y - p), lambda batch: ops.zeros(shape))
    assert model.evaluate((DATA.features, RING), labels, sample_weight=MASK, verbose=0) == 0.5


def test_minus_one_is_no_label_in_one_column_of_several_and_is_a_number_to_regress():
    data = GraphData(RING, np.full((6, 2), 0.8), np.array([[1, -1]] * 5 + [[-1, 0]]))
    scores = echo("binary_crossentropy", metrics=["binary_accuracy"]).evaluate([data], verbose=0)
    assert scores == pytest.approx([-np.log(0.8**5 * 0.2) / 6, 5 / 6], rel=1e-5)
    assert echo("mae").evaluate(GraphData(RING, np.zeros((6, 1)), np.full(6, -1)), verbose=0) == 1


@pytest.fixture(scope="module")
def step():
    """The logs and the variables after one step, always from the same start."""
    model = GAT(3, 4, 1, 2, normalization="batch", dropout_rate=0)
    model.build(((None, 3), (None, 2)))
    model.compile(keras.optimizers.SGD(0.1), keras.losses.SparseCategoricalCrossentropy(True), metrics=["accuracy"])
    start = model.get_weights()

    def run(batch):
        model.set_weights(start)
        model.reset_metrics()
        return np.concatenate([model.train_on_batch(*batch), *(each.ravel() for each in model.get_weights())])

    return run


@settings(max_examples=6)
@given(seed=st.integers(0, 99), junk=st.sampled_from([np.nan, -7, 1e9]), size=st.sampled_from([9, 30]))
def test_neither_the_hidden_labels_nor_the_amount_of_padding_changes_a_step(step, seed, junk, size):
    mask, labels = np.arange(8) % 3 != seed % 3, np.random.default_rng(seed).integers(3, size=8).astype(float)
    data = GraphData(Graph.from_edges(random_edges(8, 20, seed=seed), 8), normal(8, 3, seed=seed), labels)
    data = dataclasses.replace(data, masks={"train": mask})
    larger = GraphData(Graph.from_edges(random_edges(size, 3 * size), size), normal(size, 3), np.zeros(size))
    changed = dataclasses.replace(data, labels=np.where(mask, labels, junk))
    padded = padded_batches([changed, dataclasses.replace(larger, masks={"train": np.ones(size, bool)})])
    assert_close(step(padded[0]), step(WholeGraph(data)[0]))


def test_keras_own_batch_normalisation_is_refused_only_with_padding():
    inputs = keras.Input((1,)), keras.Input((2,), dtype="int32")
    model = GraphModel(inputs, layers.GCN(1)((keras.layers.BatchNormalization()(inputs[0]), inputs[1])))
    model.compile("sgd", "mae")
    small = GraphData(Graph.from_edges([], 2), column(9, 11), column(0, 0), masks=dict.fromkeys(DATA.masks, [True] * 2))
    with pytest.raises(ValueError, match=r"`BatchNormalization`.* `GraphBatchNormalization`"):
        model.fit(padded_batches([DATA, small]), epochs=0, verbose=0)
    with warnings.catch_warnings(action="error", category=UserWarning):
        model.fit([DATA, DATA], epochs=0, verbose=0)


@pytest.mark.parametrize(
    ("between", "is_refused"),
    [
        (lambda x, edges: x - ops.mean(x, axis=0), True),
        (lambda x, edges: keras.layers.Dense(1, activity_regularizer="l2")(x), True),
        (lambda x, edges: x + ops.max(ops.take(x, edges[-1:, 0], axis=0)), True),
        (lambda x, edges: keras.layers.Dropout(0.5)(layers.GraphBatchNormalization()((x, edges))), False),
    ],
    ids=["a mean over rows", "a penalty on activity", "the edges", "none"],
)
def test_any_part_of_a_model_that_sees_the_padding_is_refused(between, is_refused):
    inputs = keras.Input((1,)), keras.Input((2,), dtype="int32")
    model = GraphModel(inputs, between(*inputs))
    model.compile("sgd", "mae")
    small = GraphData(Graph.from_edges([], 2), column(9, 11), column(0, 0))
    batches = padded_batches([small, dataclasses.replace(DATA, masks={})])
    with pytest.raises(ValueError, match="padding changes") if is_refused else contextlib.nullcontext():
        model.fit(batches, epochs=0, verbose=0)


def test_a_plain_keras_model_is_refused_metrics_that_ignore_the_mask():
    inputs = keras.Input((1,)), keras.Input((2,), dtype="int32")
    outputs, batch = layers.GCN(1)(inputs), WholeGraph((DATA.features, RING.edges), DATA.labels, MASK)
    plain, ours = keras.Model(inputs, outputs), GraphModel(inputs, outputs)
    for model in (plain, ours):
        model.compile("sgd", "mae", metrics=["mse"])
    with pytest.raises(ValueError, match=r"`metrics` count every node.*GraphModel"):
        plain.evaluate(batch, verbose=0)
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert ours.evaluate(batch, verbose=0)[1] == pytest.approx(((host(ours(DATA)) - DATA.labels)[MASK] ** 2).mean())


@given(st.lists(st.tuples(st.integers(2, 9), st.integers(0, 12)), min_size=1, max_size=7), st.integers(1, 4))
def test_every_row_stays_with_its_owner(sizes, batch_size):
    """A node's tag is 100 · its graph + its number, and an edge's is its sender's and its receiver's."""
    graphs = []
    for number, (nodes, count) in enumerate(sizes, 1):
        tags, edges = 100.0 * number + np.arange(nodes), random_edges(nodes, count)
        fields = {"edge_features": tags[edges], "positions": tags[:, None], "graph_features": [number]}
        labels = {"labels": {"node": tags}, "edge_labels": {"edge": tags[edges]}, "graph_labels": {"graph": number}}
        graphs.append(GraphData(Graph.from_edges(edges, nodes), tags[:, None], **fields, **labels))
    of_nodes = dataclasses.replace(
        graphs[0], edge_labels=None, graph_labels=None, masks={"train": graphs[0].features[:, 0] < 102}
    )
    datasets = [
        GraphBatches(graphs, batch_size=batch_size, shuffle=True),
        SampledBatches(of_nodes, fanout=[2, 1], batch_size=batch_size, shuffle=True),
        WholeGraph(of_nodes, hops=1),
    ]
    for dataset in datasets:
        for index in range(len(dataset)):
            batch, labels, weights = keras.tree.map_structure(host, dataset[index])
            tags, real = batch.features[:, 0], int(batch.graph.incoming_starts[-1])
            starts = batch.graph.graph_starts.astype(int)
            np.testing.assert_array_equal(batch.edge_features[:real], tags[batch.graph.edges[:real].astype(int)])
            np.testing.assert_array_equal(batch.positions, batch.features)
            np.testing.assert_array_equal(np.repeat(batch.graph_features, np.diff(starts)), tags[: starts[-1]] // 100)
            owners = {"node": tags, "edge": batch.edge_features, "graph": batch.graph_features[:, 0]}
            for level, own in labels.items():
                np.testing.assert_array_equal(own[weights[level] > 0], owners[level][weights[level] > 0])


@pytest.mark.parametrize("kind", [pd.Series, pd.DataFrame])
def test_labels_and_weights_from_pandas_are_taken_by_position(kind):
    graphs = [GraphData(Graph.from_edges([], 1), column(number), graph_labels=number) for number in range(3)]
    shuffled = kind([0.0, 1.0, 2.0], index=[2, 0, 1])
    (x, _), labels, weights = GraphBatches(graphs, 3, sample_weights=pd.Series([0, 1, 2], [1, 2, 0]))[0]
    assert host(x).ravel().tolist() == host(labels).ravel().tolist() == host(weights).tolist() == [0, 1, 2]
    assert host(WholeGraph((column(0, 1, 2), []), shuffled)[0][1]).ravel().tolist() == [0, 1, 2]


class Typed(GraphModel):
    def __init__(self):
        super().__init__()
        self.layer = layers.RelationalGraphAttention(1, num_relations=2)

    def call(self, inputs):
        return self.layer(inputs[:2], relations=inputs.relations)


@pytest.mark.parametrize(
    "new_model", [lambda: RelationalGraphAttentionNetwork(1, 2), Typed], ids=["ours", "a subclass"]
)
@pytest.mark.parametrize(
    "wrap",
    [
        lambda data: data,
        lambda data: [dataclasses.replace(data, relations=np.zeros(6, int)), data],
        lambda data: GraphBatches([data]),
        lambda data: SampledBatches(data, fanout=[1, 1]),
    ],
    ids=["one graph", "list", "batches", "sampled"],
)
def test_what_is_refused_on_one_graph_is_refused_in_a_batch_and_in_a_sample(new_model, wrap):
    data, model = wrap(dataclasses.replace(DATA, masks={}, relations=[0, 1, 0, 2, 0, 1])), new_model()
    model.compile("sgd", "mae")
    for use in (model.fit, model.evaluate, model.predict):
        with pytest.raises(ValueError, match="With `num_relations=2`"):
            use(data, verbose=0)


def test_a_mask_of_small_integers_is_not_taken_for_numbers_of_nodes():
    model = GAT(1, 4, 1, 1)
    model.build_for(DATA)
    with pytest.raises(ValueError, match=r"astype\(bool\)"):
        model.predict_by_layer(DATA, np.uint8([0, 0, 1, 0, 0, 0]))
