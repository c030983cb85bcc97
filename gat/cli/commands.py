"""The list of commands. Each is a module of `gat` with a function `run`, which takes the `CommandLine`."""

from typing import NamedTuple


class Command(NamedTuple):
    module: str
    summary: str
    after_interrupt: str = "A run that saves to a folder continues with --resume."


AGAIN = "Run it again to continue."
GROUPS = {
    "Your own data": {
        "train": Command("cli.train", "Learn labels of nodes, edges or molecules, or links, from your tables."),
        "predict": Command("cli.predict", "Print a trained model's predictions, on any graph.", ""),
        "explain": Command("cli.explain", "Give the reasons for a prediction, or rank a model's columns.", ""),
        "diagnose": Command("cli.diagnose", "List and draw the worst bottlenecks of your graph.", ""),
    },
    "The GAT paper's experiments": {
        "cora": Command("recipes.citation", "Classify the papers of the Cora citation graph."),
        "citeseer": Command("recipes.citation", "Classify the papers of the CiteSeer citation graph."),
        "pubmed": Command("recipes.citation", "Classify the papers of the PubMed citation graph."),
        "ppi": Command("recipes.ppi", "Predict protein functions in unseen interaction graphs."),
    },
    "Experiments that need no download": {
        "closeness": Command("recipes.centrality", "Learn closeness centrality on generated graphs."),
        "betweenness": Command("recipes.centrality", "Learn betweenness centrality on generated graphs."),
        "dictionary-lookup": Command(
            "recipes.dictionary_lookup", "Learn the task that GATv2 can solve and GAT cannot."
        ),
    },
    "Other published benchmarks": {
        "heterophilous": Command(
            "recipes.heterophilous", "Classify nodes that are unlike their neighbours, as in tolokers."
        ),
        "hgb": Command("recipes.hgb", "Classify nodes in a graph with several types of node, such as DBLP."),
        "links": Command("recipes.links", "Find the missing links of CiteSeer or PubMed, on published splits."),
        "aifb": Command("recipes.entities", "Find each researcher's group in the AIFB knowledge graph."),
        "mutag": Command("recipes.entities", "Find the mutagenic compounds in the MUTAG knowledge graph."),
        "rdf": Command("recipes.entities", "Classify the entities of BGS, AM or your own RDF triples."),
        "tables": Command("cli.tables", "Train on a public table with the defaults, beside boosted trees or a forest."),
        "ciga": Command("recipes.ciga", "Classify graphs out of distribution, with CIGA or a baseline."),
        "qm9": Command("recipes.qm9", "Learn a property of small molecules from their geometry."),
    },
    "Comparing and checking": {
        "reproduce": Command(
            "cli.reproduce",
            "List our figures beside the published ones, or run one again.",
            "Add --resume to continue.",
        ),
        "search": Command(
            "recipes.search", "Tune a citation graph, `heterophilous` or `hgb` on validation nodes.", AGAIN
        ),
        "ciga-sweep": Command("recipes.ciga.comparison", "Compare CIGA and its baselines in a table.", AGAIN),
        "qm9-sweep": Command("recipes.qm9.comparison", "Compare the variants of `qm9` in tables.", AGAIN),
        "oversquashing": Command(
            "recipes.oversquashing", "Study how width, depth and topology limit a message.", AGAIN
        ),
        "doctor": Command("cli.doctor", "Check the fused kernels on this machine, for a bug report.", ""),
    },
}
COMMANDS = {name: command for commands in GROUPS.values() for name, command in commands.items()}
