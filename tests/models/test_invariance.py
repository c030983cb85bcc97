"""The losses of CIGA and the penalties of its baselines, against values derived by hand."""

import itertools
import math

import keras
import numpy as np
import pytest
import scipy.special
from hypothesis import given
from hypothesis import strategies as st
from keras import ops

from gat import Graph
from gat.errors import InputError
from gat.losses import SpuriousHinge, SupervisedContrastive
from gat.models.baselines import gib
from gat.ops import invariance
from gat.ops.subgraphs import Part
from gat.recipes.ciga import environments
from tests.helpers import assert_close, host, normal, value_and_gradients
from tests.models.contrastive import contrastive_by_loops

pytestmark = pytest.mark.backend

LOG3 = math.log(3)
# The first class has the chances 3/4, 1/4 and 1/2. The last row is padding.
LOGITS, LABELS, WEIGHTS = [[LOG3, 0], [0, LOG3], [0, 0], [9, -9]], [0, 0, 1, 1], [1.0, 1.0, 1.0, 0.0]


def call(function, *arrays, **options):
    tensors = (
        ops.convert_to_tensor(np.array(each, "int32" if np.array(each).dtype.kind == "i" else "float32"))
        for each in arrays
    )
    return float(function(*tensors, **options))


@given(st.lists(st.integers(0, 3), min_size=6, max_size=6), st.integers(1, 6), st.sampled_from([0.1, 1.0]))
def test_the_contrastive_loss_follows_its_equation_and_ignores_padding(labels, count, temperature):
    z = normal(6, 3)
    loss = SupervisedContrastive(temperature)(labels, z, np.arange(6) < count)
    assert_close(loss, contrastive_by_loops(labels[:count], z[:count].astype(float), temperature))


@pytest.mark.parametrize(
    ("labels", "z", "expected"),
    [([0, 1, 2], normal(3, 2), 0), ([0], normal(1, 2), 0), ([0, 0, 1], np.zeros((3, 2), "float32"), math.log(2))],
    ids=["no pair", "one row", "zero vectors"],
)
def test_the_contrastive_loss_is_finite_on_degenerate_batches(labels, z, expected):
    def function(tensors):
        loss = SupervisedContrastive()(labels, tensors["z"])
        return loss, [loss]

    (loss,), gradients = value_and_gradients(function, {"z": z})
    assert_close(loss, expected)
    assert_close(gradients["z"], np.zeros(z.shape))


@pytest.mark.parametrize(
    ("spurious", "expected", "gradient"),
    [
        ([[0, 0], [0, 0], [LOG3, 0], [99, 0]], math.log(8) / 2, [-1 / 4, 0, 3 / 8, 0]),  # rows 0 and 2 are worse
        ([[9, 0], [9, 0], [0, 9], [99, 0]], 0, [0, 0, 0, 0]),
    ],
)
def test_the_hinge_counts_rows_where_the_spurious_head_is_worse(spurious, expected, gradient):
    def function(tensors):
        loss = SpuriousHinge()(LABELS, (tensors["invariant"], tensors["spurious"]), WEIGHTS)
        return loss, [loss]

    (loss,), gradients = value_and_gradients(
        function, {"invariant": np.float32(LOGITS), "spurious": np.float32(spurious)}
    )
    assert_close(loss, expected)
    assert_close(gradients["spurious"][:, 0], gradient)
    assert not gradients["invariant"].any()


def test_both_losses_train_and_save_in_a_plain_keras_model(tmp_path):
    x, labels = normal(24, 4), np.arange(24) % 2
    inputs = keras.Input((4,))
    z = keras.layers.Dense(4)(inputs)
    model = keras.Model(inputs, [z, keras.layers.Reshape((2, 2))(z)])
    model.compile(keras.optimizers.Adam(0.05), [SupervisedContrastive(0.5), SpuriousHinge()])
    history = model.fit(x + labels[:, None], [labels, labels], epochs=6, verbose=0).history["loss"]
    assert history[-1] < history[0]
    model.save(tmp_path / "model.keras")
    assert keras.saving.load_model(tmp_path / "model.keras").loss[0].temperature == 0.5


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: SupervisedContrastive(0), "above 0"),
        (lambda: SupervisedContrastive()(np.eye(3), normal(3, 2)), "class number"),
        (lambda: SupervisedContrastive()([0, 1], normal(3, 2)), "each of the 3 rows"),
        (lambda: SpuriousHinge()([0, 1, 0], normal(3, 2)), "invariant, spurious"),
    ],
)
def test_bad_input_to_the_losses_is_named(make, words):
    with pytest.raises(InputError, match=words):
        make()


def test_irm():
    # Σ (p − y) · logits is −log 3 / 4, 3 log 3 / 4 and 0 in the three rows.
    assert call(invariance.irm, LABELS, LOGITS, WEIGHTS, [0, 1, 1, 0]) == pytest.approx(LOG3**2 * (1 / 16 + 9 / 64))
    assert call(invariance.irm, LABELS, LOGITS, WEIGHTS, [0, 0, 0, 1]) == pytest.approx((LOG3 / 6) ** 2)


