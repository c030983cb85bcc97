"""A kernel's launch as one of PyTorch's custom operators, which is how `torch.compile` can hold it in a graph."""

import itertools
import uuid
from collections.abc import Callable
from typing import NamedTuple

import torch

from gat.kernels.launch import Blank, Launch, Tensors

Runner = Callable[[Launch, Tensors, dict[str, Blank]], Tensors]


class _Call(NamedTuple):
    """All of a launch that is not a tensor or a size. An operator takes only plain values, so it gets a key to this."""

    run: Runner
    launch: Launch
    inputs: tuple[str, ...]
    outputs: tuple[tuple[str, int, str], ...]  # each one's name, rank and dtype

    def blanks(self, sizes: list[int]) -> dict[str, Blank]:
        remaining = iter(sizes)
        return {name: Blank(tuple(itertools.islice(remaining, rank)), dtype) for name, rank, dtype in self.outputs}


_keys: dict[_Call, str] = {}
_calls: dict[str, _Call] = {}


@torch.library.custom_op("gat::kernel", mutates_args=())
def _kernel(key: str, inputs: list[torch.Tensor], sizes: list[int]) -> list[torch.Tensor]:
    call = _calls[key]
    return list(call.run(call.launch, dict(zip(call.inputs, inputs, strict=True)), call.blanks(sizes)).values())


@_kernel.register_fake
def _outputs_of(key: str, inputs: list[torch.Tensor], sizes: list[int]) -> list[torch.Tensor]:
    blanks = _calls[key].blanks(sizes).values()
    return [inputs[0].new_empty(blank.shape, dtype=getattr(torch, blank.dtype)) for blank in blanks]


def as_operator(run: Runner, launch: Launch, inputs: Tensors, blanks: dict[str, Blank]) -> Tensors:
    """Records `run(launch, inputs, blanks)` in the graph that is being traced."""
    outputs = tuple((name, len(blank.shape), blank.dtype) for name, blank in blanks.items())
    call = _Call(run, launch, tuple(inputs), outputs)
    key = _keys.setdefault(call, uuid.uuid4().hex)  # no other process has it, so none takes this graph from a cache
    _calls[key] = call
    sizes = [size for blank in blanks.values() for size in blank.shape]
    return dict(zip(blanks, _kernel(key, [each.detach() for each in inputs.values()], sizes), strict=True))
