"""The relational layer against its equations, against PyG, and as a Keras layer."""

import dataclasses
import itertools

import keras
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

from gat import Graph
from gat.errors import InputError
from gat.layers import RelationalGraphAttention
from gat.models import RelationalGraphAttentionNetwork
from gat.ops import relations as typed
from tests.helpers import (
    assert_close,
    assert_same_results,
    column,
    differentiate,
    graph_data,
    host,
    normal,
    padded_batches,
    random_edges,
    randomize,
)

pytestmark = pytest.mark.backend

# Too many relations to project every node for each. The last has no edge, and nothing enters the last node.
NODES, RELATIONS = 9, 6
X, EDGES = normal(NODES, 4), random_edges(NODES, 24)
KINDS = np.random.default_rng(0).choice(5, 24, p=[0.5, 0.2, 0.1, 0.1, 0.1]).astype(np.int32)
MODES = [None, "additive", "scaled", "f-additive", "f-scaled"]


def reference(layer, weights, x, edges, kinds, edge_features=None, edge_weights=None):
    """The equations in float64, node by node and relation by relation, with g for every node and relation."""
    heads, units, count = layer.num_heads, layer.units, layer.num_relations
    x = weights["embeddings"][x] if layer.num_embeddings else x
    matrices = weights["kernel"]
    if layer.num_bases:
        matrices = np.tensordot(weights["coefficients"], matrices, 1)
    if layer.num_blocks:
        matrices = np.array([scipy.linalg.block_diag(*blocks) for blocks in matrices])
    g = (x @ matrices).reshape(count, len(x), heads, units)
    q, k = (np.einsum("rnhu,rhud->rnhd", g, weights[name]) for name in ("query_kernel", "key_kernel"))

    additive, (senders, receivers) = layer.logits == "additive", edges.T
    t = float(not additive)
    if edge_features is not None:
        t = (edge_features @ weights["edge_kernel"]).reshape(len(edges), heads, -1)
    q, k = q[kinds, receivers], k[kinds, senders]
    scores = np.exp(np.maximum(q + k + t, 0.2 * (q + k + t))[..., 0] if additive else (q * k * t).sum(axis=-1))
    messages = g[kinds, senders] * (1 if edge_weights is None else edge_weights[:, None, None])

    y, alpha = np.zeros((len(x), heads, units)), np.zeros((len(edges), heads))
    for node, relation in set(zip(receivers, kinds, strict=True)):
        own = (receivers == node) & (kinds == relation)
        alpha[own] = scores[own] / scores[own if layer.softmax == "within" else receivers == node].sum(axis=0)
        a, b, n = (alpha[own, :, None] * messages[own]).sum(axis=0), messages[own].sum(axis=0), own.sum()
        if layer.cardinality == "scaled":
            hidden = np.maximum(n * weights["count_kernel"] + weights["count_bias"], 0)
            y[node] += (hidden @ weights["scale_kernel"] + weights["scale_bias"]) * a
        else:
            by_mode = {None: a, "additive": a + weights.get("sum_scale", 0) * b, "f-additive": a + b, "f-scaled": n * a}
            y[node] += by_mode[layer.cardinality]
    return (y.reshape(len(x), -1) if layer.merge_type == "concat" else y.mean(axis=1)) + weights["bias"], alpha


def built(implementation, edge_width=None, relations=RELATIONS, **options):
    options = {"key_units": 3 if options.get("logits") == "multiplicative" else 1, "num_heads": 2} | options
    layer = RelationalGraphAttention(3, relations, implementation=implementation, **options)
    layer.build(((None, 1 if layer.num_embeddings else 4), (None, 2)), edge_width and (None, edge_width))
    randomize(layer)
    return layer, {variable.name: host(variable) for variable in layer.weights}


