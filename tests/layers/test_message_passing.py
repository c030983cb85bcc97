"""`MessagePassing`, `LSPE`, `EGNN` and their model, against loops over the edges and under symmetries."""

import itertools

import keras
import numpy as np
import pytest
import scipy.special
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from keras import ops

from gat import Batch, Graph
from gat.batching.padding import Shape, padded_union
from gat.errors import InputError
from gat.layers import EGNN, LSPE, MessagePassing
from gat.models import GeometricNetwork
from gat.ops.messages import radial_basis
from gat.recipes.qm9.settings import VARIANTS
from tests.helpers import (
    assert_close,
    graph_data,
    host,
    normal,
    padded_batches,
    random_edges,
    randomize,
    value_and_gradients,
)

X, EDGES, POINTS, POSITIONS = normal(7, 4), random_edges(7, 16), normal(7, 3), normal(7, 4, seed=1)
BY_EDGE = {"edge_features": normal(16, 2), "edge_weights": normal(16)}
CASES = {
    "plain": (MessagePassing, {"units": 4}, {}),
    "isotropic": (
        MessagePassing,
        {"units": 5, "isotropic": True, "use_bias": False},
        {"coordinates": POINTS} | BY_EDGE,
    ),
    "lspe": (LSPE, {"units": 4}, {"coordinates": POINTS, "positions": POSITIONS}),
    "lspe, isotropic": (
        LSPE,
        {"units": 5, "isotropic": True, "positions_in_update": True},
        {"positions": POSITIONS} | BY_EDGE,
    ),
    "egnn": (EGNN, {"units": 4}, {"coordinates": POINTS} | BY_EDGE),
    "egnn, fixed": (EGNN, {"units": 4, "update_coordinates": False}, {"coordinates": POINTS} | BY_EDGE),
    "egnn, bare": (EGNN, {"units": 4, "gated": False, "update_coordinates": False}, {"coordinates": POINTS}),
}


def silu(x):
    return x * scipy.special.expit(x)


def reference(asked, layer, x, edges, coordinates=None, positions=None, edge_features=None, edge_weights=None):
    """It takes only the weights from the layer. Its class and options are those that were `asked` for."""
    kind, options = asked[:2]
    is_egnn, is_lspe = kind is EGNN, kind is LSPE

    def dense(x, kernel, bias=None):
        return x @ host(kernel) + (host(bias) if options.get("use_bias", True) and bias is not None else 0)

    def network(weights, squash, *parts):
        return dense(squash(dense(np.concatenate(parts, axis=-1), *weights[:2])), *weights[2:])

    ends = x if positions is None else np.hstack([x, positions])
    sums, position_sums, moves = (
        np.zeros((len(x), options["units"])),
        np.zeros(np.shape(positions)),
        np.zeros((len(x), 3)),
    )
    for e, (j, i) in enumerate(edges):
        weight, seen = 1 if edge_weights is None else edge_weights[e], [j] if options.get("isotropic") else [j, i]
        power = 2 if is_egnn else 1
        more = [] if coordinates is None else [[np.linalg.norm(coordinates[i] - coordinates[j]) ** power]]
        more += [] if edge_features is None else [edge_features[e]]
        message = silu(network(layer.message, silu, *ends[seen], *more))
        if options.get("gated", is_egnn):
            message = message * scipy.special.expit(dense(message, layer.gate_kernel, layer.gate_bias))
        sums[i] += weight * message
        if options.get("update_coordinates", is_egnn):
            pull = dense(silu(dense(message, layer.move_kernel, layer.move_bias)), layer.move_vector)
            moves[i] += weight * (coordinates[i] - coordinates[j]) * pull / (edges[:, 1] == i).sum()
        if options.get("update_positions", is_lspe):
            position_sums[i] += weight * np.tanh(network(layer.position_message, np.tanh, *positions[seen], *more))

    own = ends if options.get("positions_in_update") else x
    y = (x if options["units"] == x.shape[1] else dense(x, layer.skip_kernel)) + network(layer.update, silu, own, sums)
    if options.get("update_positions", is_lspe):
        positions = positions + np.tanh(network(layer.position_update, np.tanh, positions, position_sums))
    return [y, coordinates + moves] if is_egnn else [y, *[positions] * is_lspe]


def made(case, implementation="auto"):
    kind, options, given = CASES[case]
    layer = kind(**options, implementation=implementation)
    layer((X, EDGES), **given)
    randomize(layer)
    return layer, given


@pytest.mark.backend
@pytest.mark.parametrize("case", CASES)
def test_each_layer_follows_its_equations(case):
    for implementation, graph in (("auto", EDGES), ("portable", Graph.from_edges(EDGES, 7))):
        layer, given = made(case, implementation)
        assert (layer.choose_implementation() == "fused") == (implementation == "auto" and case != "egnn")
        outputs = keras.tree.flatten(layer((X, graph), **given))
        for actual, expected in zip(outputs, reference(CASES[case], layer, X, EDGES, **given), strict=True):
            assert_close(actual, expected)


