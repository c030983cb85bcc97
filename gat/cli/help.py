"""What `--help` opens with: examples, and the flags that most people need. The full list comes from the settings."""

from typing import NamedTuple

from gat.cli.commands import COMMANDS, GROUPS


class Opening(NamedTuple):
    examples: list[str]  # what follows the command's name
    flags: dict[str, str]


DATA = {"--data PATH": "Use this copy of the dataset."}
RUNS = {"--runs N": "Train N times, with consecutive seeds, and report the mean."}
OUT = {"--out FOLDER": "Save the models, logs and results there."}
RESUME = {"--resume": "Continue a saved run that was interrupted."}
PLOT = {"--plot FILE": "Draw the result in this image file."}
TRAINING = {"--epochs N": "Train for at most N epochs."} | RUNS | OUT | RESUME | PLOT
TABLES = {
    "--edges FILE": "A table with a row for each edge.",
    "--nodes FILE": "A table with a row for each node.",
    "--molecules FILE": "A table of SMILES, instead of those two.",
}
CITATION = Opening(
    ["", "--recipe best --runs 10", "--attention gatv2 --plot curves.png"],
    {"--recipe NAME": "`paper` follows the GAT paper, and `best` is more accurate."} | DATA | TRAINING,
)
CENTRALITY = Opening(["", "--graphs ppi --runs 3"], {"--graphs NAME": "Generated graphs, or `ppi`."} | TRAINING)
RELATIONAL = {
    "--logits KIND": "Score an edge in the `additive` or the `multiplicative` way.",
    "--softmax KIND": "Normalise `within` each relation, or `across` them.",
}
ENTITIES = Opening(["--runs 20", "--logits multiplicative --softmax across"], RELATIONAL | DATA | TRAINING)
NAMED = {"--data NAME": "A published dataset's name, or your own data in its format."}

