"""How long ago things happened. Time is counted in edges, so that it has no unit and no origin."""

import numpy as np


def ages_of(times: np.ndarray) -> np.ndarray:
    """Returns each edge's age, which is the share of these edges that are later."""
    return 1 - np.searchsorted(np.sort(times), times, "right") / max(len(times), 1)


def later_rows(owners: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Returns how many of each row's owner's rows are strictly later than it."""
    firsts = owners.astype(np.int64) * len(owners)
    codes = firsts + np.unique(-times, return_inverse=True)[1]
    ordered = np.sort(codes)
    return np.searchsorted(ordered, codes) - np.searchsorted(ordered, firsts)


def activity(edges: np.ndarray, ages: np.ndarray, num_nodes: int) -> np.ndarray:
    """Returns (N, 3): how recent each node's first edge is, and its last, and the log of its recent edges' count."""
    ends, ages = edges.ravel(), ages.repeat(2)
    oldest, newest = np.zeros(num_nodes), np.ones(num_nodes)
    np.maximum.at(oldest, ends, ages)
    np.minimum.at(newest, ends, ages)
    recent = np.bincount(ends, np.exp(-10 * ages), num_nodes)
    return np.column_stack([1 - np.sqrt(oldest), 1 - np.sqrt(newest), np.log1p(recent) / 2]).astype(np.float32)


def history(edges: np.ndarray, times: np.ndarray, num_nodes: int) -> np.ndarray:
    """Returns features of each edge u → v, from the strictly earlier edges alone and from no label.

    They say whether u → v and v → u have occurred before. For each end, they count the edges that it has sent and
    received and those that went only one way, and say how long ago the last one was.
    """
    moments, (u, v) = np.searchsorted(np.sort(times), times), edges.astype(np.int64).T
    forward, backward = np.unique([u * num_nodes + v, v * num_nodes + u], return_inverse=True)[1].reshape(2, -1)
    is_repeat, is_answer = (_earlier(forward, moments, each, moments)[0] > 0 for each in (forward, backward))
    closes = is_answer & ~is_repeat
    columns = [is_repeat, is_answer]
    for end in (u, v):
        mutual = _earlier(np.concatenate([u[closes], v[closes]]), np.tile(moments[closes], 2), end, moments)[0]
        for role in (u, v):
            count, gap = _earlier(role, moments, end, moments)
            one_way = np.maximum(count - mutual, 0)
            columns += [np.log1p(count) / 2, np.log1p(one_way) / 2, 2 * one_way / (count + 1)]
            columns.append(np.where(count > 0, 2 / np.log2(1 + np.maximum(gap, 1)), 0))
    return np.column_stack(columns).astype(np.float32)


def _earlier(owners: np.ndarray, moments: np.ndarray, asked: np.ndarray, before: np.ndarray) -> tuple[np.ndarray, ...]:
    """Returns how many events each `asked` owner had before its moment in `before`, and the time since the last.

    Event i belongs to `owners[i]`, and happens at `moments[i]`.
    """
    span = int(before.max()) + 1
    events = np.concatenate([[-1], np.sort(owners * span + moments)])
    first, end = (np.searchsorted(events, asked * span + each) for each in (0, before))
    return end - first, asked * span + before - events[end - 1]