@pytest.mark.parametrize("case", ["isotropic", "lspe", "egnn"])
@given(seed=st.integers(0, 999), mirror=st.sampled_from([1, -1]))
def test_rotating_reflecting_shifting_and_renumbering(case, seed, mirror):
    layer, given = made(case)
    random = np.random.default_rng(seed)
    turn, shift = mirror * scipy.stats.special_ortho_group.rvs(3, random_state=seed), random.normal(size=3)
    nodes, rows = random.permutation(7), random.permutation(16)
    moved = {name: array[rows if name in BY_EDGE else nodes] for name, array in given.items()}
    moved["coordinates"] = moved["coordinates"] @ turn + shift
    expected = [host(each)[nodes] for each in keras.tree.flatten(layer((X, EDGES), **given))]
    if case == "egnn":
        assert np.abs(expected[1] - POINTS[nodes]).max() > 0.1
        expected[1] = expected[1] @ turn + shift
    outputs = keras.tree.flatten(layer((X[nodes], np.argsort(nodes)[EDGES[rows]]), **moved))
    for actual, wanted in zip(outputs, expected, strict=True):
        assert_close(actual, wanted, 1e-4)


@pytest.mark.backend
@pytest.mark.parametrize("case", ["lspe", "egnn"])
def test_coincident_atoms_and_padding_give_finite_gradients(case):
    layer, given = made(case)
    given = {name: array for name, array in given.items() if name != "coordinates"}
    graph = padded_union([Graph.from_edges(random_edges(4, 6), 4)], Shape(7, 16, 2))

    def function(tensors):
        outputs = layer((X, graph), **given, **tensors)
        return sum(ops.sum(each[:4]) for each in outputs), outputs[:1]

    points = POINTS[[0, 0, 0, 1, 2, 2, 2]]
    (y,), gradients = value_and_gradients(function, {"coordinates": points})
    assert_close(y[:4], reference(CASES[case], layer, X, random_edges(4, 6), points, **given)[0][:4])
    assert np.isfinite(gradients["coordinates"]).all() and gradients["coordinates"][:4].any()
    assert case == "egnn" or not gradients["coordinates"][4:].any()


def test_a_deep_untrained_egnn_stays_finite_and_can_learn_to_move():
    edges, start = np.argwhere(~np.eye(60, dtype=bool)), 10 * normal(60, 3)
    for seed in range(3):
        x, points = normal(60, 16, seed=seed), start
        for _ in range(12):
            x, points = EGNN(16)((x, edges), coordinates=points)
        assert np.isfinite(host(x)).all()
        assert_close(points, start, 0)

    inputs = keras.Input((4,)), keras.Input((2,), dtype="int32"), keras.Input((3,))
    model = keras.Model(inputs, EGNN(4)(inputs[:2], coordinates=inputs[2])[1])
    model.compile("sgd", "mse")
    first, second = (model.train_on_batch((X, EDGES, POINTS), POINTS / 2) for _ in range(2))
    assert second < first


@pytest.mark.backend
def test_coordinates_stay_float32_under_mixed_precision():
    exact, _ = made("egnn")
    keras.config.set_dtype_policy("mixed_bfloat16")
    layer, _ = made("egnn")
    y, moved = layer((X, EDGES), coordinates=POINTS + 1000, **BY_EDGE)  # where bfloat16 steps by 4
    assert [keras.backend.standardize_dtype(each.dtype) for each in (y, moved)] == ["bfloat16", "float32"]
    for actual, expected in zip(
        (ops.cast(y, "float32"), moved - 1000), exact((X, EDGES), coordinates=POINTS, **BY_EDGE), strict=True
    ):
        assert_close(actual, expected, 0.05)


@pytest.mark.backend
@pytest.mark.slow
def test_the_layers_train_and_save_in_a_functional_model(tmp_path):
    inputs = x, edges, points = keras.Input((4,)), keras.Input((2,), dtype="int32"), keras.Input((3,))
    hidden, moved = EGNN(5)((x, edges), coordinates=points)
    hidden, positions = LSPE(5, activation="relu")((hidden, edges), positions=x, coordinates=moved)
    model = keras.Model(inputs, MessagePassing(2)((ops.concatenate([hidden, positions], axis=1), edges)))
    model.compile(keras.optimizers.Adam(0.01), "mse")
    batch = (X, EDGES, POINTS), np.zeros((7, 2))
    before = model.test_on_batch(*batch)
    for _ in range(5):
        model.train_on_batch(*batch)
    assert np.square(model.predict_on_batch(batch[0])).mean() < before
    model.save(tmp_path / "model.keras")
    other = X[:3], np.zeros((0, 2), "int32"), POINTS[:3]
    assert_close(keras.saving.load_model(tmp_path / "model.keras")(other), model(other))


def test_the_published_numbers_of_parameters():
    for geometry, shape, count in ((None, None, 742_913), ("distances", (None, 3), 743_809)):
        model = GeometricNetwork(num_layers=7, geometry=geometry)
        model.build(Batch((None, 11), (None, 2), coordinates=shape))
        assert model.count_params() == count


