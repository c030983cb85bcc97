"""CIGA and its baselines as Keras models, against a reference that cuts each subgraph out."""

import math
from fractions import Fraction

import keras
import numpy as np
import pytest
import scipy.special
from hypothesis import given
from hypothesis import strategies as st
from keras import ops

from gat import Batch
from gat.batching import GraphBatches
from gat.errors import InputError
from gat.layers.inputs import as_tensors
from gat.models import CIGA, baselines
from gat.ops.subgraphs import Part, top_edges
from tests.helpers import (
    assert_close,
    graph_data,
    host,
    normal,
    padded_batches,
    random_edges,
    randomize,
    unindexed,
    value_and_gradients,
)
from tests.models.contrastive import contrastive_by_loops

SMALL = {"units": 4, "num_layers": 1}
SIZES = [(6, 9), (5, 7), (2, 1), (3, 0), (7, 12)]
LABELS = np.array([0, 1, 0, 1, 0])


def examples(edge_features=False):
    return [
        (normal(n, 3), random_edges(n, e) if e != 1 else np.array([[0, 1]]), *[normal(e, 2)] * edge_features)
        for n, e in SIZES
    ]


def as_data(graphs, labels):
    return [
        graph_data(x, edges, edge_features=more[0] if more else None, graph_labels=label)
        for (x, edges, *more), label in zip(graphs, labels, strict=True)
    ]


def padded_batch(graphs, labels=LABELS):
    """One batch of all the graphs, with padded nodes, edges and graphs."""
    large = [(normal(9, 3), random_edges(9, 15), *[normal(15, 2)] * (len(graphs[0]) > 2))] * 6
    return padded_batches(as_data(large + graphs, np.concatenate([labels[[0] * 6], labels])), 6)[1]