def test_vrex():
    gap = math.log(4 / 3) - math.log(8) / 2
    assert call(invariance.risk_variance, LABELS, LOGITS, WEIGHTS, [0, 1, 1, 0]) == pytest.approx(gap**2 / 4)
    assert call(invariance.risk_variance, LABELS, LOGITS, WEIGHTS, [0, 0, 0, 1]) == 0


def test_any_number_of_environments_with_any_numbers():
    # The last row is padding, so its environment is absent.
    environments, risks = [70, 3, 5000, 9], [math.log(4 / 3), math.log(4), math.log(2)]
    assert call(invariance.irm, LABELS, LOGITS, WEIGHTS, environments) == pytest.approx(LOG3**2 * 10 / 16 * 2 / 3)
    assert call(invariance.risk_variance, LABELS, LOGITS, WEIGHTS, environments) == pytest.approx(np.var(risks))


def test_the_contrastive_loss_without_normalising_and_with_mistakes():
    raw = SupervisedContrastive.from_config(SupervisedContrastive(normalize=False).get_config())
    loss = raw([0, 0, 1], [[1.0, 0.0], [2.0, 0.0], [0.0, 1.0]])
    assert float(loss) == pytest.approx(math.log(1 + math.exp(-2)), rel=1e-5)
    loss = SupervisedContrastive()([0, 0, 0, 1], [[1.0, 0], [1, 0], [0, 1], [-1, 0]], mistakes=np.arange(4) == 1)
    assert float(loss) == pytest.approx((math.log(1 + math.exp(-2)) + math.log(2)) / 2)


def test_the_bottleneck():
    assert call(invariance.bottleneck, [[0.0, 5], [3, 5], [6, 5], [99, 99]], WEIGHTS) == pytest.approx(3)


def test_cnc_takes_mistakes_as_positives_and_successes_as_negatives():
    # Row 1 is the only positive, of anchors 0 and 2. Row 3 is the only negative: row 2 has their label.
    z, wrong = [[1.0, 0], [1, 0], [0, 1], [-1, 0]], ops.convert_to_tensor([False, True, False, False])
    loss = call(invariance.contrastive, [0, 0, 0, 1], z, [1.0] * 4, temperature=1.0, wrong=wrong)
    assert loss == pytest.approx((math.log(1 + math.exp(-2)) + math.log(2)) / 2)


def test_dir():
    # Graph 0's spurious part halves every logit, and graph 1's keeps them.
    logits, spurious = [[2 * LOG3, 0], [0, 0], [5, 1]], [[0.0, 0], [50, 50], [3, 3]]
    risks = np.array([math.log(4 / 3 * 2), math.log(10 / 9 * 2)]) / 2
    expected = risks.mean() + (2 * risks).var()
    assert call(invariance.intervention, [0, 1, 0], logits, spurious, [1.0, 1, 0]) == pytest.approx(expected)


def test_eiil_finds_the_split_with_the_greatest_penalty():
    labels, logits = np.arange(7) % 3, 2 * normal(7, 3).astype(float)

    def risks(scale):
        return -scipy.special.log_softmax(scale * logits, axis=1)[np.arange(7), labels]

    gradients = (risks(1 + 1e-6) - risks(1 - 1e-6)) / 2e-6

    def penalty(shares):
        return (gradients @ shares) ** 2 + (gradients @ (1 - np.array(shares))) ** 2

    best = max(map(penalty, itertools.product([0, 0.5, 1], repeat=7)))
    assert penalty(environments(labels, logits.astype("float32"))) == pytest.approx(best)


def test_gibs_connectivity():
    # On the path 0 – 1 – 2 with {0, 1} inside, SᵀAS is [[2, 1], [1, 0]].
    graph = keras.tree.map_structure(ops.convert_to_tensor, Graph.from_edges([[0, 1], [1, 0], [1, 2], [2, 1]], 3))
    assignment = ops.convert_to_tensor([[1.0, 0], [1, 0], [0, 1]])
    assert_close(gib.connectivity(assignment, Part.whole(graph)), [(1 / 9 + 1) / 2])


def test_gibs_information():
    # T = relu(g + s − 1) is 1 for the second graph with its own subgraph, and 0 for the three other pairs.
    critic = [ops.convert_to_tensor(each) for each in ([[1.0]], [[1.0]], [-1.0], [1.0])]
    rows = [[0.0], [1], [7]]
    value = call(lambda *arrays: gib.information(critic, *arrays), rows, rows, [1.0, 1, 0])
    assert value == pytest.approx(1 / 2 - math.log((3 + math.e) / 4), abs=1e-6)


def test_the_critics_written_gradients_are_the_backends():
    shapes = {"graphs": (3, 4), "subgraphs": (3, 4), "bias": (4,), "vector": (4,)}
    batch = [ops.convert_to_tensor(each) for each in (normal(4, 3), normal(4, 3, seed=1), WEIGHTS)]

    def function(tensors):
        critic = [tensors[name] for name in shapes]
        return gib.information(critic, *batch), gib.critic_gradients(critic, *batch)

    written, gradients = value_and_gradients(
        function, {name: normal(*shape, seed=len(name)) for name, shape in shapes.items()}
    )
    for name, each in zip(shapes, written, strict=True):
        assert np.abs(host(each)).max() > 0.01
        assert_close(each, gradients[name], label=name)
