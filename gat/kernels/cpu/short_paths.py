"""Counting the short paths between pairs of nodes, and finding where a node's paths lead. Callers check every index.

A graph is given as compressed rows: node u's neighbours are `neighbours[starts[u] : starts[u + 1]]`, in order.
"""

# mypy: disable-error-code="no-untyped-def, call-arg"
from gat.kernels.cpu.jit import helper
from gat.kernels.cpu.simd import prefetch_row

OUT, IN = 1, 2  # the bits of `ways`: whether an edge goes from the node to this neighbour, and whether one comes back
COMMON, ADAMIC_ADAR, RESOURCE_ALLOCATION, THREE_STEPS, FROM_CENTRE, TO_CENTRE = range(6)  # the columns of `found`
AHEAD = 4  # nodes between a prefetch and its use


@helper
def _fetch_ahead(starts, neighbours, nodes, place):
    """Prefetches the neighbours of a node that comes soon in `nodes`, and where those of a still later one start."""
    last = len(nodes) - 1
    prefetch_row(starts, nodes[min(place + 2 * AHEAD, last)])
    prefetch_row(neighbours, starts[nodes[min(place + AHEAD, last)]])


@helper
def _add_two_steps(starts, neighbours, damping, centre, sums):
    """Adds to each node the damping of every neighbour that it shares with the centre."""
    for slot in range(starts[centre], starts[centre + 1]):
        _fetch_ahead(starts, neighbours, neighbours, slot)
        middle = neighbours[slot]
        weight = damping[middle]
        if weight > 0:
            for further in range(starts[middle], starts[middle + 1]):
                sums[neighbours[further]] += weight


@helper
def _clear_two_steps(starts, neighbours, damping, centre, sums):
    for slot in range(starts[centre], starts[centre + 1]):
        middle = neighbours[slot]
        if damping[middle] > 0:
            for further in range(starts[middle], starts[middle + 1]):
                sums[neighbours[further]] = 0


@helper
def _count_shared(starts, neighbours, ways, inverse_logs, centre_ways, partner, found):
    """Fills in one pair's paths of two steps."""
    common, adamic_adar, resource_allocation, from_centre, to_centre = 0, 0.0, 0.0, 0, 0
    for slot in range(starts[partner], starts[partner + 1]):
        middle = neighbours[slot]
        if centre_ways[middle]:
            common += 1
            adamic_adar += inverse_logs[middle]
            resource_allocation += 1 / max(starts[middle + 1] - starts[middle], 2)
            from_centre += (centre_ways[middle] & OUT) != 0 and (ways[slot] & IN) != 0
            to_centre += (centre_ways[middle] & IN) != 0 and (ways[slot] & OUT) != 0
    found[COMMON], found[ADAMIC_ADAR], found[RESOURCE_ALLOCATION] = common, adamic_adar, resource_allocation
    found[FROM_CENTRE], found[TO_CENTRE] = from_centre, to_centre


@helper
def _count_three_steps(starts, neighbours, damping, sums, is_spread, partner):
    """Returns one pair's damped paths of three steps. `sums` has the centre's two steps if `is_spread`, or else one."""
    total = 0.0
    for slot in range(starts[partner], starts[partner + 1]):
        middle = neighbours[slot]
        if is_spread:
            total += damping[middle] * sums[middle]
        elif damping[middle] > 0:
            _fetch_ahead(starts, neighbours, neighbours, slot)
            two_steps = sums[neighbours[starts[middle]]]
            for further in range(starts[middle] + 1, starts[middle + 1]):
                two_steps += sums[neighbours[further]]
            total += damping[middle] * two_steps
    return total