OPENINGS = {
    "train": Opening(
        [
            "--edges links.csv --nodes people.csv --label team --out model",
            "--edges links.csv --links",
            "--edges payments.csv --events --time date",
            "--edges ratings.csv --bipartite --edge-label rating",
            "--molecules measured.csv --label solubility",
        ],
        TABLES
        | {
            "--label COLUMN": "Predict this column of the nodes or the molecules.",
            "--edge-label COLUMN": "Predict this column of the edges.",
            "--links": "Predict which links are missing.",
            "--events": "Predict which target each source reaches next.",
            "--time COLUMN": "Test on the latest rows, as this column dates them.",
            "--group COLUMN": "Keep each customer's or patient's rows in one part of the split.",
            "--folds K": "Cross-validate in K folds.",
            "--minutes N": "First search for better settings, for N minutes.",
            "--refit": "After scoring, train again on all the labels.",
        }
        | OUT,
    ),
    "predict": Opening(
        ["model --edges links.csv --nodes people.csv --out predictions.csv", "model --edges links.csv --top 10"],
        TABLES
        | {
            "--top K": "List each source's K likeliest new links, or next targets.",
            "--at TIME": "With a model of events, see only those before this time.",
            "--probabilities": "Add each class's probability.",
            "--coverage SHARE": "Give intervals or sets that hold this share of the labels.",
            "--out FILE": "Write the predictions to this CSV, Parquet or Excel file.",
        },
    ),
    "explain": Opening(
        ["model --edges links.csv --nodes people.csv --node ada", "model --molecules new.csv --row 2", "model"],
        TABLES
        | {
            "--node ID": "Explain this node.",
            "--pair ID ID": "Explain this link or edge.",
            "--row N": "Explain this molecule, counted from 1.",
        }
        | PLOT,
    ),
    "diagnose": Opening(
        ["--edges links.csv --top 20"],
        {"--edges FILE": TABLES["--edges FILE"], "--top N": "List the N worst edges."} | PLOT,
    ),
    "cora": CITATION,
    "citeseer": CITATION,
    "pubmed": CITATION,
    "ppi": Opening(
        ["", "--recipe paper --plot curves.png", "--resume"],
        {"--recipe NAME": "`default`, `long` for more accuracy, `large`, or the GAT `paper`'s."} | DATA | TRAINING,
    ),
    "closeness": CENTRALITY,
    "betweenness": CENTRALITY,
    "dictionary-lookup": Opening(
        ["--plot attention.png", "--attention gat"],
        {"--attention KIND": "`gatv2` or `gat`.", "--keys N": "Put N entries in each dictionary."} | PLOT,
    ),
    "heterophilous": Opening(["--data minesweeper", "--data tolokers --runs 5"], NAMED | TRAINING),
    "hgb": Opening(["--data DBLP", "--data IMDB --runs 5"], NAMED | TRAINING),
    "links": Opening(["--data citeseer", "--data pubmed --runs 5"], NAMED | TRAINING),
    "tables": Opening(["esol --runs 5", "tolokers --json scores.json"], RUNS | OUT | RESUME),
    "aifb": ENTITIES,
    "mutag": ENTITIES,
    "rdf": Opening(["--data bgs", "--data my-triples --label-column kind"], NAMED | RELATIONAL | TRAINING),
    "ciga": Opening(
        ["--dataset spmotif-mixed --bias 0.9 --plot chosen.png", "--dataset NCI1 --method erm"],
        {
            "--dataset NAME": "A benchmark's name, or a file or folder.",
            "--method NAME": "`cigav2`, `cigav1`, or a baseline such as `erm`.",
            "--ratio SHARE": "Keep this share of each graph's edges.",
        }
        | TRAINING,
    ),
    "qm9": Opening(
        ["--recipe best", "--target homo --train-size 10000", "--predict molecules.xyz"],
        {
            "--recipe NAME": "`default` is quick, and `best` is the most accurate.",
            "--target NAME": "Learn this property. By default it is `alpha`, the polarizability.",
            "--predict FILE": "Apply the latest run to the molecules of this XYZ file.",
        }
        | TRAINING,
    ),
    "reproduce": Opening(
        ["", "pubmed", "cora --runs 5"], {"--runs N": "Run only N seeds, for a quicker check."} | DATA | RESUME
    ),
    "search": Opening(
        ["cora", "heterophilous --data tolokers --minutes 40"],
        {"--minutes N": "Search for about N minutes."} | NAMED | OUT | RESUME,
    ),
    "ciga-sweep": Opening(
        ["--datasets spmotif-struc PROTEINS --methods erm cigav2 --out sweep"],
        {"--datasets NAME …": "The table's rows.", "--methods NAME …": "The table's columns."} | RUNS | OUT,
    ),
    "qm9-sweep": Opening(
        ["--tables findings --runs 3 --out sweep"],
        {"--tables NAME …": "Choose among `variants`, `depth` and `findings`."} | RUNS | OUT,
    ),
    "oversquashing": Opening(["width --runs 3", "depth", "topology --datasets NCI1"], RUNS | OUT | PLOT),
    "doctor": Opening(["", "--json report.json"], {"--backend NAME": "Check `jax`, `tensorflow` or `torch`."}),
}


def overview() -> str:
    parts = ["Graph attention for Keras 3.", f"Example:\n  gat train {OPENINGS['train'].examples[0]}"]
    for title, commands in GROUPS.items():
        parts.append(_section(title, {name: command.summary for name, command in commands.items()}))
    return "\n\n".join([*parts, "`gat COMMAND --help` gives a command's examples and flags."])


def opening(name: str) -> str:
    examples = "".join(f"\n  gat {name} {each}".rstrip() for each in OPENINGS[name].examples)
    flags = _section("The flags that most people need", OPENINGS[name].flags)
    return f"{COMMANDS[name].summary}\n\nExamples:{examples}\n\n{flags}\n"


def _section(title: str, entries: dict[str, str]) -> str:
    return "\n".join([f"{title}:", *(f"  {name:<21}{text}" for name, text in entries.items())])
