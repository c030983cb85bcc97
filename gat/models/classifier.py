"""The one training path of CIGA and its baselines."""

from typing import Any

import keras
from keras import ops

from gat.data.batch import Batch, as_dict
from gat.data.graph import Tensor
from gat.engine import entry
from gat.errors import InputError, check_choice, check_count, check_rate
from gat.layers import inputs as checks
from gat.layers.perceptron import Perceptron
from gat.models.encoder import BACKBONES, Encoder
from gat.models.network import Network, Widths
from gat.ops import choice
from gat.ops.subgraphs import Part
from gat.system.built_in import built_in

Outputs = dict[str, Any]  # "logits", and whatever the penalty needs


@built_in
class GraphClassifier(Network):
    """Maps a batch, with or without edge features, to a row of logits for each graph.

    A method defines `make_layers`, `classify` and `penalty`. The penalty joins the compiled loss in training only.
    """

    takes_signals = False
    input_fields = ("edge_features", "edge_weights")  # the weights only so as to refuse them
    carried_fields = ("labels", "label_weights")
    output_level, takes_sparse, supports_float64 = "graph", False, False

    def __init__(
        self,
        output_dim: int,
        *,
        backbone: str = "gcn",
        units: int = 32,
        num_layers: int = 3,
        pooling: str = "mean",
        dropout_rate: float = 0.0,
        implementation: str = "auto",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_count("output_dim", output_dim, least=2)
        check_choice("backbone", backbone, BACKBONES)
        check_count("units", units)
        check_count("num_layers", num_layers)
        check_choice("pooling", pooling, ("mean", "sum", "max"))
        check_rate("dropout_rate", dropout_rate)
        check_choice("implementation", implementation, choice.IMPLEMENTATIONS)
        self.output_dim, self.units, self.pooling, self.implementation = output_dim, units, pooling, implementation
        self._shape = {"backbone": backbone, "units": units, "num_layers": num_layers, "dropout_rate": dropout_rate}

    def make_layers(self, features: int, edge_width: int | None) -> None:
        raise NotImplementedError

    def classify(self, x: Tensor, whole: Part, training: bool) -> Outputs:
        raise NotImplementedError

    def penalty(self, outputs: Outputs, labels: Tensor, weights: Tensor, groups: Tensor | None) -> Tensor:
        """Returns the method's own term of the loss. `groups` are the labels' second column, if they have one."""
        raise NotImplementedError

    def new_encoder(self, features: int, edge_width: int | None, **changes: Any) -> Encoder:
        options = {**self._shape, "implementation": self.implementation, "dtype": self.dtype_policy}
        return Encoder(features, edge_width, **options | changes)

    def new_head(self) -> Perceptron:
        return Perceptron(self.units, 2 * self.units, self.output_dim, dtype=self.dtype_policy)

    def make_weights(self, widths: Widths) -> None:
        self.make_layers(widths["features"], widths.get("edge_features"))

    def check_inputs(self, batch: Batch) -> None:
        if batch.edge_weights is not None:
            raise InputError(
                f"{type(self).__name__} cannot use `edge_weights`. Put them in `edge_features`, or drop them."
            )
        super().check_inputs(batch)

    def outputs_for(self, inputs: Any, training: bool | None = None) -> Outputs:
        batch = entry.with_graph(self, inputs)
        edge_features = None if batch.edge_features is None else checks.dense(batch.edge_features, "float32")
        whole = Part.whole(batch.graph, edge_features)
        return self.classify(checks.dense(batch.features, "float32"), whole, bool(training))

    def train_step(self, *state_and_data: Any) -> Any:
        """Passes the labels to `call` in the batch, since the penalty needs more than the logits that a loss sees."""
        *state, data = state_and_data
        x, y, weights = keras.utils.unpack_x_y_sample_weight(data)
        labelled = Batch(**as_dict(entry.named(self, x)), labels=y, label_weights=weights)
        return super().train_step(*state, (labelled, y, weights))

    def call(self, batch: Any, training: bool | None = None) -> Tensor:
        outputs = self.outputs_for(batch, training)
        if training and hasattr(batch, "labels"):
            penalty = self._penalty(outputs, batch.labels, getattr(batch, "label_weights", None))
            self.add_loss(ops.convert_to_tensor(penalty, "float32"))
        return outputs["logits"]

    def compute_loss(
        self, x: Any = None, y: Any = None, y_pred: Any = None, sample_weight: Any = None, training: bool = True
    ) -> Tensor:
        # A user's own training loop has called the model without the labels, so the penalty takes a pass of its own.
        is_owed = training and not hasattr(x, "labels")
        penalty = (
            self._penalty(self.outputs_for(checks.as_tensors(self.prepare(x)), True), y, sample_weight)
            if is_owed
            else 0.0
        )
        return self._loss_with(penalty, x, self.split_labels(y)[0], y_pred, sample_weight, training)

    def _penalty(self, outputs: Outputs, y: Tensor, sample_weight: Tensor | None) -> Tensor:
        labels, groups = self.split_labels(y)
        weights = ops.cast(labels >= 0, "float32")
        weights = weights if sample_weight is None else weights * ops.cast(sample_weight, "float32")
        return self.penalty(outputs, ops.where(weights > 0, labels, 0), weights, groups)

    def compute_metrics(self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None) -> dict[str, Tensor]:
        return super().compute_metrics(x, self.split_labels(y)[0], y_pred, sample_weight)

    def split_labels(self, y: Tensor) -> tuple[Tensor, Tensor | None]:
        if tuple(y.shape[1:]) not in ((), (1,)):
            raise InputError(f"Give each graph's class as one number, from 0; got labels of shape {tuple(y.shape)}.")
        return ops.cast(ops.reshape(y, (-1,)), "int32"), None


def check_ratio(ratio: float) -> None:
    if not (isinstance(ratio, int | float) and 0 < ratio <= 1):
        raise InputError(f"`ratio` must be above 0 and at most 1; got {ratio!r}.")
