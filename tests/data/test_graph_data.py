"""A `GraphData` straight into a model, and the things that any Keras model can do."""

import dataclasses
import pickle

import keras
import numpy as np
import pytest
import scipy.sparse
from keras import ops

import gat
from gat import Batch, Graph, GraphData, layers
from gat.batching import GraphBatches, SampledBatches, WholeGraph
from gat.datasets import GraphCollection
from gat.models import GAT, FunctionalGraphModel, GraphModel
from tests.echo import DATA, MASKS, RING, Echo, echo, fitted
from tests.helpers import assert_close, column, host, normal, padded_batches, random_edges

pytestmark = pytest.mark.backend


def graph(nodes, edges, seed=0, **fields):
    return GraphData(
        Graph.from_edges(random_edges(nodes, edges, seed=seed), nodes), normal(nodes, 3, seed=seed), **fields
    )


GRAPHS = [
    graph(n, e, n, edge_features=normal(e, 2), graph_features=normal(2, seed=n), graph_labels=n % 2)
    for n, e in ((4, 4), (7, 12), (3, 0), (5, 9), (2, 3))
]


@pytest.mark.parametrize(
    "wrap",
    [
        lambda data: data,
        lambda data: [data, data],
        WholeGraph,
        lambda data: GraphBatches([data] * 3, batch_size=2),
        lambda data: SampledBatches(data, fanout=[1], batch_size=1),
    ],
    ids=["itself", "list", "whole", "batches", "sampled"],
)
def test_each_use_takes_its_own_mask(wrap):
    model, data = echo(), wrap(DATA)
    assert fitted(model, data) == pytest.approx({"loss": 1.5, "val_loss": 6})
    assert model.evaluate(data, verbose=0) == pytest.approx(24)
    assert model.evaluate(data, mask="train", verbose=0) == pytest.approx(1.5)
    assert model.evaluate(wrap(dataclasses.replace(DATA, masks={})), verbose=0) == pytest.approx(10.5)
    assert np.shape(model.predict(data, verbose=0))[-2:] == (6, 1)


def test_a_validation_mask_under_another_name_is_understood():
    data = dataclasses.replace(DATA, masks={"train": MASKS["train"], "val": MASKS["validation"]})
    assert fitted(echo(), data) == pytest.approx({"loss": 1.5, "val_loss": 6})


def test_other_labels_weights_and_validation_data_stay_within_the_masks():
    model, doubled = echo(), dataclasses.replace(DATA, labels=2 * DATA.labels)
    scores = fitted(model, DATA, sample_weight=[3, 1, 9, 9, 9, 9], validation_data=doubled)
    assert scores == pytest.approx({"loss": 2.5, "val_loss": 12})
    assert fitted(model, DATA, doubled.labels, mask="test") == pytest.approx({"loss": 48, "val_loss": 12})
    assert fitted(model, DATA, sample_weight=[3, 1, 0, 0, 0, 0]) == pytest.approx({"loss": 2.5, "val_loss": 6})
    assert (model.train_on_batch(DATA), model.test_on_batch(DATA)) == pytest.approx((1.5, 24))


def test_compiling_again_keeps_the_loss_and_the_metrics_as_keras_does():
    model = echo(keras.losses.MeanAbsoluteError(reduction="sum"), metrics=["mae"])
    model.compile("adam")
    assert model.evaluate(DATA, verbose=0) == [48, 24]


def test_a_collection_serves_as_it_is():
    collection = GraphCollection(dataclasses.replace(DATA, graph_labels=label) for label in column(3, 5))
    assert GraphBatches(collection, batch_size=2).labels("graph").columns[None].labels.shape == (2, 1)
    model = GAT(1, 4, 1, 1, head="graph")
    model.compile("sgd", "mae")
    assert model.evaluate(collection, verbose=0) == pytest.approx(np.abs(model.predict(collection) - [[3], [5]]).mean())


def test_graphs_that_name_other_relations_share_one_numbering():
    graphs = [dataclasses.replace(DATA, relations=[0] * 6, relation_names=[name]) for name in "ab"]
    batches = GraphBatches(graphs, 2)
    assert batches.schema.type_names == {"relations": ["a", "b"]}
    assert host(batches[0][0].relations).tolist() == [0] * 6 + [1] * 6


