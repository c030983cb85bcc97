"""An operation as a JAX primitive, which picks its device when it is lowered and has derivatives of every order.

`custom_vjp` would rule out forward mode. So the derivative of `Forward` is `Tangent`, a linear map that the portable
twin computes. Reverse mode never runs that map but transposes it, and its transpose is the fused `Backward`.
The derivatives of those two come from the twin.
"""

import dataclasses
import functools
from typing import Any

import jax
from jax import numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from gat.data.graph import Tensor
from gat.kernels.cpu import xla
from gat.kernels.launch import Operation, Tensors
from gat.kernels.verdicts import has_kernels

_primitive = Primitive("gat")
_primitive.multiple_results = True


@dataclasses.dataclass(frozen=True)
class _Pass:
    """A function that the primitive runs: `fused` on a device that has kernels, and else `portable`."""

    operation: Operation
    expected: str  # the default device when it was traced

    def bind(self, *arguments: Any) -> Any:
        arrays, tree = jax.tree.flatten(arguments)
        arrays = _varying_alike([jnp.asarray(each) for each in arrays])
        shapes = _shapes(self, tree, *(jax.ShapeDtypeStruct(each.shape, each.dtype) for each in arrays))
        return jax.tree.unflatten(jax.tree.structure(shapes), _primitive.bind(*arrays, step=self, tree=tree))

    def shapes(self, *arguments: Any) -> Any:
        return _eval_shape(functools.partial(self.on, self.expected), *arguments)

    def on(self, device: str, *arguments: Any) -> Any:
        if has_kernels(self.operation, device, self.expected):
            return self.fused(device, *arguments)
        return self.portable(*arguments)

    def fused(self, device: str, *arguments: Any) -> Any:
        return self.portable(*arguments)

    def portable(self, *arguments: Any) -> Any:
        raise NotImplementedError

    def jvp(self, arguments: Any, tangents: Any) -> Any:
        return jax.jvp(self.portable, arguments, jax.tree.map(ad.instantiate_zeros, tangents, is_leaf=_is_zero))

    def _twin_of(self, inputs: Tensors, names: Any) -> tuple[Any, Tensors]:
        """Returns the twin as a function of the named inputs alone, and those inputs."""
        return lambda chosen: self.operation.portable(inputs | chosen), {name: inputs[name] for name in names}


class Forward(_Pass):
    """Maps the inputs to the outputs, and to the tensors that are kept for the backward pass."""

    def fused(self, device: str, *arguments: Any) -> Any:
        return self.operation.forward(device, *arguments)

    def portable(self, *arguments: Any) -> Any:
        kept = _eval_shape(functools.partial(self.fused, "cpu"), *arguments)[1]  # the twin fills these with zeros
        return self.operation.portable(*arguments), jax.tree.map(jnp.zeros_like, kept)

    def jvp(self, arguments: Any, tangents: Any) -> Any:
        outputs, kept = self.bind(*arguments)
        nonzero = {name: tangent for name, tangent in tangents[0].items() if not _is_zero(tangent)}
        result_tangents = Tangent(self.operation, self.expected).bind(*arguments, kept, nonzero)
        return (outputs, kept), (
            result_tangents,
            jax.tree.map(lambda x: ad.Zero(jax.typeof(x).to_tangent_aval()), kept),
        )


class Tangent(_Pass):
    """Maps the inputs, the kept tensors and some inputs' tangents to the outputs' tangents."""

    def shapes(self, *arguments: Any) -> Any:
        arrays, tree = jax.tree.flatten(arguments[:1])
        return _shapes(Forward(self.operation, self.expected), tree, *arrays)[0]

    def portable(self, *arguments: Any) -> Any:
        inputs, _, tangents = arguments
        twin, values = self._twin_of(inputs, tangents)
        return jax.jvp(twin, (values,), (tangents,))[1]


@dataclasses.dataclass(frozen=True)
class Backward(_Pass):
    """Maps the inputs, the kept tensors and the outputs' gradients to the `wanted` inputs' gradients."""

    wanted: tuple[str, ...]

    def fused(self, device: str, *arguments: Any) -> Any:
        inputs, kept, upstream = arguments
        return self.operation.backward(device, inputs | kept, upstream, self.wanted)

    def portable(self, *arguments: Any) -> Any:
        inputs, _, upstream = arguments
        return jax.vjp(*self._twin_of(inputs, self.wanted))[1](upstream)[0]


def _eval_shape(function: Any, *arguments: Any) -> Any:
    with xla.only_shapes():
        return jax.eval_shape(function, *arguments)


