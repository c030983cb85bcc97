"""Running a plan in native code: cutting its nodes into chunks, which any number of threads take in turn.

A job is a record of progress, then a copy of the plan with the buffers' addresses filled in, then each chunk's sums.
A thread may come to a job after it has ended, so the job lies on the heap and its last user frees it.
"""

# mypy: disable-error-code="no-untyped-def, call-arg"
import numpy as np

from gat.kernels.cpu import plans
from gat.kernels.cpu.jit import routine
from gat.kernels.cpu.memory import (
    call,
    characters,
    clear,
    copy,
    fetch_add,
    floats,
    free,
    load,
    load32,
    malloc,
    on_stack,
    store,
    unsigned,
)

# A job's fields, in bytes. The last two are for its caller's use.
KERNEL, NEXT, UNFINISHED, USERS, FAULT, XLA_API, XLA_FUTURE, PLAN = range(0, 64, 8)
NODE_COST = 2  # a node's own work, in edges
UNSOUND = -1
PERCENT, MINUS, ZERO = b"%-0"


@routine
def new(plan, kernel):
    """Allocates a job and returns its address, or 0 if there is no memory for it."""
    size, chunks = load(plan + plans.SIZE), load(plan + plans.CHUNKS)
    job = malloc(PLAN + size + (chunks - 1) * load(plan + plans.SUMS_SIZE))
    if job:
        clear(job, PLAN)
        copy(job + PLAN, plan, size)
        store(job + KERNEL, kernel)
        store(job + UNFINISHED, chunks)
        store(job + USERS, 1)
    return job


@routine
def release(job):
    if fetch_add(job + USERS, -1) == 1:
        free(job)


@routine
def _buffer(job, index):
    """Returns where a buffer's address lies in the block of arguments, the buffer's treatment, and its size."""
    row = job + PLAN + plans.HEADER_SIZE + index * plans.ROW_SIZE
    return load(row + plans.PLACE), load(row + plans.TREATMENT), load(row + plans.BYTES)


@routine
def _block(job):
    return job + PLAN + load(job + PLAN + plans.BLOCK)


@routine
def _array(job, field):
    """Returns the address and the length of the array that a field of the plan's header names."""
    words = _block(job) + load(job + PLAN + field)
    return load(words), load(words + 8)


