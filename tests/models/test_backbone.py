"""`GAT`, its block and its heads, against NumPy."""

import keras
import numpy as np
import pytest

from gat import Batch, Graph, GraphData, layers
from gat.models import GAT, GraphModel
from tests.helpers import assert_close, column, graph_data, host, normal, padded_batches, random_edges, randomize

pytestmark = pytest.mark.backend

X, EDGES, OF_EDGES = normal(7, 4), random_edges(7, 15), normal(15, 2)
RELATIONS, NODE_TYPES = np.arange(15) % 3, np.arange(7) % 2


def gelu(x):
    return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


def dense(layer, x):
    return x @ host(layer.kernel) + (host(layer.bias) if layer.use_bias else 0)


def made(layer, inputs, **further):
    layer(inputs, **further)
    randomize(layer)
    return layer


@pytest.mark.parametrize(
    ("normalization", "feed_forward", "residual"),
    [("layer", "mlp", True), ("batch", "boom", True), (None, None, False)],
)
def test_a_block_follows_its_equations(normalization, feed_forward, residual):
    options = {"normalization": normalization, "feed_forward": feed_forward, "residual": residual, "expansion": 3}
    block = made(layers.ResidualBlock(4, 2, **options), (X, EDGES), edge_features=OF_EDGES)

    def norm(layer, x):
        if normalization is None:
            return x
        axis, (scale, shift) = int(normalization == "layer"), map(host, layer.trainable_weights)
        return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + 1e-5) * scale + shift

    x = residual * X + host(block.attention((norm(block.attention_norm, X), EDGES), edge_features=OF_EDGES))
    if feed_forward:
        kernel, bias, *narrow = map(host, block.feed_forward.weights)
        wide = gelu(norm(block.feed_forward_norm, x) @ kernel + bias)
        x = x + (wide @ narrow[0] + narrow[1] if feed_forward == "mlp" else wide.reshape(7, 3, 4).sum(axis=1))
    assert_close(block((X, EDGES), edge_features=OF_EDGES, training=True), x)


def test_a_block_that_keeps_a_node_apart_mixes_it_with_its_neighbours_before_the_activation():
    options = {"separate_self": True, "normalization": None, "activation": "tanh", "num_relations": 3}
    block = made(layers.ResidualBlock(4, 2, **options), (X, EDGES), relations=RELATIONS)
    both = host(block.attention((X, EDGES), relations=RELATIONS))
    assert_close(both[:, :4], X @ host(block.attention.self_kernel) + host(block.attention.bias)[:4])
    assert_close(block((X, EDGES), relations=RELATIONS), X + np.tanh(dense(block.mixing, both)))
    assert layers.ResidualBlock.from_config(block.get_config()).get_config() == block.get_config()


def test_the_heads_follow_their_equations():
    edge = made(layers.EdgeHead(3), (X, EDGES), edge_features=OF_EDGES)
    (senders, receivers), ends = EDGES.T, dense(edge.ends, X)
    hidden = (
        ends[senders, :4] + ends[receivers, 4:] + dense(edge.pairs, np.hstack([X[senders] * X[receivers], OF_EDGES]))
    )
    assert_close(edge(Batch(X, EDGES, edge_features=OF_EDGES)), dense(edge.readout, gelu(hidden)))
    whole = made(layers.GraphHead(3, pooling="max"), (X, EDGES))
    assert_close(whole((X, EDGES)), dense(whole.readout, gelu(dense(whole.hidden, X.max(axis=0, keepdims=True)))))


@pytest.mark.parametrize("of_edges", [None, normal(15, 4)], ids=["plain", "with edge features"])
def test_the_neighbour_sum_follows_its_equation(of_edges, implementation):
    expected, weights = np.zeros((7, 4)), normal(15)
    np.add.at(expected, EDGES[:, 1], weights[:, None] * np.tanh(X[EDGES[:, 0]] + (0 if of_edges is None else of_edges)))
    layer = layers.NeighbourSum("tanh", implementation=implementation)
    assert_close(layer((X, Graph.from_edges(EDGES, 7)), edge_weights=weights, edge_features=of_edges), expected)


def test_batch_normalisation_leaves_out_the_padding():
    padded = padded_batches([graph_data(column(9, 11), []), graph_data(np.zeros((8, 1)), [])])[0][0]
    norm = layers.GraphBatchNormalization()
    assert_close(host(norm(padded, training=True))[:2], column(-1, 1))
    assert_close(norm.non_trainable_weights[0], [0.1 * 10])


def test_a_node_sees_itself_without_a_self_loop_and_nothing_beyond_the_depth():
    chain, model = Graph.from_edges([[0, 1], [1, 2], [2, 3]], 4), GAT(2, 8, num_layers=2)
    before, after = (host(model((x, chain))) for x in (X[:4], X[[6, 1, 2, 3]]))
    assert (np.abs(after - before).max(axis=1) > 1e-4).tolist() == [True, True, True, False]