def test_five_lines_from_pyg_to_a_score():
    pyg, torch = pytest.importorskip("torch_geometric.data"), pytest.importorskip("torch")
    labels, edges = np.arange(60) % 2, random_edges(60, 400)
    edges = edges[labels[edges[:, 0]] == labels[edges[:, 1]]]
    arrays = {"x": normal(60, 4) + 2 * labels[:, None].astype("f"), "edge_index": edges.T.astype(int), "y": labels}
    arrays |= {f"{name}_mask": np.arange(60) // 20 == part for part, name in enumerate(("train", "val", "test"))}

    data = gat.interop.from_pyg(pyg.Data(**{name: torch.tensor(array) for name, array in arrays.items()}))
    model = GAT(output_dim=2, units=8, num_layers=1, num_heads=2)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.02), loss, metrics=["accuracy"])
    history = model.fit(data, epochs=30, verbose=0).history
    right = model.predict(data, verbose=0).argmax(axis=1) == labels
    assert model.evaluate(data, verbose=0)[1] == pytest.approx(right[40:].mean())
    assert history["val_accuracy"][-1] == pytest.approx(right[20:40].mean())
    assert right[40:].mean() > 0.8


@pytest.mark.slow
def test_leaving_out_far_nodes_changes_no_step():
    mask = np.arange(60) < 5
    data = graph(
        60, 90, labels=normal(60, 2), masks={"train": mask}, edge_features=normal(90, 2), positions=normal(60, 2)
    )
    assert WholeGraph(data, hops=2)[0][0].features.shape[0] < 40
    assert GAT(2, 4, 1, 2).predict(WholeGraph(data, hops=1), verbose=0).shape == (60, 2)
    weights = []
    for given in (data, WholeGraph(data)):
        keras.utils.set_random_seed(0)
        model = GAT(2, 4, 2, 2, dropout_rate=0, feed_forward=None)
        model.compile(keras.optimizers.SGD(0.1), "mse")
        model.fit(given, verbose=0)
        weights.append(np.concatenate([each.ravel() for each in model.get_weights()]))
    assert_close(*weights)


@pytest.mark.parametrize("head", ["node", "edge", "graph"])
@pytest.mark.slow
def test_many_graphs_give_each_its_own_rows_whatever_the_padding(head):
    model = GAT(2, 4, 1, 2, head=head, normalization="batch")
    alone = [host(model(data)) for data in GRAPHS]
    together = model.predict(padded_batches(GRAPHS, batch_size=4))
    for actual, expected in zip(together[:, None] if head == "graph" else together, alone, strict=True):
        assert_close(actual, expected)


def test_a_list_of_graphs_learns_the_labels_of_graphs_or_of_edges():
    masks = [{"train": np.arange(each.graph.num_edges) % 2 == 0} for each in GRAPHS]
    graphs = [
        dataclasses.replace(data, edge_labels=data.edge_features[:, :1], edge_masks=mask)
        for data, mask in zip(GRAPHS, masks, strict=True)
    ]
    for head, loss in (("graph", keras.losses.BinaryCrossentropy(from_logits=True)), ("edge", "mse")):
        model = GAT(1, 8, 1, 2, head=head, dropout_rate=0, feed_forward=None)
        model.compile(keras.optimizers.Adam(0.02), loss)
        losses = model.fit(graphs, epochs=25, verbose=0).history["loss"]
        assert losses[-1] < losses[0] / 5


def test_a_model_with_a_loss_of_its_own_trains_without_labels():
    class Shrinking(Echo):
        def call(self, batch):
            self.add_loss(ops.square(self.idle - 1))
            return batch[0]

    model = Shrinking()
    model.compile(keras.optimizers.SGD(0.5))
    batches = padded_batches([GraphData(each.graph, each.features) for each in GRAPHS[:2]])
    assert fitted(model, batches) == {"loss": 0.5}


def test_a_subclass_reads_fields_by_name():
    class Scaled(Echo):
        input_fields = ("scale", "offset")

    model = Scaled(lambda batch: batch.features * batch.scale + ops.sum(batch.offset))
    own = {"node_data": {"scale": column(*range(6))}, "graph_data": {"offset": [10.0]}}
    data = dataclasses.replace(DATA, features=np.ones((6, 1)), edge_weights=np.ones(6), **own)
    assert_close(model(data), 10 + column(*range(6)))
    assert_close(model.predict([data])[0], 10 + column(*range(6)))


def test_a_layer_takes_the_fields_that_it_has_arguments_for():
    x, edges, weights = normal(5, 3), random_edges(5, 9), normal(9) ** 2
    batch, layer = Batch(x, edges, edge_weights=weights, positions=x), layers.GCN(2)
    assert_close(layer(batch), layer((x, edges), edge_weights=weights))
    again = pickle.loads(pickle.dumps(batch))
    assert (again._fields, again.edge_features) == (batch._fields, None)


