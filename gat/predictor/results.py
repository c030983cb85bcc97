"""What training found: its scores beside the baselines', as data, as text and for a notebook."""

import dataclasses
import html
import math
import statistics
from collections.abc import Sequence
from typing import Any

from gat.predictor.judging import NO_ATTENTION
from gat.predictor.serving.served import NETWORK
from gat.predictor.trials import ALONE, MARGINS, STRETCH, UNCERTAINTY, WEIGHTS
from gat.runs import report
from gat.runs.scores import Score, Scores, by_name, from_names, mean_and_deviation, summarise
from gat.system.wording import counted
from gat.tables.texts import quoted

NamedScores = dict[str, float]
MAX_LABELS_TOLD = 3  # with more, the verdict gives their mean coverage


@dataclasses.dataclass(frozen=True, kw_only=True)
class Results:
    """Its fields are plain values, which a folder's manifest keeps. None of them names one of the user's rows."""

    runs: list[dict[str, Any]]  # as in the JSON of a command
    title: str = "scores"
    rows: str = "rows"  # what was predicted for, in the plural
    how: str = ""  # it completes "Split …"
    counts: dict[str, int] = dataclasses.field(default_factory=dict)  # of the first split's parts
    baselines: dict[str, NamedScores] = dataclasses.field(default_factory=dict)
    variants: dict[str, NamedScores] = dataclasses.field(default_factory=dict)  # our other models
    features: list[str] = dataclasses.field(default_factory=list)
    undefined: list[str] = dataclasses.field(default_factory=list)  # sentences on the main scores that a run lacks
    remarks: list[str] = dataclasses.field(default_factory=list)  # other sentences on the first run's scores
    coverage: float = 0.9  # that was asked for
    positives: dict[str, str] = dataclasses.field(default_factory=dict)  # for each label of two classes
    networks: int = 1  # in the saved model
    is_refitted: bool = False
    importance: dict[str, float] = dataclasses.field(default_factory=dict)  # of the first run's model
    importance_score: str = ""  # the name of the score whose fall that is
    unranked: int = 0  # further columns, which were too many to shuffle

    @property
    def summary(self) -> dict[str, NamedScores]:
        """The "mean" and the "std" of each test score."""
        return summarise([run["test"] for run in self.runs]) if self.runs else {"mean": {}, "std": {}}

    @property
    def network_scores(self) -> NamedScores:
        return summarise([run.get(ALONE, run["test"]) for run in self.runs])["mean"] if self.runs else {}

    @property
    def without_attention(self) -> NamedScores:
        return self._mean(NO_ATTENTION) if self.runs and NO_ATTENTION in self.runs[0] else {}

    @property
    def stretches(self) -> dict[str, NamedScores]:
        keys = [key for key in (self.runs[0] if self.runs else ()) if key.startswith(f"{STRETCH}: ")]
        return {key.partition(": ")[2]: self._mean(key) for key in keys}

    @property
    def weights(self) -> dict[str, float]:
        """The members of the saved model. A folder of an earlier format has only the network."""
        weights = self.runs[0].get(WEIGHTS) if self.runs else None
        return {name: weight for name, weight in (weights or {NETWORK: 1.0}).items() if weight}

    @property
    def rivals(self) -> dict[str, Scores]:
        return {name: from_names(scores) for name, scores in (self.variants | self.baselines).items()}

    @property
    def uncertainty(self) -> dict[str, NamedScores]:
        """For each label: the saved model's width or threshold, and how the runs' did on average on their test rows."""
        found = {}
        for key in (key for key in (self.runs[0] if self.runs else ()) if key.startswith(f"{UNCERTAINTY}: ")):
            means = summarise([run.get(key, {}) for run in self.runs])["mean"]
            own = {
                name: value if name in ("width", "threshold") else means.get(name, value)
                for name, value in self.runs[0][key].items()
            }
            found[key.partition(": ")[2]] = own
        return found

    @property
    def lead(self) -> dict[str, Any] | None:
        """How much better the main score is than the best baseline's, and that lead's margin of error."""
        if not self.runs or (self.undefined and "roc_auc" not in self.summary["mean"]):
            return None
        score, ours = self._main
        rivals = {name: each[score.name] for name, each in self.baselines.items() if score.name in each}
        if not rivals:
            return None
        name = max(rivals, key=lambda each: score.sign * rivals[each])
        margins, margin = [run.get(MARGINS, {}).get(name) for run in self.runs], None
        if None not in margins:
            # Folds test different rows, so their errors partly cancel. Further seeds test much the same rows again.
            folds = len({run.get("fold") for run in self.runs})
            margin = math.sqrt(statistics.fmean(each**2 for each in margins) / folds)
        lead = score.sign * (ours - rivals[name])
        is_clear = margin is not None and abs(lead) > margin + 1e-9
        return {"score": score.name, "baseline": name, "lead": lead, "margin": margin, "within_noise": not is_clear}

    def verdict(self) -> list[str]:
        """Returns short paragraphs: the main score against the best baseline, what is served, and how sure it is."""
        if not self.runs:
            return ["The folder holds no scores."]
        if self.undefined and "roc_auc" not in self.summary["mean"]:
            return [" ".join(self.undefined), *self._on_model()]
        (score, ours), tested = self._main, f" on {self.counts['test']:,} {self.rows}" if self.counts else ""
        if folds := {run["fold"] for run in self.runs if "fold" in run}:
            tested = f" over {len(folds)} folds"
        sentences = [f"Test {score.heading}{tested}: {score.text(ours)}."]
        if ALONE in self.runs[0]:
            sentences.append(f"The network alone scores {score.text(self.network_scores[score.name])}.")
        sentences += self._on_lead(score)
        if self.undefined:
            sentences += [*self.undefined, "The mean leaves out the runs or the labels where that is so."]
        return [" ".join([*sentences, *self.remarks]), *self._on_model(), *self._on_uncertainty()]

    def as_text(self) -> str:
        table = [report.unbroken(*self.cells())] if self.runs else []
        return "\n".join([*self.split_line(), *table, *map(report.printable, self.verdict())])

    def as_html(self, notes: list[str]) -> str:
        parts = [paragraphs([*self.verdict(), *self.split_line()]), html_table(*self.cells()) if self.runs else ""]
        if notes:
            items = "".join(f"<li>{html.escape(note)}</li>" for note in notes)
            parts.append(f"<details><summary>What was read and left out</summary><ul>{items}</ul></details>")
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'

    def split_line(self) -> list[str]:
        counts = ", ".join(f"{count:,} {name}" for name, count in self.counts.items())
        return [f"Split {self.how}: {counts}."] if self.counts else []

    def cells(self) -> tuple[list[str], list[list[str]]]:
        """Returns the header and the rows of the table of scores."""
        count, scores = len(self.runs), list(from_names(self.summary["mean"]))
        rows = []
        apart = {
            key: f"  {key.partition(': ')[2]}" for key in self.runs[0] if key.startswith(("test: ", f"{STRETCH}: "))
        }
        for key, name in ({"test": "the model"} | apart | {ALONE: ALONE, NO_ATTENTION: f"  {NO_ATTENTION}"}).items():
            if key in self.runs[0]:
                summary = summarise([from_names(run[key]) for run in self.runs])
                texts = {each: mean_and_deviation(summary, each, each.text, count) for each in summary["mean"]}
                rows.append([name, *(texts.get(score, "") for score in scores)])
        for name, theirs in self.rivals.items():
            rows.append([name, *(score.text(theirs[score]) if score in theirs else "" for score in scores)])
        return [f"{self.title}, {counted(count, 'run')}", *(score.heading for score in scores)], rows

    def ranking(self) -> tuple[str, list[list[str]]]:
        """Returns a sentence on how the columns were ranked, and each one's name and figure."""
        if not self.importance:
            return "This model has no ranking of its columns.", []
        (score,) = from_names({self.importance_score: 0})
        sentence = f"How much worse the test rows' {score.heading} gets when one column is shuffled."
        if self.unranked:
            sentence += f" {self.unranked:,} more columns, which go less with the label, were not tried."
        return sentence, [[name, _signed(score, fall)] for name, fall in self.importance.items()]

    @property
    def _main(self) -> tuple[Score, float]:
        return next(iter(from_names(self.summary["mean"]).items()))

    def _mean(self, key: str) -> NamedScores:
        return summarise([run[key] for run in self.runs])["mean"]

    def _on_lead(self, score: Score) -> list[str]:
        if not (lead := self.lead):
            return []
        opening = (
            f"The best baseline, {lead['baseline']}, scores {score.text(self.baselines[lead['baseline']][score.name])}"
        )
        if abs(lead["lead"]) < 1e-9:
            return [f"{opening}, which is the same."]
        gap = f"{opening}, so {'the model leads' if lead['lead'] > 0 else 'it wins'} by {score.text(abs(lead['lead']))}"
        if lead["margin"] is None:
            return [f"{gap}.", "The test rows are too few to tell that from noise."]
        return [
            f"{gap} ± {score.text(lead['margin'])}.",
            f"That is {'within' if lead['within_noise'] else 'beyond'} the noise.",
        ]

    def _on_model(self) -> list[str]:
        if WEIGHTS not in self.runs[0]:
            return []
        networks = NETWORK if self.networks == 1 else f"the mean of {self.networks} networks"
        weights = {networks if name == NETWORK else name: weight for name, weight in self.weights.items()}
        shares = [f"{name} ({weight:.0%})" for name, weight in weights.items()]
        what = f"a blend of {', '.join(shares[:-1])} and {shares[-1]}" if shares[1:] else next(iter(weights))
        sentences = [f"The saved model is {what}."]
        if self.runs[1:]:
            sentences.append("That is the first run's, and each run chose on its own validation rows.")
        if self.is_refitted:
            sentences.append("After it was scored, it was trained again on all the labels.")
        return [" ".join(sentences)]

    def _on_uncertainty(self) -> list[str]:
        labels, asked = self.uncertainty, f"{100 * self.coverage:g}%"
        if len(labels) > MAX_LABELS_TOLD:
            shares = [each["coverage"] for each in labels.values() if "coverage" in each]
            held = (
                f"The {asked} intervals and sets held {statistics.fmean(shares or [0]):.1%} of the test rows' labels."
            )
            return [held] if shares else []
        lines = []
        for label, own in labels.items():
            sentences = [f"For {quoted(label)}:"] if len(labels) > 1 else []
            if "coverage" not in own:
                sentences.append(f"Too few rows were set aside to give {asked} intervals or sets.")
            elif "width" in own:
                sentences.append(
                    f"The {asked} intervals, ± {own['width'] / 2:.3g}, held {own['coverage']:.1%} of the test labels."
                )
            else:
                size = f"with {own['set_size']:.2f} classes on average"
                sentences.append(f"The {asked} sets, {size}, held {own['coverage']:.1%} of the test labels.")
            if "threshold" in own:
                found = " and ".join(f"{name} {own[name]:.1%}" for name in ("precision", "recall") if name in own)
                opening = f"{quoted(self.positives[label])} is predicted above a probability of {own['threshold']:.2f}"
                sentences.append(f"{opening}, with {found}." if found else f"{opening}.")
            lines.append(" ".join(sentences))
        if self.runs[1:] and lines:
            lines[-1] += " Those shares are the means over the runs."
        return lines


def mean_of(by_run: list[dict[str, Scores]]) -> dict[str, NamedScores]:
    """Returns the mean scores of the rivals that every run has."""
    shared = [name for name in by_run[0] if all(name in each for each in by_run)]
    return {name: by_name(summarise([each[name] for each in by_run])["mean"]) for name in shared}


def paragraphs(lines: Sequence[str]) -> str:
    return "".join(f"<p>{html.escape(line)}</p>" for line in lines)


def html_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """The user's own names and values stay text."""

    def row(cells: Sequence[str], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in cells)}</tr>"

    return f"<table>{row(header, 'th')}{''.join(row(cells, 'td') for cells in rows)}</table>"


def _signed(score: Score, value: float) -> str:
    return f"{'−' if value < 0 else ''}{score.text(abs(value))}"
