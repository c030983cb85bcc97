"""Sums over a source's known targets. Callers check every index."""

# mypy: disable-error-code="no-untyped-def"


def weighted_sums(starts, ends, known, weights, matrix, targets, found):
    """Adds to each row of `found` the sum of `weights[slot] · matrix[target, known[slot]]` over that row's slots."""
    for row in range(len(targets)):
        for column in range(weights.shape[0]):
            total = found[row, column]
            for slot in range(starts[row], ends[row]):
                total += weights[column, slot] * matrix[targets[row], known[slot]]
            found[row, column] = total
    return 0
