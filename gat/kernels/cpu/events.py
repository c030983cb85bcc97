"""Running sums over events, and walks along the events before a moment. Callers check every index.

Node u's events lie in the slots from `starts[u] + 1` up to `starts[u + 1]`, in the order of their `moments`. A slot's
entry in `partners` is the event's other end, or −1 where there is none to walk to.
"""

# mypy: disable-error-code="no-untyped-def, call-arg"
from gat.kernels.cpu.jit import helper

ONE_STEP, TWO_STEPS, TWO_FRESH_STEPS, THREE_STEPS, THREE_FRESH_STEPS = range(5)  # the columns of `found`
FRESH = 256  # at this age, an event's weight in a fresh walk has fallen to a half


def accumulate(factors, sums):
    """Adds to each slot of the (slots, rates, values) `sums` the slot before, times its (slots, rates) `factors`."""
    for slot in range(1, len(sums)):
        for rate in range(sums.shape[1]):
            for column in range(sums.shape[2]):
                sums[slot, rate, column] += factors[slot, rate] * sums[slot - 1, rate, column]
    return 0


@helper
def _first_from(values, low, high, limit):
    """Returns the first position from `low` whose value is at least the limit, or `high`. The values are in order."""
    while low < high:
        middle = (low + high) // 2
        if values[middle] < limit:
            low = middle + 1
        else:
            high = middle
    return low


def search_runs(starts, values, keys, limits, found):
    """Fills `found` with the position of each limit within its key's run of the values."""
    for row in range(len(keys)):
        found[row] = _first_from(values, starts[keys[row]], starts[keys[row] + 1], limits[row])
    return 0


@helper
def _latest(starts, moments, partners, node, moment, avoided, nodes, ages):
    """Lists a node's latest partners before a moment, each once, with the age of its last event. Returns how many."""
    count, last = 0, _first_from(moments, starts[node], starts[node + 1], moment) - 1
    for slot in range(last, max(starts[node], last - 4 * len(nodes)), -1):
        partner = partners[slot]
        is_new = partner >= 0 and partner != avoided
        for place in range(count):
            is_new &= nodes[place] != partner
        if is_new:
            nodes[count], ages[count] = partner, moment - moments[slot]
            count += 1
            if count == len(nodes):
                break
    return count


@helper
def _spread(starts, moments, partners, source, moment, nodes, ages, sums, reached):
    """Adds the weights of a source's walks to the `sums` of the nodes where they end. Lists those, and counts them.

    A step to a node's k-th latest partner weighs 1 / k. Only the heavier walks of two steps take a third.
    """
    count, width = 0, nodes.shape[1]
    for first in range(_latest(starts, moments, partners, source, moment, source, nodes[0], ages[0])):
        near = nodes[0, first]
        sums[near, ONE_STEP] += 1 / (first + 1)
        reached[count] = near
        count += 1
        for second in range(_latest(starts, moments, partners, near, moment, source, nodes[1], ages[1])):
            middle, order = nodes[1, second], (first + 1) * (second + 1)
            sums[middle, TWO_STEPS] += 1 / order
            sums[middle, TWO_FRESH_STEPS] += FRESH / (FRESH + ages[1, second]) / (first + 1)
            reached[count] = middle
            count += 1
            if order > width:
                continue
            for third in range(_latest(starts, moments, partners, middle, moment, near, nodes[2], ages[2])):
                far = nodes[2, third]
                sums[far, THREE_STEPS] += 1 / (order * (third + 1))
                sums[far, THREE_FRESH_STEPS] += FRESH / (FRESH + ages[2, third]) / order
                reached[count] = far
                count += 1
    return count


def walk(starts, moments, partners, asked, nodes, ages, sums, reached, found):
    """Fills a row of `found` for each (source, target, moment) of `asked`.

    Consecutive rows with one source and moment share the work. `nodes` and `ages` are (3, width), where a walk goes on
    to at most `width` partners of a node. `reached` has room for (width + 1)³ nodes, and `sums` is zero for all nodes.
    """
    row = 0
    while row < len(asked):
        source, moment = asked[row, 0], asked[row, 2]
        count = _spread(starts, moments, partners, source, moment, nodes, ages, sums, reached)
        while row < len(asked) and asked[row, 0] == source and asked[row, 2] == moment:
            for column in range(found.shape[1]):
                found[row, column] = sums[asked[row, 1], column]
            row += 1
        for place in range(count):
            for column in range(sums.shape[1]):
                sums[reached[place], column] = 0
    return 0
