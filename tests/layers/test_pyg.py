"""PyTorch Geometric as an oracle, through `from_pyg_layer`."""

import copy
import itertools

import keras
import numpy as np
import pytest
import scipy.sparse

from gat import Graph, GraphData, plots
from gat.interop import from_pyg_layer
from gat.models import GraphModel
from tests.helpers import assert_close, column, differentiate, normal, random_edges

torch = pytest.importorskip("torch", reason="needs the `peers` extra")
pyg = pytest.importorskip("torch_geometric.nn", reason="needs the `peers` extra")
pytestmark = pytest.mark.backend

CASES = [
    ("GATConv", {}),
    ("GATConv", {"concat": False, "residual": True, "negative_slope": 0.1}),
    ("GATConv", {"in_channels": (6, 4), "bias": False}),
    ("GATConv", {"edge_dim": 2}),
    ("GATv2Conv", {}),
    ("GATv2Conv", {"share_weights": True, "residual": True}),
    ("GATv2Conv", {"in_channels": (6, 4), "concat": False, "bias": False}),
    ("GATv2Conv", {"edge_dim": 2}),
    ("TransformerConv", {"edge_dim": 2, "beta": True}),
    ("TransformerConv", {"in_channels": (6, 4), "concat": False}),
]


def randomized(conv):
    """Biases too, whose zeros would hide a fault."""
    torch.manual_seed(0)
    for parameter in conv.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    return conv


@pytest.mark.parametrize(("kind", "options"), CASES)
def test_outputs_and_gradients_agree(implementation, kind, options):
    loops = {} if kind == "TransformerConv" else {"add_self_loops": False}
    conv = randomized(getattr(pyg, kind)(**{"in_channels": 6, "out_channels": 3, "heads": 2} | loops | options))
    inputs = {"x": normal(7, 6)}
    inputs |= {"receiver_features": normal(5, 4)} if "in_channels" in options else {}
    inputs |= {"edge_features": normal(20, 2)} if "edge_dim" in options else {}
    edges = random_edges(7, 20, 5)

    tensors = {name: torch.tensor(array, requires_grad=True) for name, array in inputs.items()}
    x = (tensors["x"], tensors["receiver_features"]) if "in_channels" in options else tensors["x"]
    y, (_, alpha) = conv(x, torch.tensor(edges.T).long(), tensors.get("edge_features"), return_attention_weights=True)
    sum((each * torch.tensor(normal(*each.shape, seed=i))).sum() for i, each in ((1, y), (2, alpha))).backward()

    layer = from_pyg_layer(conv)
    layer.implementation = implementation
    (our_y, our_alpha), gradients = differentiate(layer, edges, inputs)
    assert_close(our_y, y.detach().numpy())
    assert_close(our_alpha, alpha.detach().numpy())
    for name, tensor in tensors.items():
        assert_close(gradients[name], tensor.grad.numpy(), label=name)

    # Converting a layer that holds PyG's gradients lays them out like ours.
    holder = copy.deepcopy(conv)
    for held, parameter in zip(holder.parameters(), conv.parameters(), strict=True):
        held.data = parameter.grad
    for variable in from_pyg_layer(holder).weights:
        if (kind, variable.name) != ("GATConv", "edge_kernel"):  # ours is the product of two of PyG's
            scale = float(variable.name == "key_bias")  # whose gradient cancels to zero
            assert_close(gradients[variable.name], variable, label=variable.name, scale=scale)


@pytest.mark.parametrize(("root_weight", "beta"), list(itertools.product([False, True], repeat=2)))
def test_a_transformer_converts_with_any_options(root_weight, beta):
    x, edges = normal(7, 6), random_edges(7, 20)
    for heads, concat, bias, edge_dim in itertools.product([1, 2], [False, True], [False, True], [None, 2]):
        options = {"heads": heads, "concat": concat, "bias": bias, "edge_dim": edge_dim}
        conv = randomized(pyg.TransformerConv(6, 3, root_weight=root_weight, beta=beta, dropout=0.3, **options)).eval()
        features = edge_dim and normal(20, edge_dim)
        expected = conv(torch.tensor(x), torch.tensor(edges.T).long(), edge_dim and torch.tensor(features))
        layer = from_pyg_layer(conv)
        layer.implementation = "portable"
        assert_close(layer((x, edges), edge_features=features), expected.detach().numpy(), label=str(options))
        assert layer.attention_dropout == 0.3


def test_a_lazy_transformer_converts_once_called_though_its_unused_skip_stays_lazy():
    conv, x, edges = pyg.TransformerConv(-1, 3, root_weight=False), normal(7, 6), random_edges(7, 20)
    with pytest.raises(ValueError, match="still lazy"):
        from_pyg_layer(conv)
    expected = conv(torch.tensor(x), torch.tensor(edges.T).long())
    assert_close(from_pyg_layer(conv)((x, edges)), expected.detach().numpy())


