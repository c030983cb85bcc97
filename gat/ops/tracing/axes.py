"""Naming the axes of a program's values. Two axes get one name if an operation lines them up."""

import graphlib
import itertools
import string
from collections.abc import Iterable, Sequence

from gat.kernels.expressions.terms import Axis
from gat.ops.tracing.program import NotCompilableError, Program, Step, Value, unknown_operation

REDUCING = ("Amax", "Amin", "Logsumexp", "Max", "Mean", "Min", "Norm", "Std", "Sum", "Var")
RESHAPING = ("ExpandDims", "GetItem", "Reshape", "Squeeze")
CONTRACTING = ("Dot", "Einsum", "Matmul")

EDGES = -1  # the label of the edges' axis
Labels = list[int | None]  # for each axis of a value. An axis of size 1 has None
Dimensions = list[Axis | None]  # the same, with None for the edges' axis too


def name_axes(program: Program, inputs: Iterable[Value]) -> dict[Value, Dimensions]:
    """Returns each value's axes, numbered so that every value has them in rising order."""
    labelling = _Labelling()
    labels = {value: [labelling.new(size) for size in value.shape] for value in inputs}
    for step in program.steps:
        operands = [labels[each] for each in step.arguments if isinstance(each, Value)]
        labels[step.result] = labelling.of_result(step, operands)

    labels = {value: [labelling.find(label) for label in own] for value, own in labels.items()}
    for product in labelling.products:
        names = [label for label in map(labelling.find, product) if label is not None]
        if len(set(names)) < len(names):
            raise NotCompilableError("the function pairs one axis of a row with itself")
    order = graphlib.TopologicalSorter[int]()
    for own in labels.values():
        if EDGES in own[1:]:
            raise NotCompilableError("the function moves the edges from axis 0")
        for before, after in itertools.pairwise([EDGES, *(label for label in own if label not in (None, EDGES))]):
            order.add(after, before)  # type: ignore[arg-type]
    try:
        ordered = [label for label in order.static_order() if label != EDGES]
    except graphlib.CycleError:
        raise NotCompilableError("the function transposes a row, or pairs one of its axes with itself") from None
    axes: dict[int | None, Axis] = {label: Axis(at, labelling.sizes[label]) for at, label in enumerate(ordered)}
    return {value: [axes.get(label) for label in own] for value, own in labels.items()}


def chosen_positions(step: Step) -> list[int]:
    """Returns the positions in its first argument that a step's `axis` names."""
    rank, axis = len(step.arguments[0].shape), step.operation.axis
    if axis is None:
        return list(range(rank))
    return [each % rank for each in ([axis] if isinstance(axis, int) else axis)]


class _Labelling:
    """Labels of axes, in sets that have been lined up."""

    def __init__(self) -> None:
        self.sizes: list[int] = []
        self.products: list[Labels] = []  # each product's axes, which must stay apart even where it sums over them
        self._merged: dict[int | None, int] = {}

    def new(self, size: int | None) -> int | None:
        if size == 0:
            raise NotCompilableError("a row has no columns")
        if size is None or size == 1:
            return EDGES if size is None else None
        self.sizes.append(size)
        return len(self.sizes) - 1

    def find(self, label: int | None) -> int | None:
        while label in self._merged:
            label = self._merged[label]
        return label

    def _line_up(self, labels: Iterable[int | None]) -> int | None:
        found = sorted({each for each in map(self.find, labels) if each is not None})
        if len(found) < 2:
            return found[0] if found else None
        if found[0] == EDGES:
            raise NotCompilableError("the function takes an array with a row for each edge that is not among `edges`")
        if len({self.sizes[label] for label in found}) > 1:
            raise NotCompilableError("the function meets axes of different sizes")
        self._merged |= dict.fromkeys(found[1:], found[0])
        return found[0]

    def of_result(self, step: Step, operands: Sequence[Labels]) -> Labels:
        if step.name in REDUCING:
            reduced = chosen_positions(step)
            kept = [None if position in reduced else label for position, label in enumerate(operands[0])]
            return kept if step.operation.keepdims else [each for at, each in enumerate(kept) if at not in reduced]
        if step.name in RESHAPING:
            return self._reshaped(step, operands[0])
        if step.name in CONTRACTING:
            return self._contracted(step, operands)
        from_the_right = itertools.zip_longest(*(reversed(each) for each in operands))
        return [self._line_up(each) for each in from_the_right][::-1]

    def _reshaped(self, step: Step, labels: Labels) -> Labels:
        """Handles a step that only adds or removes axes of size 1."""
        if step.name == "GetItem":
            keys = step.arguments[1] if type(step.arguments[1]) is tuple else (step.arguments[1],)
            if not all(key is None or key is ... or key == slice(None) or key in (0, -1) for key in keys):
                raise unknown_operation("GetItem", " to take a part of a row")
        before, after = step.arguments[0].shape, step.result.shape
        if [size for size in before if size != 1] != [size for size in after if size != 1]:
            how = " to take a part of a row" if step.name == "GetItem" else " to join or split axes"
            raise unknown_operation(step.name, how)
        remaining = (label for label in labels if label is not None)
        return [None if size == 1 else next(remaining) for size in after]

    def _contracted(self, step: Step, operands: Sequence[Labels]) -> Labels:
        if step.name == "Einsum":
            given, arrow, wanted = step.operation.subscripts.replace(" ", "").partition("->")
            if not arrow or "." in given:
                raise unknown_operation("Einsum", " with `...` or without `->`")
        elif len(operands) == 2 and operands[0] and len(operands[1]) in (1, 2):
            leading, columns = string.ascii_uppercase[: len(operands[0]) - 1], "j"[: len(operands[1]) - 1]
            given, wanted = f"{leading}i,i{columns}", leading + columns
        else:
            raise unknown_operation(step.name, " on a stack of matrices")
        by_letter: dict[str, Labels] = {}
        for letters, labels in zip(given.split(","), operands, strict=True):
            for letter, label in zip(letters, labels, strict=True):
                by_letter.setdefault(letter, []).append(label)
        lined_up = {letter: self._line_up(labels) for letter, labels in by_letter.items()}
        self.products.append(list(lined_up.values()))
        return [lined_up[letter] for letter in wanted]