@pytest.mark.parametrize(("variant", "isotropic"), list(itertools.product(VARIANTS, (False, True))))
def test_each_variant_is_its_stack_of_layers(variant, isotropic):
    options = VARIANTS[variant] | {"update_coordinates": True}
    model = GeometricNetwork(2, units=4, num_layers=2, isotropic=isotropic, target_mean=7, target_scale=3, **options)
    inputs = Batch(X, EDGES, coordinates=POINTS, positions=POSITIONS)
    model(inputs)
    randomize(model, 0.3)

    def perceptron(layer, x):
        for number, step in enumerate(layer.steps):
            x = (silu(x) if number else x) @ host(step.kernel) + host(step.bias)
        return x

    h = perceptron(model.embedding, np.hstack([X, POSITIONS]) if options["encoding"] else X)
    given = {"coordinates": POINTS} if options["geometry"] else {}
    given |= {"positions": perceptron(model.position_embedding, POSITIONS)} if "lspe" in variant else {}
    kind = EGNN if variant == "egnn" else LSPE if "lspe" in variant else MessagePassing
    for is_last, step in enumerate(model.steps):
        moves = {
            "update_positions" if kind is LSPE else "update_coordinates": kind is not MessagePassing and not is_last
        }
        h, *stream = reference((kind, {"units": 4, "isotropic": isotropic} | moves), step, h, EDGES, **given)
        given |= dict(zip(list(given)[-1:], stream, strict=False))
    assert_close(model(inputs)[0], 7 + 3 * perceptron(model.graph_readout, perceptron(model.node_readout, h).sum(0)))


@pytest.mark.backend
def test_radial_bases_and_the_values_of_features(tmp_path):
    values = normal(4, 2)
    model, plain = (
        GeometricNetwork(2, units=4, num_layers=1, num_radial_bases=3, radial_reach=7.0, feature_values=each)
        for each in (values.tolist(), None)
    )
    inputs = Batch(X, EDGES, coordinates=POINTS)
    model(inputs), plain(inputs)
    plain.set_weights(model.get_weights())
    model.save(tmp_path / "model.keras")
    assert_close(keras.saving.load_model(tmp_path / "model.keras")(inputs), host(plain(inputs)) + X.sum(0) @ values)

    distances = ops.convert_to_tensor([[7.0], [7 ** (2 / 3)], [0.0]], "float32")
    assert_close(radial_basis(distances, 3, 7.0), 4 * np.exp([[0, -0.5, -2], [-0.5, 0, -0.5], [-20] * 3]))


@pytest.mark.backend
@pytest.mark.parametrize("variant", ["lspe-geom", "egnn"])
@pytest.mark.slow
def test_every_weight_learns_and_a_batch_predicts_as_its_graphs_do(variant, tmp_path):
    graphs = [
        graph_data(X[:n], random_edges(n, 2 * n), coordinates=POINTS[:n], positions=POSITIONS[:n], graph_labels=label)
        for n, label in zip((7, 4, 5), normal(3, 1), strict=True)
    ]
    batches = padded_batches(graphs, 2)
    model = GeometricNetwork(units=4, num_layers=2, update_coordinates=True, **VARIANTS[variant])
    model(graphs[0])
    randomize(model)
    before = model.get_weights()
    model.compile("adam", "mse")
    model.fit(batches, verbose=0)
    assert all(np.abs(new - old).max() > 0 for new, old in zip(model.get_weights(), before, strict=True))
    model.save(tmp_path / "model.keras")
    assert_close(
        keras.saving.load_model(tmp_path / "model.keras").predict(batches)[::2],
        [host(model(graphs[i]))[0] for i in (0, 2)],
    )


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: EGNN(4)((X, EDGES)), "needs `coordinates`"),
        (lambda: LSPE(4)((X, EDGES)), "needs `positions`"),
        (lambda: MessagePassing(4)((X, EDGES), positions=POSITIONS), "`LSPE` does"),
        (lambda: MessagePassing(4)((X, EDGES), coordinates=POINTS[:3]), "a row per node"),
        (lambda: made("plain")[0]((X, EDGES), coordinates=POINTS), "built for no `coordinates`"),
        (lambda: EGNN(4, implementation="fused"), "No fused kernel moves coordinates"),
        (lambda: GeometricNetwork(geometry=None, num_radial_bases=4), "needs distances"),
        (lambda: GeometricNetwork(feature_values=[[1.0]])(Batch(X, EDGES, coordinates=POINTS)), r"the shape \(4, 1\)"),
        (lambda: GeometricNetwork(encoding="lspe")(Batch(X, EDGES, coordinates=POINTS)), "needs `positions`"),
        (lambda: GeometricNetwork(encoding="lspe", geometry="egnn"), "no learned encodings"),
    ],
)
def test_bad_input_is_named(make, words):
    with pytest.raises(InputError, match=words):
        make()
