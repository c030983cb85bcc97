"""What a command writes: checked before it trains, and written after its scores are printed."""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from gat.errors import InputError
from gat.ops import choice
from gat.runs import figures, folder, processes, remembered, report
from gat.runs.options import Devices
from gat.runs.report import References, Run, say
from gat.runs.scores import by_name, summarise
from gat.runs.settings import values
from gat.system.files import check_not_an_input, check_writable, is_same

OUTPUT_FLAGS = "out", "json", "plot"
DATASET_FLAGS = "data", "dataset", "datasets"  # they take a name, a file, or a folder in which to look


def check_outputs(text: Path | None, *images: Path | None) -> None:
    """Refuses a file that could not be written, that is named twice or that is a part of a run, before the work."""
    for image in filter(None, images):
        figures.check_format(image)
    paths = [path for path in (text, *images) if path]
    for path in paths:
        check_writable(path)
        folder.check_not_in_any_run(path)
    check_distinct(*paths)


def check_distinct(*paths: Path | None) -> None:
    for first, second in itertools.combinations(filter(None, paths), 2):
        if is_same(first, second):
            raise InputError(f"{second} is named for two outputs, so one would be lost. Give each its own file.")


def check_files(task: str, settings: Any, out: Path | None, json: Path | None, plot: Path | None) -> None:
    """Checks a command's JSON and figure against each other, its run folder, and all that its settings name to read."""
    check_outputs(json, plot)
    for path in (json, plot):
        folder.check_not_a_part(path, out, task)
    for name, value in values(settings).items():
        if name in DATASET_FLAGS:
            for dataset in _flattened(value):
                check_not_the_dataset(dataset, json, plot)
        elif name not in OUTPUT_FLAGS:
            inputs = [each.expanduser() for each in _flattened(value) if isinstance(each, Path)]
            for path in (out, json, plot):
                check_not_an_input(path, *inputs)


def check_not_the_dataset(dataset: Path | str | None, json: Path | None, plot: Path | None) -> None:
    """Refuses to replace a dataset's file.

    A folder may be only the place in which to look for a dataset, as in `--data .`. So it may take a figure, a new
    JSON, and one that replaces a command's earlier JSON.
    """
    source = Path(dataset).expanduser() if dataset else None
    if source is None or not source.exists():
        return
    if not source.is_dir():
        check_not_an_input(json, source)
        check_not_an_input(plot, source)
    elif json and json.is_file() and not _is_record(json):
        check_not_an_input(json, source)


def _is_record(path: Path) -> bool:
    """Returns whether the file begins as the `--json` of a command that trains does."""
    with path.open("rb") as stream:
        return stream.read(32).split()[:2] == [b"{", b'"task":']


def _flattened(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return [each for item in value for each in _flattened(item)]
    return [value]


def check_folder(task: str, settings: Any, out: Path, *names: str) -> None:
    """Checks all that a sweep or a search will write. `names` are its files in the folder, beside the manifest."""
    json, plot = settings.run.json, values(settings).get("plot")
    folder.check_writable(out)
    check_files(task, settings, out, json, plot)
    for name in names:
        check_not_an_input(json, out / name)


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
        """Locks the run folder against other processes, and records the settings, the outputs and any `facts`."""
        if self.out is None or self.settings.saving.evaluate:
            yield
            return
        self.out.mkdir(parents=True, exist_ok=True)  # the records say which folder they are for
        paths = {"json": self.json, "plot": self.plot}
        facts[remembered.ENTRY] = {flag: remembered.record_of(path, self.out) for flag, path in paths.items() if path}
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

        def write_json() -> None:
            if self.json:
                report.write_record(self.json, self.task, self.settings, **details, **results)
                self._note_written("json", self.json)

        def write_figure() -> None:
            if self.plot:
                figures.save(draw(), self.plot)
                say(f"The figure is in {self.plot}")
                self._note_written("plot", self.plot)

        write_all(write_json, write_figure)

    def _note_written(self, flag: str, path: Path) -> None:
        if self.out and not self.settings.saving.evaluate:
            remembered.note_written(self.out, self.task, flag, path)


@contextlib.contextmanager
def opened(task: str, settings: Any, devices: Devices, implementation: str, always_save: bool) -> Iterator[Outputs]:
    """Joins any other processes, and checks the GPU and all that this process will write.

    `settings` has the groups `run` and `saving`. A resumed run keeps the `--json` and `--plot` that it was given last.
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
        check_files(task, settings, out, run.json, saving.plot)
        paths = {"json": run.json, "plot": saving.plot}
        if out and saving.resume:
            paths = _with_remembered(task, settings, out, paths)
        yield Outputs(task, settings, out, **paths)


def _with_remembered(task: str, settings: Any, out: Path, typed: dict[str, Path | None]) -> dict[str, Path | None]:
    """Returns the paths by flag, with the run's earlier ones where none was typed and they are still safe to write."""
    paths, records = dict(typed), remembered.stored(out, task)
    for flag in typed:
        if typed[flag] or flag not in records:
            continue
        try:
            wanted = paths | {flag: remembered.path_in(records[flag], out)}
            check_files(task, settings, out, **wanted)
        except (InputError, OSError) as reason:
            say(f"The run's earlier --{flag} is not written, unless you give the flag again. {reason}")
        else:
            paths = wanted
    return paths
