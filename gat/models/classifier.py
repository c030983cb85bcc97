"""The one training path of CIGA and its baselines."""

import threading
from typing import Any

import keras
from keras import ops

from gat.errors import InputError, check_choice, check_count, check_rate
from gat.graph import Tensor
from gat.layers import inputs as checks
from gat.layers.encoder import BACKBONES, Encoder
from gat.layers.perceptron import Perceptron
from gat.models.base import GraphModel
from gat.ops import choice
from gat.ops.subgraphs import Part
from gat.sparse import SparseFeatures

Outputs = dict[str, Any]  # "logits", and whatever the penalty needs

# Keras hands the loss only a model's output, so a training pass leaves the rest here.
_last_pass = threading.local()


class GraphClassifier(GraphModel):
    """Maps `(x, graph)` or `(x, graph, edge_features)` to a row of logits for each graph.

    A method defines `make_layers`, `classify` and `penalty`. The penalty joins the compiled loss in training only.
    """

    _further_rows = "edges"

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
        self._config = self._shape | {"output_dim": output_dim, "pooling": pooling}
        self._config["implementation"] = choice.for_saving(implementation)

    def make_layers(self, features: int, edge_width: int | None) -> None:
        raise NotImplementedError

    def classify(self, x: Tensor, whole: Part, training: bool) -> Outputs:
        raise NotImplementedError

    def penalty(self, outputs: Outputs, labels: Tensor, weights: Tensor, groups: Tensor | None) -> Tensor:
        """`groups` are the labels' second column, for the methods that take one."""
        raise NotImplementedError

    def new_encoder(self, features: int, edge_width: int | None, **changes: Any) -> Encoder:
        options = {**self._shape, "implementation": self.implementation, "dtype": self.dtype_policy}
        return Encoder(features, edge_width, **options | changes)

    def new_head(self) -> Perceptron:
        return Perceptron(self.units, 2 * self.units, self.output_dim, dtype=self.dtype_policy)

    def build(self, input_shape: Any) -> None:
        widths = [checks.width(shape) for shape in (input_shape[0], *input_shape[2:])]
        self._rows = tuple(((width,), "float32") for width in widths)
        self.make_layers(widths[0], widths[1] if widths[1:] else None)

    def _check_inputs(self, inputs: tuple[Any, ...]) -> None:
        if len(inputs) > 3 or isinstance(inputs[0], SparseFeatures):
            raise InputError("This model takes `(x, graph)` or `(x, graph, edge_features)`, with dense features.")
        if inputs[2:]:
            checks.check_rows("edge_features", inputs[2], 2, checks.count_edges(inputs[1]), "edge")
        self._check_widths(inputs)

    def outputs_for(self, inputs: Any, training: bool | None = None) -> Outputs:
        x, graph, *edge_features = inputs
        whole = Part.whole(graph, ops.shape(x)[0], *(checks.dense(each, "float32") for each in edge_features))
        return self.classify(checks.dense(x, "float32"), whole, bool(training))

    def call(self, inputs: Any, training: bool | None = None) -> Tensor:
        outputs = self.outputs_for(inputs, training)
        if training:
            vars(_last_pass)[self.name] = outputs
        return outputs["logits"]

    def compute_loss(
        self, x: Any = None, y: Any = None, y_pred: Any = None, sample_weight: Any = None, training: bool = True
    ) -> Tensor:
        penalty = 0.0
        if training:
            outputs = vars(_last_pass).pop(self.name, {})
            outputs = outputs if outputs.get("logits") is y_pred else self.outputs_for(x, True)
            weights = ops.ones_like(y_pred[:, 0]) if sample_weight is None else ops.cast(sample_weight, "float32")
            labels, groups = self.split_labels(y)
            penalty = self.penalty(outputs, labels, weights, groups)
        return self._loss_with(penalty, x, self.split_labels(y)[0], y_pred, sample_weight, training)

    def compute_metrics(self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None) -> dict[str, Tensor]:
        return super().compute_metrics(x, self.split_labels(y)[0], y_pred, sample_weight)

    def split_labels(self, y: Tensor) -> tuple[Tensor, Tensor | None]:
        if tuple(y.shape[1:]) not in ((), (1,)):
            raise InputError(f"Give each graph's class as one number, from 0; got labels of shape {tuple(y.shape)}.")
        return ops.cast(ops.reshape(y, (-1,)), "int32"), None

    def compute_output_spec(self, inputs: Any, **_: Any) -> keras.KerasTensor:
        return keras.KerasTensor((checks.count_graphs(inputs[1]), self.output_dim), "float32")

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | self._config


def check_ratio(ratio: float) -> None:
    if not (isinstance(ratio, int | float) and 0 < ratio <= 1):
        raise InputError(f"`ratio` must be above 0 and at most 1; got {ratio!r}.")
