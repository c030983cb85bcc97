"""A graph layer as a plain PyTorch module. `to_torch` imports this, and so PyTorch, only when it is used."""

import uuid
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import keras
import torch

from gat.data.gated import check_gates
from gat.data.graph import Graph, Tensor, to_host
from gat.errors import InputError
from gat.interop import torch_graphs
from gat.kernels import bridges
from gat.layers import AttentionPooling, GlobalAttention, GraphLayer, MaxPooling, MeanPooling, SumPooling
from gat.layers.base import BuiltInLayer
from gat.layers.graph_layer import call_directly
from gat.system import keras_hooks

WHOLE_GRAPH_LAYERS = (GlobalAttention, AttentionPooling, MaxPooling, MeanPooling, SumPooling)


class _Template:
    """The layer whose `call` a module runs, with the module's own tensors in place of the layer's variables."""

    def __init__(self, layer: GraphLayer) -> None:
        self.layer, self.key = layer, uuid.uuid4().hex
        self.variables = dict(_named_weights(layer, "", set()))
        weights = set(map(id, layer.weights))
        self.seeds = [each for each in layer.variables if id(each) not in weights]
        self.is_simple = isinstance(layer, BuiltInLayer) and len(keras_hooks.all_layers(layer)) == 1
        _templates[self.key] = self

    def __deepcopy__(self, _: Any) -> "_Template":
        return self  # it holds nothing that a module changes

    def __reduce__(self) -> tuple[Any, ...]:
        return _Template, (self.layer,)


_templates = weakref.WeakValueDictionary[str, _Template]()


class GraphModule(torch.nn.Module):
    """What `to_torch` returns. Call it as `module(x, edge_index, edge_features, **others)`."""

    def __init__(self, layer: GraphLayer) -> None:
        super().__init__()
        self.template = _Template(layer)
        self.names, self.has_seeds = tuple(self.template.variables), bool(self.template.seeds)
        self.needs_batch = any(isinstance(each, WHOLE_GRAPH_LAYERS) for each in keras_hooks.all_layers(layer))
        for name, variable in self.template.variables.items():
            if variable.trainable:
                self.register_parameter(name, variable.value)
            else:
                self.register_buffer(name, variable.value.data)

    def forward(self, x: Tensor, edge_index: Tensor, edge_features: Tensor | None = None, **others: Any) -> Any:
        if isinstance(x, tuple | list):
            raise InputError(
                "x must be one tensor. For a bipartite graph, call `module(senders, edge_index, "
                "receiver_features=receivers)`."
            )
        if x.dtype == torch.float64:
            raise InputError("Keras does not compute in float64 on PyTorch. Give the module `x.float()`.")
        if edge_index.dim() != 2 or edge_index.shape[0] != 2 or edge_index.is_floating_point():
            raise InputError("`edge_index` must be (2, E) integers, with the senders in its first row, as in PyG.")
        arguments = {
            name: each for name, each in {"edge_features": edge_features, **others}.items() if each is not None
        }
        if self.needs_batch and "batch" not in others:
            raise InputError(
                "This layer reads whole graphs. Give it each node's graph as `batch=`, or `batch=None` for one."
            )
        if "edge_gates" in arguments and not torch.compiler.is_compiling():
            _check_fixed_gates(arguments["edge_gates"])
        receivers: Tensor = arguments.get("receiver_features", x)
        graph = torch_graphs.indexed(edge_index, x.shape[-2], receivers.shape[-2], arguments.pop("batch", None))
        seed = (
            torch.randint(2**31 - 1, (1,), dtype=torch.int32, device=x.device)
            if self.training and self.has_seeds
            else None
        )
        state = [getattr(self, name) for name in self.names]
        outputs, updates = _call(
            self.template.key, self.training, x, graph, state, seed, list(arguments), list(arguments.values())
        )
        for tensor, value in zip(state, updates, strict=True):
            if value is not None:
                tensor.detach().copy_(value)
        return outputs

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        """Every `to`, `cuda` or `double` comes through here, also that of a module around this one."""
        variables = self.template.variables
        for dtype in {each.dtype for each in variables.values()} or {self.template.layer.variable_dtype}:
            probe = torch.empty(0, dtype=getattr(torch, dtype))
            if (wanted := fn(probe).dtype) != probe.dtype:
                raise InputError(
                    f"The layer's own dtype decides how it computes, so its module cannot be cast to {wanted}. "
                    'For half precision, make the layer with `dtype="mixed_bfloat16"`. Keras does not compute in '
                    "float64 on PyTorch."
                )
        buffers = dict(self.named_buffers())
        shared = [name for name, each in buffers.items() if each.data_ptr() == variables[name].value.data_ptr()]
        super()._apply(fn, recurse)
        for name in shared:  # PyTorch moves a parameter in place, but replaces a buffer
            if not (buffer := getattr(self, name)).is_meta:
                variables[name].value.data = buffer
        return self

    def extra_repr(self) -> str:
        return type(self.template.layer).__name__


def _check_fixed_gates(gates: Any) -> None:
    """Checks gates that the host can read at no cost. Those that learn or lie on a GPU are left to be clipped."""
    is_fixed = isinstance(gates, torch.Tensor) and gates.is_cpu and not gates.requires_grad
    if is_fixed and bridges.active().is_concrete(gates):
        check_gates(to_host(gates.float()))


@torch.compiler.allow_in_graph  # so `torch.compile` records what this runs, and does not read Keras's code
def _call(
    key: str, training: bool, x: Tensor, graph: list[Tensor], state: list[Tensor], seed: Any, names: Any, arguments: Any
) -> tuple[Any, list[Tensor | None]]:
    """Returns the layer's outputs, and for each weight the value that the call assigned to it in training, or None."""
    template = _templates[key]
    values = list(zip(template.variables.values(), state, strict=True))
    if seed is not None:  # each generator counts its draws from a start of its own
        values += [(each, torch.cat([seed, torch.full_like(seed, at << 16)])) for at, each in enumerate(template.seeds)]
    with keras.device(str(x.device)), keras.StatelessScope(values) as scope:
        before = [scope.get_current_value(each) for each in template.variables.values()]
        inputs, by_name = (x, Graph(*graph)), dict(zip(names, arguments, strict=True))
        if template.is_simple:
            outputs = call_directly(template.layer, inputs, training, by_name)
        else:
            outputs = template.layer(inputs, **by_name, training=training)
    after = [scope.get_current_value(each) for each in template.variables.values()]
    pairs = zip(before, after, strict=True)
    return outputs, [new.detach().clone() if training and new is not old else None for old, new in pairs]


def _named_weights(layer: keras.Layer, prefix: str, seen: set[int]) -> Iterator[tuple[str, keras.Variable]]:
    """Yields the weights under names that say where they lie in the layer, and so are the same in every copy of it."""
    own, parts = keras_hooks.parts_of(layer)
    names: set[str] = set()
    for number, variable in enumerate(own):
        if id(variable) not in seen:
            seen.add(id(variable))
            is_numbered = variable.name.startswith("variable") or variable.name in names
            names.add(variable.name)
            yield prefix + (f"weight_{number}" if is_numbered else variable.name), variable
    for name, part in parts.items():
        yield from _named_weights(part, f"{prefix}{name}__", seen)
