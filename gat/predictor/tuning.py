"""`gat train --minutes`: a search of the network's shape."""

from pathlib import Path
from typing import Any

from gat.predictor import job as jobs
from gat.predictor.settings import Settings
from gat.predictor.stored import TASK
from gat.runs.report import say
from gat.runs.search import Search, TrialStopping, run_record
from gat.runs.settings import as_flags, changed, values
from gat.runs.trainer import Trainer

SPACE = {"layers": (1, 2, 3, 4, 6, 8, 12), "units": (4, 8, 16, 32, 64), "attention": ("gat", "gatv2", "dot")}


def search_shape(job: jobs.Job, given: Settings, out: Path) -> dict[str, Any]:
    """Returns the `trials`, and the `best` one's changes to the defaults. A flag that is given stays fixed."""
    split = job.split(given.run.seed)
    space = {name: steps for name, steps in SPACE.items() if values(given)[name] is None}
    if given.batching.fanout:  # it has a count for each layer
        space.pop("layers", None)
    start = {name: values(job.resolved(given))[name] for name in space}
    search = Search(out, TASK, start, space, job.watch, split.seed)

    def train(changes: dict[str, Any], stopping: TrialStopping) -> list[dict[str, Any]]:
        settings = job.resolved(changed(given, **changes))
        trainer = Trainer(job.experiment(settings, split), jobs.training(settings))
        run = trainer.run(split.seed, label=f"trial {len(search.trials) + 1}", callbacks=[stopping], scored=False)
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
