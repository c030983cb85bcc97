"""What makes Keras's `fit`, `evaluate` and `predict` right for graphs."""

import functools
import inspect
from pathlib import Path
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from gat.data.batch import Batch, as_dict
from gat.data.graph import Graph, Tensor
from gat.engine import arguments, entry, fit, functional, layerwise, logits, nans, prediction, saving, uses
from gat.engine.interface import Model
from gat.engine.objective import Objective, like_outputs
from gat.engine.signature import Signature
from gat.errors import InputError, interruptible
from gat.formats import saved_models
from gat.layers import graph_argument
from gat.layers.inputs import as_tensors
from gat.ops import choice, exporting
from gat.system import gpus, keras_hooks
from gat.system.built_in import built_in, overrides


@built_in
class GraphModel(Model):
    """A Keras model for graphs. Derive from it, or make a Functional one with `GraphModel(inputs, outputs)`.

    It differs from `keras.Model` in these ways.

    - `fit`, `evaluate`, `predict` and a call take a `GraphData`, a `Batch` or `(x, graph)`, and never slice it. The
      first three also take a list of `GraphData`. In every case `call` gets a `Batch`, whose graph is a `Graph`.
    - A row with a sample weight of 0, masked or padding, has no effect on any loss or metric, and its label may be
      anything. Other weights reach the loss and `weighted_metrics`.
    - A model whose output for one graph depends on the padding or on the other graphs of a batch is refused.
    - `edge_gates`, in the data or as an argument of a call, reach every graph layer inside it.
    - Dropout acts in `fit` even if `call` does not declare `training`.
    - The constructor's arguments are saved with the model, and so are its frozen layers and its types' names.
    - `export` takes the portable path, and leaves the numbers of nodes and edges open.

    Set these attributes on your class or on the model.

    Attributes:
        input_fields: The names of the arrays that it reads beside the features and the graph. They may be standard
            fields of a `Batch`, or keys of a `GraphData`'s `node_data`, `edge_data` or `graph_data`. By default its
            batches have every standard field that the data has.
        output_level: "node", "edge" or "graph", which says which labels to use where the data has several kinds.
        mixes_graphs: True if it means to look across the graphs of a batch and their padding, and is not to be refused.
        takes_sparse: True if `call` can take `SparseFeatures`, as our attention layers and convolutions do. That is
            several times faster on a bag of words. By default sparse features are made dense.
    """

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        graph_argument.wrap_call(cls, functools.partial(entry.call_on_batch, cls))
        if "__init__" in vars(cls):
            cls.__init__ = arguments.recording(cls, cls.__init__)  # type: ignore[method-assign]

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return super().__new__(FunctionalGraphModel if cls is GraphModel and _is_declared(args, kwargs) else cls)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        gpus.check_build(keras.backend.backend())
        if not _is_declared(args, kwargs):
            kwargs["autocast"] = False  # each layer casts what it needs to
        elif not isinstance(self, FunctionalGraphModel):
            raise InputError("A subclass that declares inputs and outputs derives from `FunctionalGraphModel`.")
        super().__init__(*args, **kwargs)
        self.node_loss = keras.metrics.Mean(name="loss")

    # Calling

    def __call__(self, inputs: Any, *args: Any, edge_gates: Any = None, **kwargs: Any) -> Any:
        if args:
            raise InputError("Pass the node features and the graph as one pair: `model((x, graph))`.")
        batch = as_tensors(self.prepare(entry.with_gates(self, inputs, edge_gates)))
        self.engine.signature = self.engine.signature or Signature.of(batch, self.input_fields)
        if not any(isinstance(each, keras.KerasTensor) for each in batch):
            return super().__call__(batch, **kwargs)
        if not self.built:
            self._build_like(Signature.of(batch, self.input_fields))
        return super().__call__(as_dict(batch), **kwargs)  # Keras would save a named tuple without its names

    def stateless_call(self, trainable_variables: Any, non_trainable_variables: Any, inputs: Any, **kwargs: Any) -> Any:
        batch = as_tensors(self.prepare(entry.with_gates(self, inputs, kwargs.pop("edge_gates", None))))
        return super().stateless_call(trainable_variables, non_trainable_variables, batch, **kwargs)

    def prepare(self, inputs: Any) -> Batch:
        """Returns one graph, in any form, as the checked `Batch` of the fields that this model reads."""
        return entry.prepared(self, inputs)

    def build_for(self, data: Any) -> None:
        """Makes the weights for data like this, and computes nothing. It takes whatever `fit` takes."""
        batcher = uses.batcher_of(self, data)
        example = entry.prepared(self, batcher.example(), batcher.schema.type_names)
        self._build_like(Signature.of(example, self.input_fields))

    def _build_like(self, signature: Signature) -> None:
        self.engine.signature = self.engine.signature or signature
        if overrides(self, "call"):
            keras_hooks.traced_output(super().__call__, signature.symbolic())
        elif not self.built:  # our own networks make their weights from the widths alone
            self.build(keras.tree.map_structure(lambda array: array.shape, signature.symbolic()))

    # Training and scoring

    def compile(self, *args: Any, metrics: Any = None, weighted_metrics: Any = None, **kwargs: Any) -> None:
        """`keras.Model.compile`. On one of our networks, a cross-entropy takes the outputs for what they are."""
        if len(args) > 3:
            raise InputError("Give `metrics` and the later arguments of `compile` by name.")
        kwargs |= dict(zip(("optimizer", "loss", "loss_weights"), args, strict=False))
        # As in Keras, compiling again keeps the loss and the metrics unless others are given.
        loss, objective = kwargs.get("loss"), self.engine.objective
        if loss is not None and self.gives_logits is not None:
            loss = kwargs["loss"] = keras.tree.map_structure(lambda each: logits.matched(each, self.gives_logits), loss)
        if metrics is None and weighted_metrics is None:
            metrics, weighted_metrics = objective.given.values()
        loss = objective.loss if loss is None else loss
        self.engine.objective = Objective(loss, metrics, weighted_metrics, getattr(self, "output_names", None))
        self.engine.predict_steps.clear()
        super().compile(weighted_metrics=self.engine.objective.metrics, **kwargs)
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
        return fit.fit(self, _by_name(keras.Model.fit, x, y, *args, **kwargs), mask, distribute)

    @interruptible()
    def evaluate(self, x: Any = None, y: Any = None, *args: Any, mask: str | None = None, **kwargs: Any) -> Any:
        """`keras.Model.evaluate`. On a `GraphData` it scores the "test" mask, or without any masks every label.

        Args:
            mask: The name of another mask to score, such as "validation".
        """
        with self.engine.lock:
            if not uses.is_graphs(x):
                return super().evaluate(x, y, *args, **kwargs)
            options = _by_name(keras.Model.evaluate, x, y, *args, **kwargs)
            batcher = uses.batcher_of(self, *map(options.pop, ("x", "y", "sample_weight", "batch_size")))
            feed = fit.checked_feed(self, uses.under_mask(self, batcher, mask, "test"), training=False)
            nans.explain_nan(self, scores := super().evaluate(feed, **options), feed.inputs())
            return scores

    @interruptible()
    def predict(
        self, x: Any, batch_size: int | None = None, verbose: Any = "auto", steps: Any = None, callbacks: Any = None
    ) -> Any:
        """`keras.Model.predict`, with the rows in the data's order.

        Many graphs give a list with an array for each, or one array where the model gives a row for each graph.
        `SampledBatches` give a row for each seed, and batches of pairs a row for each pair.

        Graphs of many sizes compile only a few times, and several threads may call this at once.
        """
        if not uses.is_graphs(x):
            with self.engine.lock:
                return super().predict(x, batch_size, verbose, steps, callbacks)
        if steps is not None:
            raise InputError("`steps` does not apply to graphs. Pass only those that you want predictions for.")
        return prediction.predict(self, x, batch_size, callbacks, verbose)

    def train_on_batch(
        self, x: Any, y: Any = None, sample_weight: Any = None, class_weight: Any = None, return_dict: bool = False
    ) -> Any:
        with self.engine.lock:
            batch = fit.one_batch(self, x, y, sample_weight, "train", class_weight)
            return super().train_on_batch(*batch, return_dict=return_dict)

    def test_on_batch(self, x: Any, y: Any = None, sample_weight: Any = None, return_dict: bool = False) -> Any:
        with self.engine.lock:
            return super().test_on_batch(*fit.one_batch(self, x, y, sample_weight, "test"), return_dict=return_dict)

    def predict_on_batch(self, x: Any) -> Any:
        return prediction.step(self, self.prepare(x))

    def compute_loss(
        self, x: Any = None, y: Any = None, y_pred: Any = None, sample_weight: Any = None, training: bool = True
    ) -> Tensor:
        return self._loss_with(0.0, x, y, y_pred, sample_weight, training)

    def _loss_with(self, penalty: Tensor, x: Any, y: Any, y_pred: Any, sample_weight: Any, training: bool) -> Tensor:
        """Returns the compiled loss over the rows that count, plus a penalty, and adds that to the running loss."""
        objective = self.engine.objective
        outputs = [each and each.by_column() for each in objective.harmless(x, y, y_pred, sample_weight)]
        weights = like_outputs([each and each.loss_weights() for each in outputs], y_pred)
        with objective.scope(x):
            loss = super().compute_loss(x, *objective.shown(outputs, y_pred), weights, training) + penalty
            for key, own_loss, name in keras_hooks.output_losses(self):
                own = like_outputs(outputs, y_pred)[key]
                value = ops.stop_gradient(own_loss(own.labels, own.predictions, weights[key]))
                objective.running_loss(name).update_state(value, sample_weight=own.count)
        counts = [each.count for each in outputs if each]
        self.node_loss.update_state(ops.stop_gradient(loss), sample_weight=sum(counts) if counts else 1.0)
        return loss

    def compute_metrics(self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None) -> dict[str, Tensor]:
        objective = self.engine.objective
        if not objective.metrics:
            return self.get_metrics_result()
        outputs = objective.harmless(x, y, y_pred, sample_weight)
        with objective.scope(x):
            return super().compute_metrics(x, *objective.shown(outputs, y_pred), like_outputs(outputs, y_pred))

    @property
    def metrics(self) -> list[keras.Metric]:
        # Keras's own running losses weigh each batch by its rows, padding included.
        ours = {"loss": self.node_loss} | self.engine.objective.running_losses
        return [self.node_loss, *(ours.get(each.name, each) for each in super().metrics if each.name != "loss")]

    @interruptible()
    def predict_by_layer(
        self, inputs: Any, nodes: Any = None, *, max_edges: int = 250_000, scratch: str | Path | None = None
    ) -> np.ndarray:
        """Returns what `predict` would, on a graph that is too large for it. It holds two layers' rows and some edges.

        Args:
            inputs: As for `SampledBatches`.
            nodes: A boolean mask or the numbers of the nodes to return rows for; by default, all.
            max_edges: About how many edges to hold at once.
            scratch: A folder, to keep the layers' rows in temporary files there and not in memory.
        """
        with self.engine.lock:
            return layerwise.predict(self, inputs, nodes, max_edges, scratch)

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
            if input_signature is None and (signature := self.engine.signature):
                input_signature = [signature.for_export()]
                if keras.backend.backend() == "jax" and format == "tf_saved_model":
                    sizes = {"polymorphic_shapes": [signature.open_sizes(self)]}
                    kwargs["jax2tf_kwargs"] = sizes | kwargs.get("jax2tf_kwargs", {})
            super().export(filepath, format, verbose, input_signature, **kwargs)

    @built_in
    def get_config(self) -> dict[str, Any]:
        config = super().get_config()
        return config if "input_layers" in config else arguments.config_of(self, config)

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        if arguments.are_saved_for(cls) and "input_layers" not in config:
            config = saved_models.with_former_arguments(keras.saving.get_registered_name(cls), config)
            config = arguments.revived(config, custom_objects)
        return super().from_config(config, custom_objects)

    def get_build_config(self) -> dict[str, Any] | None:
        return saving.build_config(self) if self.built and self.engine.signature else super().get_build_config()

    def build_from_config(self, config: dict[str, Any]) -> None:
        if "rows" not in config:
            return super().build_from_config(config)
        saving.rebuild(self, config, self._build_like)

    def save_own_variables(self, store: Any) -> None:
        super().save_own_variables(store)
        saving.save_type_names(self, store)

    def load_own_variables(self, store: Any) -> None:
        super().load_own_variables(saving.load_type_names(self, store))

    def get_compile_config(self) -> dict[str, Any]:
        # Keras would save what "auto" means on this backend. JAX's True costs minutes of compiling
        # on PyTorch, and the fused kernels on TensorFlow.
        if not (config := super().get_compile_config()):
            return config
        given = keras.saving.serialize_keras_object(self.engine.objective.given)
        return config | given | {"jit_compile": self._jit_compile_asked}

    def compile_from_config(self, config: dict[str, Any]) -> None:
        # Keras skips this for a model with its own `compile`, and the optimizer's state would be lost.
        self.compile(**keras.saving.deserialize_keras_object(config))
        if self.built and self.optimizer is not None:
            self.optimizer.build(self.trainable_variables)


