"""One recipe per experiment. Private: the command line is their interface.

Each command is a module with `run(command)`, which takes the `CommandLine`.
"""

from typing import NamedTuple


class Command(NamedTuple):
    module: str
    summary: str
    after_interrupt: str = "A run that saves to a folder continues with --resume."


COMMANDS = {
    "cora": Command("citation", "Classify the papers of Cora, as in the GAT paper."),
    "citeseer": Command("citation", "Classify the papers of CiteSeer, as in the GAT paper."),
    "pubmed": Command("citation", "Classify the papers of PubMed, as in the GAT paper."),
    "ppi": Command("ppi", "Predict protein functions in unseen interaction graphs."),
    "heterophilous": Command("heterophilous", "Classify nodes unlike their neighbours, as in minesweeper or tolokers."),
    "hgb": Command("hgb", "Classify nodes in a graph with several types of node, such as DBLP or IMDB."),
    "links": Command("links", "Find the missing links of CiteSeer or PubMed, on their published splits."),
    "closeness": Command("centrality", "Learn closeness centrality. Needs no download."),
    "betweenness": Command("centrality", "Learn betweenness centrality. Needs no download."),
    "aifb": Command("entities", "Find each researcher's group in the AIFB knowledge graph, with relational attention."),
    "mutag": Command("entities", "Tell the mutagenic compounds in the MUTAG knowledge graph, likewise."),
    "rdf": Command("entities", "The same on BGS, AM or your own triples, named with --data."),
    "ciga": Command("ciga", "Classify graphs out of distribution, with CIGA or a baseline."),
    "qm9": Command("qm9", "Learn a property of small molecules, with geometry and positional encodings."),
    "dictionary-lookup": Command("dictionary_lookup", "The GATv2 paper's task, which `--attention gat` cannot learn."),
    "train": Command("own_graph.train", "Learn from your own tables: labels of nodes, edges or molecules, or links."),
    "predict": Command(
        "own_graph.predict", "Print a `gat train` model's predictions, on the same graph or another.", ""
    ),
    "explain": Command("own_graph.explain", "Draw and list the edges that such a model attends to.", ""),
    "diagnose": Command("diagnose", "List and draw the worst bottlenecks of your own graph.", ""),
    "doctor": Command("doctor", "Check the fused kernels on this machine, and print a report to paste into a bug.", ""),
    "oversquashing": Command(
        "oversquashing", "The studies of `width`, `depth` and `topology`.", "Run it again to continue."
    ),
    "ciga-sweep": Command("ciga.comparison", "Compare CIGA and its baselines in a table.", "Run it again to continue."),
    "qm9-sweep": Command("qm9.comparison", "Compare the variants of `qm9` in tables.", "Run it again to continue."),
    "reproduce": Command(
        "reproduce", "List our figures beside the published ones, or run one again.", "Add --resume to continue."
    ),
    "search": Command(
        "search", "Tune `heterophilous`, `hgb` or a citation graph on validation nodes.", "Run it again to continue."
    ),
}
