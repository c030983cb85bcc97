"""One recipe per experiment. Private: the command line is their interface.

Each command is a module with `run(command)`, which takes the `CommandLine`. Its examples are in `gat/help.py`.
"""

from typing import NamedTuple


class Command(NamedTuple):
    module: str
    summary: str
    after_interrupt: str = "A run that saves to a folder continues with --resume."


AGAIN = "Run it again to continue."
GROUPS = {
    "Your own data": {
        "train": Command("own_graph.train", "Learn labels of nodes, edges or molecules, or links, from your tables."),
        "predict": Command("own_graph.predict", "Print a trained model's predictions, on any graph.", ""),
        "explain": Command("own_graph.explain", "Draw and list the edges that a trained model attends to.", ""),
        "diagnose": Command("diagnose", "List and draw the worst bottlenecks of your graph.", ""),
    },
    "The GAT paper's experiments": {
        "cora": Command("citation", "Classify the papers of the Cora citation graph."),
        "citeseer": Command("citation", "Classify the papers of the CiteSeer citation graph."),
        "pubmed": Command("citation", "Classify the papers of the PubMed citation graph."),
        "ppi": Command("ppi", "Predict protein functions in unseen interaction graphs."),
    },
    "Experiments that need no download": {
        "closeness": Command("centrality", "Learn closeness centrality on generated graphs."),
        "betweenness": Command("centrality", "Learn betweenness centrality on generated graphs."),
        "dictionary-lookup": Command("dictionary_lookup", "Learn the task that GATv2 can solve and GAT cannot."),
    },
    "Other published benchmarks": {
        "heterophilous": Command("heterophilous", "Classify nodes that are unlike their neighbours, as in tolokers."),
        "hgb": Command("hgb", "Classify nodes in a graph with several types of node, such as DBLP."),
        "links": Command("links", "Find the missing links of CiteSeer or PubMed, on published splits."),
        "aifb": Command("entities", "Find each researcher's group in the AIFB knowledge graph."),
        "mutag": Command("entities", "Find the mutagenic compounds in the MUTAG knowledge graph."),
        "rdf": Command("entities", "Classify the entities of BGS, AM or your own RDF triples."),
        "ciga": Command("ciga", "Classify graphs out of distribution, with CIGA or a baseline."),
        "qm9": Command("qm9", "Learn a property of small molecules from their geometry."),
    },
    "Comparing and checking": {
        "reproduce": Command(
            "reproduce", "List our figures beside the published ones, or run one again.", "Add --resume to continue."
        ),
        "search": Command("search", "Tune a citation graph, `heterophilous` or `hgb` on validation nodes.", AGAIN),
        "ciga-sweep": Command("ciga.comparison", "Compare CIGA and its baselines in a table.", AGAIN),
        "qm9-sweep": Command("qm9.comparison", "Compare the variants of `qm9` in tables.", AGAIN),
        "oversquashing": Command("oversquashing", "Study how width, depth and topology limit a message.", AGAIN),
        "doctor": Command("doctor", "Check the fused kernels on this machine, for a bug report.", ""),
    },
}
COMMANDS = {name: command for commands in GROUPS.values() for name, command in commands.items()}