def built(model, batch):
    model(batch[0])
    randomize(model)
    model.compile(keras.optimizers.SGD(0.1), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    return model


def relu(x):
    return np.maximum(x, 0)


def perceptron(layer, x):
    for number, step in enumerate(layer.steps):
        x = (relu(x) if number else x) @ host(step.kernel) + host(step.bias)
    return x


def encode(encoder, parts):
    """Training mode, for (x, edges, edge features, weights) of each graph."""
    starts = np.cumsum([0, *(len(part[0]) for part in parts)])
    x, edge_features, weights = (np.concatenate([part[column] for part in parts]) for column in (0, 2, 3))
    edges = np.concatenate([part[1] + start for part, start in zip(parts, starts, strict=False)])

    def norm(layer, x):
        return (x - x.mean(0)) / np.sqrt(x.var(0) + 1e-5) * host(layer.scale) + host(layer.shift)

    x, degrees = perceptron(encoder.embedding, x), np.bincount(edges[:, 0], minlength=len(x)) + 1
    for step, after in zip(encoder.steps, encoder.norms, strict=True):
        if hasattr(step, "attention"):
            y = host(step.attention((x, edges), edge_features=edge_features, edge_weights=weights))
        else:
            gcn = hasattr(step, "root")
            z = perceptron(step.map, x) if gcn else x
            y = relu(z + host(step.root)) / degrees[:, None] if gcn else (1 + host(step.epsilon)) * x
            for (j, i), features, weight in zip(edges, edge_features, weights, strict=True):
                term = perceptron(step.edge_map, features) if len(features) else 0
                y[i] += weight * relu(z[j] + term) / (math.sqrt(degrees[i] * degrees[j]) if gcn else 1)
            y = y if gcn else perceptron(step.narrow, relu(norm(step.norm, perceptron(step.widen, y))))
        x = norm(after, y) if step is encoder.steps[-1] else relu(norm(after, y))
    return np.split(x, starts[1:-1])


def choose(edges, scores, ratio):
    pairs = [tuple(sorted(edge)) for edge in edges.tolist()]
    means = {
        pair: np.mean([s for s, each in zip(scores, pairs, strict=True) if each == pair]) for pair in sorted(pairs)
    }
    best = sorted(means, key=lambda pair: -means[pair])[: math.ceil(Fraction(str(ratio)) * len(means))]
    return np.array([pair in best for pair in pairs], bool), np.array([means[pair] for pair in pairs])


def reference(model, graphs):
    """The logits and the whole loss of a training step."""
    graphs = [(x, edges, more[0] if more else np.zeros((len(edges), 0))) for x, edges, *more in graphs]
    states = encode(model.featurizer, [(*each, np.ones(len(each[1]))) for each in graphs])
    invariant, spurious, sums = [], [], []
    for (x, edges, features), h in zip(graphs, states, strict=True):
        chosen, scores = choose(
            edges, perceptron(model.scorer, h[edges].reshape(-1, 2 * h.shape[1]))[:, 0], model.ratio
        )
        assert scores[chosen].min(initial=np.inf) - scores[~chosen].max(initial=-np.inf) > 1e-4, "rounding would choose"
        for parts, kept, sign in ((invariant, chosen, 1), (spurious, ~chosen, -1)):
            nodes = np.unique(edges[kept]) if len(edges) or sign < 0 else np.arange(len(x))
            inputs = (x if model.classifier_input == "raw" else h)[nodes]
            parts.append(
                (inputs, np.searchsorted(nodes, edges[kept]), features[kept], scipy.special.expit(sign * scores[kept]))
            )
        shares = np.ones(len(invariant[-1][0]))
        if model.contrastive_representation == "weighted" and len(edges):
            _, ends, _, weights = invariant[-1]
            shares = np.bincount(ends.ravel(), weights.repeat(2)) / np.bincount(ends.ravel())
        sums.append(shares @ (h[np.unique(edges[chosen])] if len(edges) else h))

    def read(encoder, head, parts):
        pooled = np.array([getattr(np, model.pooling)(h, 0) if len(h) else h.sum(0) for h in encode(encoder, parts)])
        logits = perceptron(head, pooled)
        return pooled, logits, -scipy.special.log_softmax(logits, 1)[np.arange(len(LABELS)), LABELS]

    pooled, logits, losses = read(model.classifier, model.head, invariant)
    z = pooled if model.contrastive_representation == "rep" else np.array(sums)
    loss = losses.mean() + model.contrastive_weight * contrastive_by_loops(LABELS, z, model.temperature)
    if model.version == 2:
        encoder = model.classifier if model.spurious_representation == "rep" else model.spurious_encoder
        others = read(encoder, model.spurious_head, spurious)[2]
        worse = (others > losses) & [len(part[0]) > 0 for part in spurious]
        assert worse.any()
        loss += model.hinge_weight * others[worse].mean()
    return logits, loss


CASES = {
    "gcn": ({"classifier_input": "feat", "contrastive_representation": "feat", "hinge_weight": 2}, False),
    "gcn, fused": ({"implementation": "fused", "version": 1, "temperature": 0.5, "pooling": "sum"}, False),
    "gcn, edge features": ({"version": 1, "contrastive_representation": "weighted"}, True),
    "gin": ({"backbone": "gin", "pooling": "max", "spurious_representation": "conv"}, True),
    "gat": ({"backbone": "gat", "implementation": "portable"}, True),
}


@pytest.mark.parametrize("case", [pytest.param(c, marks=[pytest.mark.backend] * ("," not in c)) for c in CASES])
@pytest.mark.slow
def test_a_padded_batch_agrees_with_the_reference(case):
    options, edge_features = CASES[case]
    graphs = examples(edge_features)
    batch = padded_batch(graphs)
    model = built(CIGA(2, units=4, num_layers=2, ratio=0.4, contrastive_weight=3, **options), batch)
    for variable in (*model.featurizer.weights, *model.scorer.weights):
        if variable.name in ("bias", "shift"):
            variable.assign(variable + 1)  # edges whose units are all off would have equal scores
    logits, loss = reference(model, graphs)
    assert_close(model(batch[0], training=True)[:5], logits, 2e-4)
    assert model.train_on_batch(*batch) == pytest.approx(loss, rel=2e-4)
    assert all(np.isfinite(each).all() for each in model.get_weights())


@pytest.mark.backend
@given(st.integers(0, 99), st.sampled_from([0.1, 0.3, 0.6, 1.0]), st.sampled_from([1, 3, 1000]))
def test_the_top_edges_are_counted_by_link_with_ties_to_the_first(seed, ratio, levels):
    edges = random_edges(7, 14, seed=seed)
    scores = np.random.default_rng(seed).integers(levels, size=14).astype("float32")
    chosen, means = top_edges(Part.whole(unindexed(edges, 7)), ops.convert_to_tensor(scores), ratio)
    for actual, expected in zip((chosen, means), choose(edges, scores, ratio), strict=True):
        assert_close(actual, expected)


@pytest.mark.backend
@pytest.mark.slow
def test_the_subgraph_of_a_graph_is_the_same_alone_and_in_a_batch():
    ring = np.array([[i, (i + 1) % 10] for i in range(10)])
    graphs = [*examples(), (normal(10, 3), np.concatenate([ring, ring[:, ::-1]]))]
    model, batches = CIGA(2, ratio=0.3, **SMALL), padded_batches([graph_data(*each) for each in graphs], 4)
    together, logits = model.subgraph(batches), model.predict(batches)
    for number in (3, -1):  # a graph with no edge, and the ring; each new size costs seconds of compiling
        alone = model.subgraph(graphs[number])
        assert alone.chosen.tolist() == together[number].chosen.tolist()
        assert_close(alone.scores, together[number].scores)
        assert_close(model.predict_on_batch(graphs[number])[0], logits[number])
    assert [each.chosen.sum() for each in together[2:4]] == [1, 0]
    assert together[-1].chosen.reshape(2, 10).sum(axis=0).tolist().count(2) == 3 == together[-1].chosen.sum() / 2


@pytest.mark.backend
@pytest.mark.parametrize(("graphs", "ratio"), [(examples()[:3], 1), (examples()[3:4], 0.5)], ids=["r = 1", "no edge"])
@pytest.mark.slow
def test_degenerate_batches_without_a_pair_train(graphs, ratio):
    batch = GraphBatches(as_data(graphs, range(len(graphs))), 3)[0]
    model = built(CIGA(3, ratio=ratio, pooling="max", contrastive_representation="feat", **SMALL), batch)
    before = host(model.head.weights[-1])
    assert np.isfinite(model.train_on_batch(*batch))
    assert all(np.isfinite(each).all() for each in model.get_weights())
    assert np.abs(host(model.head.weights[-1]) - before).max() > 1e-3


def penalty_gradients(model, labels=LABELS):
    """The largest for each trainable weight, by its path."""
    inputs, y, weights = as_tensors(padded_batch(examples(), labels))
    built(model, (inputs,))
    model.steps_taken.assign(5.0) if isinstance(model, baselines.DIR) else None
    variables = {variable.path: variable for variable in model.trainable_variables}

    def function(tensors):
        with keras.StatelessScope([(variable, tensors[path]) for path, variable in variables.items()]):
            classes, groups = model.split_labels(y)
            return model.penalty(model.outputs_for(inputs, True), classes, weights, groups), []

    gradients = value_and_gradients(function, {path: np.float32(host(each)) for path, each in variables.items()})[1]
    return {path: np.abs(each).max() for path, each in gradients.items()}


@pytest.mark.parametrize(
    ("options", "reaches"),
    [
        ({"version": 1, "contrastive_representation": "rep"}, True),
        ({"version": 1, "contrastive_representation": "weighted"}, True),
        ({"version": 1, "contrastive_representation": "feat"}, False),
        ({"contrastive_weight": 0, "detach_spurious": False}, True),
        ({"contrastive_weight": 0, "detach_spurious": True}, False),
        ({"contrastive_weight": 0, "detach_spurious": True, "spurious_representation": "conv"}, False),
    ],
)
@pytest.mark.slow
def test_which_losses_reach_the_scorer(options, reaches):
    model = CIGA(2, ratio=0.4, **options, **SMALL)
    gradients = penalty_gradients(model)
    assert max(gradients.values()) > 1e-3
    assert (gradients[model.scorer.weights[0].path] > 1e-6) == reaches


GROUPED = np.stack([LABELS, [0, 0, 1, 1, 0]], axis=1)
BASELINES = {
    **{method: (baselines.Penalised, {"method": method}, GROUPED) for method in ("irm", "vrex", "ib-irm", "cnc")},
    "dir": (baselines.DIR, {"steps_per_epoch": 1}, LABELS),
    "gib": (baselines.GIB, {}, LABELS),
}


@pytest.mark.parametrize("method", [pytest.param(m, marks=[pytest.mark.backend] * (len(m) == 3)) for m in BASELINES])
@pytest.mark.slow
def test_each_penalty_moves_the_first_weights(method):
    kind, options, labels = BASELINES[method]
    batch, results = padded_batch(examples(), labels), []
    for weight in (0, 1):
        keras.utils.set_random_seed(0)
        model = built(kind(2, penalty_weight=weight, **options, **SMALL), batch)
        for _ in range(2):  # DIR's is 0 in the first epoch
            model.train_on_batch(*batch)
        results.append(host(model.trainable_variables[0]))
    assert 1e-5 < np.abs(results[0] - results[1]).max() < 10


def test_ib_irms_own_term_moves_the_weights():
    model = baselines.Penalised(2, method="ib-irm", penalty_weight=0, **SMALL)
    assert penalty_gradients(model, GROUPED)[model.encoder.weights[0].path] > 1e-4


def test_the_spurious_part_moves_the_running_statistics_only_when_asked():
    means = []
    for track in (False, True):
        batch = padded_batch(examples())
        model = built(CIGA(2, track_spurious=track, **SMALL), batch)
        model(batch[0], training=True)
        means.append([host(each.norms[0].mean) for each in (model.featurizer, model.classifier)])
    assert_close(means[0][0], means[1][0])
    assert np.abs(means[0][1] - means[1][1]).max() > 0.5 * np.abs(means[0][1]).max()


def test_gibs_critic_climbs():
    batch = padded_batch(examples())
    model = built(baselines.GIB(2, **SMALL), batch)
    outputs = model.outputs_for(batch[0], True)
    estimates = []
    for _ in range(2):
        critic = [each.value for each in model.critic]
        estimates.append(float(baselines.gib.information(critic, *outputs["vectors"], batch[2])))
        model.penalty(outputs, batch[1], batch[2], None)
    assert estimates[0] < estimates[1] <= math.log(5)


@pytest.mark.backend
def test_asap_agrees_with_dense_matrices():
    h, edges = normal(6, 4), np.unique(random_edges(6, 11), axis=0)
    model = built(baselines.ASAP(2, ratio=0.5, **SMALL), ((h, edges),))
    x, coarse = model.coarsen(ops.convert_to_tensor(h), Part.whole(unindexed(edges, 6)))

    links = np.eye(6)
    links[tuple(edges.T)] = 1  # sender, receiver
    shares = np.zeros((6, 6))
    for i, members in enumerate(map(np.flatnonzero, links.T)):
        query = perceptron(model.query, h[members].max(0))
        scores = np.array([perceptron(model.attention, np.concatenate([query, h[j]]))[0] for j in members])
        shares[members, i] = scipy.special.softmax(np.where(scores > 0, scores, 0.2 * scores))
    own, centre, neighbour = perceptron(model.fitness, shares.T @ h).T
    fitness = own + (links * (centre[None] - neighbour[:, None])).sum(0)
    kept = np.sort(np.argsort(-fitness)[:3])
    pooled = (shares.T @ links @ shares)[np.ix_(kept, kept)]

    assert np.flatnonzero(host(coarse.nodes)).tolist() == kept.tolist()
    assert_close(x, shares.T @ h * scipy.special.expit(fitness)[:, None])
    assert_close(host(coarse.out_degrees())[kept], pooled.sum(1))
    assert_close(host(coarse.gather(None, x, None, None))[kept], pooled.T @ relu(host(x))[kept])


@pytest.mark.parametrize("policy", ["float32", pytest.param("mixed_bfloat16", marks=pytest.mark.backend)])
@pytest.mark.slow
def test_it_fits_saves_and_opens(tmp_path, policy):
    keras.config.set_dtype_policy(policy)
    graphs = [(x + 2 * label, *others) for (x, *others), label in zip(examples(True), LABELS, strict=True)]
    batches = padded_batches(as_data(graphs, LABELS) * 2, 4, shuffle=True)
    model = CIGA(2, backbone="gin", dropout_rate=0.1, **SMALL)
    model.compile(
        keras.optimizers.Adam(0.03), keras.losses.SparseCategoricalCrossentropy(from_logits=True), metrics=["accuracy"]
    )
    before = model.evaluate(batches, verbose=0)[0]
    model.fit(batches, epochs=8, verbose=0)
    assert model.evaluate(batches, verbose=0)[0] < before
    model.save(tmp_path / "model.keras")
    opened = keras.saving.load_model(tmp_path / "model.keras")
    assert_close(opened.predict(batches), model.predict(batches))
    assert int(opened.optimizer.iterations.value) == 24


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: CIGA(2, ratio=0), "above 0 and at most 1"),
        (lambda: CIGA(1), "2 or more"),
        (lambda: CIGA(2, version=1, hinge_weight=1), "no hinge"),
        (lambda: CIGA(2, backbone="sage"), "'gcn', 'gin', 'gat'"),
        (lambda: baselines.ASAP(2, backbone="gat"), "gcn or gin"),
        (lambda: CIGA(2)((normal(2, 3), [[0, 2]])), "does not exist"),
        (lambda: CIGA(2)(Batch(normal(2, 3), [[0, 1]], edge_features=normal(2, 2))), "a row per edge"),
        (
            lambda: built(CIGA(2, **SMALL), examples())(as_data(examples(True), LABELS)[0]),
            r"width 3, but got .* `edge_features` of width 2",
        ),
        (lambda: built(CIGA(2, **SMALL), examples()).train_on_batch(examples()[0], np.eye(2)[:1]), "one number"),
    ],
)
def test_bad_input_is_named(make, words):
    with pytest.raises(InputError, match=words):
        make()