@pytest.mark.parametrize("logits", ["additive", "multiplicative"])
@pytest.mark.parametrize("softmax", ["across", "within"])
def test_every_combination_follows_the_equations(implementation, logits, softmax):
    for mode, saving, merge, with_edges, with_ids in itertools.product(
        MODES, [{}, {"num_bases": 2}, {"num_blocks": 2}], ["concat", "avg"], [False, True], [False, True]
    ):
        if with_ids and (merge == "avg" or with_edges or keras.backend.backend() != "jax"):
            continue
        options = {"logits": logits, "softmax": softmax, "cardinality": mode, "merge_type": merge} | saving
        options |= {"num_embeddings": NODES, "embedding_dim": 4} if with_ids else {}
        layer, weights = built(implementation, 2 if with_edges else None, **options)
        x = np.arange(NODES)[::-1].copy() if with_ids else X
        more = {"edge_features": normal(24, 2), "edge_weights": normal(24)} if with_edges else {}
        results = layer((x, EDGES), relations=KINDS, return_attention_scores=True, **more)
        for actual, expected in zip(results, reference(layer, weights, x, EDGES, KINDS, **more), strict=True):
            assert_close(actual, expected, label=str(options))


@pytest.mark.parametrize(
    "options",
    [
        {"cardinality": "additive", "softmax": "across", "num_bases": 2},
        {"cardinality": "scaled", "logits": "multiplicative", "softmax": "within", "num_blocks": 2},
    ],
)
def test_gradients_agree_with_each_other_and_with_differences(options):
    inputs = {"x": X, "edge_features": normal(24, 2), "edge_weights": normal(24)}
    (fused, _), (portable, weights) = built("fused", 2, **options), built("portable", 2, **options)
    results = differentiate(fused, EDGES, inputs, relations=KINDS)
    assert_same_results(results, differentiate(portable, EDGES, inputs, relations=KINDS))

    def probe(values):
        outputs = reference(fused, values, values["x"], EDGES, KINDS, values["edge_features"], values["edge_weights"])
        return sum((each * normal(*each.shape, seed=seed)).sum() for seed, each in enumerate(outputs, 1))

    values = weights | {name: host(array) for name, array in inputs.items()}
    for name, gradient in results[1].items():
        step = 1e-6 * normal(*gradient.shape, seed=7).astype(float)
        change = probe(values | {name: values[name] + step}) - probe(values | {name: values[name] - step})
        assert (gradient * step).sum() == pytest.approx(change / 2, rel=1e-3, abs=1e-10), name


def test_embeddings_by_relation_are_a_layer_on_one_hot_features(implementation):
    layer, weights = built(implementation, num_embeddings=5, embeddings_by_relation=True, logits="multiplicative")
    ids, plain = np.arange(NODES) % 5, built(implementation, logits="multiplicative")[0]
    assert weights["kernel"].shape == (RELATIONS, 5, 6) and "embeddings" not in weights
    expected, _ = reference(plain, weights, np.eye(5)[ids], EDGES, KINDS)
    assert_close(layer((ids, EDGES), relations=KINDS), expected)
    assert RelationalGraphAttention.from_config(layer.get_config()).embeddings_by_relation
    with pytest.raises(InputError, match="needs `num_embeddings`"):
        RelationalGraphAttention(3, 2, embeddings_by_relation=True)


@pytest.mark.slow
def test_the_fused_products_share_out_wide_rows_and_many_edges():
    edges, kinds = random_edges(2000, 3000), np.arange(3000, dtype=np.int32) % 7
    layers = [RelationalGraphAttention(24, 7, 4, implementation=each) for each in ("fused", "portable")]
    for layer in layers:
        layer.build(((None, 96), (None, 2)))
        randomize(layer, 0.1)
    assert_same_results(*(differentiate(layer, edges, {"x": normal(2000, 96)}, relations=kinds) for layer in layers))


