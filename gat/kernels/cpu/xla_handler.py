"""What XLA calls for a kernel: it makes a job of the call's plan and buffers, and shares it among XLA's own threads."""

# mypy: disable-error-code="no-untyped-def, call-arg"
from gat.kernels.cpu import jobs, plans
from gat.kernels.cpu.jit import routine
from gat.kernels.cpu.memory import call, clear, fetch_add, load, load32, on_stack, store, store32
from gat.kernels.cpu.variants import XLA_MAJOR, XLA_MINOR

# Offsets in the structures of xla/ffi/api/c_api.h, which a test compares with the installed header.
FRAME_EXTENSION, FRAME_API, FRAME_CONTEXT, FRAME_STAGE, FRAME_FUTURE = 8, 16, 24, 32, 168
FRAME_INPUT_COUNT, FRAME_INPUTS, FRAME_OUTPUTS, FRAME_ATTRIBUTES = 56, 72, 112, 160
BUFFER_DATA, ARRAY_DATA = 24, 16
EXTENSION_TYPE, EXTENSION_METADATA = 8, 24
METADATA_VERSION, METADATA_MAJOR, METADATA_MINOR, METADATA_TRAITS, VERSION_SIZE = 8, 24, 28, 32, 24
CREATE_ERROR, DESTROY_ERROR, SCHEDULE, COUNT_THREADS = 48, 64, 136, 144
CREATE_FUTURE, SET_AVAILABLE, SET_ERROR = 152, 160, 168
ASKS_FOR_METADATA, EXECUTE, INVALID_ARGUMENT, RESOURCE_EXHAUSTED = 1, 3, 3, 8
FIRST_FIELD = 16  # in the arguments of every function of the API, after their size and extension


@routine
def _ask(api, function, fields, first, second, third):
    """Calls a function of XLA's API with that many fields. Returns its error or 0, and the first field afterwards."""
    arguments = on_stack()
    store(arguments, FIRST_FIELD + 8 * fields)
    store(arguments + 8, 0)
    store(arguments + FIRST_FIELD, first)
    store(arguments + FIRST_FIELD + 8, second)
    store(arguments + FIRST_FIELD + 16, third)
    return call(load(api + function), arguments), load(arguments + FIRST_FIELD)


@routine
def _error_of(job):
    if not load(job + jobs.FAULT):
        return 0
    message = on_stack()
    jobs.explain(job, message)
    return _ask(load(job + jobs.XLA_API), CREATE_ERROR, 2, message, INVALID_ARGUMENT, 0)[0]


@routine
def _work_and_report(job):
    """Runs chunks of the job. Whichever thread ends the job tells XLA, so none waits for another."""
    if jobs.work(job):
        api, future, error = load(job + jobs.XLA_API), load(job + jobs.XLA_FUTURE), _error_of(job)
        _ask(api, SET_ERROR if error else SET_AVAILABLE, 2 if error else 1, future, error, 0)
    jobs.release(job)


@routine
def _recruit(frame, job, task):
    """Asks other threads to join in. If XLA has none to lend, this one does all the chunks."""
    api, context, threads = load(frame + FRAME_API), load(frame + FRAME_CONTEXT), on_stack()
    store(threads, 1)
    error, _ = _ask(api, COUNT_THREADS, 2, context, threads, 0)
    for _ in range(min(load(threads), load(job + jobs.PLAN + plans.THREADS)) - 1):
        if not error:
            fetch_add(job + jobs.USERS, 1)
            error, _ = _ask(api, SCHEDULE, 3, context, task, job)
            fetch_add(job + jobs.USERS, -1 if error else 0)
    if error:
        _ask(api, DESTROY_ERROR, 1, error, 0, 0)


def task(job):
    _work_and_report(job)


def handle(frame, kernel, task):
    """Answers one call from XLA. Returns an error of XLA's, or 0."""
    extension = load(frame + FRAME_EXTENSION)
    if extension and load32(extension + EXTENSION_TYPE) == ASKS_FOR_METADATA:
        metadata = load(extension + EXTENSION_METADATA)
        clear(metadata + METADATA_VERSION, VERSION_SIZE)
        store(metadata + METADATA_VERSION, VERSION_SIZE)
        store32(metadata + METADATA_MAJOR, XLA_MAJOR)
        store32(metadata + METADATA_MINOR, XLA_MINOR)
        store32(metadata + METADATA_TRAITS, 0)
        return 0
    if load32(frame + FRAME_STAGE) != EXECUTE:
        return 0

    api, plan = load(frame + FRAME_API), load(load(load(frame + FRAME_ATTRIBUTES)) + ARRAY_DATA)
    job = jobs.new(plan, kernel)
    if not job:
        no_message = on_stack()
        store(no_message, 0)
        return _ask(api, CREATE_ERROR, 2, no_message, RESOURCE_EXHAUSTED, 0)[0]
    store(job + jobs.XLA_API, api)
    inputs = load(frame + FRAME_INPUT_COUNT)
    for index in range(load(plan + plans.BUFFERS)):
        listed = load(frame + FRAME_INPUTS) if index < inputs else load(frame + FRAME_OUTPUTS) - 8 * inputs
        jobs.give(job, index, load(load(listed + 8 * index) + BUFFER_DATA))

    if load(plan + plans.THREADS) <= 1:
        jobs.work(job)
        error = _error_of(job)
        jobs.release(job)
        return error
    _, future = _ask(api, CREATE_FUTURE, 1, 0, 0, 0)
    store(job + jobs.XLA_FUTURE, future)
    store(frame + FRAME_FUTURE, future)
    _recruit(frame, job, task)
    _work_and_report(job)
    return 0