def count(starts, neighbours, ways, damping, inverse_logs, reach, centres, partners, centre_ways, sums, found):
    """Fills a row of `found` for each pair of a centre and a partner. Pairs with one centre must be consecutive.

    `reach` is how many walks of two steps leave each node. `centre_ways` and `sums` have a zero for each node.
    A path of three steps is met by walking two steps from the centre and one from each partner, or one and two if that
    is less work. Both ways add the same numbers in the same order, so no pair's result depends on the other pairs.
    """
    first = 0
    while first < len(centres):
        centre, end, partners_reach = centres[first], first, 0
        while end < len(centres) and centres[end] == centre:
            partners_reach += reach[partners[end]]
            end += 1
        is_spread = reach[centre] < partners_reach

        for slot in range(starts[centre], starts[centre + 1]):
            centre_ways[neighbours[slot]] = ways[slot]
            if not is_spread:
                sums[neighbours[slot]] = damping[neighbours[slot]]
        if is_spread:
            _add_two_steps(starts, neighbours, damping, centre, sums)

        for pair in range(first, end):
            _fetch_ahead(starts, neighbours, partners, pair)
            _count_shared(starts, neighbours, ways, inverse_logs, centre_ways, partners[pair], found[pair])
            found[pair, THREE_STEPS] = _count_three_steps(starts, neighbours, damping, sums, is_spread, partners[pair])

        for slot in range(starts[centre], starts[centre + 1]):
            centre_ways[neighbours[slot]], sums[neighbours[slot]] = 0, 0
        if is_spread and reach[centre] > len(sums) // 8:  # to clear a run of memory is that much quicker
            for node in range(len(sums)):
                sums[node] = 0
        elif is_spread:
            _clear_two_steps(starts, neighbours, damping, centre, sums)
        first = end


@helper
def _offer(nodes, values, node, value):
    """Puts a node in the place of the weakest in a heap, whose weakest is first."""
    place = 0
    while 2 * place + 1 < len(nodes):
        child = 2 * place + 1
        if child + 1 < len(nodes) and values[child + 1] < values[child]:
            child += 1
        if values[child] >= value:
            break
        nodes[place], values[place], place = nodes[child], values[child], child
    nodes[place], values[place] = node, value


@helper
def _step(starts, neighbours, node, weight, sums, reached, num_reached):
    """Adds a weight to the `sums` of a node's neighbours. Lists those that had none, and returns the list's length."""
    for slot in range(starts[node], starts[node + 1]):
        neighbour = neighbours[slot]
        reached[num_reached] = neighbour
        num_reached += sums[neighbour] == 0  # a branch here would often be mispredicted
        sums[neighbour] += weight
    return num_reached


@helper
def _mark_known(link_starts, links, source, sums):
    """Makes the sums negative for the source and for the nodes that it is linked to."""
    sums[source] = -abs(sums[source])
    for slot in range(link_starts[source], link_starts[source + 1]):
        sums[links[slot]] = -abs(sums[links[slot]])


def strongest(
    starts, neighbours, damping, link_starts, links, is_partner, sources, sums, reached, onward, values, found
):
    """Fills `found[s, 0]` with the new partners that the most damped paths of two steps join to source s.

    `found[s, 1]` gets those of three steps, by way of the strongest of two steps. A new partner has `is_partner`, and
    is neither the source nor among its `links`. `found` arrives as −1s, and `sums` as a zero for each node. `reached`
    has room for each node and one more. `onward` is as long as a list of `found`, and `values` is two such lists.
    """
    new_values, onward_values = values[0], values[1]
    for row in range(len(sources)):
        source, num_reached = sources[row], 0
        for slot in range(starts[source], starts[source + 1]):
            _fetch_ahead(starts, neighbours, neighbours, slot)
            weight = damping[neighbours[slot]]
            if weight > 0:
                num_reached = _step(starts, neighbours, neighbours[slot], weight, sums, reached, num_reached)

        for steps in range(2):
            for place in range(len(onward)):
                new_values[place], onward_values[place] = 0, 0
            _mark_known(link_starts, links, source, sums)
            for place in range(num_reached):
                node = reached[place]
                is_new, value = sums[node] > 0, abs(sums[node]) * damping[node]
                sums[node] = 0
                if value > new_values[0] and is_new and is_partner[node]:
                    _offer(found[row, steps], new_values, node, value)
                if steps == 0 and value > onward_values[0]:
                    _offer(onward, onward_values, node, value)
            num_reached = 0
            for place in range(len(onward)):
                _fetch_ahead(starts, neighbours, onward, place)
                weight = onward_values[place]
                if weight > 0:
                    num_reached = _step(starts, neighbours, onward[place], weight, sums, reached, num_reached)
