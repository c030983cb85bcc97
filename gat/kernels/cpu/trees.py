"""Walking decision trees. Callers check every index."""

# mypy: disable-error-code="no-untyped-def"
ROWS_AT_ONCE = 8  # independent walks, whose loads from memory overlap


def add_leaves(x, roots, depths, outputs, columns, thresholds, children, values, places, sums):
    """Adds to each row of `sums` the values of the leaf that it reaches in each tree, from that tree's output on.

    A node sends a row to its first child if the row's column is at most the threshold. A leaf is both its children.
    `places` has room for a node of each row.
    """
    for tree in range(len(roots)):
        for first in range(0, len(x), ROWS_AT_ONCE):
            last = min(first + ROWS_AT_ONCE, len(x))
            for row in range(first, last):
                places[row] = roots[tree]
            for _ in range(depths[tree]):
                for row in range(first, last):
                    node = places[row]
                    places[row] = children[node, 1 if x[row, columns[node]] > thresholds[node] else 0]
            for row in range(first, last):
                for each in range(values.shape[1]):
                    sums[row, outputs[tree] + each] += values[places[row], each]
    return 0