def _varying_alike(arrays: list[Tensor]) -> list[Tensor]:
    """Marks all the arrays as varying over the same mesh axes, as `shard_map` demands of a primitive's arguments."""
    axes = [jax.typeof(each).manual_axis_type.varying for each in arrays]
    missing = [tuple(frozenset().union(*axes) - own) for own in axes]
    return [
        jax.lax.pcast(each, more, to="varying") if more else each for each, more in zip(arrays, missing, strict=True)
    ]


def _is_zero(tangent: Any) -> bool:
    return isinstance(tangent, ad.Zero)


def _leaves(nest: Any) -> list[Any]:
    return jax.tree.leaves(nest, is_leaf=_is_zero)


@functools.lru_cache(maxsize=1024)
def _shapes(step: _Pass, tree: Any, *arrays: jax.ShapeDtypeStruct) -> Any:
    return step.shapes(*jax.tree.unflatten(tree, arrays))


def _result_shapes(arrays: Any, step: _Pass, tree: Any) -> Any:
    return _shapes(step, tree, *(jax.ShapeDtypeStruct(each.shape, each.dtype) for each in arrays))


def _abstract(*arrays: Any, step: _Pass, tree: Any) -> list[Any]:
    results = [jax.core.ShapedArray(each.shape, each.dtype) for each in _leaves(_result_shapes(arrays, step, tree))]
    if not arrays[0].manual_axis_type.varying:
        return results
    sharding = arrays[0].sharding.update(spec=jax.sharding.PartitionSpec())
    return [each.update(sharding=sharding, manual_axis_type=arrays[0].manual_axis_type) for each in results]


@functools.lru_cache(maxsize=1024)
def _compiled(step: _Pass, tree: Any) -> Any:
    return jax.jit(functools.partial(_primitive.bind, step=step, tree=tree))


def _eager(*arrays: Tensor, step: _Pass, tree: Any) -> list[Tensor]:
    with jax.disable_jit(False):
        return _compiled(step, tree)(*arrays)


def _lowered(device: str, *arrays: Tensor, step: _Pass, tree: Any) -> list[Tensor]:
    return _leaves(step.on(device, *jax.tree.unflatten(tree, arrays)))


def _lowering(device: str, context: Any, *arrays: Any, **settings: Any) -> Any:
    if context.module_context.lowering_parameters.for_export:  # the process that loads it will have no kernels
        device = "other"
    return mlir.lower_fun(functools.partial(_lowered, device))(context, *arrays, **settings)


def _jvp(arrays: Any, tangents: Any, *, step: _Pass, tree: Any) -> tuple[list[Tensor], list[Any]]:
    results, result_tangents = step.jvp(jax.tree.unflatten(tree, arrays), jax.tree.unflatten(tree, tangents))
    return _leaves(results), _leaves(result_tangents)


def _transpose(upstream: Any, *arrays: Any, step: _Pass, tree: Any) -> list[Any]:
    """Transposes a `Tangent` or a `Backward`. Each is linear in its last argument, and is the other's transpose."""
    inputs, kept, linear = jax.tree.unflatten(tree, arrays)
    shapes = _result_shapes([each.aval if ad.is_undefined_primal(each) else each for each in arrays], step, tree)
    upstream = jax.tree.unflatten(jax.tree.structure(shapes), map(ad.instantiate_zeros, upstream))
    common = step.operation, step.expected
    transposed = Backward(*common, tuple(linear)) if isinstance(step, Tangent) else Tangent(*common)
    gradients = [None] * len(_leaves((inputs, kept))) + _leaves(transposed.bind(inputs, kept, upstream))
    return [each if ad.is_undefined_primal(array) else None for array, each in zip(arrays, gradients, strict=True)]


def _batched(arrays: Any, axes: Any, **settings: Any) -> tuple[list[Tensor], list[int]]:
    """Implements `vmap` as a loop over the examples, so that the kernels are still used."""

    def one(rows: list[Tensor | None]) -> list[Tensor]:
        given = (whole if row is None else row for whole, row in zip(arrays, rows, strict=True))
        return _primitive.bind(*given, **settings)

    rows = [None if axis is None else jnp.moveaxis(each, axis, 0) for each, axis in zip(arrays, axes, strict=True)]
    results = jax.lax.map(one, rows)
    return results, [0] * len(results)


_primitive.def_impl(_eager)
_primitive.def_abstract_eval(_abstract)
ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transpose
batching.primitive_batchers[_primitive] = _batched
for _device in ("cpu", "cuda", None):
    mlir.register_lowering(_primitive, functools.partial(_lowering, _device or "other"), _device)
