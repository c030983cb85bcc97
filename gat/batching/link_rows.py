"""Which rows of an edge list stand for links, which only carry messages, and which are hidden together."""

from typing import NamedTuple

import numpy as np

from gat.errors import InputError
from gat.pairs.negatives import codes_of


class LinkRows(NamedTuple):
    """The distinct links and the distinct rows of context. Each array has a value for each of them."""

    rows: np.ndarray  # among the given edges
    twins: np.ndarray  # a number that is shared by the rows that are hidden together
    parts: np.ndarray  # as `parts_of` numbers them; −1 for context
    is_context: np.ndarray
    is_held_out: np.ndarray  # a held-out link, or context that would give one away
    follows_context: np.ndarray  # a link whose two nodes a strictly earlier row of context joins


def link_rows(
    edges: np.ndarray, num_nodes: int, parts: np.ndarray, directed: bool, times: np.ndarray | None, context: np.ndarray
) -> LinkRows:
    """Merges the repeated links, and apart from those the repeated rows of `context`."""
    merged, parts = [], np.where(context, -1, parts)
    for own in (np.flatnonzero(~context), np.flatnonzero(context)):
        own_times = None if times is None else times[own]
        kept, _, kept_parts = distinct_links(edges[own], num_nodes, parts[own], directed, own_times)
        parts[own[kept]] = kept_parts
        merged.append(own[kept])
    rows = np.sort(np.concatenate(merged))
    if times is not None:
        rows = rows[np.argsort(times[rows], kind="stable")]
    parts, is_context = parts[rows], context[rows]
    twins = np.unique(codes_of(edges[rows], num_nodes), return_inverse=True)[1]

    follows_context, is_late = np.zeros(len(rows), bool), np.zeros(len(rows), bool)
    if times is not None:
        moments = np.searchsorted(times[rows], times[rows])
        context_moments = np.full(len(rows), len(rows))
        context_moments[twins[is_context]] = moments[is_context]
        follows_context = context_moments[twins] < moments
        # Context that came first does not give its link away, so the two are not hidden together.
        twins = np.unique(2 * twins + follows_context, return_inverse=True)[1]
        is_late = moments > moments[parts > 0].min(initial=len(rows))
        if (is_late & ~is_context & (parts <= 0)).any():
            raise InputError("With `times`, no held-out link may be earlier than a link that is not held out.")
    is_held_out = (np.bincount(twins, parts > 0) > 0)[twins] | is_late
    return LinkRows(rows, twins, parts, is_context, is_held_out, follows_context)


def distinct_links(
    edges: np.ndarray, num_nodes: int, parts: np.ndarray, directed: bool, times: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns a row for each link, a number that u → v shares with v → u, and its part as `parts_of` numbers it."""
    rows = np.flatnonzero(edges[:, 0] != edges[:, 1])
    rows = rows if times is None else rows[np.argsort(times[rows], kind="stable")]
    _, firsts, twins = np.unique(codes_of(edges[rows], num_nodes), return_index=True, return_inverse=True)
    if times is not None:
        is_first = times[rows] == times[rows[firsts]][twins]
        rows, twins = rows[is_first], twins[is_first]
    shared_parts = np.full(len(firsts), -1)
    np.maximum.at(shared_parts, twins, parts[rows])
    kept = np.sort(np.unique(codes_of(edges[rows], num_nodes, directed), return_index=True)[1])
    return rows[kept], twins[kept], shared_parts[twins[kept]]