@routine
def give(job, index, address):
    """Gives the job a buffer's address, and clears the buffer if its treatment says so. The inputs come first."""
    place, treatment, size = _buffer(job, index)
    store(_block(job) + place, address)
    if treatment in (plans.ZEROED, plans.SUMMED):
        clear(address, size)
    elif treatment == plans.PADDING_ZEROED and size:
        (starts, bounds), (_, edges) = _array(job, plans.STARTS), _array(job, plans.PAIRS)
        one_copy = size // load(job + PLAN + plans.COPIES)
        real = min(max(load32(starts + 4 * (bounds - 1)), 0), edges) * (one_copy // edges)
        for first in range(address, address + size, one_copy):
            clear(first + real, one_copy - real)


@routine
def _cut(job, chunk):
    """Returns the first node of a chunk, chosen so that all chunks have about equal work."""
    (starts, bounds), chunks = _array(job, plans.STARTS), load(job + PLAN + plans.CHUNKS)
    low, high = 0, bounds - 1
    if chunk in (0, chunks):
        return high if chunk else low
    before = (load32(starts + 4 * high) + NODE_COST * high) * chunk // chunks
    while low < high:
        middle = (low + high) // 2
        if load32(starts + 4 * middle) + NODE_COST * middle < before:
            low = middle + 1
        else:
            high = middle
    return low


@routine
def is_sound(pairs, starts, others):
    """Returns whether the indices stay within `others` nodes and the edges. The arrays are flat and unsigned."""
    edges, sound = np.uint32(len(pairs) // 2), np.True_
    for node in range(len(starts) - 1):
        sound &= starts[node] <= starts[node + 1]
    if not sound or starts[-1] > edges:
        return False
    walked, most_node, most_edge = pairs[2 * np.int64(starts[0]) : 2 * np.int64(starts[-1])], np.uint32(0), np.uint32(0)
    for slot in range(len(walked) // 2):
        most_node, most_edge = max(most_node, walked[2 * slot]), max(most_edge, walked[2 * slot + 1])
    return len(walked) == 0 or (most_node < others and most_edge < edges)


@routine
def _sums_of(job, chunk):
    """Returns the address of a chunk's partial sums. The first chunk has none: it adds to the outputs themselves."""
    start = job + PLAN + load(job + PLAN + plans.SIZE) + (chunk - 1) * load(job + PLAN + plans.SUMS_SIZE)
    return start + -start % plans.CACHE_LINE


@routine
def _call_kernel(job, block, first, last):
    store(block, first)
    store(block + 8, last)
    return call(load(job + KERNEL), block)


@routine
def _walk_chunk(job, chunk, block):
    """Walks a chunk's nodes, which may lie in several copies of the graph.

    For a later copy the kernel is shown the same starts, and the chunk's pairs with that copy's numbers.
    """
    (starts, bounds), (pairs, edges) = _array(job, plans.STARTS), _array(job, plans.PAIRS)
    others, chunks = load(job + PLAN + plans.OTHERS), load(job + PLAN + plans.CHUNKS)
    copies, scratch, fault = load(job + PLAN + plans.COPIES), 0, 0
    begin, end = chunk * copies, (chunk + 1) * copies  # a copy is `chunks` of these steps long
    for number in range(begin // chunks, (end + chunks - 1) // chunks):
        first, last = _cut(job, max(begin - number * chunks, 0)), _cut(job, min(end - number * chunks, chunks))
        groups, given = unsigned(starts + 4 * first, last - first + 1), unsigned(pairs, 2 * edges)
        if number and not scratch:
            scratch = malloc(8 * edges + 8)
        if first > last or load32(starts) != 0 or not is_sound(given, groups, others) or (number and not scratch):
            fault = UNSOUND
            break
        if number:
            renumbered = unsigned(scratch, 2 * edges)
            for slot in range(np.int64(groups[0]), np.int64(groups[-1])):
                renumbered[2 * slot] = given[2 * slot] + np.uint32(number * others)
                renumbered[2 * slot + 1] = given[2 * slot + 1] + np.uint32(number * edges)
            store(block + load(job + PLAN + plans.PAIRS), scratch)
            store(block + load(job + PLAN + plans.STARTS), starts - 4 * number * (bounds - 1))
        fault = _call_kernel(job, block, first + number * (bounds - 1), last + number * (bounds - 1))
        if fault:
            break
    free(scratch)
    return fault


@routine
def _run_chunk(job, chunk):
    block = on_stack()
    copy(block, _block(job), load(job + PLAN + plans.MESSAGE) - load(job + PLAN + plans.BLOCK))
    own = _sums_of(job, chunk)
    for index in range(load(job + PLAN + plans.BUFFERS) if chunk else 0):
        place, treatment, size = _buffer(job, index)
        if treatment == plans.SUMMED:
            clear(own, size)
            store(block + place, own)
            own += size
    if load(job + PLAN + plans.STARTS):
        return _walk_chunk(job, chunk, block)
    rows, chunks = load(job + PLAN + plans.OTHERS), load(job + PLAN + plans.CHUNKS)
    return _call_kernel(job, block, rows * chunk // chunks, rows * (chunk + 1) // chunks)


@routine
def _add_sums(job):
    """Adds the partial sums to the outputs in the chunks' order, whichever threads ran them."""
    for chunk in range(1, load(job + PLAN + plans.CHUNKS)):
        own = _sums_of(job, chunk)
        for index in range(load(job + PLAN + plans.BUFFERS)):
            place, treatment, size = _buffer(job, index)
            if treatment == plans.SUMMED:
                total, part = floats(load(_block(job) + place), size // 4), floats(own, size // 4)
                for element in range(len(total)):
                    total[element] += part[element]
                own += size


@routine
def work(job):
    """Runs chunks until none is left. Returns True in the one thread that ends the job."""
    chunk, ended = fetch_add(job + NEXT, 1), False
    while chunk < load(job + PLAN + plans.CHUNKS):
        fault = _run_chunk(job, chunk)
        if fault:
            store(job + FAULT, fault)
        ended = fetch_add(job + UNFINISHED, -1) == 1
        chunk = fetch_add(job + NEXT, 1)
    if ended and not load(job + FAULT):
        _add_sums(job)
    return ended


@routine
def explain(job, address):
    """Writes a failed job's error message at `address`, with a 0 at its end."""
    text, end, row = characters(address, plans.MAX_MESSAGE_BYTES), 0, load(job + FAULT) - 1
    values, filled = load(_block(job) + _buffer(job, 0)[0]) + 8 * row, 0
    for character in characters(job + PLAN + load(job + PLAN + plans.MESSAGE), plans.MAX_MESSAGE_BYTES):
        if character == PERCENT:
            end = _write_number(text, end, load32(values + 4 * (filled - 1)) if filled else row)
            filled += 1
            continue
        text[end] = character
        end += 1
        if not character:
            return


@routine
def _write_number(text, end, number):
    text[end] = MINUS
    end, number, power = end + (number < 0), abs(number), 1
    while 10 * power <= number:
        power *= 10
    while power:
        text[end] = ZERO + number // power % 10
        end, power = end + 1, power // 10
    return end


# The three steps of `threads.run`.


def start(plan, kernel, addresses):
    job = new(plan, kernel)
    for index in range(len(addresses) if job else 0):
        give(job, index, addresses[index])
    return job


def join_in(job):
    work(job)


def finish(job, message):
    failed = load(job + FAULT) != 0
    if failed:
        explain(job, message)
    release(job)
    return failed
