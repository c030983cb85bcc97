"""Adds the fixtures that are missing from this folder: `python -m tests.saved.make`. It never rewrites one."""

import contextlib
import shutil
import sys
from pathlib import Path

import keras
import numpy as np

from gat import Batch, Graph, GraphData, batching, cli, layers, losses, metrics, models, optimizers
from tests import archives
from tests.helpers import normal, random_edges, randomize
from tests.saved.commands import COMMANDS, FOLDERS, save_folder

HERE = Path(__file__).parent
X, EDGES, POSITIONS = normal(9, 4), random_edges(9, 25), normal(9, 3)
RELATIONS, HEADS = np.arange(25, dtype=np.int32) % 2, {"units_per_head": 2, "num_heads": 2}


def every_layer():
    x, edges, positions, relations = inputs = (
        keras.Input((4,)), keras.Input((2,), dtype="int32"), keras.Input((3,)), keras.Input((), dtype="int32")
    )  # fmt: skip
    moved, coordinates = layers.EGNN(2)((x, edges), coordinates=positions)
    outputs = [
        layers.MultiHeadGraphAttention(2, 2, attention="gatv2", residual=True)((x, edges), positions=positions),
        layers.RelationalGraphAttention(2, 2, logits="multiplicative", num_bases=1)((x, edges), relations=relations),
        *(kind(2)((x, edges)) for kind in (layers.GCN, layers.GIN, layers.GraphSAGE, layers.MessagePassing)),
        *layers.LSPE(2)((x, edges), positions=positions),
        moved,
        coordinates,
    ]
    poolings = layers.SumPooling, layers.MeanPooling, layers.MaxPooling, layers.AttentionPooling
    joined = keras.layers.Concatenate()(outputs)
    return keras.Model(inputs, keras.layers.Concatenate()([kind()((joined, edges)) for kind in poolings]))


def edge_functions():
    x, edges, edge_features = inputs = keras.Input((4,)), keras.Input((2,), dtype="int32"), keras.Input((2,))
    with_edges = layers.ResGatedGraphConv(2), layers.GINE(2), layers.CGConv(2), layers.PNA(2, mean_log_degree=1.2)
    outputs = [layer((x, edges), edge_features=edge_features) for layer in with_edges]
    outputs += [layers.AGNN()((x, edges)), layers.GlobalAttention(2, 2)((x, edges))]
    return keras.Model(inputs, keras.layers.Concatenate()(outputs))


def fixed_graph():
    layer = layers.FixedGraph(layers.GCN(2), Graph.from_edges(EDGES, 9), {"edge_weights": 1.0 + RELATIONS})
    return keras.Sequential([keras.Input((9, 4)), layer])


def learned_edges():
    weights = keras.Variable(np.ones(25, np.float32))
    layer = layers.FixedGraph(
        [layers.GIN(2), keras.layers.Dense(2)], Graph.from_edges(EDGES, 9), {"edge_weights": weights}
    )
    return keras.Sequential([keras.Input((9, 4)), layer])


def functional():
    x, edges = inputs = keras.Input((4,)), keras.Input((2,), dtype="int32")
    h = layers.NeighbourSum("relu")((layers.ResidualBlock(4, 2, normalization="batch")(inputs), edges))
    return models.GraphModel(inputs, layers.EdgeHead(2)((h + x, edges)))


