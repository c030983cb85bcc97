"""The processes of a distributed run: joining them, keeping them in step, and ending when one is lost.

Every process runs the whole command and holds the whole model. Only the first writes and prints.
"""

import collections
import contextlib
import io
import ipaddress
import math
import os
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Iterator
from typing import Any, NoReturn

import keras

from gat.engine.collectives import from_first, largest
from gat.errors import InputError
from gat.runs.options import Devices
from gat.runs.report import say
from gat.runs.settings import Mark, flag, to_json
from gat.system.wording import counted

LOST = "Another process of this run has stopped or cannot be reached; its own output may say why."
SIGNS_OF_LOSS = ("gloo", "nccl", "coordination", "socket")

_leaving = threading.Lock()


@contextlib.contextmanager
def joined(devices: Devices, settings: Any, cure: str) -> Iterator[None]:
    """Joins the other processes, which must precede any use of the backend. `cure` is the advice if one is lost."""
    if devices.distributed and keras.backend.backend() != "jax":
        raise InputError("Training on several devices needs JAX. Pass --backend jax.")
    if devices.processes == 1:
        yield
        return

    say(f"Process {devices.process_id} of {devices.processes} is waiting for the others at {devices.coordinator}.")
    finished = threading.Event()
    # JAX leaves through a barrier, where a process that has failed would wait for minutes. So those leave at once.
    try:
        _initialize(devices)
        if devices.process_id > 0:
            threading.Thread(
                target=_watch_first_process, args=(devices.coordinator, finished, cure), daemon=True
            ).start()
        _check_agreement(settings)
        with contextlib.redirect_stdout(sys.stdout if devices.process_id == 0 else io.StringIO()):
            yield
        largest(0)  # the others wait while the first one writes
        finished.set()
    except KeyboardInterrupt:
        _leave(f"\nInterrupted. {cure}", 130)
    except (InputError, OSError) as error:
        _leave(f"error: {error}", 1)
    except Exception as error:  # noqa: BLE001, since it ends the process
        lost = any(sign in str(error).lower() for sign in SIGNS_OF_LOSS)
        _leave(f"error: {LOST} {cure}" if lost else traceback.format_exc(), 1)


def share_out(batch_size: int) -> str:
    """Checks that a batch divides among the devices, and returns a sentence that says how."""
    devices = len(keras.distribution.list_devices())
    if batch_size % devices:
        raise InputError(
            f"A batch of {batch_size} cannot be shared equally among {devices} devices. "
            f"Pass --batch-size {math.ceil(batch_size / devices) * devices}."
        )
    return f"Each batch of {batch_size} is shared among {counted(devices, 'device')}."


def _alone_on_its_machine() -> bool:
    """Returns whether Open MPI or Slurm says that it started one process on each machine."""
    if "OMPI_COMM_WORLD_LOCAL_SIZE" in os.environ:
        return os.environ["OMPI_COMM_WORLD_LOCAL_SIZE"] == "1"
    machines = os.environ.get("SLURM_STEP_NUM_NODES")
    return machines is not None and machines == os.environ.get("SLURM_STEP_NUM_TASKS", os.environ.get("SLURM_NTASKS"))


def _host_and_port(coordinator: str) -> tuple[str, int]:
    host, port = coordinator.rsplit(":", 1)
    return host.strip("[]"), int(port)


def _listening_address(coordinator: str) -> str:
    """Returns where process 0 listens. Left to itself, JAX would listen on every interface, with no authentication."""
    if chosen := os.environ.get("JAX_COORDINATOR_BIND_ADDRESS"):
        return chosen
    host, _ = _host_and_port(coordinator)
    try:
        addresses = {str(found[4][0]) for found in socket.getaddrinfo(host, None)}
    except socket.gaierror:
        raise InputError(f"There is no host named {host}. Give --coordinator this machine's address.") from None
    # Debian and Ubuntu give a machine's own name a loopback address, where the other machines would wait in vain.
    if all(ipaddress.ip_address(each).is_loopback for each in addresses) and host not in {"localhost", *addresses}:
        raise InputError(
            f"On this machine {host} means {min(addresses)}, which no other machine can reach. Give --coordinator "
            "this machine's address on the network, or localhost if all the processes run here."
        )
    return coordinator


def _initialize(devices: Devices) -> None:
    import jax

    jax.config.update("jax_enable_preemption_service", False)  # it would catch SIGTERM, and go on training
    assert devices.coordinator is not None
    listening = _listening_address(devices.coordinator) if devices.process_id == 0 else None
    handler = signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python would not see a Ctrl-C until all had joined
    try:
        # Where JAX detects a cluster, it sets `local_device_ids` to one GPU. Left unset, they are all the visible ones.
        detection = "deactivate" if _alone_on_its_machine() else None
        jax.distributed.initialize(
            devices.coordinator,
            devices.processes,
            devices.process_id,
            cluster_detection_method=detection,
            coordinator_bind_address=listening,
        )
    except RuntimeError as error:
        if "RPC server" in str(error):
            raise InputError(
                f"Cannot listen at {devices.coordinator}. Give --coordinator this machine's address and a free port."
            ) from None
        if not isinstance(error, jax.errors.JaxRuntimeError):
            raise
        raise InputError(f"Could not join the others at {devices.coordinator}: {str(error).splitlines()[0]}") from None
    finally:
        signal.signal(signal.SIGINT, handler)
    counts = collections.Counter(device.process_index for device in jax.devices()).values()
    if len(set(counts)) > 1:
        raise InputError(
            f"The processes have {min(counts)} to {max(counts)} devices. Give each as many, as with "
            "CUDA_VISIBLE_DEVICES."
        )


def _watch_first_process(coordinator: str, finished: threading.Event, cure: str) -> None:
    """Notices the end of process 0 before JAX does, which would abort with a stack trace in mid-step."""
    while not finished.is_set():
        try:
            line = socket.create_connection(_host_and_port(coordinator))
        except OSError as error:
            if isinstance(error, ConnectionError) and not finished.is_set():
                _leave(f"error: {LOST} {cure}", 1)
            return
        with line, contextlib.suppress(OSError):
            while line.recv(1024):  # until it closes, as it also does when it has been idle
                pass


def _check_agreement(settings: Any) -> None:
    own = to_json(settings, without=Mark.PER_PROCESS)
    for name, value in from_first(own, [])[0].items():
        if own.get(name) != value:
            raise InputError(
                f"Process 0 has {flag(name)} {value}, and this one has {own.get(name)}. Give all the same flags. "
                "On --resume, each takes its defaults from the run in its own --out, if there is one."
            )


def _leave(message: str, status: int) -> NoReturn:
    _leaving.acquire()  # it is never released, so that of two threads that notice a loss only one prints
    sys.stdout.flush()
    print(message.rstrip(), file=sys.stderr, flush=True)
    os._exit(status)