def test_class_weights_reach_the_loss_and_weighted_metrics_only():
    data = GraphData(RING, np.log([[0.8, 0.2]] * 6), [0, 0, 0, 0, 1, -1])
    model = echo(keras.losses.SparseCategoricalCrossentropy(True), metrics=["accuracy"], weighted_metrics=["accuracy"])
    expected = {"loss": -(4 * np.log(0.8) + 6 * np.log(0.2)) / 5, "accuracy": 0.8, "weighted_accuracy": 0.4}
    assert fitted(model, data, class_weight={1: 6}) == pytest.approx(expected)
    assert fitted(model, [data], class_weight={0: 1, 1: 6}) == pytest.approx(expected)
    assert fitted(model, data, class_weight={0: 0})["accuracy"] == pytest.approx(0.8)
    assert model.train_on_batch(data, class_weight={1: 6}, return_dict=True) == pytest.approx(expected)
    assert fitted(model, (data.features, RING), data.labels, sample_weight=[1, 1, 1, 1, 6, 1]) == pytest.approx(
        expected
    )


def test_each_label_may_have_a_mask_of_its_own():
    labels = np.array([[1, np.nan], [2, 4], [np.nan, np.nan], [8, 16], [32, 64], [0, 0]])
    data, model = GraphData(RING, np.zeros((6, 2)), labels), echo(metrics=["mse"])
    assert model.evaluate(data, verbose=0) == pytest.approx([127 / 9, np.nanmean(labels**2)])
    masked = dataclasses.replace(data, masks={"test": labels < 10})
    assert model.evaluate([masked] * 3, batch_size=2, verbose=0) == pytest.approx([15 / 6, 85 / 6])


def test_one_missing_label_changes_no_scores_meaning():
    labels, chances = np.array([[1, 0]] * 5 + [[np.nan, 1]]), np.array([[0.8, 0.4]] * 6)
    data = dataclasses.replace(DATA, features=chances, labels=labels)
    model = echo("binary_crossentropy", metrics=["binary_accuracy", keras.metrics.Recall(name="recall")])
    assert fitted(model, data)["binary_accuracy"] == 1
    assert model.evaluate(data, verbose=0)[1:] == pytest.approx([2 / 3, 1 / 2])
    with pytest.raises(ValueError, match="'accuracy' takes a row's labels together"):
        echo("binary_crossentropy", metrics=["accuracy"]).evaluate(data, verbose=0)
    assert echo("cosine_similarity").evaluate(data, verbose=0) == pytest.approx(-0.8 / np.hypot(0.8, 0.4))


def test_a_split_without_a_label_gives_no_score():
    data = dataclasses.replace(DATA, features=np.full((6, 2), 0.5), labels=[0, 1, -1, -1, -1, -1])
    model = echo("sparse_categorical_crossentropy")
    assert list(fitted(model, data)) == ["loss"]
    with pytest.raises(ValueError, match="No label counts"):
        model.evaluate(data)
    model.fit(SampledBatches(dataclasses.replace(data, masks={}), fanout=[1], batch_size=1), verbose=0)
    assert int(model.optimizer.iterations) == 1 + 2


def test_several_outputs_have_a_loss_each_at_any_level():
    def outputs(batch):
        return {"size": layers.SumPooling()(batch), "own": batch.features}

    graphs = [
        GraphData(
            Graph.from_edges([], n), np.ones((n, 1)), {"own": np.full((n, 1), 1.0 + n)}, graph_labels={"size": [0]}
        )
        for n in (1, 2, 5)
    ]
    model = echo(
        {"own": "mae", "size": "mse"}, outputs, loss_weights={"own": 1.0, "size": 0.1}, metrics={"size": ["mae"]}
    )
    scores = model.evaluate(graphs, verbose=0, return_dict=True)
    assert scores == pytest.approx({"loss": 30 / 8 + 1, "own_loss": 30 / 8, "size_loss": 10, "size_mae": 8 / 3})
    in_twos = model.evaluate(padded_batches(graphs, batch_size=2), verbose=0, return_dict=True)
    assert in_twos | {"loss": scores["loss"]} == pytest.approx(scores)
    predicted = model.predict(graphs)
    assert (predicted["size"].tolist(), [len(each) for each in predicted["own"]]) == ([[1], [2], [5]], [1, 2, 5])


