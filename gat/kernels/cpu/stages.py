"""The order in which a generated kernel computes one edge's terms.

A stage is one nest of loops. Most terms live only in the registers, and each stage that needs one computes it again.
Two kinds are kept in a small buffer instead: a reduction, and a term that is broadcast, which would otherwise be
computed again for each entry of the axes that it lacks.
"""

import collections
from typing import NamedTuple

from gat.kernels.expressions.terms import REDUCTIONS, Axes, Axis, Term
from gat.kernels.expressions.walks import Output, Walk, terms_of


class Stage(NamedTuple):
    axes: Axes  # of its loops
    reduced: Axis | None  # the one among them that its terms reduce
    kept: list[Term]
    outputs: list[Output]


def stages_of(walk: Walk) -> list[Stage]:
    terms = terms_of(walk)
    kept = {term for term in terms if term.operation in REDUCTIONS}
    kept |= {each for term in terms for each in term.needed if len(each.axes) < len(term.axes)}
    kept |= {output.term for output in walk.outputs if output.term.axes != output.array.axes}
    kept = {term for term in kept if term.needed}  # an array or a constant is at hand already

    # A term's level is the longest chain of kept terms before it. Those of one level can share their loops.
    levels: dict[Term, int] = {}
    for term in terms:
        levels[term] = max((levels[each] + (each in kept) for each in term.needed), default=0)
    by_level: dict[int, dict[tuple[Axes, Axis | None], Stage]] = collections.defaultdict(dict)

    def stage(level: int, axes: Axes, reduced: Axis | None = None) -> Stage:
        return by_level[level].setdefault((axes, reduced), Stage(axes, reduced, [], []))

    for term in filter(kept.__contains__, terms):
        if term.operation in REDUCTIONS:
            stage(levels[term], term.operands[0].axes, term.detail).kept.append(term)
        else:
            stage(levels[term], term.axes).kept.append(term)
    for output in walk.outputs:
        stage(len(terms), output.array.axes).outputs.append(output)
    return [each for level in sorted(by_level) for each in by_level[level].values()]
