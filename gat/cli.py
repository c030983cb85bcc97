"""The `gat` command. It imports no backend until it knows the task and the backend to use."""

import argparse
import atexit
import dataclasses
import functools
import gc
import importlib
import os
import sys
from pathlib import Path
from typing import Any

from gat.errors import InputError
from gat.system import backend, hardware
from gat.tasks import TASKS, TOOLS
from gat.training import folder

# The flags that pick a recipe, whose settings are then the defaults of all other flags.
RECIPE_FLAGS = ("recipe", "graphs")
COMMANDS = TASKS | TOOLS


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
    early = _early_flags(task, arguments)
    backend.select(early.backend)
    hardware.prepare()

    gc.disable()  # importing a backend makes millions of objects and no garbage
    import tyro

    from gat.training.experiment import conduct

    module = importlib.import_module(f"gat.tasks.{COMMANDS[task].module}")
    gc.freeze()
    gc.enable()
    if "triton" in sys.modules:  # it would report its frozen objects as leaks
        atexit.register(gc.unfreeze)

    parse = functools.partial(tyro.cli, args=arguments, prog=f"gat {task}", description=COMMANDS[task].summary)
    if task in TOOLS:
        module.run(parse)
    else:
        defaults = _defaults(task, module.recipes(task), early)
        settings = parse(type(defaults), default=defaults)
        if getattr(settings, "predict", None):
            importlib.import_module(f"{module.__name__}.predict").predict(task, settings)
        else:
            conduct(task, settings, functools.partial(module.prepare, task))


def _early_flags(task: str, arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(f"gat {task}", usage="%(prog)s [flags]", add_help=False, allow_abbrev=False)
    for name in ("backend", "out", "source", "predict", *RECIPE_FLAGS):
        parser.add_argument(f"--{name}")
    parser.add_argument("--resume", "--evaluate", dest="existing", action="store_true")
    return parser.parse_known_args(arguments)[0]


def _defaults(task: str, recipes: dict[str, Any], early: argparse.Namespace) -> Any:
    """The named recipe, overlaid with the settings of the run that is being continued."""
    existing = early.existing or early.predict
    saved = existing and folder.saved_settings(Path(early.out) if early.out else folder.latest(task), task)
    chosen = next(filter(None, map((saved or vars(early)).get, RECIPE_FLAGS)), "")
    chosen = chosen or ("ppi" if early.source == "dgl" else "")  # DGL has no generated graphs
    defaults = recipes.get(chosen) or next(iter(recipes.values()))  # an unknown name is reported with the other flags
    if not saved:
        return defaults
    saved = {name: tuple(each) if isinstance(each, list) else each for name, each in saved.items()}
    saved = {name: value for name, value in saved.items() if name in vars(defaults)}
    return dataclasses.replace(defaults, **saved | {"data": saved.get("data") and Path(saved["data"])})