def test_outputs_in_a_list_and_inputs_in_a_dictionary():
    model = echo(["mae", "mse"], lambda batch: [batch.features, 2 * batch.second])
    inputs = {"features": np.zeros((40, 1)), "second": np.ones((40, 1)), "graph": Graph.from_edges([[0, 39]], 40)}
    labels, mask = [np.arange(40.0)[:, None], np.full((40, 1), 5.0)], np.arange(40) < 3
    assert fitted(model, inputs, labels, sample_weight=mask)["loss"] == pytest.approx(1 + 9)
    assert [each.shape for each in model.predict(inputs, verbose=0)] == [(40, 1)] * 2


def functional(named):
    x, edges = keras.Input((3,), name="features"), keras.Input((2,), dtype="int32", name="graph")
    of_edges, of_graph = keras.Input((2,), name="edge_features"), keras.Input((2,), name="graph_features")
    h = layers.MultiHeadGraphAttention(2, 2)((x, edges), edge_features=of_edges) + keras.layers.Dense(4)(x)
    logits = keras.layers.Dense(2)(keras.layers.Concatenate()([layers.MeanPooling()((h, edges)), of_graph]))
    inputs = x, edges, of_graph, of_edges
    return GraphModel({each.name: each for each in inputs} if named else inputs, logits)


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.slow
def test_a_functional_model_trains_on_padded_batches_and_is_saved(named, tmp_path):
    model = functional(named)
    assert isinstance(model, GraphModel)
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True), metrics=["accuracy"])
    model.fit(padded_batches(GRAPHS, batch_size=3), verbose=0)
    alone = np.concatenate([host(model(data)) for data in GRAPHS])
    assert_close(model(dataclasses.replace(GRAPHS[1], features=scipy.sparse.csr_array(GRAPHS[1].features))), alone[1:2])

    model.save(tmp_path / "model.keras")
    opened = keras.saving.load_model(tmp_path / "model.keras")
    assert_close(opened.predict(padded_batches(GRAPHS, batch_size=3)), alone)
    assert int(opened.optimizer.iterations) == 2
    assert not issubclass(GraphModel, type(keras.Model(model.inputs, model.outputs)))


@keras.saving.register_keras_serializable(package="tests")
class Declared(FunctionalGraphModel):
    def __init__(self, units=1, **kwargs):
        inputs = keras.Input((3,)), keras.Input((2,), dtype="int32")
        inner = keras.Model(inputs, layers.SumPooling()((layers.GCN(units)(inputs), inputs[1])))
        inputs = keras.Input((3,)), keras.Input((2,), dtype="int32")
        super().__init__(inputs=inputs, outputs=inner(inputs), **kwargs)


def test_a_subclass_may_declare_itself_and_hold_a_plain_functional_model(tmp_path):
    model = Declared(units=2)
    model.save(tmp_path / "model.keras")
    together = keras.saving.load_model(tmp_path / "model.keras").predict(padded_batches(GRAPHS, 3))
    assert_close(together, np.concatenate([host(model(data)) for data in GRAPHS]))


@pytest.mark.parametrize(
    ("misuse", "cure"),
    [
        (lambda model: model.fit(dataclasses.replace(DATA, labels=None)), "needs labels"),
        (lambda model: model.fit(dataclasses.replace(DATA, features=None)), "no node features"),
        (lambda model: model.fit(dataclasses.replace(DATA, masks={"test": MASKS["test"]})), "no mask named 'train'"),
        (lambda model: model.evaluate(DATA, sample_weight=MASKS["validation"]), "No label counts"),
        (lambda model: model.fit(dataclasses.replace(DATA, masks={"train": np.ones((6, 10))})), "several splits"),
        (lambda model: model.fit(dataclasses.replace(DATA, labels=list("abcdef"))), "must be numbers"),
        (lambda model: model.fit(GRAPHS), 'head="graph"'),
        (lambda model: model.fit([DATA, dataclasses.replace(DATA, masks={})]), "Graph 1 has other labels or masks"),
        (
            lambda model: model({"features": DATA.features, "graph": RING, "edge_feature": DATA.labels}),
            "no input 'edge_feature'",
        ),
        (lambda model: model.fit(DATA, validation_split=0.1), "Use masks"),
        (lambda model: model([DATA, DATA]), "use `fit`, `evaluate` or `predict`"),
        (lambda model: model.fit(WholeGraph(DATA), DATA.labels), "not beside it"),
        (lambda model: model.build_for(DATA) or model(GRAPHS[0]), "built for `features` of width 1"),
    ],
)
def test_a_misuse_names_its_cure(misuse, cure):
    model = GAT(1, 4, 1, 1)
    model.compile("sgd", "mae")
    with pytest.raises(ValueError, match=cure):
        misuse(model)
