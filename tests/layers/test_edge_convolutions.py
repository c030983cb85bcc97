"""The layers that are written over `gat.ops`, against PyG's in values and in every gradient, and as Keras layers."""

import keras
import numpy as np
import pytest
from keras import ops

import gat
from gat import Graph, GraphData
from gat.errors import InputError
from gat.layers import AGNN, GINE, PNA, CGConv, ResGatedGraphConv
from tests.helpers import assert_close, host, normal, random_edges, randomize, value_and_gradients

pytestmark = pytest.mark.backend

NODES, WIDTH = 9, 5
EDGES = np.unique(random_edges(NODES, 30), axis=0)[::-1].copy()
DEGREES = np.bincount(EDGES[:, 1], minlength=NODES)

# Each gives our layer, PyG's, and a function from our weights to PyG's.


def agnn(torch, pyg, _):
    return AGNN, pyg.AGNNConv(add_self_loops=False), lambda w: {"beta": w["beta"][None]}


def gated(torch, pyg, edge_width):
    def weights(w):
        def with_edges(name, edge_name, share=1):
            return (torch.cat([w[name], share * w[edge_name]]) if edge_width else w[name]).T

        return {
            "lin_key.weight": with_edges("gate_receiver_kernel", "gate_edge_kernel", 0.5),
            "lin_query.weight": with_edges("gate_sender_kernel", "gate_edge_kernel", 0.5),
            "lin_key.bias": w["gate_bias"] / 2,
            "lin_query.bias": w["gate_bias"] / 2,
            "lin_value.weight": with_edges("value_kernel", "value_edge_kernel"),
            "lin_value.bias": w["value_bias"],
            "lin_skip.weight": w["root_kernel"].T,
            "bias": w["bias"],
        }

    return (
        lambda **how: ResGatedGraphConv(4, **how),
        pyg.ResGatedGraphConv(WIDTH, 4, edge_dim=edge_width or None),
        weights,
    )


def gine(torch, pyg, edge_width):
    projects = edge_width != WIDTH

    def weights(w):
        found = {"nn.0.weight": w["hidden_kernel"].T, "nn.0.bias": w["hidden_bias"], "eps": w["epsilon"][None]}
        found |= {"nn.2.weight": w["kernel"].T, "nn.2.bias": w["bias"]}
        return found | {"lin.weight": w["edge_kernel"].T, "lin.bias": w["edge_bias"]} if projects else found

    network = torch.nn.Sequential(torch.nn.Linear(WIDTH, 4), torch.nn.ReLU(), torch.nn.Linear(4, 4))
    conv = pyg.GINEConv(network, train_eps=True, edge_dim=edge_width if projects else None)
    return lambda **how: GINE(4, train_epsilon=True, project_edges=projects, **how), conv, weights


def crystal(torch, pyg, edge_width):
    def weights(w):
        gate = {"lin_f.weight": w["gate_kernel"].T, "lin_f.bias": w["gate_bias"]}
        return gate | {"lin_s.weight": w["value_kernel"].T, "lin_s.bias": w["value_bias"]}

    reduce = "sum" if edge_width else "mean"
    return lambda **how: CGConv(WIDTH, reduce=reduce, **how), pyg.CGConv(WIDTH, edge_width, aggr=reduce), weights


def pna(torch, pyg, edge_width):
    def weights(w):
        found = {"pre_nns.0.0.weight": w["message_kernel"].T, "pre_nns.0.0.bias": w["message_bias"]}
        found |= {"post_nns.0.0.weight": w["kernel"].T, "post_nns.0.0.bias": w["bias"]}
        if edge_width:  # PyG has two linear maps in a row, here and at the end
            found["pre_nns.0.0.weight"] = torch.cat([w["message_kernel"][: 2 * WIDTH], torch.eye(WIDTH)]).T
            found |= {
                "edge_encoder.weight": w["message_kernel"][2 * WIDTH :].T,
                "edge_encoder.bias": torch.zeros(WIDTH),
            }
        return found | {"lin.weight": torch.eye(4), "lin.bias": torch.zeros(4)}

    scalers, histogram = ["identity", "amplification", "attenuation"], torch.tensor(np.bincount(DEGREES))
    conv = pyg.PNAConv(WIDTH, 4, ["mean", "min", "max", "std"], scalers, histogram, edge_dim=edge_width or None)
    return lambda **how: PNA(4, mean_log_degree=np.log1p(DEGREES).mean(), **how), conv, weights