LOOPY = np.array([[0, 1], [2, 1], [3, 3], [3, 3], [0, 3], [1, 1], [6, 0], [4, 1]])  # no, one and two loops at a node


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("GATConv", {"residual": True}),
        ("GATConv", {"in_channels": (6, 4), "edge_dim": 2}),
        *(("GATv2Conv", {"edge_dim": 2, "fill_value": each}) for each in ("mean", "add", "min", "max", 0.5, [1.0, 2])),
    ],
)
def test_a_layer_that_adds_loops_gives_pygs_output_on_the_same_inputs(implementation, kind, options):
    options = {name: torch.tensor(each) if isinstance(each, list) else each for name, each in options.items()}
    conv = randomized(getattr(pyg, kind)(**{"in_channels": 6, "out_channels": 3, "heads": 2} | options))
    inputs = {"x": normal(7, 6)}
    inputs |= {"receiver_features": normal(5, 4)} if "in_channels" in options else {}
    inputs |= {"edge_features": normal(len(LOOPY), 2)} if "edge_dim" in options else {}
    tensors = {name: torch.tensor(array, requires_grad=True) for name, array in inputs.items()}
    x = (tensors["x"], tensors["receiver_features"]) if "in_channels" in options else tensors["x"]
    y, (index, alpha) = conv(x, torch.tensor(LOOPY.T), tensors.get("edge_features"), return_attention_weights=True)
    alpha = alpha[[index.T.tolist().index(edge) for edge in LOOPY.tolist()]]
    sum((each * torch.tensor(normal(*each.shape, seed=i))).sum() for i, each in ((1, y), (2, alpha))).backward()

    layer = from_pyg_layer(conv)
    layer.implementation = implementation
    (our_y, our_alpha), gradients = differentiate(layer, LOOPY, inputs)
    assert_close(our_y, y.detach().numpy())
    assert_close(our_alpha, alpha.detach().numpy())
    for name, tensor in tensors.items():
        assert_close(gradients[name], tensor.grad.numpy(), label=name)


def test_the_loops_are_added_in_a_batch_in_a_saved_model_and_for_sparse_features(tmp_path):
    conv = randomized(pyg.GATv2Conv(6, 3))
    graphs = [GraphData(Graph.from_edges(edges, size), normal(size, 6)) for edges, size in ((LOOPY, 7), ([], 2))]
    expected = [conv(torch.tensor(each.features), torch.tensor(each.graph.edges.T).long()) for each in graphs]
    expected = [each.detach().numpy() for each in expected]
    layer, inputs = from_pyg_layer(conv), (keras.Input((6,)), keras.Input((2,), dtype="int32"))
    assert_close(layer((scipy.sparse.csr_array(graphs[0].features), graphs[0].graph)), expected[0])
    assert_close(layer((graphs[1].features, graphs[1].graph)), expected[1])

    model = GraphModel(inputs, layer(inputs))
    for found, wanted in zip(model.predict(graphs * 2, batch_size=3, verbose=0), expected * 2, strict=True):
        assert_close(found, wanted)
    (alpha,) = plots.trace(model, graphs[0].with_self_loops()).attention
    assert alpha[-5:, 0].tolist()[1:] == pytest.approx([1] * 4)  # the added loops of nodes that hear no other
    model.save(tmp_path / "model.keras")
    assert_close(keras.saving.load_model(tmp_path / "model.keras")((graphs[0].features, LOOPY)), expected[0])


def test_layers_that_cannot_convert_say_why():
    for conv, message in (
        (pyg.GCNConv(2, 2), "got GCNConv"),
        (pyg.GATConv(-1, 2), "still lazy"),
        (pyg.GATConv(2, 2, aggr="max"), "aggr"),
        (pyg.GATConv(2, 2, edge_dim=1, fill_value="mul"), "`fill_value` must be one of"),
        (pyg.TransformerConv(2, 2, aggr="mean"), "aggr"),
        (pyg.TransformerConv(2, 2, flow="target_to_source"), "flow"),
    ):
        with pytest.raises(ValueError, match=message):
            from_pyg_layer(conv)


def test_a_subclass_converts_only_if_it_computes_the_same():
    class Renamed(pyg.GATConv):
        def reset_parameters(self):
            super().reset_parameters()

    class Doubled(pyg.GATConv):
        def message(self, x_j, alpha):
            return 2 * super().message(x_j, alpha)

    conv = Renamed(2, 3, add_self_loops=False)
    assert from_pyg_layer(conv).built
    with pytest.raises(ValueError, match="Doubled has its own `message`"):
        from_pyg_layer(Doubled(2, 3))
    conv.lin = torch.nn.Sequential(conv.lin, torch.nn.ReLU())
    with pytest.raises(ValueError, match="its own `lin`"):
        from_pyg_layer(conv)
    conv = pyg.TransformerConv(2, 3)
    conv.lin_key = torch.nn.Sequential(conv.lin_key, torch.nn.ReLU())
    with pytest.raises(ValueError, match=r"its own `lin_key`.* a plain TransformerConv"):
        from_pyg_layer(conv)


def test_loops_take_the_mean_incoming_feature():
    conv = pyg.GATConv(1, 1, edge_dim=1, bias=False)
    for parameter in conv.parameters():
        torch.nn.init.ones_(parameter)
    assert_close(from_pyg_layer(conv)((column(1, 2), [[0, 1]]), edge_features=column(3)), column(1, 1.73106))


@pytest.mark.parametrize("fill_value", ["mean", "add", "min", "max", "mul", 0.5, [1.0, 2.0]])
def test_loops_are_filled_as_pyg_fills_them(fill_value):
    from torch_geometric import utils

    edges, features = random_edges(5, 12), normal(12, 2)
    assert (edges[:, 0] == edges[:, 1]).any()
    theirs = utils.remove_self_loops(torch.tensor(edges.T).long(), torch.tensor(features))
    theirs = utils.add_self_loops(*theirs, torch.tensor(fill_value) if isinstance(fill_value, list) else fill_value, 5)
    ours = GraphData(Graph.from_edges(edges, 5), edge_features=features)
    ours = ours.with_self_loops(fill_value=fill_value, replace=True)
    assert ours.graph.edges.tolist() == theirs[0].T.tolist()
    assert_close(ours.edge_features, theirs[1].numpy())
