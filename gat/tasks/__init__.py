"""One recipe per experiment. Private: the command line is their interface.

A task's module has `recipes(task)`, its named settings with the default first, and
`prepare(task, settings)`, which returns the `Experiment`. A tool's module has `main`, whose arguments are its flags.
"""

from typing import NamedTuple


class Task(NamedTuple):
    module: str
    summary: str


TASKS = {
    "cora": Task("citation", "Classify the papers of Cora, as in the GAT paper."),
    "citeseer": Task("citation", "Classify the papers of CiteSeer, as in the GAT paper."),
    "pubmed": Task("citation", "Classify the papers of PubMed, as in the GAT paper."),
    "ppi": Task("ppi", "Predict protein functions in unseen interaction graphs."),
    "closeness": Task("centrality", "Learn closeness centrality. Needs no download."),
    "betweenness": Task("centrality", "Learn betweenness centrality. Needs no download."),
    "dictionary-lookup": Task("dictionary_lookup", "The GATv2 paper's task, which `--attention gat` cannot learn."),
}
TOOLS = {
    "search": Task("search", "Tune a citation graph's `best` recipe on its validation nodes."),
}
