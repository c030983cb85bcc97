"""`gat train --minutes`: a local search of the network's shape. It never scores a test row."""

import time
from typing import Any

from gat.predictor import job as jobs
from gat.predictor.settings import Settings
from gat.recipes.recipe_search import Referee, Stopped, as_flags, next_changes
from gat.runs.report import say
from gat.runs.settings import changed, values
from gat.runs.stopping import DivergedError
from gat.runs.trainer import Trainer

SPACE = {"layers": (1, 2, 3, 4, 6, 8, 12), "units": (4, 8, 16, 32, 64), "attention": ("gat", "gatv2", "dot")}


def search(job: jobs.Job, given: Settings) -> dict[str, Any]:
    """The `trials`, and the `best` one's changes to the defaults. A flag that is given is the same in every trial."""
    deadline, split = time.monotonic() + 60 * given.shape.minutes, job.split(given.run.seed)
    fixed = {name for name in SPACE if values(given)[name] is not None} | (
        {"layers"} if given.batching.fanout else set()
    )
    space = {name: steps for name, steps in SPACE.items() if name not in fixed}
    start = {name: values(job.resolved(given))[name] for name in space}
    trials: list[dict[str, Any]] = []
    while deadline - time.monotonic() > min((each["seconds"] for each in trials if each["runs"]), default=0):
        if (changes := next_changes(trials, start, space, split.seed)) is None:
            say("Every shape near the best has been tried.")
            break
        began, settings = time.monotonic(), job.resolved(changed(given, **changes))
        experiment, training = job.experiment(settings, split), jobs.training(settings)
        score, trial = experiment.watch[0], {"changes": changes, "runs": 0, "score": None}
        referee = Referee(score, training.epochs, rivals=[], deadline=deadline)
        try:
            run = Trainer(experiment, training).run(split.seed, None, f"trial {len(trials) + 1}", [referee], False)
            value = run.history[run.best_epoch - 1][score.on_validation]
            outcome = f"validation {score.title} {score.text(value)}"
            trial |= {"runs": 1, "score": value if score.better == "higher" else -value}
        except (Stopped, DivergedError) as reason:
            outcome = str(reason) if isinstance(reason, Stopped) else "diverged"
        trials.append(trial | {"outcome": outcome, "seconds": time.monotonic() - began})
        say(f"trial {len(trials)}, {trials[-1]['seconds']:.0f} s: {outcome}  {as_flags(start | changes)}")

    finished = [each for each in trials if each["runs"]]
    best = max(finished, key=lambda each: each["score"])["changes"] if finished else {}
    if len(finished) < 2 and space:
        say("Fewer than two trials ended in that time, so the usual shape stays. Give more --minutes.")
    elif space:
        say(f"The best of {len(finished)} trials has {as_flags(start | best)}.")
    return {"best": best, "trials": [{key: each[key] for key in ("changes", "outcome", "seconds")} for each in trials]}