@keras.saving.register_keras_serializable(package="gat")
class FunctionalGraphModel(GraphModel, keras_hooks.Functional):
    """What `GraphModel(inputs, outputs)` makes. Derive from it if your constructor declares inputs and outputs.

    Args:
        inputs: `(x, edges, …)`, with each further `keras.Input` named after its field. A dictionary by field will do.
        outputs: As for `keras.Model`.

    Examples:
        >>> import gat
        >>> class OneLayer(FunctionalGraphModel):
        ...     def __init__(self, **kwargs):
        ...         x, edges = keras.Input((3,)), keras.Input((2,), dtype="int32")
        ...         super().__init__((x, edges), gat.layers.MultiHeadGraphAttention(2, 1)((x, edges)), **kwargs)
        >>> OneLayer().predict(gat.GraphData(gat.Graph.from_edges([[0, 1]], 3), np.eye(3)), verbose=0).shape
        (3, 2)
    """

    takes_sparse = True  # a layer that cannot take them gets them dense

    def __init__(self, inputs: Any, outputs: Any, name: str | None = None, **kwargs: Any) -> None:
        super().__init__(inputs, outputs, name=name, **kwargs)
        declared = functional.declared_fields(self.input)
        self.engine.signature, self.input_fields = Signature.of(declared, declared._fields), declared._fields[2:]

    def check_inputs(self, batch: Batch) -> None:
        if missing := [name for name in self.input_fields or () if name not in batch._fields]:
            raise InputError(f"The model takes `{missing[0]}`, which the data lacks.")

    def call(self, inputs: Batch, training: bool | None = None, mask: Any = None) -> Any:
        return functional.run(self, inputs)

    def compute_output_spec(self, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
        batch = entry.named(self, inputs)
        plain = batch._replace(graph=batch.graph.edges) if isinstance(batch.graph, Graph) else batch
        return super().compute_output_spec(functional.as_declared(self, plain))

    @built_in
    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"graph_state": saving.state_of(self)}  # Keras ignores its build config

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        config = dict(config) if "graph_state" in config else dict(saved_models.upgraded_functional_config(config))
        state = config.pop("graph_state", {})
        model = super().from_config(config, custom_objects)
        saving.restore_state(model, state)
        return model

    def get_build_config(self) -> None:
        return None  # its layers save their own


def _is_declared(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether these are the arguments of a Functional model."""
    return len(args) == 2 or "outputs" in kwargs


def _by_name(method: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
    """Returns all the arguments of one of Keras's methods by name, with their defaults."""
    given = inspect.signature(method).bind(None, *args, **kwargs)
    given.apply_defaults()
    _, *named = given.arguments.items()
    options = dict(named)
    return options.pop("kwargs", {}) | options