@pytest.mark.parametrize("field", ["edge_features", "edge_weights", "positions", "graph_features"])
def test_each_field_reaches_the_output_and_is_saved(field, tmp_path):
    shape = {"edge_features": (15, 2), "edge_weights": (15,), "positions": (7, 2), "graph_features": (2,)}[field]
    first, second = (GraphData(Graph.from_edges(EDGES, 7), X, **{field: normal(*shape, seed=i)}) for i in range(2))
    model = GAT(2, 4, 1, 2, activation=keras.activations.tanh)
    assert np.abs(host(model(first)) - host(model(second))).max() > 1e-3
    model.save(tmp_path / "model.keras")
    assert_close(keras.saving.load_model(tmp_path / "model.keras")(first), model(first))


def typed(relations=RELATIONS, node_types=NODE_TYPES, **more):
    return GraphData(Graph.from_edges(EDGES, 7), X, relations=relations, node_types=node_types, **more)


def test_the_types_reach_the_output_and_their_counts_are_saved(tmp_path):
    model = made(GAT(2, 4, 1, 2, attention="dot", separate_self=True), typed())
    for other in (typed(relations=RELATIONS[::-1]), typed(node_types=1 - NODE_TYPES)):
        assert np.abs(host(model(typed())) - host(model(other))).max() > 1e-3
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert_close(loaded(typed()), model(typed()))
    with pytest.raises(ValueError, match="num_relations"):
        loaded(typed(relations=RELATIONS + 1))


@pytest.mark.backend
def test_each_relation_starts_with_the_same_share_of_a_nodes_attention():
    model = made(GAT(2, 4, 2, 2), typed())
    plain = made(GAT(2, 4, 2, 2, balance_relations=False), typed())
    plain.set_weights(model.get_weights())
    edges, gates = np.asarray(EDGES), np.arange(len(EDGES)) % 3 / 2
    are_alike = (edges[:, 1] == edges[:, 1:]) & (RELATIONS[:, None] == RELATIONS)
    assert are_alike.sum(axis=1).max() > 1
    assert_close(model(typed()), plain(typed(edge_gates=1 / are_alike.sum(axis=1))))
    assert_close(
        model(typed(edge_gates=gates)), plain(typed(edge_gates=gates / (are_alike @ (1.0 * (gates > 0))).clip(1)))
    )


def test_the_types_are_counted_over_all_graphs_and_by_their_names():
    model = GAT(1, 4, 1, 2, head="graph")
    model.compile("sgd", "mse")
    names = {"node_type_names": list("abcd"), "graph_labels": [1.0]}
    model.fit([typed(RELATIONS % 1, **names), typed(2 * RELATIONS, **names)], batch_size=1, shuffle=False, verbose=0)
    assert (model.blocks[0].attention.relation_bias.shape[0], model.type_vectors.shape[0]) == (5, 4)


def test_inside_another_model_it_is_told_the_number_of_types():
    inputs = Batch(keras.Input((4,)), keras.Input((2,), dtype="int32"), relations=keras.Input((), dtype="int32"))
    with pytest.raises(ValueError, match="num_relations="):
        GAT(2, 4, 1, 2)(inputs)
    inner = GAT(2, 4, 1, 2, num_relations=3)
    outer = GraphModel(tuple(inputs), inner(inputs))
    assert_close(outer((X, EDGES, RELATIONS)), inner(typed(node_types=None)))


def test_edge_features_enter_the_messages_unless_told_not_to():
    """A node with one incoming edge attends to it alone, whatever the score."""
    first, second = (GraphData(Graph.from_edges([[0, 1]], 2), X[:2], edge_features=[[f]]) for f in (0.0, 1.0))
    with_messages, without = (GAT(2, 4, 1, 2, edge_messages=flag) for flag in (True, False))
    assert_close(without(first), without(second))
    assert np.abs(host(with_messages(first)) - host(with_messages(second))).max() > 1e-3


def test_a_copy_without_the_head_gives_what_the_head_reads():
    batch = Batch(X, EDGES, edge_features=OF_EDGES, node_types=NODE_TYPES)
    model = made(GAT(3, 4, 1, 2, num_node_types=2), batch)
    assert_close(dense(model.readout, host(model.without_head()(batch))), model(batch))
    with pytest.raises(ValueError, match="no weights yet"):
        GAT(3).without_head()


def test_without_a_head_or_edge_features_it_gives_embeddings_of_the_graph_alone():
    model = GAT(units=4, num_layers=2, num_heads=2, use_edge_features=False)
    data = GraphData(Graph.from_edges(EDGES, 7), X, edge_features=OF_EDGES)
    assert_close(model(data), model((X, EDGES)))
    assert_close(model.predict_by_layer(data, max_edges=8), model(data))
    assert model.predict(data, verbose=0).shape == (7, 4)


@pytest.mark.parametrize(
    ("misuse", "cure"),
    [
        (lambda: GAT(2, units=10, num_heads=4), "must divide"),
        (lambda: GAT(head="graph"), "needs an `output_dim`"),
        (lambda: GAT(2, pooling="sum"), 'needs `head="graph"`'),
        (lambda: layers.ResidualBlock(8)((X, EDGES)), r"Dense\(8\)"),
        (lambda: layers.NeighbourSum()((X, EDGES), edge_features=OF_EDGES), "as wide as x"),
    ],
)
def test_a_misuse_names_its_cure(misuse, cure):
    with pytest.raises(ValueError, match=cure):
        misuse()
