"""Second derivatives, forward mode and each backend's transforms, through layers with their default implementation."""

import keras
import numpy as np
import pytest
from keras import ops

from gat import Graph
from gat.layers import GCN, MultiHeadGraphAttention, RelationalGraphAttention
from tests import reference
from tests.helpers import BACKEND, assert_close, host, normal, random_edges, randomize

pytestmark = pytest.mark.backend

X, DIRECTION, EDGES = normal(6, 3), normal(6, 3, seed=1), random_edges(6, 15)
GRAPH = Graph.from_edges(EDGES, 6)
LAYERS = {
    "gcn": (lambda **options: GCN(4, **options), {}),
    "dropout": (
        lambda **options: MultiHeadGraphAttention(2, 2, attention_dropout=0.3, seed=1, **options),
        {"training": True, "edge_weights": normal(15)},
    ),
    "relational": (lambda **options: RelationalGraphAttention(4, 3, **options), {"relations": np.arange(15) % 3}),
}


def as_function(layer, graph, **arguments):
    """From x to the layer's output, with one dropout mask for all calls."""
    layer((X, graph), **arguments)
    randomize(layer)
    weights, state = (
        [each.value for each in kind] for kind in (layer.trainable_variables, layer.non_trainable_variables)
    )
    return lambda x: layer.stateless_call(weights, state, (x, graph), **arguments)[0]


def energy(function):
    return lambda x: ops.sum(ops.square(function(x)))


def gradient(scalar):
    """As a function that can be differentiated again."""
    if BACKEND == "jax":
        import jax

        return jax.grad(scalar)

    def on_tensorflow(x):
        import tensorflow as tf

        with tf.GradientTape() as tape:
            tape.watch(x)
            value = scalar(x)
        return tf.convert_to_tensor(tape.gradient(value, x))

    def on_torch(x):
        import torch

        return torch.autograd.grad(scalar(x.requires_grad_()), x, create_graph=True)[0]

    return on_torch if BACKEND == "torch" else on_tensorflow


def along(function):
    """The derivative in `DIRECTION`, by forward mode."""

    def derivative(x):
        direction = ops.convert_to_tensor(DIRECTION)
        if BACKEND == "jax":
            import jax

            return jax.jvp(function, (x,), (direction,))[1]
        if BACKEND == "torch":
            from torch.autograd import forward_ad

            with forward_ad.dual_level():
                return forward_ad.unpack_dual(function(forward_ad.make_dual(x, direction))).tangent
        import tensorflow as tf

        with tf.autodiff.ForwardAccumulator(x, direction) as accumulator:
            y = function(x)
        return accumulator.jvp(y)

    return derivative


def penalty_gradient(function):
    return gradient(energy(gradient(energy(function))))


def at_x(function):
    if BACKEND == "jax":
        import jax

        function = jax.jit(function)
    return host(function(ops.convert_to_tensor(X)))


class Dense:
    """A default layer beside the dense reference."""

    def __init__(self, attention, graph):
        layer = MultiHeadGraphAttention(2, 2, attention=attention, share_weights=True)
        self.function = as_function(layer, graph)
        assert layer.choose_implementation() == "fused"
        self.weights = {variable.name: host(variable) for variable in layer.weights}

    def output(self, x):
        return reference.attend(self.weights | {"x": x}, EDGES, heads=2)[0]

    def gradient(self, x):
        return reference.gradients(lambda each: (self.output(each["x"]) ** 2).sum(), {"x": np.float64(x)})["x"]

    def hessian_times(self, direction):
        return (
            self.gradient(X + 1e-7 * np.float64(direction)) - self.gradient(X - 1e-7 * np.float64(direction))
        ) / 2e-7


@pytest.fixture(params=[("gat", GRAPH), ("gatv2", EDGES)], ids=["gat on a Graph", "gatv2 on raw edges"])
def dense(request):
    return Dense(*request.param)


def test_a_gradient_penalty(dense):
    assert_close(at_x(penalty_gradient(dense.function)), 2 * dense.hessian_times(dense.gradient(X)), 1e-4)


def test_forward_mode(dense):
    assert_close(at_x(along(dense.function)), dense.output(X + 1e-30j * np.float64(DIRECTION)).imag * 1e30)