@settings(max_examples=4)
@given(st.permutations(range(24)), st.sampled_from([2, RELATIONS]))
def test_edge_order_sparse_features_and_few_relations_change_nothing(order, count):
    edges, kinds = EDGES[order], KINDS[order] % count
    for implementation in ("fused", "portable"):
        layer, weights = built(implementation, relations=count, softmax="within")
        y, alpha = layer(
            (scipy.sparse.csr_array(X), Graph.from_edges(edges, NODES)), relations=kinds, return_attention_scores=True
        )
        expected = reference(layer, weights, X, EDGES, KINDS % count)
        assert_close(y, expected[0])
        assert_close(alpha, expected[1][order])


def test_portable_blocks_hold_long_and_empty_relations(monkeypatch):
    monkeypatch.setattr(typed, "BLOCK", 4)
    layer, weights = built("portable")
    assert_close(layer((X, EDGES), relations=5 - KINDS), reference(layer, weights, X, EDGES, 5 - KINDS)[0])


@pytest.mark.parametrize(
    ("options", "shares", "total"),
    [
        ({"softmax": "across"}, [1 / 3] * 3, 14 / 3),
        ({"softmax": "within"}, [0.5, 0.5, 1], 11),
        ({"softmax": "within", "cardinality": "f-scaled"}, [0.5, 0.5, 1], 14),
        ({"softmax": "within", "cardinality": "scaled"}, [0.5, 0.5, 1], 14),  # ψ starts as the identity
    ],
)
def test_even_attention_by_hand(implementation, options, shares, total):
    starts = {"kernel_initializer": "ones", "attention_initializer": "zeros"}
    layer = RelationalGraphAttention(1, 2, implementation=implementation, **starts, **options)
    y, alpha = layer((column(1, 2, 4, 8), [[1, 0], [2, 0], [3, 0]]), relations=[0, 0, 1], return_attention_scores=True)
    assert_close(alpha, column(*shares))
    assert_close(y, column(total, 0, 0, 0))
    assert_close(layer((column(1, 2, 4, 8), []), relations=[]), column(0, 0, 0, 0))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("logits", "softmax"), [("additive", "within"), ("multiplicative", "across")])
def test_pyg_agrees_where_it_follows_the_equations(mode, logits, softmax):
    """That is with one Q and K for all relations, and in the scaled modes one relation for each receiver."""
    torch = pytest.importorskip("torch", reason="needs the `peers` extra")
    pyg = pytest.importorskip("torch_geometric.nn", reason="needs the `peers` extra")
    saving = {"num_bases": 2} if logits == "additive" else {"num_blocks": 2}
    layer, weights = built("auto", 2, logits=logits, softmax=softmax, cardinality=mode, key_units=1, **saving)
    style = {"attention_mechanism": f"{softmax}-relation", "attention_mode": f"{logits}-self-attention"}
    conv = pyg.RGATConv(4, 3, RELATIONS, mod=mode, heads=2, edge_dim=2, **style, **saving).eval()

    theirs = {"bias": "bias", "att": "coefficients", "basis" if "num_bases" in saving else "weight": "kernel"}
    theirs |= {"w": "sum_scale", "l1": "count_kernel", "b1": "count_bias", "l2": "scale_kernel", "b2": "scale_bias"}
    values = {name: weights[ours] for name, ours in theirs.items() if ours in weights}
    for name, variable in (("q", layer.query_kernel), ("k", layer.key_kernel)):
        variable.assign(np.broadcast_to(host(variable)[0], variable.shape).copy())
        values[name] = scipy.linalg.block_diag(*host(variable)[0])
    with torch.no_grad():
        for name, value in values.items():
            getattr(conv, name).copy_(torch.tensor(value).reshape(getattr(conv, name).shape))
        layer.edge_kernel.assign((conv.lin_edge.weight.T @ conv.e).numpy())
        kinds = EDGES[:, 1] % RELATIONS if mode in ("scaled", "f-scaled") else KINDS
        expected = conv(
            torch.tensor(X), torch.tensor(EDGES.T).long(), torch.tensor(kinds).long(), torch.tensor(normal(24, 2))
        )
    assert_close(layer((X, EDGES), relations=kinds, edge_features=normal(24, 2)), expected.numpy())


