"""What makes Keras's `fit`, `evaluate` and `predict` right for graphs."""

import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from gat.batching import GraphBatches, SampledBatches
from gat.batching.epochs import GraphDataset
from gat.batching.inputs import Inputs, as_data, in_floatx
from gat.batching.large import LargeInputs, node_numbers
from gat.data.graph import Tensor
from gat.data.graph_data import GraphData
from gat.engine import arguments, datasets, feed, layerwise, model_checks, prediction
from gat.engine import fit as fitting
from gat.engine.objective import Objective, like_outputs
from gat.engine.signature import Signature
from gat.errors import InputError, check_count, interruptible
from gat.layers import inputs as checks
from gat.layers.base import freeze_again, frozen_parts
from gat.ops import choice, exporting
from gat.system import gpus, keras_hooks


class GraphModel(keras_hooks.Model):
    """A Keras model for graphs. Derive from it, or make a Functional one with `GraphModel(inputs, outputs)`.

    It differs from `keras.Model` in these ways.

    - `fit`, `evaluate`, `predict` and a call take a `GraphData`, and `call` then gets a `Batch`. The first three also
      take a list of them. Arrays in a tuple `(x, graph, …)` or in a dictionary are one graph, and are never sliced.
    - A row with a sample weight of 0, masked or padding, has no effect on any loss or metric, and its label may be
      anything. Other weights reach the loss and `weighted_metrics`.
    - Dropout acts in `fit` even if `call` does not declare `training`.
    - The constructor's arguments are saved with the model, and so is which of its layers are frozen.
    - `export` takes the portable path, and leaves the numbers of nodes and edges open.

    A subclass may set `input_fields` to the names of the arrays that it reads beside the features and the graph. They
    may be standard fields of a `Batch`, or keys of a `GraphData`'s `node_data`, `edge_data` or `graph_data`. By default
    its batches have every standard field that the data has. It may also set `output_level` to "node", "edge" or
    "graph", which says which labels to use where a `GraphData` has several kinds.
    """

    input_fields: Sequence[str] | None = None
    output_level: str | None = None
    _exact_hops: int | None = None  # how far upstream a node's output looks, if it looks at nothing else

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "__init__" in vars(cls):
            cls.__init__ = arguments.recording(cls, cls.__init__)  # type: ignore[method-assign]

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        from gat.engine.functional import FunctionalGraphModel, is_functional

        return super().__new__(FunctionalGraphModel if cls is GraphModel and is_functional(args, kwargs) else cls)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        from gat.engine.functional import is_functional, make_functional

        gpus.check_build(keras.backend.backend())
        if is_functional(args, kwargs):
            make_functional(type(self))
        else:
            kwargs["autocast"] = False  # each layer casts what it needs to
        super().__init__(*args, **kwargs)
        self.node_loss = keras.metrics.Mean(name="loss")
        self._signature: Signature | None = None
        self._objective = Objective(None, None, None, None)
        if is_functional(args, kwargs):
            self._finish_functional()

    # Calling

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        inputs = self._prepared(inputs, *args)
        if self._signature is None:
            self._signature = Signature.of(inputs)
        return super().__call__(inputs, **kwargs)

    def stateless_call(self, trainable_variables: Any, non_trainable_variables: Any, *args: Any, **kwargs: Any) -> Any:
        inputs = checks.as_tensors(self._prepared(*args))
        return super().stateless_call(trainable_variables, non_trainable_variables, inputs, **kwargs)

    def build_for(self, data: Any) -> None:
        """Makes the weights for data like this, and computes nothing. It takes whatever `fit` takes."""
        self._note_data(data := as_data(data))
        inputs = data[0][0] if isinstance(data, GraphDataset) else data[0] if datasets.is_many_graphs(data) else data
        keras_hooks.call_unrecorded(self, Signature.of(self._prepared(inputs)).symbolic())

    def _prepared(self, inputs: Any, *more: Any) -> Any:
        """As `call` takes them, and checked before compiled code hides their values."""
        if more:
            raise InputError("Pass the node features and the graph as one pair: `model((x, graph))`.")
        if datasets.is_many_graphs(inputs := as_data(inputs)):
            raise InputError("A call takes one graph. For several, use `predict`.")
        self._note_data(inputs)
        is_data, inputs = isinstance(inputs, GraphData), Inputs.read(inputs, self.input_fields)
        if is_data and self.variable_dtype != "float64":
            inputs = inputs.changed({key: in_floatx(array) for key, array in inputs.arrays.items()})
        inputs = self._named(inputs.checked())
        self._check_inputs(inputs)
        return inputs

    def _named(self, inputs: Inputs) -> Any:
        return inputs.given_form() if self.input_fields is None else inputs.as_batch(self._field_order(inputs))

    def _field_order(self, inputs: Inputs) -> Sequence[str]:
        """A tuple's further items are the fields that the model was built with, or else its `input_fields`."""
        built = self._signature and self._signature.further_fields
        return built if built and list(inputs.further) == [*range(2, 2 + len(built))] else self.input_fields or ()

    def _note_data(self, data: Any) -> None:
        """Sees whatever `fit` takes, before it is cut into batches and so before the weights are made."""

    def _check_inputs(self, inputs: Any) -> None:
        """A model's own checks."""

    def _check_large(self, inputs: Any) -> None:
        self._check_inputs(self._named(Inputs.read(inputs)))

    # Training and scoring

    def compile(self, *args: Any, metrics: Any = None, weighted_metrics: Any = None, **kwargs: Any) -> None:
        if len(args) > 3:
            raise InputError("Give `metrics` and the later arguments of `compile` by name.")
        # As in Keras, compiling again keeps the loss and the metrics unless others are given.
        loss = args[1] if args[1:] else kwargs.get("loss")
        loss = self._objective.loss if loss is None else loss
        if metrics is None and weighted_metrics is None:
            metrics, weighted_metrics = self._objective.given.values()
        self._objective = Objective(loss, metrics, weighted_metrics, getattr(self, "output_names", None))
        super().compile(*args, weighted_metrics=self._objective.metrics, **kwargs)
        self._jit_compile_asked = kwargs.get("jit_compile", "auto")

    @interruptible()
    def fit(
        self, x: Any = None, y: Any = None, *args: Any, mask: str | None = None, distribute: bool = False, **kwargs: Any
    ) -> Any:
        """`keras.Model.fit`. On a `GraphData` it learns from the "train" mask, and validates on "validation".

        Without masks it learns from every label. `sample_weight` and `class_weight` weigh the labels within the mask.
        A list of graphs is shuffled into batches of `batch_size`, by default 32.

        Args:
            mask: The name of another mask to learn from.
            distribute: Share each of the `GraphBatches` or `SampledBatches` among all of JAX's devices. The model must
                have no batch statistics and no `train_step` of its own.
        """
        given = inspect.signature(keras.Model.fit).bind(self, x, y, *args, **kwargs)
        given.apply_defaults()
        options = dict(list(given.arguments.items())[1:])
        return fitting.fit(self, super().fit, options, mask, distribute)

    @interruptible()
    def evaluate(self, x: Any = None, y: Any = None, *args: Any, mask: str | None = None, **kwargs: Any) -> Any:
        """`keras.Model.evaluate`. On a `GraphData` it scores the "test" mask, or without one every label.

        Args:
            mask: The name of another mask to score, such as "validation".
        """
        if not datasets.is_graphs(x):
            return super().evaluate(x, y, *args, **kwargs)
        kwargs |= dict(zip(("batch_size", "verbose", "sample_weight", "steps", "callbacks", "return_dict"), args))  # noqa: B905
        options = {"mask": mask, "batch_size": kwargs.pop("batch_size", None)}
        dataset = datasets.dataset_of(self, x, y, kwargs.pop("sample_weight", None), **options)
        batches = fitting.checked_feed(self, datasets.for_use(self, dataset, "test"))
        model_checks.explain_nan(self, scores := super().evaluate(batches, **kwargs), batches.inputs())
        return scores

    @interruptible()
    def predict(self, x: Any, batch_size: int | None = None, *args: Any, **kwargs: Any) -> Any:
        """`keras.Model.predict`, with the rows in the data's order.

        Many graphs give a list with an array for each, or one array where the model gives a row for each graph.
        `SampledBatches` give a row for each seed.
        """
        if not datasets.is_graphs(x):
            return super().predict(x, batch_size, *args, **kwargs)
        dataset = datasets.dataset_of(self, x, batch_size=batch_size, labelled=False)
        if isinstance(dataset, GraphBatches):
            return prediction.by_graph(self, dataset)
        if isinstance(dataset, SampledBatches):
            return prediction.by_seed(self, dataset)
        batches = feed.Feed(self, dataset._for_prediction())
        model_checks.explain_nan(self, outputs := super().predict(batches, None, *args, **kwargs), batches.inputs())
        return outputs

    def train_on_batch(
        self, x: Any, y: Any = None, sample_weight: Any = None, class_weight: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        batch = fitting.one_batch(self, x, y, sample_weight, "train", class_weight)
        return super().train_on_batch(*batch, None, *args, **kwargs)

    def test_on_batch(self, x: Any, y: Any = None, sample_weight: Any = None, *args: Any, **kwargs: Any) -> Any:
        return super().test_on_batch(*fitting.one_batch(self, x, y, sample_weight, "test"), *args, **kwargs)

    def predict_on_batch(self, x: Any) -> Any:
        x = self._prepared(x)
        model_checks.explain_nan(self, outputs := super().predict_on_batch(x), [x])
        return outputs

    def compute_loss(
        self, x: Any = None, y: Any = None, y_pred: Any = None, sample_weight: Any = None, training: bool = True
    ) -> Tensor:
        return self._loss_with(0.0, x, y, y_pred, sample_weight, training)

    def _loss_with(self, penalty: Tensor, x: Any, y: Any, y_pred: Any, sample_weight: Any, training: bool) -> Tensor:
        outputs = [each and each.by_column() for each in self._objective.harmless(x, y, y_pred, sample_weight)]
        weights = like_outputs([each and each.loss_weights() for each in outputs], y_pred)
        with self._objective.scope(x):
            loss = super().compute_loss(x, *self._objective.shown(outputs, y_pred), weights, training) + penalty
            for key, own_loss, name in keras_hooks.output_losses(self):
                own = like_outputs(outputs, y_pred)[key]
                value = ops.stop_gradient(own_loss(own.labels, own.predictions, weights[key]))
                self._objective.running_loss(name).update_state(value, sample_weight=own.count)
        counts = [each.count for each in outputs if each]
        self.node_loss.update_state(ops.stop_gradient(loss), sample_weight=sum(counts) if counts else 1.0)
        return loss

    def compute_metrics(self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None) -> dict[str, Tensor]:
        if not self._objective.metrics:
            return self.get_metrics_result()
        outputs = self._objective.harmless(x, y, y_pred, sample_weight)
        with self._objective.scope(x):
            return super().compute_metrics(x, *self._objective.shown(outputs, y_pred), like_outputs(outputs, y_pred))

    @property
    def metrics(self) -> list[keras.Metric]:
        # Keras's own running losses weigh each batch by its rows, padding included.
        ours = {"loss": self.node_loss} | self._objective.running_losses
        return [self.node_loss, *(ours.get(each.name, each) for each in super().metrics if each.name != "loss")]

    # Large graphs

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
        """What `predict` gives, on a graph that is too large for it. It holds two layers' rows, and some edges.

        Args:
            inputs: As for `SampledBatches`.
            nodes: A boolean mask or the numbers of the nodes to return rows for; by default, all.
            max_edges: About how many edges to hold at once.
            edge_inputs: Which items of a tuple have a row per edge. Our own models know.
            scratch: A folder, to keep the layers' rows in temporary files there and not in memory.
        """
        check_count("max_edges", max_edges)
        if not self.built:
            raise InputError("The model has no weights yet. Train it, or load a trained one.")
        if edge_inputs is None and isinstance(inputs, tuple | list) and not hasattr(inputs, "to_data"):
            inputs = self._named(Inputs.read(inputs))
        large = LargeInputs(inputs, self.input_fields, edge_inputs or ())
        self._check_large(large.whole())
        count = large.lists.num_nodes
        nodes = np.arange(count) if nodes is None else node_numbers("nodes", nodes, count)
        if not len(nodes):
            raise InputError("There are no nodes to predict: `nodes` must pick at least one.")
        return layerwise.predict(self, large, nodes, max_edges, scratch)

    # Saving

    def export(
        self,
        filepath: Any,
        format: str = "tf_saved_model",
        verbose: Any = None,
        input_signature: Any = None,
        **kwargs: Any,
    ) -> None:
        """`keras.Model.export`, for inputs `(x, edges, …)` of any size unless `input_signature` says otherwise."""
        exporting.check_format(format)
        with choice.only_portable():
            if input_signature is None and self._signature:
                input_signature = [self._signature.for_export()]
                if keras.backend.backend() == "jax" and format == "tf_saved_model":
                    sizes = {"polymorphic_shapes": [self._signature.open_sizes(self)]}
                    kwargs["jax2tf_kwargs"] = sizes | kwargs.get("jax2tf_kwargs", {})
            super().export(filepath, format, verbose, input_signature, **kwargs)

    def get_config(self) -> dict[str, Any]:
        config = super().get_config()
        return config if "input_layers" in config else arguments.config_of(self, config, GraphModel.get_config)

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        if cls.get_config is GraphModel.get_config and "input_layers" not in config:
            config = arguments.revived(config, custom_objects)
        return super().from_config(config, custom_objects)

    def get_build_config(self) -> dict[str, Any] | None:
        if not (self.built and self._signature):
            return super().get_build_config()
        return self._signature.get_config() | frozen_parts(self)

    def build_from_config(self, config: dict[str, Any]) -> None:
        if "rows" not in config:
            return super().build_from_config(config)
        keras_hooks.call_unrecorded(self, Signature.from_config(config).symbolic())
        freeze_again(self, config)

    def get_compile_config(self) -> dict[str, Any]:
        # Keras would save what "auto" means on this backend. JAX's True costs minutes of compiling
        # on PyTorch, and the fused kernels on TensorFlow.
        if not (config := super().get_compile_config()):
            return config
        given = keras.saving.serialize_keras_object(self._objective.given)
        return config | given | {"jit_compile": self._jit_compile_asked}

    def compile_from_config(self, config: dict[str, Any]) -> None:
        # Keras skips this for a model with its own `compile`, and the optimizer's state would be lost.
        self.compile(**keras.saving.deserialize_keras_object(config))
        if self.built and self.optimizer is not None:
            self.optimizer.build(self.trainable_variables)
