"""With default settings, a score or a prediction is the right one, or is refused."""

import dataclasses

import keras
import numpy as np
import pytest
import scipy.special
from sklearn.metrics import precision_score, roc_auc_score

from gat import Graph, GraphData, layers, models
from gat.batching import EdgeLabelBatches, GraphBatches, SampledBatches, WholeGraph
from gat.models import GAT, GraphModel
from tests.helpers import BACKEND, assert_close, column, host, normal, random_edges

pytestmark = pytest.mark.backend

RING = Graph.from_edges([[node, (node + 1) % 6] for node in range(6)], 6)
THIRDS = [np.arange(6) // 2 == part for part in range(3)]


def with_masks(*names):
    """The errors of a model that gives its features are 1, 2, 4, …, so a mean says which nodes were in it."""
    return GraphData(RING, np.zeros((6, 1)), column(1, 2, 4, 8, 16, 32), masks=dict(zip(names, THIRDS, strict=False)))


def giving_features(base=GraphModel, loss="mae", **options):
    class Features(base):
        def build(self, _):
            self.idle = self.add_weight((), "zeros")

        def call(self, batch):
            return batch[0] + 0 * self.idle

    model = Features()
    model.compile("sgd", loss, **options)
    return model


@pytest.mark.parametrize(
    "names", [("train", "val", "Test"), ("Training", "valid", "test_mask"), ("TRAIN", "dev", "test")]
)
def test_masks_are_found_under_their_usual_spellings(names):
    model, data = giving_features(), with_masks(*names)
    assert model.fit(data, verbose=0).history == {"loss": [1.5], "val_loss": [6]}
    assert [model.evaluate(data, mask=mask, verbose=0) for mask in (None, names[1], "validation")] == [24, 6, 6]
    edges = EdgeLabelBatches(GraphData(RING, edge_labels=np.arange(6) % 2, edge_masks=data.masks), num_folds=2)
    assert edges.targets.columns[None].masks["validation"].tolist() == THIRDS[1].tolist()


def test_without_a_test_mask_the_training_nodes_are_not_scored():
    model, data = giving_features(), with_masks("train", "validation")
    for use in (model.evaluate, model.test_on_batch, lambda data: model.evaluate([data])):
        with pytest.raises(ValueError, match="no mask named 'test'"):
            use(data)
    with pytest.raises(ValueError, match="could be the 'validation' mask"):
        model.fit(with_masks("train", "val", "valid"))


def test_a_plain_keras_model_gets_the_named_masks_score_or_is_refused():
    data = with_masks("train", "validation", "test")
    model = giving_features(keras.Model, weighted_metrics=["mae"])
    test = WholeGraph(data, mask="test")
    assert model.evaluate(test, verbose=0) == pytest.approx([24, 24])
    assert giving_features(loss=keras.losses.MeanAbsoluteError("sum")).evaluate(test, verbose=0) == 48
    assert model.predict(WholeGraph(data), verbose=0).shape == (6, 1)
    with pytest.raises(ValueError, match="does not choose among masks"):
        model.evaluate(WholeGraph(data))
    with pytest.raises(ValueError, match="`weighted_metrics`"):
        giving_features(keras.Model, metrics=["mae"]).evaluate(test)
    with pytest.raises(ValueError, match="would count the padding"):
        model.evaluate(SampledBatches(data, fanout=[1], mask="test"))


@pytest.mark.parametrize(
    "loss",
    [
        "sparse_categorical_crossentropy",
        keras.losses.SparseCategoricalCrossentropy(),
        keras.losses.SparseCategoricalCrossentropy(True),
    ],
    ids=["by name", "of probabilities", "of logits"],
)
@pytest.mark.parametrize("activation", [None, "softmax"])
def test_a_cross_entropy_takes_our_networks_outputs_for_what_they_are(loss, activation):
    data, model = GraphData(RING, normal(6, 3), np.arange(6) % 3), GAT(3, 4, 1, 1, output_activation=activation)
    model.compile("sgd", loss, metrics=["sparse_categorical_crossentropy"])
    outputs = model.predict(data)
    chances = outputs if activation else scipy.special.softmax(outputs, axis=1)
    expected = -np.log(chances[np.arange(6), data.labels]).mean()
    assert model.evaluate(data, verbose=0) == pytest.approx([expected, expected], rel=1e-5)


@pytest.mark.parametrize("loss", ["binary_crossentropy", "kl_divergence", keras.losses.CategoricalCrossentropy()])
def test_a_loss_of_probabilities_is_refused_on_a_users_logits(loss):
    data = GraphData(RING, normal(6, 2), np.eye(2)[np.arange(6) % 2])
    with pytest.raises(ValueError, match=r"takes probabilities.*`from_logits=True`"):
        giving_features(loss=loss).fit(data)


def test_metrics_get_probabilities_where_the_loss_takes_logits():
    logits, labels = column(-3, -2, 0.2, 0.3, 2, 3), column(0, 1, 1, 0, 1, 1)
    metrics = ["accuracy", "binary_accuracy", keras.metrics.BinaryAccuracy("at_zero", threshold=0.0)]
    metrics += [keras.metrics.Precision(), keras.metrics.AUC(), keras.metrics.AUC(from_logits=True)]
    model = giving_features(loss=keras.losses.BinaryCrossentropy(from_logits=True), metrics=metrics)
    expected = [*[4 / 6] * 3, precision_score(labels, logits > 0), *[roc_auc_score(labels, logits)] * 2]
    assert model.evaluate(GraphData(RING, logits, labels), verbose=0)[1:] == pytest.approx(expected)


TINY = keras.initializers.Constant(1e-6)  # under which the first outputs look like probabilities


def with_head(**options):
    inputs = keras.Input((3,)), keras.Input((2,), dtype="int32")
    return GraphModel(inputs, keras.layers.Dense(1, **options)(layers.GCN(2)(inputs)))


@pytest.mark.parametrize(
    ("new_model", "options", "cure"),
    [
        (lambda: with_head(kernel_initializer="zeros"), {"loss": "binary_crossentropy"}, "gives logits"),
        (lambda: with_head(kernel_initializer=TINY), {"loss": "binary_crossentropy"}, "gives logits"),
        (
            lambda: with_head(activation="sigmoid"),
            {"loss": keras.losses.BinaryCrossentropy(True)},
            "gives probabilities",
        ),
        (lambda: GAT(1, 4, 1, 1), {"loss": "hinge", "metrics": ["accuracy"]}, "a threshold of 0"),
        (lambda: GAT(1, 4, 1, 1), {"loss": "sparse_categorical_crossentropy"}, "have the class 1, but the model has 1"),
    ],
)
def test_outputs_that_would_be_misread_are_refused(new_model, options, cure):
    model = new_model()
    model.compile("sgd", **options)
    with pytest.raises(ValueError, match=cure):
        model.fit(GraphData(RING, normal(6, 3), np.arange(6) % 2))


def test_an_output_without_columns_is_masked_like_any_other():
    class Flat(GraphModel):
        def call(self, batch):
            return batch.features[:, 0] + 1

    model, data = Flat(), with_masks("train", "validation", "test")
    model.compile("sgd", "mae", metrics=["mae"])
    assert model.evaluate(dataclasses.replace(data, labels=data.labels[:, 0]), verbose=0) == [23, 23]


def test_masks_of_the_nodes_are_not_passed_over_for_labels_of_the_edges():
    data = with_masks("train", "validation", "test")
    with pytest.raises(ValueError, match="split by its `masks`, which do not apply"):
        giving_features().evaluate(dataclasses.replace(data, labels=None, edge_labels=data.labels))


def test_class_weights_weigh_each_label_of_a_row_apart():
    labels, logits = np.float32([[0, 0, 0], [1, 1, 0], [1, 1, 1], [0, 0, 1]]), normal(4, 3)
    data = GraphData(Graph.from_edges([], 4), logits, labels)
    expected = np.mean(np.where(labels, 10 * np.logaddexp(0, -logits), np.logaddexp(0, logits)))
    model = giving_features(loss=keras.losses.BinaryCrossentropy(from_logits=True))
    for given in (data, [data], SampledBatches(data, fanout=[1])):
        assert model.fit(given, class_weight={0: 1, 1: 10}, verbose=0).history["loss"] == pytest.approx([expected])
    with pytest.raises(ValueError, match="takes only those keys"):
        model.fit(data, class_weight={2: 10})
    with pytest.raises(ValueError, match="needs class numbers, one-hot rows"):
        giving_features().fit(data, class_weight={1: 10})


@pytest.mark.parametrize(
    "new_model",
    [
        lambda: models.GraphAttentionNetworkTransductive(2),
        lambda: models.GraphAttentionNetworkInductive(2, units_per_head=2, num_layers=1),
        lambda: models.GraphAttentionNetworkDiffusion(2, hops=2),
        lambda: models.RelationalGraphAttentionNetwork(2, 1),
        lambda: models.GeometricNetwork(units=4, num_layers=1, geometry=None),
    ],
    ids=["transductive", "inductive", "diffusion", "relational", "geometric"],
)
def test_edges_of_weight_zero_carry_nothing(new_model):
    def outputs(edges, weight):
        data = GraphData(Graph.from_edges(edges, 6), normal(6, 3), relations=[0] * 9, edge_weights=[weight] * 9)
        return model.predict_on_batch(data)

    model, some, others = new_model(), random_edges(6, 9), random_edges(6, 9, seed=1)
    assert np.abs(outputs(some, 1.0) - outputs(others, 1.0)).max() > 1e-5
    np.testing.assert_allclose(outputs(some, 0.0), outputs(others, 0.0), atol=1e-7)


def test_ciga_refuses_the_weights_that_it_cannot_use():
    with pytest.raises(ValueError, match="cannot use `edge_weights`"):
        models.CIGA(2)(GraphData(RING, normal(6, 3), edge_weights=np.ones(6)))


@pytest.mark.parametrize("kind", [GraphBatches, SampledBatches])
def test_fit_shuffles_a_batcher_unless_either_says_not_to(kind):
    def order(fit_shuffles, **options):
        graphs = [GraphData(Graph.from_edges([], 1), column(0), column(number)) for number in range(8)]
        whole = GraphData(Graph.from_edges([], 8), np.zeros((8, 1)), column(*range(8)))
        batches = kind(graphs, **options) if kind is GraphBatches else kind(whole, fanout=[1], batch_size=1, **options)
        means = []
        watch = keras.callbacks.LambdaCallback(on_train_batch_end=lambda _, logs: means.append(float(logs["loss"])))
        giving_features().fit(batches, shuffle=fit_shuffles, callbacks=[watch], verbose=0)
        return np.diff(np.arange(9) * [0, *means]).round().tolist()

    assert order(True) != sorted(order(True)) == list(range(8))
    assert order(False) == order(True, shuffle=False) == list(range(8))


def test_a_model_knows_its_types_by_name_also_after_loading(tmp_path):
    def typed(*relations):
        nodes = {"user": normal(3, 2), "shop": normal(2, 1)}
        edges = {"buys": [[0, 1], [2, 1], [1, 0]], "asks": [], "rates": [[1, 1]]}
        return GraphData.from_types(nodes, {("user", name, "shop"): edges[name] for name in relations})

    full, later = typed("asks", "buys", "rates"), typed("buys", "rates")
    swapped = dataclasses.replace(later, node_types=1 - later.node_types, node_type_names=["user", "shop"])
    model = GAT(2, 4, 1, 2)
    expected = model(full)
    model.save(tmp_path / "model.keras")
    opened = keras.saving.load_model(tmp_path / "model.keras")
    for data in (later, swapped):
        assert_close(opened(data), expected)
        assert_close(opened.predict([data, full])[0], expected)
        assert_close(opened.predict(SampledBatches(data, fanout=[-1])), expected)
        assert_close(opened.predict_by_layer(data), expected)
    model.save_weights(tmp_path / "model.weights.h5")
    (fresh := GAT(2, 4, 1, 2)).build_for(dataclasses.replace(full, relation_names=full.relation_names[::-1]))
    fresh.load_weights(tmp_path / "model.weights.h5")
    assert_close(fresh(swapped), expected)

    class Wrapper(GraphModel):
        def call(self, batch):
            return self.inner(batch)

    (wrapper := Wrapper()).inner = opened
    assert_close(wrapper.predict(swapped), expected)
    with pytest.raises(ValueError, match="has not learned steals"):
        opened(dataclasses.replace(later, relation_names=["steals", later.relation_names[1]]))


def test_float64_is_exact_or_refused():
    layer, x = layers.GCN(1, normalize=False, use_bias=False, dtype="float64"), np.array([[1 + 1e-12], [0.0]])
    if BACKEND != "tensorflow":
        for thing in (layer, GAT(1, dtype="float64")):
            with pytest.raises(ValueError, match=r"cannot compute in float64.*KERAS_BACKEND=tensorflow"):
                thing((x, [[0, 1]]))
        return
    assert host(layer((x, [[0, 1]])))[1, 0] == pytest.approx(x[0, 0] * host(layer.kernel)[0, 0], rel=1e-15)
    with pytest.raises(ValueError, match="set_floatx"):
        GAT(1, dtype="float64")((x, [[0, 1]]))


def test_a_classs_defaults_are_those_of_our_recipes():
    from gat.recipes import citation_paper, entities
    from gat.recipes.ciga.settings import SPMOTIF
    from gat.recipes.qm9.settings import RECIPES

    def configs(model):
        return [layer.get_config() | {"name": None} for layer in model.attention_layers]

    assert configs(models.GraphAttentionNetworkTransductive2(3)) == configs(citation_paper.RECIPES["pubmed"].model(3))
    assert layers.RelationalGraphAttention(1, 1).softmax == entities.Settings.softmax
    assert models.RelationalGraphAttentionNetwork(1, 1).attention_layers[0].softmax == entities.Settings.softmax
    assert models.CIGA(2).detach_spurious == SPMOTIF["detach_spurious"]
    assert models.GeometricNetwork(geometry="egnn").steps[0].update_coordinates == RECIPES["egnn"].move_coordinates
