"""What a model tells the engine about itself, and what the engine keeps for each model."""

import dataclasses
import threading
from collections.abc import Callable, Sequence
from typing import Any

from gat.data.batch import Batch
from gat.data.graph import Tensor
from gat.data.schema import Schema, TypeNames
from gat.engine.objective import Objective
from gat.engine.signature import Signature
from gat.errors import InputError
from gat.layers import GlobalAttention
from gat.system import keras_hooks

Stage = Callable[[Batch], Tensor]


@dataclasses.dataclass
class EngineState:
    """It is no Keras object, so a model tracks nothing that it holds."""

    objective: Objective = dataclasses.field(default_factory=lambda: Objective(None, None, None, None))
    signature: Signature | None = None  # of the inputs that the model was built for
    type_names: TypeNames = dataclasses.field(default_factory=dict)  # of the types that it has learned
    from_format_1: bool = False  # whether it was first saved in that format
    trials_passed: set[tuple[int, ...]] = dataclasses.field(default_factory=set)  # of `independence`
    first_size: tuple[int, ...] | None = None  # of the first graphs that it predicted on
    tolerates_padding: bool | None = None  # None until it has been tried
    predict_steps: dict[tuple[int, ...], Callable[..., Any]] = dataclasses.field(default_factory=dict)
    parts: Any = None  # the `CompiledParts` that `gat.explain` runs
    lock: Any = dataclasses.field(default_factory=threading.RLock)  # Keras can neither trace nor step on two threads


class Model(keras_hooks.Model):
    """The attributes and methods that a model may set. `GraphModel` explains those that users need."""

    input_fields: Sequence[str] | None = None
    output_level: str | None = None
    mixes_graphs = False
    takes_sparse = False

    carried_fields: Sequence[str] = ()  # those that it takes from a `Batch` that has them, and never from a `GraphData`
    supports_float64 = True
    takes_signals = False  # whether its `call`, if built in, may run on each signal of (N, …, F) features

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.engine = EngineState()

    @property
    def exact_hops(self) -> int | None:
        """How far upstream a node's output looks, if it looks at nothing else."""
        return None

    @property
    def needs_whole_graphs(self) -> bool:
        """Whether a layer reads all of a graph's nodes, so that a sample of them would change its output."""
        return any(isinstance(layer, GlobalAttention) for layer in keras_hooks.all_layers(self))

    @property
    def gives_logits(self) -> bool | None:
        """True if the outputs are known to be logits, False if they are known to be probabilities, and else None."""
        return None

    def note_schema(self, schema: Schema) -> None:
        """Sees the types of all the data, before the weights are made from one batch of it."""

    def check_inputs(self, batch: Batch) -> None:
        """Makes the model's own checks, before compiled code hides the values."""

    def stages(self) -> Sequence[Stage]:
        """Returns the model without dropout, as functions that each look one hop. `predict_by_layer` needs this.

        Each takes a `Batch` and returns the next one's features. A graph layer is such a function.
        """
        raise InputError(
            f"{type(self).__name__} does not list its `stages`, so it cannot go layer by layer. Define that method, "
            "or predict on `SampledBatches` with a fan-out of -1 for each hop."
        )