# For each file, how it was made and its inputs.
MODELS = {
    "transductive": (lambda: models.GraphAttentionNetworkTransductive(3, **HEADS), (X, EDGES)),
    "transductive2": (lambda: models.GraphAttentionNetworkTransductive2(3, **HEADS), (X, EDGES)),
    "inductive": (
        lambda: models.GraphAttentionNetworkInductive(3, num_layers=1, **HEADS),
        Batch(X, EDGES, positions=POSITIONS),
    ),
    "diffusion": (lambda: models.GraphAttentionNetworkDiffusion(3, units=4, hops=2), (X, EDGES)),
    "relational": (lambda: models.RelationalGraphAttentionNetwork(3, 2, **HEADS), Batch(X, EDGES, relations=RELATIONS)),
    "ciga": (lambda: models.CIGA(3, units=4, num_layers=1, ratio=0.5), (X, EDGES)),
    "geometric": (
        lambda: models.GeometricNetwork(units=4, num_layers=2, encoding="lspe", update_coordinates=True),
        Batch(X, EDGES, coordinates=POSITIONS, positions=X),
    ),
    "gat": (
        lambda: models.GAT(3, 4, 1, 2, head="graph", feed_forward="mlp"),
        Batch(X, EDGES, edge_features=normal(25, 2), graph_features=X[:1]),
    ),
    "typed": (
        lambda: models.GAT(3, 4, 1, 2, attention="dot", separate_self=True),
        Batch(X, EDGES, edge_features=normal(25, 2), relations=RELATIONS, node_types=RELATIONS[:9]),
    ),
    "pairs": (
        lambda: models.PairGAT(2, 4, 1),
        Batch(
            X, EDGES, node_statistics=POSITIONS, pair_sources=RELATIONS[:9], pair_targets=EDGES[:9, 0], pair_features=X
        ),
    ),
    "named-types": (
        lambda: models.GAT(3, 4, 1, 2),
        GraphData(Graph.from_edges(EDGES, 9), X, relations=RELATIONS, relation_names=["buys", "sells"]),
    ),
    "functional": (functional, (X, EDGES)),
    "layers": (every_layer, (X, EDGES, POSITIONS, RELATIONS)),
    "edge-functions": (edge_functions, (X, EDGES, normal(25, 2))),
    "global": (lambda: models.GAT(3, 4, 1, 2, global_attention=True), (X, EDGES)),
    "learned-edges": (learned_edges, X[None]),
    "fixed-graph": (fixed_graph, X[None]),
}
RUNS = {
    "ppi": "ppi --data ppi.zip --layers 1 --heads 2 --units 2 --epochs 2 --schedule constant",
    "qm9": "qm9 --data qm9.csv --units 2 --layers 1 --epochs 2 --walk-steps 3",
}
# For each job of `gat train`: its tables, its further flags, and those of `gat predict`.
ONE_GRAPH = "--edges edges.csv --nodes nodes.csv"
JOBS = {
    "nodes": (ONE_GRAPH, "--label team", ""),
    "links": (ONE_GRAPH, "--links", "--top 1"),
    "edge-labels": (ONE_GRAPH, "--edge-label rating", ""),
    "graphs": (f"{ONE_GRAPH} --graphs graphs.csv", "--graph-id graph --label size --ignore smiles rating", ""),
    "molecules": ("--molecules graphs.csv", "--label size", ""),
    "dated-edge-labels": ("--edges dated.csv --nodes nodes.csv", "--edge-label rating --time day", ""),
}
JOBS |= {f"{name}-3": flags for name, flags in JOBS.items()}  # those without this ending are of format 2
JOBS |= {
    "events-3": ("--edges dated.csv --nodes nodes.csv", "--events --time day", "--top 1 --at 70"),
    "recommendations-3": ("--edges viewings.csv", "--links --bipartite --last 1", "--top 1"),
}
WITH_CHECKPOINTS = "dated-edge-labels", "dated-edge-labels-3"


def write_data(folder):
    archives.write_ppi(folder / "ppi.zip")
    archives.write_qm9(folder / "qm9.csv")


def save_model(name):
    new, inputs = MODELS[name]
    (model := new())(inputs)
    randomize(model)
    if name == "inductive":
        model.compile(optimizers.Adan(), losses.MeanAbsoluteScaledError(), metrics=[metrics.MicroF1()])
        model.fit(inputs, POSITIONS, verbose=0)
    model.save(HERE / "models" / f"{name}.keras")
    np.savetxt(HERE / "models" / f"{name}.txt", keras.ops.convert_to_numpy(model(inputs)).ravel(), "%.7g")


def save_run(name):
    with contextlib.chdir(HERE):
        write_data(Path())
        cli.main([*RUNS[name].split(), "--out", name])
        for path in ("ppi.zip", "qm9.csv", f"{name}/.lock"):
            Path(path).unlink(missing_ok=True)
    manifest = HERE / name / "run.json"
    manifest.write_text(manifest.read_text().replace(f"{HERE.resolve()}/", ""))


def predicting(job, out):
    """The command that applies a job's folder, from within `jobs/`."""
    return ["predict", job, *JOBS[job][0].split(), *JOBS[job][2].split(), "--out", str(out)]


def save_job(job):
    with contextlib.chdir(HERE / "jobs"):
        tiny = "--layers 1 --heads 1 --units 4 --epochs 5"
        cli.main(["train", *f"{JOBS[job][0]} {JOBS[job][1]} {tiny} --out {job}".split()])
        Path(job, ".lock").unlink(missing_ok=True)
        if job not in WITH_CHECKPOINTS:
            shutil.rmtree(f"{job}/seed-0")
        manifest = Path(job, "run.json")
        manifest.write_text(manifest.read_text().replace(f"{Path.cwd()}/", ""))
        cli.main(predicting(job, f"{job}-predicted.csv"))


def main(names):
    (HERE / "models").mkdir(exist_ok=True)
    for name in names or [*MODELS, *RUNS, *JOBS, *COMMANDS, "neighbours"]:
        if name in MODELS and not (HERE / "models" / f"{name}.keras").exists():
            save_model(name)
        elif name in RUNS and not (HERE / name).exists():
            save_run(name)
        elif name in JOBS and not (HERE / "jobs" / name).exists():
            save_job(name)
        elif name in COMMANDS and not (FOLDERS / name).exists():
            save_folder(name)
        elif name == "neighbours" and not (HERE / name).exists():
            batching.NeighbourLists.from_edges(EDGES, 9, folder=HERE / name)


if __name__ == "__main__":
    main(sys.argv[1:])
