"""Small made-up tables, and settings under which they train in a moment."""

import networkx as nx
import numpy as np
import pandas as pd

from gat.predictor.keywords import with_keywords
from gat.predictor.settings import Settings
from gat.predictor.training import JOB_TYPES

TINY = {"heads": 1, "units": 4, "epochs": 3, "layers": 1}


def teams(count=120, seed=0):
    """Two communities with whole-number ids. Every tenth node has no `team`."""
    graph, random = (
        nx.planted_partition_graph(2, count // 2, 8 / count, 0.5 / count, seed=seed),
        np.random.default_rng(seed),
    )
    side = np.arange(count) // (count // 2)
    nodes = pd.DataFrame({"id": 1000 + np.arange(count), "hint": side + random.normal(size=count)})
    nodes["office"] = random.choice(["Lyon", "Oslo"], count)
    nodes["team"] = np.where(np.arange(count) % 10 > 0, np.array(["red", "blue"])[side], None)
    return pd.DataFrame(1000 + np.array(graph.edges), columns=["source", "target"]), nodes


def ratings(count=600, people=40, seed=0):
    """A rating is the sum of its two ends' leanings. No two rows join the same people."""
    random = np.random.default_rng(seed)
    pairs = random.permutation(np.argwhere(np.tri(people, k=-1)))[:count]
    leanings = random.normal(size=(2, people))
    table = pd.DataFrame({"source": pairs[:, 0], "target": pairs[:, 1]})
    return table.assign(rating=leanings[0, pairs[:, 0]] + leanings[1, pairs[:, 1]])


def days(count, start="2024-01-01"):
    return pd.date_range(start, periods=count).strftime("%Y-%m-%d")


def job_of(**keywords):
    settings = with_keywords(Settings(), keywords)
    return JOB_TYPES[settings.job](settings)


def prepared(seed=0, **keywords):
    """Returns a job on its first split: all that training would see, without the training."""
    job = job_of(**keywords)
    return job.prepare(job.deal(seed)[0], seed)


def payments(count=600, people=30, seed=0):
    """Dated events with ties. Most go to one of the payer's two usual payees, and a `fraud` follows its payee."""
    random = np.random.default_rng(seed)
    payers, steps = random.integers(people, size=count), random.integers(1, people, size=count)
    payees = (payers + np.where(random.random(count) < 0.8, 1 + steps % 2, steps)) % people
    table = pd.DataFrame(
        {"source": payers, "target": payees, "time": 1000 + np.sort(random.integers(count, size=count))}
    )
    return table.assign(
        amount=random.normal(size=count).round(1), fraud=(payees % 4 == 0) ^ (random.random(count) < 0.05)
    )


def viewings(users=60, films=80, each=14, seed=0):
    """Each user sees films that follow one another in a ring, from a random start."""
    random = np.random.default_rng(seed)
    seen = (random.integers(films, size=(users, 1)) + np.cumsum(random.integers(1, 3, (users, each)), axis=1)) % films
    times = 1000 + random.integers(500, size=(users, 1)) + 7 * np.arange(each)
    return pd.DataFrame({"user": np.arange(users).repeat(each), "film": seen.ravel(), "time": times.ravel()})
