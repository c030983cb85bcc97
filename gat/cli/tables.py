"""`gat tables`: `gat train` with its defaults, on a public table."""

import statistics
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
import tyro

from gat.datasets import chemistry, smiles
from gat.datasets.public_tables import PROBLEMS
from gat.errors import check_choice
from gat.predictor.judging import NO_ATTENTION
from gat.predictor.predictor import Predictor
from gat.predictor.trials import ALONE, UNCERTAINTY
from gat.runs import folder, outputs, report
from gat.runs.command_line import CommandLine
from gat.runs.options import Runs
from gat.runs.scores import roc_auc, summarise
from gat.runs.settings import Count, group

TASK, BENZENE_RING, MAX_EXPLAINED = "tables", "c1ccccc1", 100


@group
class Settings:
    name: Annotated[tyro.conf.Positional[str], tyro.conf.arg(metavar="NAME", help=f"One of {', '.join(PROBLEMS)}.")]
    data: Path | None = None
    """The folder with the tables. By default they are looked for in GAT_DATA and the data folder."""
    epochs: Count | None = None
    """Cut the networks' training short."""
    resume: bool = False
    """Continue in --out, or in the latest folder under weights/."""
    run: Runs = Runs()


def run(command: CommandLine) -> None:
    settings = command.parse(Settings)
    check_choice("NAME", settings.name, list(PROBLEMS))
    out = settings.run.out or (folder.latest if settings.resume else folder.next_free)(f"{TASK}-{settings.name}")
    outputs.check_files(TASK, settings, out, settings.run.json, None)
    problems, runs, baselines = PROBLEMS[settings.name](settings.data), [], []
    for number, problem in enumerate(problems, 1):
        report.say(problem.name)
        flags = {
            "runs": settings.run.runs,
            "seed": settings.run.seed,
            "epochs": settings.epochs,
            "resume": settings.resume,
        }
        predictor = Predictor(verbose=True, out=out / f"table-{number}", **flags, **problem.keywords).fit(
            **problem.tables
        )
        runs.append([_scores_of(each) for each in predictor.runs])
        baselines.append(predictor.baselines)
        if settings.name == "benzene":
            runs[-1][0]["atoms"] = {"roc_auc": ring_found(predictor)}
            report.say(
                f"The atoms' contributions find the rings with a ROC-AUC of {runs[-1][0]['atoms']['roc_auc']:.3f}."
            )

    by_seed, references = [_mean_of_tables(own) for own in zip(*runs, strict=True)], _mean_of_tables(baselines)
    summary = summarise([each["test"] for each in by_seed])
    if problems[1:]:
        report.say(f"The mean of the {len(problems)} tables: RMSE {summary['mean']['rmse']:.3f}.")
    by_table = {problem.name: own for problem, own in zip(problems, runs, strict=True)}
    report.write_record(
        settings.run.json, TASK, settings, runs=by_seed, **summary, references={"test": references}, tables=by_table
    )


def ring_found(predictor: Predictor) -> float:
    """Returns how well the atoms' contributions to the first run's model rank those of a benzene ring above the others.

    It is the mean ROC-AUC over the first test molecules that have both kinds of atom.
    """
    split, ring, scores = predictor.split.to_pylist(), chemistry.rdkit().MolFromSmarts(BENZENE_RING), list[float]()
    texts = [row["smiles"] for row in split if row["split"] == "test"]
    loaded = predictor.on(molecules=pa.table({"smiles": texts}))
    for row, molecule in enumerate(map(smiles.parse, texts), 1):
        in_ring = {atom for match in molecule.GetSubstructMatches(ring) for atom in match}
        if len(scores) < MAX_EXPLAINED and 0 < len(in_ring) < molecule.GetNumAtoms():
            found = loaded.explain(row=row)
            atoms = [int("".join(filter(str.isdigit, name))) - 1 for name in found.nodes["id"].to_pylist()]
            sign = 1 if found.prediction["prediction"][0].as_py() else -1  # they add to the class that is predicted
            scores.append(roc_auc(np.isin(atoms, list(in_ring)), sign * found.nodes["contribution"].to_numpy()))
    return statistics.fmean(scores)


def _scores_of(run: dict[str, Any]) -> dict[str, dict[str, float]]:
    of_labels = [each for name, each in run.items() if name.startswith(UNCERTAINTY)]
    uncertainty = summarise(of_labels)["mean"] if of_labels else {}
    return {name: run[name] for name in ("test", ALONE, NO_ATTENTION) if name in run} | {UNCERTAINTY: uncertainty}


def _mean_of_tables(tables: Any) -> dict[str, dict[str, float]]:
    return {
        name: summarise([each[name] for each in tables])["mean"]
        for name in tables[0]
        if all(name in each for each in tables)
    }
