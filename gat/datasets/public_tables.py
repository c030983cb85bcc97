"""Public tables on which `gat.Predictor` is measured, each with the keywords that say what to predict."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc
import pyarrow.csv

from gat.datasets import heterophilous
from gat.datasets.locations import Source

MOLECULE_ACE = "1862_Ki", "1871_Ki", "2034_Ki", "2047_EC50", "2147_Ki", "214_Ki", "218_EC50", "231_Ki"


class Problem(NamedTuple):
    name: str
    tables: dict[str, Any]  # the arguments of `fit`
    keywords: dict[str, Any]


def _file(subfolder: str, name: str, folder: Path | None, origin: str) -> Path:
    return Source(subfolder, lambda _: [name], advice=f"Put it there, from {origin}.").published(name, folder)


def _tolokers(folder: Path | None) -> list[Problem]:
    nodes = _file("tables", "tolokers_nodes.tsv", folder, "Toloka's TolokerGraph, where it is nodes.tsv")
    edges = np.asarray(heterophilous.load_heterophilous(heterophilous.SOURCE.published("tolokers", folder)).graph.edges)
    sources, targets = edges[edges[:, 0] < edges[:, 1]].T
    return [Problem("Tolokers", {"edges": {"source": sources, "target": targets}, "nodes": nodes}, {"label": "banned"})]


def _skewed(folder: Path | None) -> list[Problem]:
    """Made up: the label is 1 with the chance 0.7 where a very skewed amount is under 5, and else 0.03."""
    random, count = np.random.default_rng(0), 2000
    amounts = np.exp(4 + 3 * random.normal(size=count))
    labels = random.random(count) < np.where(amounts < 5, 0.7, 0.03)
    edges = dict(zip(("source", "target"), random.integers(count, size=(2, 4 * count)), strict=True))
    nodes = {"id": np.arange(count), "amount": amounts, "label": labels.astype(int)}
    return [Problem("A skewed amount", {"edges": edges, "nodes": nodes}, {"label": "label"})]


def _airports(folder: Path | None) -> list[Problem]:
    routes, airports = (
        _file("tables/openflights", name, folder, "OpenFlights") for name in ("routes.dat", "airports.dat")
    )
    reading = {"header": False, "sender_column": "3", "receiver_column": "5", "drop_unknown": True}
    return [Problem("Airports' altitude", {"edges": routes, "nodes": airports}, reading | {"label": "8"})]


def _citeseer(folder: Path | None) -> list[Problem]:
    origin = "CiteSeer's papers with their abstracts, as the columns id, text and topic, and source and target"
    tables = {name: _file("tables/citeseer_text", f"{name}.csv", folder, origin) for name in ("edges", "nodes")}
    return [Problem("CiteSeer's abstracts", tables, {"label": "topic"})]


def _facebook(folder: Path | None) -> list[Problem]:
    edges, nodes = (
        _file("tables/musae_facebook", name, folder, "MUSAE's Facebook pages") for name in ("edges.csv", "target.csv")
    )
    return [Problem("Facebook's pages", {"edges": edges, "nodes": nodes}, {"label": "page_type"})]


def _bitcoin(folder: Path | None, **keywords: Any) -> list[Problem]:
    """The label says whether a rating is below 0."""
    table = pyarrow.csv.read_csv(_file("tables", "bitcoin_otc.csv", folder, "SNAP: source, target, weight, timestamp"))
    edges = table.drop_columns("weight").append_column("negative", pc.less(table["weight"], 0))
    return [Problem("Bitcoin OTC", {"edges": edges}, {"edge_label": "negative", **keywords})]


def _movielens(folder: Path | None) -> list[Problem]:
    edges, nodes = (
        _file("tables/movielens", name, folder, "ml-latest-small") for name in ("ratings.csv", "movies.csv")
    )
    return [Problem("MovieLens", {"edges": edges, "nodes": nodes}, {"edge_label": "rating", "bipartite": True})]


def _last_films(folder: Path | None) -> list[Problem]:
    edges = _file("tables/movielens", "ratings.csv", folder, "ml-latest-small")
    return [Problem("MovieLens", {"edges": edges}, {"links": True, "bipartite": True, "last": 10})]


def _events(name: str, file: str, **keywords: Any) -> Callable[[Path | None], list[Problem]]:
    origin = "its authors' data, as three columns: the source, the target and `time`"
    keywords |= {"events": True, "time": "time"}
    return lambda folder: [Problem(name, {"edges": _file("events", file, folder, origin)}, keywords)]


def _molecule_ace(folder: Path | None) -> list[Problem]:
    files = {
        name: _file("moleculeace", f"CHEMBL{name}.csv", folder, "MoleculeACE's benchmark data") for name in MOLECULE_ACE
    }
    return [Problem(path.stem, {"molecules": path}, {"label": "y", "split": "split"}) for path in files.values()]


def _benzene(folder: Path | None) -> list[Problem]:
    path = _file(
        "tables", "benzene.csv", folder, "the molecules of Sanchez-Lengeling et al. (2020): smiles, label, split"
    )
    return [Problem("Benzene", {"molecules": path}, {"label": "label", "split": "split"})]


def _molecule_net(name: str, file: str, **keywords: Any) -> Callable[[Path | None], list[Problem]]:
    return lambda folder: [Problem(name, {"molecules": _file("moleculenet", file, folder, "MoleculeNet")}, keywords)]


# Each takes a folder to look in, or None for the usual ones.
PROBLEMS: dict[str, Callable[[Path | None], list[Problem]]] = {
    "tolokers": _tolokers,
    "skewed": _skewed,
    "airports": _airports,
    "citeseer": _citeseer,
    "moleculeace": _molecule_ace,
    "bbbp": _molecule_net("BBBP", "BBBP.csv", label="BBBP", split="scaffold"),
    "esol": _molecule_net("ESOL", "delaney-processed.csv", label="measured log solubility in mols per litre"),
    "freesolv": _molecule_net("FreeSolv", "SAMPL.csv", label="expt"),
    "lipophilicity": _molecule_net("Lipophilicity", "Lipophilicity.csv", label="exp"),
    "benzene": _benzene,
    "facebook": _facebook,
    "bitcoin": _bitcoin,
    "bitcoin-random": functools.partial(_bitcoin, split="random"),
    "movielens": _movielens,
    "movielens-last": _last_films,
    "wikipedia": _events("Wikipedia's edits", "wikipedia.csv", bipartite=True),
    "uci": _events("UCI's messages", "uci.csv"),
}
