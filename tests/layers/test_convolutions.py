"""GCN, GIN and GraphSAGE against their equations and PyG, and as Keras layers."""

import keras
import numpy as np
import pytest
import scipy.sparse

from gat import Graph, layers
from gat.errors import InputError
from tests.helpers import (
    assert_close,
    column,
    graph_data,
    host,
    normal,
    padded_batches,
    random_edges,
    randomize,
    value_and_gradients,
)

pytestmark = pytest.mark.backend

X, EDGES, WEIGHTS = normal(9, 4), random_edges(9, 24), np.abs(normal(24)) + 0.1
CASES = {
    "gcn": ("GCN", {}),
    "gcn, weights as given": ("GCN", {"normalize": False}),
    "gin": ("GIN", {"epsilon": 0.3, "train_epsilon": True}),
    "sage": ("GraphSAGE", {}),
    "sage, sum": ("GraphSAGE", {"aggregator": "sum", "root_weight": False}),
}


def built(case, implementation="auto", units=6, **more):
    kind, options = CASES[case]
    layer = getattr(layers, kind)(units, implementation=implementation, **options, **more)
    layer.build(((None, 4), (None, 2)))
    randomize(layer)
    return layer, {variable.name: host(variable) for variable in layer.weights}


def reference(case, w, x, edge_weights):
    a, counts = np.zeros((2, 9, 9))
    np.add.at(a, (EDGES[:, 1], EDGES[:, 0]), edge_weights)
    np.add.at(counts, (EDGES[:, 1], EDGES[:, 0]), 1)
    if case == "gcn":
        scale = np.array([degree**-0.5 if degree else 0 for degree in a.sum(axis=1)])
        a = scale[:, None] * a * scale
    if case == "gin":
        hidden = ((1 + w["epsilon"]) * x + a @ x) @ w["kernel"] + w["hidden_bias"]
        return np.maximum(hidden, 0) @ w["output_kernel"] + w["bias"]
    if case == "sage":
        return a @ x @ w["kernel"] / np.maximum(counts.sum(axis=1), 1)[:, None] + x @ w["root_kernel"] + w["bias"]
    return a @ x @ w["kernel"] + w["bias"]


@pytest.mark.parametrize("case", CASES)
def test_outputs_and_gradients_follow_the_equations(case, implementation):
    layer, weights = built(case, implementation)
    values, upstream = weights | {"x": host(X), "edge_weights": host(WEIGHTS)}, normal(9, 6)

    def function(t):
        y, _ = layer.stateless_call([t[name] for name in weights], [], (t["x"], EDGES), edge_weights=t["edge_weights"])
        return keras.ops.sum(keras.ops.multiply(y, upstream)), [y]

    def probe(v):
        return (reference(case, v, v["x"], v["edge_weights"]) * upstream).sum()

    (y,), gradients = value_and_gradients(function, {name: np.float32(value) for name, value in values.items()})
    assert_close(y, reference(case, weights, X, WEIGHTS))
    for name, gradient in gradients.items():
        step = 1e-6 * np.random.default_rng(0).normal(size=gradient.shape)
        change = probe(values | {name: values[name] + step}) - probe(values | {name: values[name] - step})
        assert (gradient * step).sum() == pytest.approx(change / 2, rel=1e-3), name


@pytest.mark.parametrize("case", ["gcn", "gin", "sage"])
def test_pyg_agrees(case):
    torch = pytest.importorskip("torch", reason="needs the `peers` extra")
    pyg = pytest.importorskip("torch_geometric.nn", reason="needs the `peers` extra")
    layer, w = built(case)
    if case == "gcn":
        conv, values = pyg.GCNConv(4, 6), {"lin.weight": w["kernel"].T, "bias": w["bias"]}
    elif case == "gin":
        conv = pyg.GINConv(torch.nn.Sequential(torch.nn.Linear(4, 6), torch.nn.ReLU(), torch.nn.Linear(6, 6)))
        values = {"eps": w["epsilon"][None], "nn.0.weight": w["kernel"].T, "nn.0.bias": w["hidden_bias"]}
        values |= {"nn.2.weight": w["output_kernel"].T, "nn.2.bias": w["bias"]}
    else:
        conv = pyg.SAGEConv(4, 6)
        values = {"lin_l.weight": w["kernel"].T, "lin_l.bias": w["bias"], "lin_r.weight": w["root_kernel"].T}
    conv.load_state_dict({name: torch.tensor(value) for name, value in values.items()})
    edges = np.unique(EDGES, axis=0)
    expected = conv(torch.tensor(X), torch.tensor(edges.T).long()).detach().numpy()
    assert_close(layer((X, Graph.from_edges(edges, 9, self_loops=case == "gcn"))), expected)


@pytest.mark.parametrize("case", ["gcn", "gin", "sage"])
def test_padding_sparse_features_wide_rows_and_no_edges(case, implementation):
    layer, weights = built(case, implementation, units=128)
    expected = reference(case, weights, X, 1)
    assert_close(layer((scipy.sparse.csr_array(X), EDGES)), expected)
    padded = padded_batches([graph_data(X, EDGES), graph_data(normal(12, 4), random_edges(12, 40))])[0][0]
    assert_close(layer(keras.tree.map_structure(keras.ops.convert_to_tensor, padded))[:9], expected)
    assert_close(layer((X, [])), reference(case, weights, X, 0))


def test_a_gcn_by_hand(implementation):
    layer = layers.GCN(1, kernel_initializer="ones", implementation=implementation)
    path = Graph.from_edges([[0, 1], [1, 0], [1, 2], [2, 1]], 3, self_loops=True)
    assert_close(layer((column(1, 2, 4), path)), column(1 / 2 + 2 / 6**0.5, 5 / 6**0.5 + 2 / 3, 2 / 6**0.5 + 2))


def test_they_train_and_save_in_mixed_precision(tmp_path):
    keras.config.set_dtype_policy("mixed_bfloat16")
    inputs = hidden, edges, weights = keras.Input((4,)), keras.Input((2,), dtype="int32"), keras.Input(())
    for kind, options in (CASES[case] for case in ("gcn", "gin", "sage, sum")):
        layer = getattr(layers, kind)(6, activation="tanh", input_dropout=0.1, **options)
        hidden = layer((hidden, edges), edge_weights=weights)
    model, batch = keras.Model(inputs, hidden), (X, EDGES, WEIGHTS)
    model.compile(keras.optimizers.Adam(0.002), "mse")
    before = host(model(batch))
    assert np.abs(host(model(batch, training=True)) - before).max() > 0.01
    for _ in range(5):
        model.train_on_batch(batch, np.zeros((9, 6)))
    assert np.square(host(model(batch))).mean() < np.square(before).mean()
    model.save(tmp_path / "model.keras")
    assert_close(keras.saving.load_model(tmp_path / "model.keras")(batch), model(batch))


def test_what_they_cannot_use_is_refused():
    with pytest.raises(InputError, match="GIN takes no `edge_features`"):
        layers.GIN(3)((X, EDGES), edge_features=normal(24, 2))
    with pytest.raises(InputError, match="a row per edge"):
        layers.GCN(3)((X, EDGES), edge_weights=WEIGHTS[1:])