def test_forward_mode_over_a_gradient(dense):
    assert_close(at_x(along(gradient(energy(dense.function)))), dense.hessian_times(DIRECTION), 1e-4)


@pytest.mark.parametrize("kind", LAYERS)
@pytest.mark.slow
def test_the_other_fused_operations_agree_with_the_portable_path(kind):
    make, arguments = LAYERS[kind]
    default, portable = (as_function(make(implementation=each), GRAPH, **arguments) for each in ("auto", "portable"))
    for transform in (penalty_gradient, along):
        assert_close(at_x(transform(default)), at_x(transform(portable)), 1e-4)


@pytest.mark.skipif(BACKEND == "tensorflow", reason="TensorFlow has no such transforms")
def test_the_backends_functional_transforms(dense):
    transforms = pytest.importorskip("jax" if BACKEND == "jax" else "torch.func")
    scalar, stack = energy(dense.function), np.stack([X, DIRECTION])
    each = transforms.vmap(transforms.grad(scalar))(ops.convert_to_tensor(stack))
    assert_close(each, np.stack([dense.gradient(x) for x in stack]))
    hessian = at_x(transforms.hessian(scalar))
    assert_close(np.tensordot(hessian, DIRECTION), dense.hessian_times(DIRECTION), 1e-4)


@pytest.mark.skipif(BACKEND != "jax", reason="these are JAX's transforms")
def test_inside_a_scan_a_checkpoint_and_a_shard_map(dense):
    import jax

    def summed(stack):
        return jax.lax.scan(lambda total, x: (total + jax.checkpoint(energy(dense.function))(x), None), 0.0, stack)[0]

    stack = np.stack([X, DIRECTION])
    assert_close(jax.jit(jax.grad(summed))(stack), np.stack([dense.gradient(x) for x in stack]))
    mesh, split = jax.sharding.Mesh(jax.devices()[:1], "graphs"), jax.sharding.PartitionSpec("graphs")
    sharded = jax.shard_map(gradient(energy(dense.function)), mesh=mesh, in_specs=split, out_specs=split)
    assert_close(at_x(sharded), dense.gradient(X))


@pytest.mark.slow
def test_a_penalty_trains_a_models_weights():
    """The gradient of the penalty for the weights, which is what a WGAN-GP step takes."""

    def weight_gradient(implementation):
        layer = MultiHeadGraphAttention(2, 2, attention="gatv2", use_bias=False, implementation=implementation)
        layer((X, GRAPH))
        randomize(layer)
        _, *others = (keras.ops.convert_to_tensor(host(each), "float32") for each in layer.trainable_variables)

        def penalty(kernel):
            return energy(gradient(energy(lambda x: layer.stateless_call([kernel, *others], [], (x, GRAPH))[0])))(
                ops.convert_to_tensor(X)
            )

        return gradient(penalty)(ops.convert_to_tensor(host(layer.kernel), "float32"))

    assert_close(weight_gradient("auto"), weight_gradient("portable"), 1e-4)


@pytest.mark.skipif(BACKEND != "tensorflow", reason="a `tf.function` has gradient graphs of its own")
def test_around_and_inside_a_tf_function(dense):
    import tensorflow as tf

    penalty = 2 * dense.hessian_times(dense.gradient(X))
    assert_close(at_x(penalty_gradient(tf.function(dense.function, autograph=False))), penalty, 1e-4)
    assert_close(at_x(tf.function(penalty_gradient(dense.function), autograph=False)), penalty, 1e-4)
    tangent = at_x(along(dense.function))
    assert_close(at_x(tf.function(along(dense.function), autograph=False)), tangent)
    assert_close(at_x(along(tf.function(dense.function, autograph=False))), tangent)


@pytest.mark.skipif(BACKEND != "torch", reason="these are PyTorch's hooks")
def test_a_penalty_with_saved_tensors_moved_and_a_batch_of_gradients(dense):
    import torch

    with torch.autograd.graph.save_on_cpu():
        assert_close(at_x(penalty_gradient(dense.function)), 2 * dense.hessian_times(dense.gradient(X)), 1e-4)
    jacobian = at_x(lambda x: torch.autograd.functional.jacobian(dense.function, x, vectorize=True))
    assert_close(np.tensordot(jacobian, DIRECTION), at_x(along(dense.function)))
