"""The `gat` command. It imports no backend until it knows the task and the backend to use."""

import argparse
import atexit
import gc
import importlib
import io
import os
import sys

import gat
from gat.cli.commands import COMMANDS
from gat.cli.help import opening, overview
from gat.errors import InputError, KeywordError
from gat.system import backend, gpus, hardware


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        # Windows would write a file or a pipe in a code page that lacks τ.
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)
    parser = argparse.ArgumentParser(
        "gat",
        usage="gat COMMAND [flags]",
        description=overview(),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("task", choices=COMMANDS, metavar="COMMAND", help=argparse.SUPPRESS)
    parser.add_argument("--version", action="version", version=f"%(prog)s {gat.__version__}")
    task = parser.parse_args(arguments[:1] or ["--help"]).task
    try:
        _run(task, arguments[1:])
    except BrokenPipeError:  # as in `gat predict … | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeywordError as error:
        sys.exit(f"error: {error.with_flags}")
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        print(f"\nInterrupted. {COMMANDS[task].after_interrupt}", file=sys.stderr)
        sys.exit(130)


def _run(task: str, arguments: list[str]) -> None:
    wants_help = {"-h", "--help"} & set(arguments)
    if wants_help:
        print(opening(task), flush=True)
    early = argparse.ArgumentParser(f"gat {task}", usage="%(prog)s [flags]", add_help=False, allow_abbrev=False)
    early.add_argument("--backend")
    chosen = backend.select(early.parse_known_args(arguments)[0].backend)
    if not wants_help:
        gpus.check_build(chosen)
    hardware.prepare()
    if chosen == "jax" and not wants_help and not gpus.default_gpu():
        _compile_while_importing()

    gc.disable()  # importing a backend makes millions of objects and no garbage
    _import_keras()
    from gat.runs.command_line import CommandLine

    module = importlib.import_module(f"gat.{COMMANDS[task].module}")
    gc.freeze()
    gc.enable()
    if "triton" in sys.modules:  # it would report its frozen objects as leaks
        atexit.register(gc.unfreeze)
    module.run(CommandLine(task, arguments))


def _import_keras() -> None:
    """Imports Keras without scikit-learn, which it would load, 500 modules in all, for wrappers that we do not use."""
    hidden = sys.modules.setdefault("sklearn", None) is None  # type: ignore[arg-type]
    try:
        importlib.import_module("keras")
    finally:
        if hidden:
            del sys.modules["sklearn"]


def _compile_while_importing() -> None:
    from gat.kernels.cpu import background, variants

    background.allow()
    background.compile_soon(variants.XLA_TASK, variants.XLA_HANDLE)
