"""The `gat` command. It imports no backend until it knows the task and the backend to use."""

import argparse
import atexit
import gc
import importlib
import os
import sys

from gat.errors import InputError
from gat.system import backend, hardware
from gat.tasks import COMMANDS


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    listing = "\n".join(f"  {name:<19}{task.summary}" for name, task in COMMANDS.items())
    parser = argparse.ArgumentParser(
        "gat",
        usage="gat TASK [flags]",
        description=f"Graph attention for Keras 3.\n\ntasks:\n{listing}",
        epilog="`gat TASK --help` lists a task's flags.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("task", choices=COMMANDS, metavar="TASK", help="one of the above")
    task = parser.parse_args(arguments[:1] or ["--help"]).task
    try:
        _run(task, arguments[1:])
    except BrokenPipeError:  # as in `gat predict … | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        print(f"\nInterrupted. {COMMANDS[task].after_interrupt}", file=sys.stderr)
        sys.exit(130)


def _run(task: str, arguments: list[str]) -> None:
    early = argparse.ArgumentParser(f"gat {task}", usage="%(prog)s [flags]", add_help=False, allow_abbrev=False)
    early.add_argument("--backend")
    backend.select(early.parse_known_args(arguments)[0].backend)
    hardware.prepare()

    gc.disable()  # importing a backend makes millions of objects and no garbage
    from gat.training.command_line import CommandLine

    module = importlib.import_module(f"gat.tasks.{COMMANDS[task].module}")
    gc.freeze()
    gc.enable()
    if "triton" in sys.modules:  # it would report its frozen objects as leaks
        atexit.register(gc.unfreeze)
    module.run(CommandLine(task, COMMANDS[task].summary, arguments))