@pytest.mark.parametrize(
    ("pair", "edge_width"),
    [(agnn, 0), (gated, 0), (gated, 3), (gine, 3), (gine, WIDTH), (crystal, 0), (crystal, 41), (pna, 0), (pna, 3)],
)
def test_values_and_gradients_equal_pygs(implementation, pair, edge_width):
    torch = pytest.importorskip("torch", reason="needs the `peers` extra")
    new_layer, conv, to_pyg = pair(torch, pytest.importorskip("torch_geometric.nn"), edge_width)
    inputs = {"x": normal(NODES, WIDTH)} | ({"edge_features": normal(len(EDGES), edge_width)} if edge_width else {})
    layer, further = new_layer(implementation=implementation), list(inputs)[1:]
    layer((inputs["x"], EDGES), **{name: inputs[name] for name in further})
    randomize(layer)
    weights = {each.name: host(each).astype(np.float32) for each in layer.trainable_variables}

    def loss(tensors):
        graph, by_name = Graph.from_edges(EDGES, NODES), {name: tensors[name] for name in further}
        y, _ = layer.stateless_call([tensors[name] for name in weights], [], (tensors["x"], graph), **by_name)
        return ops.sum(ops.multiply(y, normal(*y.shape))), [y]

    (y,), gradients = value_and_gradients(loss, weights | inputs)
    tensors = {name: torch.tensor(array, requires_grad=True) for name, array in (weights | inputs).items()}
    arguments = tensors["x"], torch.tensor(EDGES.T).long(), *(tensors[name] for name in further)
    expected = torch.func.functional_call(conv, to_pyg(tensors), arguments)
    (expected * torch.tensor(normal(*y.shape))).sum().backward()
    assert_close(y, expected.detach().numpy(), 1e-4)
    for name, tensor in tensors.items():
        assert_close(gradients[name], tensor.grad.numpy(), 2e-4, name)


LAYERS = {
    "agnn": lambda: AGNN(2.0),
    "gated": lambda: ResGatedGraphConv(WIDTH, activation="tanh"),
    "gine": lambda: GINE(WIDTH, hidden_units=3, epsilon=0.5),
    "crystal": lambda: CGConv(WIDTH, use_bias=False),
    "pna": lambda: PNA(WIDTH, mean_log_degree=1.5),
}


@pytest.mark.parametrize("name", ["gated", "gine", "crystal"])
def test_a_weight_of_two_is_a_repeated_edge(name):
    layer, x, features = LAYERS[name](), normal(NODES, WIDTH), normal(len(EDGES), 2)
    counts = np.arange(len(EDGES)) % 3
    weighted = layer((x, EDGES), edge_features=features, edge_weights=counts.astype(np.float32))
    assert_close(weighted, layer((x, EDGES.repeat(counts, axis=0)), edge_features=features.repeat(counts, axis=0)))


@pytest.mark.parametrize("policy", ["float32", "mixed_bfloat16"])
def test_they_train_in_batches_and_load_again(tmp_path, policy):
    keras.config.set_dtype_policy(policy)
    inputs = {
        "features": keras.Input((WIDTH,), name="features"),
        "graph": keras.Input((2,), dtype="int32", name="graph"),
        "edge_features": keras.Input((2,), name="edge_features"),
    }
    outputs = [
        new()(
            (inputs["features"], inputs["graph"]),
            **({} if name == "agnn" else {"edge_features": inputs["edge_features"]}),
        )
        for name, new in LAYERS.items()
    ]
    model = gat.models.GraphModel(inputs, keras.layers.Add()(outputs))
    graphs = [
        GraphData(
            Graph.from_edges(random_edges(size, 12), size),
            normal(size, WIDTH),
            labels=normal(size, WIDTH, seed=1),
            edge_features=normal(12, 2, seed=size),
        )
        for size in (4, 7, 5)
    ]
    model.compile(keras.optimizers.Adam(0.01), "mse")
    losses = model.fit(graphs, batch_size=3, epochs=4, verbose=0).history["loss"]
    assert losses[-1] < losses[0]
    model.save(tmp_path / "model.keras")
    alone = keras.saving.load_model(tmp_path / "model.keras").predict(graphs[1], verbose=0)
    together = model.predict(graphs, verbose=0)[1]
    assert_close(np.float32(together), np.float32(alone), 1e-4 if policy == "float32" else 0.03)


@pytest.mark.parametrize(
    ("layer", "arguments", "message"),
    [
        (AGNN, {"edge_features": normal(len(EDGES), 2)}, "AGNN takes no `edge_features`"),
        (LAYERS["pna"], {"receiver_features": normal(NODES, 2)}, "PNA takes no `receiver_features`"),
        (LAYERS["gine"], {}, "GINE needs `edge_features`"),
        (lambda: GINE(2, project_edges=False), {"edge_features": normal(len(EDGES), 2)}, "must have 5 columns"),
    ],
)
def test_what_a_layer_cannot_use_is_refused(layer, arguments, message):
    with pytest.raises(InputError, match=message):
        layer()((normal(NODES, WIDTH), EDGES), **arguments)
