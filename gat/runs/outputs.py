"""What a command writes: checked before it trains, and written after its scores are printed."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from gat.errors import InputError
from gat.ops import choice
from gat.runs import figures, folder, processes, report
from gat.runs.options import Devices
from gat.runs.report import References, Run, say
from gat.runs.scores import by_name, summarise
from gat.system.files import check_not_an_input, check_writable


def check_outputs(text: Path | None, *images: Path | None) -> None:
    """Refuses a file that could not be written, before the work instead of after it."""
    for image in filter(None, images):
        figures.check_format(image)
    for path in filter(None, (text, *images)):
        check_writable(path)


def check_folder(out: Path, json: Path | None, plot: Path | None, *names: str) -> None:
    """Checks all that a sweep or a search will write. `names` are its files in the folder, beside the manifest."""
    folder.check_writable(out)
    check_outputs(json, plot)
    check_not_an_input(json, out, *(out / name for name in (folder.MANIFEST, *names)))


def write_all(*writers: Callable[[], Any]) -> None:
    """Calls each writer, even if one before it fails, since they may write to different disks."""
    with contextlib.ExitStack() as stack:
        for write in reversed(writers):
            stack.callback(write)


@dataclasses.dataclass(frozen=True)
class Outputs:
    """The run folder, the JSON and the figure of one command. Any of them may be None."""

    task: str
    settings: Any
    out: Path | None
    json: Path | None
    plot: Path | None

    @contextlib.contextmanager
    def holding(self, **facts: Any) -> Iterator[None]:
        """Locks the run folder against other processes, and records the settings and any further facts in it."""
        if self.out is None or self.settings.saving.evaluate:
            yield
        else:
            with folder.writing(self.out, self.task, self.settings, **facts):
                yield

    def each_seed(self, run: Callable[[int, Path | None], Run]) -> list[Run]:
        """Calls `run` with each seed and its folder, prints a line on each result, and returns them all."""
        runs = []
        for seed in self.settings.run.seeds:
            runs.append(run(seed, self.out and folder.of_seed(self.out, seed)))
            say(report.one_line(runs[-1]))
        return runs

    def write(self, runs: list[Run], references: References, draw: Callable[[], Figure], **details: Any) -> None:
        """Writes the JSON, with some further `details`, and the figure."""
        results = {"runs": [run.as_dict() for run in runs], **summarise([by_name(run.scores["test"]) for run in runs])}
        results["references"] = {
            part: {label: by_name(scores) for label, scores in rivals.items()} for part, rivals in references.items()
        }

        def write_figure() -> None:
            if self.plot:
                figures.save(draw(), self.plot)
                say(f"The figure is in {self.plot}")

        write_all(lambda: report.write_record(self.json, self.task, self.settings, **details, **results), write_figure)


@contextlib.contextmanager
def opened(task: str, settings: Any, devices: Devices, implementation: str, always_save: bool) -> Iterator[Outputs]:
    """Joins any other processes, and checks the GPU and all that this process will write.

    `settings` has the groups `run` and `saving`.
    """
    run, saving = settings.run, settings.saving
    if saving.evaluate:
        devices.refuse_for_saved_run()
    saves = run.out or saving.resume or always_save
    with processes.joined(devices, settings, cure=f"Start them all again{' with --resume' if saves else ''}."):
        choice.choose_early(implementation)
        if devices.process_id > 0:
            yield Outputs(task, settings, None, None, None)
            return
        out = folder.choose(task, settings, always_save)
        if saving.tensorboard and out is None:
            raise InputError("--tensorboard needs a folder for its log. Name one with --out.")
        check_outputs(run.json, saving.plot)
        check_not_an_input(run.json, out, out and out / folder.MANIFEST)
        yield Outputs(task, settings, out, run.json, saving.plot)
