"""`--minutes`: a search of the network's shape."""

from pathlib import Path
from typing import Any

from gat.predictor.jobs.base import Prepared
from gat.predictor.settings import Settings
from gat.predictor.stored import TASK
from gat.predictor.trials import training
from gat.runs import folder
from gat.runs.report import say
from gat.runs.scores import Score
from gat.runs.search import Search, TrialStopping, run_record
from gat.runs.settings import as_flags, changed, values
from gat.runs.trainer import Trainer

SPACE = {"layers": (1, 2, 3, 4, 6, 8, 12), "units": (4, 8, 16, 32, 64), "attention": ("gat", "gatv2", "dot")}


def search_shape(prepared: Prepared, watch: Score, given: Settings, out: Path) -> dict[str, Any]:
    """Returns the `trials`, and the `best` one's changes to the defaults. A resumed run keeps what it found."""
    if "search" not in (manifest := folder.read_manifest(out, TASK)):
        manifest["search"] = _search(prepared, watch, given, out)
        folder.update_manifest(out, TASK, search=manifest["search"])
    return manifest["search"]


def _search(prepared: Prepared, watch: Score, given: Settings, out: Path) -> dict[str, Any]:
    """A flag that is given stays fixed."""
    space = {name: steps for name, steps in SPACE.items() if values(given)[name] is None}
    if given.batching.fanout:  # it has a count for each layer
        space.pop("layers", None)
    start, seed = {name: values(prepared.resolved(given))[name] for name in space}, given.run.seed
    search = Search(out, TASK, start, space, watch, seed)

    def train(changes: dict[str, Any], stopping: TrialStopping) -> list[dict[str, Any]]:
        settings = prepared.resolved(changed(given, **changes))
        trainer = Trainer(prepared.experiment(settings, seed), training(settings))
        run = trainer.run(seed, label=f"trial {len(search.trials) + 1}", callbacks=[stopping], scored=False)
        return [run_record(trainer, run)]

    search.explore(train, given.shape.minutes, first_must_end=False)
    finished = search.ranked()
    best = finished[0].changes if finished else {}
    if len(finished) < 2 and space:
        say("Fewer than two trials ended in that time, so the usual shape stays. Give more --minutes.")
    elif space:
        say(f"The best of {len(finished)} trials has {as_flags(start | best)}.")
    trials = [
        {"changes": each.changes, "outcome": search.describe(each), "seconds": each.seconds} for each in search.trials
    ]
    return {"best": best, "trials": trials}
