"""Our layers as plain PyTorch modules."""

import copy
import io

import keras
import numpy as np
import pytest

from gat import Graph, layers
from gat.errors import InputError
from gat.interop import from_pyg_layer, to_torch
from tests.helpers import BACKEND, assert_close, normal, random_edges

pytestmark = pytest.mark.backend
on_torch = pytest.mark.skipif(BACKEND != "torch", reason="needs Keras on PyTorch")
if BACKEND == "torch":
    import torch

    X, EDGE_INDEX = torch.tensor(normal(9, 4)), torch.tensor(random_edges(9, 30).T).long()


@pytest.mark.skipif(BACKEND == "torch", reason="needs another backend")
def test_another_backend_is_refused():
    with pytest.raises(InputError, match="KERAS_BACKEND=torch"):
        to_torch(layers.GCN(2), 4)


def block():
    return to_torch(layers.ResidualBlock(4, 2, normalization="batch", feed_forward="mlp", dropout_rate=0.3), features=4)


def gradients(module, function, x, edge_index):
    y = function(x := x.clone().requires_grad_(), edge_index)
    return y, *torch.autograd.grad((y * torch.tensor(normal(*y.shape))).sum(), [x, *module.parameters()])


@on_torch
class TestOnPyTorch:
    def test_a_converted_layer_equals_pygs_and_drops_out_only_in_training(self):
        pyg = pytest.importorskip("torch_geometric.nn", reason="needs the `peers` extra")
        conv = pyg.GATv2Conv(4, 3, heads=2, dropout=0.6, edge_dim=2).eval()
        module, features = to_torch(from_pyg_layer(conv)), torch.tensor(normal(30, 2))
        assert_close(module.eval()(X, EDGE_INDEX, features), conv(X, EDGE_INDEX, features))

        def draw(seed):
            torch.manual_seed(seed)
            return module.train()(X, EDGE_INDEX, features)

        assert torch.equal(draw(0), draw(0))
        assert not torch.equal(draw(0), draw(1))
        assert not torch.equal(draw(0), module(X, EDGE_INDEX, features))

    def test_a_state_dict_loads_into_a_second_module_with_its_running_statistics(self):
        first, second = block(), block()
        first(X + 5, EDGE_INDEX)
        state = first.state_dict()
        assert {"attention__kernel", "attention_norm__norm__mean"} <= state.keys()
        assert state["attention_norm__norm__mean"].min() > 0.3
        assert all(each.is_floating_point() for each in state.values())
        second.load_state_dict(state)
        assert_close(second.eval()(X, EDGE_INDEX), first.eval()(X, EDGE_INDEX))

    def test_copies_train_apart(self):
        module = block().eval()
        before = module(X, EDGE_INDEX)
        torch.save(module, stored := io.BytesIO())
        for other in (copy.deepcopy(module), torch.load(io.BytesIO(stored.getvalue()), weights_only=False)):
            assert_close(other(X, EDGE_INDEX), before)
            optimizer = torch.optim.SGD(other.parameters(), 0.01)
            other(X, EDGE_INDEX).square().sum().backward()
            optimizer.step()
            assert other(X, EDGE_INDEX).square().sum() < before.square().sum()
        assert_close(module(X, EDGE_INDEX), before)

    def test_the_keras_layer_sees_what_pytorch_taught_it(self):
        module = to_torch(layer := layers.GIN(2), 4)
        module(X, EDGE_INDEX).sum().backward()
        torch.optim.SGD(module.parameters(), 0.1).step()
        assert_close(layer((X, EDGE_INDEX.T)), module(X, EDGE_INDEX))

    def test_buffers_stay_shared_when_the_module_moves(self):
        module = to_torch(layer := layers.GraphBatchNormalization(), 4)
        twin = copy.deepcopy(module)
        for each in (module, twin):
            each._apply(torch.clone)  # as a move to another device does
        module(X + 5, EDGE_INDEX)
        assert_close(layer((X, EDGE_INDEX.T)), module.eval()(X, EDGE_INDEX))
        assert not torch.allclose(twin.eval()(X, EDGE_INDEX), module(X, EDGE_INDEX))

    def test_a_frozen_layer_passes_gradients_in_training(self):
        steps = [layers.MultiHeadGraphAttention(4), keras.layers.BatchNormalization()]
        module = to_torch(layers.Sequential(steps, trainable=False), 4)
        assert not list(module.parameters())
        trained = gradients(module, module, X, EDGE_INDEX)
        assert_close(trained[1], gradients(module.eval(), module, X, EDGE_INDEX)[1])

    def test_the_layers_own_dtype_gives_half_precision(self):
        module = to_torch(layers.GCN(2, dtype="mixed_bfloat16"), 4).float().to("cpu")
        assert module(X.bfloat16(), EDGE_INDEX).dtype == torch.bfloat16

    def test_gates_that_learn_are_clipped(self):
        module, gates = to_torch(layers.GCN(2), 4), torch.linspace(-1, 2, 30, requires_grad=True)
        expected = module(X, EDGE_INDEX, edge_gates=gates.detach().clamp(0, 1))
        assert_close(module(X, EDGE_INDEX, edge_gates=gates), expected)

    def test_edges_are_indexed_once_unless_they_change(self, monkeypatch):
        module, edges, calls = to_torch(layers.NeighbourSum(), 4), random_edges(9, 31).T.copy(), []
        from_edges = Graph.from_edges
        monkeypatch.setattr(Graph, "from_edges", lambda *given, **named: calls.append(1) or from_edges(*given, **named))
        with torch.inference_mode():
            module(X, torch.from_numpy(edges))
        module(X.clone().requires_grad_(), torch.tensor(edges)).sum().backward()
        assert len(calls) == 1
        edges[1] = 0
        assert_close(module(X, torch.from_numpy(edges))[0], X[edges[0]].sum(0))

    def test_pooling_needs_the_batch(self):
        module = to_torch(layers.Sequential([keras.layers.ReLU(), layers.SumPooling()]), 4)
        batch = torch.tensor([0] * 4 + [1] * 5)
        assert_close(module(X, EDGE_INDEX[:, :0], batch=batch), torch.stack([X[:4].relu().sum(0), X[4:].relu().sum(0)]))
        with pytest.raises(InputError, match="Give it each node's graph"):
            module(X, EDGE_INDEX)

    @pytest.mark.parametrize(
        ("new", "backend"),
        [
            (
                lambda: to_torch(layers.MultiHeadGraphAttention(3, 2, attention="gatv2", implementation="fused"), 4),
                "inductor",
            ),
            (lambda: to_torch(layers.PNA(2, implementation="fused"), 4), "aot_eager"),
            (lambda: to_torch(layers.GCN(2, implementation="fused"), 4), "aot_eager"),
            (block, "aot_eager"),
        ],
    )
    def test_it_compiles_as_one_graph_for_graphs_of_several_sizes(self, new, backend):
        torch.compiler.reset()
        module = new()
        twin = copy.deepcopy(module)
        compiled = torch.compile(twin, fullgraph=True, backend=backend)
        for nodes, count in ((9, 30), (12, 17), (7, 22)):
            inputs = torch.tensor(normal(nodes, 4)), torch.tensor(random_edges(nodes, count).T).long()
            torch.manual_seed(0)
            expected = gradients(module, module, *inputs)
            torch.manual_seed(0)
            for actual, wanted in zip(gradients(twin, compiled, *inputs), expected, strict=True):
                assert_close(actual, wanted, 1e-4, scale=0.1)
        for name, value in module.state_dict().items():
            assert_close(twin.state_dict()[name], value)

    @pytest.mark.parametrize(
        ("call", "message"),
        [
            (lambda: to_torch(layers.GCN(2)), "no weights yet"),
            (lambda: to_torch(keras.layers.Dense(2), 4), "Expected a graph layer"),
            (lambda: to_torch(layers.GCN(2, kernel_regularizer="l2"), 4), "would ignore"),
            (lambda: to_torch(layers.GCN(2), 4)(X, EDGE_INDEX.T), r"must be \(2, E\) integers"),
            (lambda: to_torch(layers.GCN(2), 4)(X[:3], EDGE_INDEX), "does not exist"),
            (lambda: to_torch(layers.GCN(2), 4)(X, EDGE_INDEX, edge_weights=np.ones(3)), "a row per edge"),
            (lambda: to_torch(layers.GCN(2), 4)(X, EDGE_INDEX, edge_gates=-torch.ones(30)), "must lie from 0 to 1"),
            (lambda: to_torch(layers.GCN(2), 4)((X, X), EDGE_INDEX), "receiver_features"),
            (lambda: to_torch(layers.GCN(2), 4)(X.double(), EDGE_INDEX), r"x.float\(\)"),
            (lambda: to_torch(layers.GCN(2), 4).double(), "cannot be cast to torch.float64"),
            (lambda: torch.nn.Sequential(to_torch(layers.NeighbourSum(), 4)).bfloat16(), "mixed_bfloat16"),
        ],
    )
    def test_what_cannot_work_is_refused(self, call, message):
        with pytest.raises(InputError, match=message):
            call()