def test_dropout_acts_in_training_and_alike_in_both_implementations():
    layers = [built(each, input_dropout=0.3, attention_dropout=0.3, seed=1)[0] for each in ("fused", "portable")]
    dropped = [layer((X, EDGES), relations=KINDS, training=True) for layer in layers]
    assert_close(*dropped)
    assert np.abs(host(dropped[0]) - host(layers[0]((X, EDGES), relations=KINDS))).max() > 0.1


@pytest.mark.slow
def test_padded_batches_train_and_the_saved_model_opens(implementation, tmp_path):
    options = {"units_per_head": 3, "num_heads": 2, "softmax": "within", "cardinality": "f-additive"}
    model = RelationalGraphAttentionNetwork(
        6, RELATIONS, num_embeddings=NODES, embedding_dim=4, implementation=implementation, **options
    )
    graphs = [
        graph_data(np.arange(size), random_edges(size, 2 * size), relations=KINDS[: 2 * size], labels=normal(size, 6))
        for size in (9, 4, 6)
    ]
    batches = padded_batches(graphs, 2)
    model.compile(keras.optimizers.Adam(0.01), "mse")
    losses = model.fit(batches, epochs=3, verbose=0).history["loss"]
    assert losses[-1] < losses[0]
    model.save(tmp_path / "model.keras")
    opened = keras.saving.load_model(tmp_path / "model.keras")
    assert_close(opened(graphs[2]), model.predict(batches)[2])
    with pytest.raises(InputError, match="`relations` has 6 in row 0"):
        model.fit(dataclasses.replace(graphs[1], relations=np.full(8, 6)), verbose=0)


def test_a_functional_model_in_mixed_precision(tmp_path):
    keras.config.set_dtype_policy("mixed_bfloat16")
    x, edges, kinds = keras.Input((4,)), keras.Input((2,), dtype="int32"), keras.Input((), dtype="int32")
    layer = RelationalGraphAttention(3, RELATIONS, 2, residual=True)
    model = keras.Model((x, edges, kinds), layer((x, edges), relations=kinds))
    model.save(tmp_path / "model.keras")
    y = keras.saving.load_model(tmp_path / "model.keras").predict_on_batch((X, EDGES, KINDS))
    weights = {variable.name: host(variable) for variable in layer.weights}
    assert_close(y, reference(layer, weights, X, EDGES, KINDS)[0] + X @ weights["residual_kernel"], 2e-2)


def test_each_relations_matrix_starts_at_the_scale_of_a_dense_layers():
    layer = RelationalGraphAttention(32, 50)
    layer.build(((None, 32), (None, 2)))
    assert host(layer.kernel).std() == pytest.approx(32**-0.5, rel=0.05)


@pytest.mark.parametrize(
    ("options", "x", "kinds", "message"),
    [
        ({}, X, None, "each edge's relation"),
        ({}, X, KINDS - 1, "has -1 in row"),
        ({}, X, KINDS[1:], "a row per edge"),
        ({}, X, KINDS * 1.0, "must be integers"),
        ({"num_embeddings": 5}, np.arange(NODES), KINDS, "`x` has 5 in row 5"),
        ({"num_embeddings": NODES}, X, KINDS, "each node's number"),
        ({"num_bases": 2, "num_blocks": 2}, X, KINDS, "not both"),
        ({"num_blocks": 3}, X, KINDS, "must divide"),
        ({"key_units": 2}, X, KINDS, "Additive logits"),
    ],
)
def test_bad_input_is_named(options, x, kinds, message):
    with pytest.raises(InputError, match=message):
        RelationalGraphAttention(3, RELATIONS, **options)((x, EDGES), relations=kinds)
