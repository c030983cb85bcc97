"""`gat.explain`, against a model whose attributions have a closed form."""

import keras
import numpy as np
import pytest
import scipy.sparse
from keras import ops

import gat
from gat.errors import InputError
from gat.explain import attribute

pytestmark = pytest.mark.backend

RANDOM = np.random.default_rng(0)
GRAPH = gat.Graph.from_edges([[1, 0], [2, 0], [3, 1], [0, 4]], 5)
X = (RANDOM.normal(size=(5, 3)) * (RANDOM.random((5, 3)) < 0.7)).astype("f")


class Squares(gat.models.GraphModel):
    """Each node gives the sum of its senders' squares, times a weight for each column and output."""

    WEIGHTS = np.array([[1, 0], [2, 1], [0, -3]], "f")

    def call(self, batch):
        return ops.matmul(
            gat.ops.reduce_edges(lambda sender: sender * sender, batch.graph, batch.features), self.WEIGHTS
        )


def test_a_model_of_ones_own_gets_the_closed_form():
    is_heard = np.array([0, 1, 1, 0, 0])[:, None]
    found = attribute(Squares(), (X, GRAPH), row=0, output=[1, -1], baseline={"features": [0, 1, 2]}, steps=4)
    expected = is_heard * (X**2 - [0, 1, 4]) * (Squares.WEIGHTS @ [1, -1])
    np.testing.assert_allclose(found.fields["features"], expected, atol=1e-5)
    np.testing.assert_allclose(np.hstack([found.columns, found.nodes]), [*expected.sum(0), *expected.sum(1)], atol=1e-5)
    assert found.value - found.baseline_value == pytest.approx(expected.sum(), abs=1e-5)


@pytest.mark.parametrize("head", ["node", "graph"])
def test_the_contributions_add_up_and_sparse_features_get_the_same(head):
    keras.utils.set_random_seed(0)
    further = {"edge_features": RANDOM.normal(size=(4, 2)), "graph_features": np.ones(2)}
    model = gat.models.GAT(3, units=8, num_layers=1, head=head)
    dense, sparse = (
        attribute(model, gat.GraphData(GRAPH, x, **further), steps=200) for x in (X, scipy.sparse.csr_array(X))
    )
    assert dense.value == pytest.approx(model.predict(gat.GraphData(GRAPH, X, **further))[0].max(), abs=1e-5)
    model.set_weights([each + RANDOM.normal(0, 0.3, each.shape) for each in model.get_weights()])  # as after training
    trained = attribute(model, gat.GraphData(GRAPH, X, **further), steps=200)
    total = trained.nodes.sum() + trained.fields["graph_features"].sum()
    assert total == pytest.approx(trained.value - trained.baseline_value, abs=2e-3)
    np.testing.assert_allclose(sparse.fields["features"].toarray(), dense.fields["features"], atol=1e-3)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"row": 5}, "from 0 to 4"),
        ({"output": 2}, "a column from 0 to 1"),
        ({"baseline": {"positions": 0}}, "no `positions`"),
        ({"baseline": {"features": [1, 2]}}, "must fit the shape"),
    ],
)
def test_bad_arguments_are_named(options, words):
    with pytest.raises(InputError, match=words):
        attribute(Squares(), (X, GRAPH), **options)
