"""What makes Keras's `fit`, `evaluate` and `predict` right for graphs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import ops

from gat.batching import GraphBatches, SampledBatches, WholeGraph
from gat.batching.epochs import Batches
from gat.batching.pieces import LargeInputs, node_numbers
from gat.errors import InputError, check_count, interruptible
from gat.graph import Graph, Tensor
from gat.layers import inputs as checks
from gat.losses import MeanAbsoluteScaledError
from gat.metrics import MeanAbsoluteScaledError as ScaledErrorMetric
from gat.models import layerwise
from gat.ops import choice, members
from gat.sparse import SparseFeatures


class GraphModel(keras.Model):
    """A base class for models that map `(x, graph, …)` to a row per node, or after pooling to a row per graph.

    It differs from `keras.Model` in five ways.

    - Arrays given to `fit`, `evaluate` or `predict` are one graph, and are never sliced.
    - A node with a sample weight of 0, masked or padding, has no effect on any loss or metric, and
      its label may be anything.
    - `predict` on `GraphBatches` returns a list, with an array for each graph, or at graph level one array.
      On `SampledBatches` it returns a row for each seed.
    - Dropout acts in `fit` even if `call` does not declare `training`.
    - `export` takes the portable path, and leaves the numbers of nodes and edges open.
    """

    _further_rows = "nodes"  # or "edges": what the inputs after the graph have a row for

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs | {"autocast": False})  # each layer casts what it needs to
        self.node_loss = keras.metrics.Mean(name="loss")
        self._rows: tuple[tuple[tuple[int, ...], str], ...] = ()  # each input's shape and dtype, less the graph
        self._call_has_training_arg = True  # or `fit` would not tell the layers inside that it is training

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        inputs = self._checked(inputs, *args)
        if not self._rows:
            self._rows = tuple(_row(each) for each in (inputs[0], *inputs[2:]))
        return super().__call__(inputs, **kwargs)

    def stateless_call(self, trainable_variables: Any, non_trainable_variables: Any, *args: Any, **kwargs: Any) -> Any:
        inputs = checks.as_tensors(self._checked(*args))
        return super().stateless_call(trainable_variables, non_trainable_variables, inputs, **kwargs)

    def _checked(self, inputs: Any, *more: Any) -> tuple[Any, ...]:
        if more or isinstance(inputs, Graph | SparseFeatures) or not isinstance(inputs, tuple | list):
            raise InputError("Pass the node features and the graph as one pair: `model((x, graph))`.")
        inputs = (*checks.standardize(inputs[:2]), *map(checks.as_array, inputs[2:]))
        self._check_inputs(inputs)
        return inputs

    def _check_inputs(self, inputs: tuple[Any, ...]) -> None:
        """A model's own checks, made before compiled code hides the values."""

    def _check_sampled(self, *datasets: Any) -> None:
        for each in datasets:
            if isinstance(each, SampledBatches):
                self._check_inputs(each._inputs.whole())

    def _check_widths(self, inputs: tuple[Any, ...]) -> None:
        given, built = [each.shape[1] for each in (inputs[0], *inputs[2:])], [shape[0] for shape, _ in self._rows]
        if self.built and given != built:
            raise InputError(f"The model was built for inputs of widths {built}, but got {given}. Make a new one.")

    def compile(self, *args: Any, metrics: Any = None, weighted_metrics: Any = None, **kwargs: Any) -> None:
        if len(args) > 3:
            raise InputError("Give `metrics` and the later arguments of `compile` by name.")
        if any(isinstance(given, str | dict) for given in (metrics, weighted_metrics)):
            raise InputError('Give `metrics` as a list, such as ["accuracy"].')
        # Keras hides sample weights from plain metrics, which would then score masked nodes.
        both = [_as_metric(metric) for metric in (*(metrics or ()), *(weighted_metrics or ()))]
        super().compile(*args, weighted_metrics=both or None, **kwargs)
        self._jit_compile_asked = kwargs.get("jit_compile", "auto")

    def get_compile_config(self) -> dict[str, Any]:
        # Keras would save what "auto" means on this backend. JAX's True costs minutes of compiling
        # on PyTorch, and the fused kernels on TensorFlow.
        config = super().get_compile_config()
        return config and config | {"jit_compile": self._jit_compile_asked}

    def compile_from_config(self, config: dict[str, Any]) -> None:
        # Keras skips this for a model with its own `compile`, and the optimizer's state would be lost.
        self.compile(**keras.saving.deserialize_keras_object(config))
        if self.built and self.optimizer is not None:
            self.optimizer.build(self.trainable_variables)

    @interruptible()
    def fit(self, x: Any = None, y: Any = None, *args: Any, **kwargs: Any) -> Any:
        if _is_one_graph(x):
            for name in ("validation_split", "class_weight"):
                if kwargs.get(name):
                    raise InputError(f"`{name}` does not apply to a graph. Pick and weigh nodes with `sample_weight`.")
            if y is None:
                raise InputError("`fit` needs labels: `model.fit((x, graph), labels, sample_weight=mask)`.")
            x, y = WholeGraph(self._checked(x), y, kwargs.pop("sample_weight", None)), None
        if _is_one_graph(kwargs.get("validation_data")):
            kwargs["validation_data"] = WholeGraph(*kwargs["validation_data"])
        self._check_sampled(x, kwargs.get("validation_data"))
        if isinstance(x, Batches):
            # They shuffle themselves, by the epoch's number, so that a resumed run sees the same order.
            announce = keras.callbacks.LambdaCallback(on_epoch_begin=lambda epoch, _: x.set_epoch(epoch))
            kwargs |= {"shuffle": False, "callbacks": [announce, *(kwargs.get("callbacks") or ())]}
        return super().fit(x, y, *args, **kwargs)

    @interruptible()
    def evaluate(self, x: Any = None, y: Any = None, *args: Any, **kwargs: Any) -> Any:
        if _is_one_graph(x):
            if y is None:
                raise InputError("`evaluate` needs labels: `model.evaluate((x, graph), labels, sample_weight=mask)`.")
            x, y = WholeGraph(self._checked(x), y, kwargs.pop("sample_weight", None)), None
        self._check_sampled(x)
        return super().evaluate(x, y, *args, **kwargs)

    @interruptible()
    def predict(self, x: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(x, SampledBatches):
            return np.concatenate([self.predict_on_batch(inputs)[:count].copy() for inputs, (count,) in x.in_order()])
        if isinstance(x, GraphBatches):
            parts = []
            for inputs, counts in x.in_order():
                outputs = self.predict_on_batch(inputs)
                if len(outputs) != (inputs[0].shape[0] if x.level == "node" else x.batch_size):
                    raise InputError(f"The model does not give a row for each {x.level}. Set the batches' `level`.")
                parts += np.split(outputs, np.cumsum(counts))[:-1]
            return parts if x.level == "node" else np.concatenate(parts)
        return super().predict(WholeGraph(self._checked(x)) if _is_one_graph(x) else x, *args, **kwargs)

    def stages(self) -> Sequence[layerwise.Stage]:
        """For `predict_by_layer`: the model without dropout, as functions that each look one hop.

        Each takes `(x, graph, …)` and returns the next one's x. A graph layer is such a function.
        """
        raise InputError(
            f"{type(self).__name__} does not list its `stages`, so it cannot go layer by layer. Define that method, "
            "or predict on `SampledBatches` with a fan-out of -1 for each hop."
        )

    @interruptible()
    def predict_by_layer(
        self,
        inputs: Any,
        nodes: Any = None,
        *,
        max_edges: int = 250_000,
        edge_inputs: Sequence[int] | None = None,
        scratch: str | Path | None = None,
    ) -> np.ndarray:
        """What `predict` gives, on a graph that is too large for it. It holds a piece, and two layers' rows.

        Args:
            inputs: As for `SampledBatches`.
            nodes: A boolean mask or the numbers of the nodes to return rows for; by default, all.
            max_edges: About how many edges a piece has.
            edge_inputs: Which of the inputs have a row per edge. Our own models know.
            scratch: A folder, to keep the layers' rows in temporary files there and not in memory.
        """
        check_count("max_edges", max_edges)
        if not self.built:
            raise InputError("The model has no weights yet. Train it, or load a trained one.")
        if edge_inputs is None:
            edge_inputs = range(2, len(self._rows) + 1) if self._further_rows == "edges" else ()
        large = LargeInputs(inputs, edge_inputs)
        self._check_inputs(large.whole())
        count = large.lists.num_nodes
        nodes = np.arange(count) if nodes is None else node_numbers("nodes", nodes, count)
        if not len(nodes):
            raise InputError("There are no nodes to predict: `nodes` must pick at least one.")
        return layerwise.predict(self, large, nodes, max_edges, scratch)

    def export(
        self,
        filepath: Any,
        format: str = "tf_saved_model",
        verbose: Any = None,
        input_signature: Any = None,
        **kwargs: Any,
    ) -> None:
        """`keras.Model.export`, for inputs `(x, edges, …)` of any size unless `input_signature` says otherwise."""
        if input_signature is None and self._rows:
            x, *others = (
                keras.InputSpec(dtype, (None, *shape), name=f"input_{number + 1}" if number else "x")
                for number, (shape, dtype) in enumerate(self._rows)
            )
            input_signature = [(x, keras.InputSpec("int32", (None, 2), name="edges"), *others)]
            if keras.backend.backend() == "jax" and format == "tf_saved_model":
                sizes = [("(nodes, ...)", "(edges, ...)", *[f"({self._further_rows}, ...)"] * len(others))]
                kwargs["jax2tf_kwargs"] = {"polymorphic_shapes": sizes} | kwargs.get("jax2tf_kwargs", {})
        with choice.only_portable():
            super().export(filepath, format, verbose, input_signature, **kwargs)

    @property
    def _default_save_signature(self) -> None:
        return None  # on TensorFlow, Keras would trace one of its own, with edges of floats

    def train_on_batch(self, x: Any, *args: Any, **kwargs: Any) -> Any:
        return super().train_on_batch(self._checked(x), *args, **kwargs)

    def test_on_batch(self, x: Any, *args: Any, **kwargs: Any) -> Any:
        return super().test_on_batch(self._checked(x), *args, **kwargs)

    def predict_on_batch(self, x: Any) -> Any:
        return super().predict_on_batch(self._checked(x))

    def compute_loss(
        self, x: Any = None, y: Any = None, y_pred: Any = None, sample_weight: Any = None, training: bool = True
    ) -> Tensor:
        return self._loss_with(0.0, x, y, y_pred, sample_weight, training)

    def _loss_with(self, penalty: Tensor, x: Any, y: Any, y_pred: Any, sample_weight: Any, training: bool) -> Tensor:
        if isinstance(y_pred, tuple | list | dict):
            raise InputError("A `GraphModel` trains on one output, with a row per node. Concatenate the outputs.")
        if hasattr(y, "shape") and None not in (y.shape[0], y_pred.shape[0]) and y.shape[0] != y_pred.shape[0]:
            raise InputError(
                f"The model gives {y_pred.shape[0]} rows for {y.shape[0]} labels. A label for each graph needs a "
                'pooling layer, and `GraphBatches(..., level="graph")`.'
            )
        rows = counted = ops.cast(ops.shape(y_pred)[0], "float32")
        if sample_weight is not None:
            y, sample_weight = _clear_masked(y, sample_weight), ops.cast(sample_weight, "float32")
            counted = ops.sum(ops.cast(sample_weight != 0, "float32"))
            if getattr(keras.tree.flatten(self.loss)[0], "reduction", "mean") in ("mean", "sum_over_batch_size"):
                sample_weight = sample_weight * (rows / ops.maximum(counted, 1.0))  # Keras divides by all rows
        with members.scoring(x and x[1]):
            loss = super().compute_loss(x, y, y_pred, sample_weight, training) + penalty
        self.node_loss.update_state(ops.stop_gradient(loss), sample_weight=counted)
        return loss

    def compute_metrics(self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None) -> dict[str, Tensor]:
        with members.scoring(x and x[1]):
            y = y if sample_weight is None else _clear_masked(y, sample_weight)
            return super().compute_metrics(x, y, y_pred, sample_weight)

    @property
    def metrics(self) -> list[keras.Metric]:
        # Keras's own running loss weighs each batch by its rows, padding included.
        return [self.node_loss, *(metric for metric in super().metrics if metric.name != "loss")]

    def _get_metrics_result_or_logs(self, logs: Any) -> Any:
        # The last step has just returned every metric's result. Keras would compute them again
        # outside compiled code, which costs a tenth of an epoch on a small graph.
        return logs

    def get_build_config(self) -> dict[str, Any] | None:
        # A saved model depends neither on a graph's size nor on how `Graph` stores it.
        if self.built and self._rows:
            return {"rows": [{"shape": list(shape), "dtype": dtype} for shape, dtype in self._rows]}
        return super().get_build_config()

    def build_from_config(self, config: dict[str, Any]) -> None:
        if "rows" not in config:
            return super().build_from_config(config)
        x, *others = (keras.KerasTensor((None, *row["shape"]), row["dtype"]) for row in config["rows"])
        calls = len(self._inbound_nodes)
        self((x, keras.KerasTensor((None, 2), "int32"), *others))
        del self._inbound_nodes[calls:]  # a Functional model around this one finds its own calls by number


def _row(array: Any) -> tuple[tuple[int, ...], str]:
    dtype = "float32" if isinstance(array, SparseFeatures) else keras.backend.standardize_dtype(array.dtype)
    return tuple(array.shape[1:]), "float32" if "float" in dtype else dtype


def _as_metric(metric: Any) -> Any:
    """Keras would wrap this loss in a mean that knows neither graphs nor masks."""
    return ScaledErrorMetric(metric.name) if isinstance(metric, MeanAbsoluteScaledError) else metric


def _is_one_graph(data: Any) -> bool:
    if isinstance(data, list) and data and all(isinstance(each, tuple) for each in data):
        raise InputError("This looks like a list of graphs. Wrap it in `gat.batching.GraphBatches`.")
    return isinstance(data, tuple | list)


def _clear_masked(labels: Tensor, sample_weight: Tensor) -> Tensor:
    """Zeros for the labels of masked nodes, since NaN or −1 would spoil a loss even at weight 0."""
    counted = ops.reshape(ops.cast(sample_weight, "bool"), (-1,) + (1,) * (len(labels.shape) - 1))
    return ops.where(counted, labels, ops.zeros_like(labels))
