"""PyTorch Geometric as an oracle, through `from_pyg_layer`."""

import copy
import itertools

import numpy as np
import pytest

from gat import Graph, GraphData
from gat.interop import from_pyg_layer
from tests.helpers import assert_close, column, differentiate, host, normal, random_edges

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


def test_added_loops_are_warned_of_and_the_advice_works():
    conv, x, edges = pyg.GATv2Conv(6, 3), normal(7, 6), np.array([[0, 1], [2, 1], [3, 3]])
    with pytest.warns(UserWarning, match="self_loops=True"):
        layer = from_pyg_layer(conv)
    expected = conv(torch.tensor(x), torch.tensor(edges.T)).detach().numpy()
    assert_close(host(layer((x, Graph.from_edges(edges, 7, self_loops=True)))), expected)


def test_layers_that_cannot_convert_say_why():
    for conv, message in (
        (pyg.GCNConv(2, 2), "got GCNConv"),
        (pyg.GATConv(-1, 2), "still lazy"),
        (pyg.GATConv(2, 2, aggr="max"), "aggr"),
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
    with pytest.warns(UserWarning, match=r"with_self_loops\(fill_value='mean', replace=True\)"):
        layer = from_pyg_layer(conv)
    data = GraphData(Graph.from_edges([[0, 1]], 2), column(1, 2), edge_features=column(3))
    data = data.with_self_loops(fill_value="mean", replace=True)
    assert_close(layer((data.features, data.graph), edge_features=data.edge_features), column(1, 1.73106))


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
