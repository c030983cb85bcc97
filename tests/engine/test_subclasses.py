"""Models, losses and datasets that users derive from ours."""

import dataclasses

import keras
import numpy as np
import pytest
from keras import ops

from gat import Batch, layers, losses, metrics
from gat.batching import GraphBatches, WholeGraph
from gat.models import GAT, FunctionalGraphModel, GraphAttentionNetworkInductive, GraphModel
from tests.echo import DATA, RING, Echo, echo, fitted
from tests.helpers import assert_close, column, graph_data, normal

pytestmark = pytest.mark.backend

INPUTS, MASK = (DATA.features, RING), DATA.masks["train"]


def test_a_loss_that_deals_with_nan_itself_sees_it():
    def first_column_only(y, p):
        return ops.sum(ops.where(ops.isnan(y), 0.0, ops.abs(ops.nan_to_num(y) - p)) * np.float32([1, 0]), axis=-1)

    labels, model = np.array([[1, np.nan], [np.nan, 2], *[[2, 9]] * 4]), echo(first_column_only)
    assert model.evaluate((np.zeros((6, 2)), RING), labels, verbose=0) == pytest.approx(1.5)
    with pytest.raises(ValueError, match="does not treat the columns alike"):
        model.evaluate(dataclasses.replace(DATA, features=np.zeros((6, 2)), labels=labels, masks={}))


def test_the_scaled_error_is_by_graph_inside_a_users_loss_and_metric():
    class Doubled(losses.MeanAbsoluteScaledError):
        def __call__(self, y_true, y_pred, sample_weight=None):
            return 2 * super().__call__(y_true, y_pred, sample_weight * ops.ones_like(y_true[:, 0]))

    class Own(metrics.MeanAbsoluteScaledError):
        pass

    labels = [column(0, 2), column(10, 20, 30)]  # predicting 0 scores 1 and 3
    batches = GraphBatches([graph_data(0 * each, [], labels=each) for each in labels], 2)
    assert echo(Doubled(), metrics=[Own()]).evaluate(batches, verbose=0) == pytest.approx([4, 2])


def test_a_dataset_hears_of_each_epochs_end_and_validation_goes_through_evaluate():
    class Counting(WholeGraph):
        def on_epoch_end(self):
            self.ends = getattr(self, "ends", 0) + 1

    class Extended(Echo):
        def evaluate(self, *args, **kwargs):
            return super().evaluate(*args, **kwargs) | {"extra": 7.0}

    for model in (Echo(), Extended()):
        model.compile("sgd", "mae")
        data = Counting(INPUTS, DATA.labels)
        history = model.fit(data, validation_data=DATA, epochs=3, verbose=0).history
        assert data.ends >= 3
    assert history["val_extra"] == [7] * 3


def test_an_auxiliary_output_is_the_models_own_affair():
    class Auxiliary(Echo):
        def compute_loss(self, x=None, y=None, y_pred=None, sample_weight=None, training=True):
            return super().compute_loss(x, y, y_pred[0], sample_weight, training) + ops.mean(y_pred[1])

    model = Auxiliary(lambda batch: (batch[0], batch[0] + 1))
    model.compile("sgd", lambda y, p: ops.abs(y - p))
    assert fitted(model, INPUTS, DATA.labels, sample_weight=MASK) == {"loss": 1.5}


@keras.saving.register_keras_serializable(package="tests")
class WithMore(GraphAttentionNetworkInductive):
    input_fields = ("of_edges",)

    def __init__(self, **kwargs):
        super().__init__(3, units_per_head=2, num_heads=1, num_layers=1, **kwargs)
        self.units, self.input_dropout, self.extra = 7, keras.layers.Dropout(0.1), keras.layers.Dense(2)

    def build(self, input_shape):
        super().build(input_shape[:2])

    def call(self, inputs, training=None):
        x, graph, of_edges = inputs
        return self.extra(super().call((self.input_dropout(x), graph), training)) + ops.mean(of_edges)


@keras.saving.register_keras_serializable(package="tests")
class Topped(GAT):
    def __init__(self, **kwargs):
        super().__init__(3, 4, 1, 2, **kwargs)
        self.extra = keras.layers.Dense(2)

    def call(self, batch, training=None):
        return self.extra(super().call(batch, training))


@pytest.mark.parametrize(
    ("kind", "inputs"), [(WithMore, Batch(normal(6, 3), RING.edges[:4], of_edges=normal(4))), (Topped, DATA)]
)
def test_a_subclass_of_ours_keeps_its_own_attributes_inputs_and_weights(kind, inputs, tmp_path):
    expected = (model := kind())(inputs)
    model.save(tmp_path / "model.keras")
    assert_close(keras.saving.load_model(tmp_path / "model.keras")(inputs), expected)


def test_a_model_says_which_kind_of_label_it_learns():
    both, model = dataclasses.replace(DATA, edge_labels=np.full((6, 1), 3.0), masks={}), echo()
    with pytest.raises(ValueError, match=r"`labels` and `edge_labels`.*`output_level`"):
        model.evaluate(both)
    model.output_level = "edge"
    assert model.evaluate(both, verbose=0) == 3


def test_a_functional_subclass_leaves_its_siblings_alone():
    class Base(GraphModel):
        pass

    class Declared(Base, FunctionalGraphModel):
        def __init__(self):
            inputs = keras.Input((1,)), keras.Input((2,), dtype="int32")
            super().__init__(inputs, layers.NeighbourSum()(inputs))

    class Written(Base):
        def call(self, batch):
            return batch.features

    assert [tuple(kind()(DATA).shape) for kind in (Declared, Written, Declared)] == [(6, 1)] * 3
