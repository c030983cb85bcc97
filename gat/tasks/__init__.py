"""One recipe per experiment. Private: the command line is their interface.

A task's module has `recipes(task)`, its named settings with the default first, and
`prepare(task, settings)`, which returns the `Experiment`. A tool's module has `run(parse)`,
where `parse` is `tyro.cli` on the command line.
"""

from typing import NamedTuple


class Task(NamedTuple):
    module: str
    summary: str
    after_interrupt: str = "A run that saves to a folder continues with --resume."


TASKS = {
    "cora": Task("citation", "Classify the papers of Cora, as in the GAT paper."),
    "citeseer": Task("citation", "Classify the papers of CiteSeer, as in the GAT paper."),
    "pubmed": Task("citation", "Classify the papers of PubMed, as in the GAT paper."),
    "ppi": Task("ppi", "Predict protein functions in unseen interaction graphs."),
    "closeness": Task("centrality", "Learn closeness centrality. Needs no download."),
    "betweenness": Task("centrality", "Learn betweenness centrality. Needs no download."),
    "aifb": Task("entities", "Find each researcher's group in the AIFB knowledge graph, with relational attention."),
    "mutag": Task("entities", "Tell the mutagenic compounds in the MUTAG knowledge graph, likewise."),
    "rdf": Task("entities", "The same on BGS, AM or your own triples, named with --data."),
    "ciga": Task("ciga", "Classify graphs out of distribution, with CIGA or a baseline."),
    "qm9": Task("qm9", "Learn a property of small molecules, with geometry and positional encodings."),
    "dictionary-lookup": Task("dictionary_lookup", "The GATv2 paper's task, which `--attention gat` cannot learn."),
}
TOOLS = {
    "train": Task("own_graph.train", "Learn a column of your own node table, with your edge table.", ""),
    "predict": Task("own_graph.predict", "Print a `gat train` model's predictions, on the same graph or another.", ""),
    "explain": Task("own_graph.explain", "Draw and list the edges that such a model attends to around a node.", ""),
    "diagnose": Task("diagnose", "List and draw the worst bottlenecks of your own graph.", ""),
    "doctor": Task("doctor", "Check the fused kernels on this machine, and print a report to paste into a bug.", ""),
    "oversquashing": Task(
        "oversquashing", "The studies of `width`, `depth` and `topology`.", "Run it again to continue."
    ),
    "ciga-sweep": Task("ciga.comparison", "Compare CIGA and its baselines in a table.", "Run it again to continue."),
    "qm9-sweep": Task("qm9.comparison", "Compare the variants of `qm9` in tables.", "Run it again to continue."),
    "search": Task(
        "search", "Tune a citation graph's `best` recipe on its validation nodes.", "Run it again to continue."
    ),
}
