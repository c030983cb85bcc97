"""The study of topology: how far untrained networks spread a signal, against effective resistance."""

import functools
import itertools
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import keras
import numpy as np
import scipy.stats
from matplotlib.figure import Figure
from rich.table import Table
from scipy.sparse import csgraph

from gat.analysis import effective_resistance
from gat.data.graph import Graph
from gat.datasets import tu
from gat.errors import InputError
from gat.linalg.adjacency import adjacency_matrix
from gat.plots.colours import plain
from gat.recipes.oversquashing.common import MODELS, WITH_LOOPS, Model, Plot, checked_folder, conclude, new_layer
from gat.runs.options import Runs
from gat.runs.scores import mean_and_deviation, summarise
from gat.runs.settings import Count, Several, group
from gat.runs.sweep import Row, sweep

SCORES = ("graph", "nodes", "resistance", "propagation", "dead")
BINS = 12


@group
class Topology:
    """Measure signal propagation against effective resistance, with untrained networks."""

    task: ClassVar[str] = "oversquashing-topology"
    datasets: Several[str] = ("NCI1", "PROTEINS", "ENZYMES", "PTC_MR")
    """TU datasets, by name or by path."""
    data: Path | None = None
    """The folder of their zip files. By default they are looked for in GAT_DATA and the data folder, or downloaded."""
    models: Several[Model] = ("gcn", "gat", "sage", "gin")
    """The kinds of layer to compare."""
    layers: Count = 10
    """The number of layers in a network."""
    units: Count = 5
    """The width of the signal and of each layer."""
    sources: Count = 10
    """How many source nodes to draw in each graph, each with new weights."""
    batch_size: Count = 16
    """Graphs that share each draw of the weights. The paper's is 1, which is several times slower."""
    plot: Plot = None
    run: Runs = Runs()


class Example(NamedTuple):
    number: int
    graph: Graph
    hops: np.ndarray  # (N, N)
    resistance: np.ndarray  # (N,): the sum to all other nodes


def study(flags: Topology) -> None:
    out, seeds = checked_folder(flags), flags.run.seeds
    paths = {name: tu.SOURCE.locate(name, flags.data) for name in flags.datasets}
    examples = functools.lru_cache(maxsize=1)(lambda name: connected_examples(paths[name]))
    network = functools.cache(lambda model: new_network(model, flags.units, flags.layers))

    def work(dataset: str, model: Model, seed: int) -> tuple[list[Row], str]:
        rows = measure(examples(dataset), network(model), model in WITH_LOOPS, flags, seed)
        return rows, f"rank correlation {correlations(rows)['rho']:.2f} over {len(rows):,} connected graphs"

    jobs = [{"dataset": d, "model": m, "seed": s} for d, m, s in itertools.product(paths, flags.models, seeds)]
    settings = {name: getattr(flags, name) for name in ("layers", "units", "sources", "batch_size")}
    rows = sweep(out, flags.task, settings, jobs, SCORES, work)

    table = Table(
        "", "", "ρ", "ρ given size", "… and alive", "dead, %", title="Propagation against resistance, by rank"
    )
    summary, groups = [], {}
    for dataset, model in itertools.product(paths, dict.fromkeys(flags.models)):
        groups[dataset, model] = [row for row in rows if (row["dataset"], row["model"]) == (dataset, model)]
        runs = [correlations([row for row in groups[dataset, model] if row["seed"] == seed]) for seed in seeds]
        summary.append(result := {"dataset": dataset, "model": model} | summarise(runs))
        cells = [mean_and_deviation(result, name, "{:.2f}".format, len(runs)) for name in runs[0] if name != "dead"]
        table.add_row(Path(dataset).stem, MODELS[model], *cells, f"{100 * result['mean']['dead']:.0f}")
    conclude(flags, out, table, summary, draw(groups))


def connected_examples(path: Path) -> list[Example]:
    examples = []
    for number, data in enumerate(tu.load_tu(path)):
        hops = csgraph.shortest_path(adjacency_matrix(data.graph, None), unweighted=True)
        if len(hops) > 1 and np.isfinite(hops).all():
            examples.append(
                Example(number, data.graph, hops.astype(np.int16), effective_resistance(data.graph).sum(axis=1))
            )
    if len(examples) < 4:
        raise InputError(f"{path} has {len(examples)} connected graphs, too few for a correlation. Choose another set.")
    return examples


def new_network(model: Model, units: int, layers: int) -> keras.Model:
    hidden, edges = keras.Input((units,)), keras.Input((2,), dtype="int32")
    inputs = hidden, edges
    for _ in range(layers):
        hidden = new_layer(model, units, root_weight=False, activation="relu", use_bias=False)((hidden, edges))
    return keras.Model(inputs, hidden)


def spread(outputs: np.ndarray, hops: np.ndarray) -> float:
    """Returns the paper's h⊙: the output's mean distance from the source, over the largest distance and the width."""
    mass = outputs.sum(axis=1, dtype=float)
    return float(mass @ hops / (outputs.shape[1] * hops.max() * mass.sum())) if mass.any() else 0.0


def measure(examples: list[Example], network: keras.Model, self_loops: bool, flags: Topology, seed: int) -> list[Row]:
    random = np.random.default_rng(seed)
    links = [Graph.from_edges(each.graph.edges, len(each.hops), self_loops).edges for each in examples]
    shapes = [tuple(weight.shape) for weight in network.weights]
    sums = np.zeros((len(examples), 3))
    for _ in range(flags.sources):
        order = random.permutation(len(examples))  # new batches each time, so that graphs seldom share weights
        for batch in np.split(order, range(flags.batch_size, len(order), flags.batch_size)):
            starts = np.cumsum([0, *(len(examples[i].hops) for i in batch)])
            sources = random.integers(np.diff(starts))
            edges = np.concatenate([links[i] + start for i, start in zip(batch, starts, strict=False)])
            size = 2 ** int(max(starts[-1] + 1, len(edges) / 4)).bit_length()  # few sizes, so few compilations
            x = np.zeros((size, flags.units), np.float32)
            x[starts[:-1] + sources] = scipy.special.softmax(random.normal(size=(len(batch), flags.units)), axis=1)
            edges = np.pad(edges.astype(np.int32), [(0, 4 * size - len(edges)), (0, 0)], constant_values=size - 1)

            glorot_uniform = [random.uniform(-1, 1, shape) * (6 / sum(shape)) ** 0.5 for shape in shapes]
            network.set_weights(glorot_uniform)
            outputs = np.split(network.predict_on_batch((x, edges)), starts[1:])
            for i, source, output in zip(batch, sources, outputs, strict=False):
                sums[i] += examples[i].resistance[source], spread(output, examples[i].hops[source]), not output.any()
    return [
        dict(zip(SCORES, (each.number, len(each.hops), *means), strict=True))
        for each, means in zip(examples, sums / flags.sources, strict=True)
    ]


def correlations(rows: list[Row]) -> dict[str, float]:
    """Returns Spearman's ρ: as it is, with the graphs' sizes held fixed, and also without the dead networks.

    A network is dead if all its outputs are zero.
    """
    nodes, resistance, propagation, dead = (np.array([row[name] for row in rows]) for name in SCORES[1:])
    alive = dead < 1
    return {
        "rho": rank_correlation(resistance, propagation),
        "rho_given_size": rank_correlation(resistance, propagation, nodes),
        "rho_given_size_alive": rank_correlation(
            resistance[alive], propagation[alive] / (1 - dead[alive]), nodes[alive]
        ),
        "dead": float(dead.mean()),
    }


def rank_correlation(x: np.ndarray, y: np.ndarray, control: np.ndarray | None = None) -> float:
    """Returns Spearman's ρ, or the partial one that holds `control` fixed. It is 0 where x or y is constant."""
    ranks = scipy.stats.rankdata([x, y], axis=1).T
    basis = np.column_stack([np.ones(len(x)), *([] if control is None else [scipy.stats.rankdata(control)])])
    first, second = (ranks - basis @ np.linalg.lstsq(basis, ranks)[0]).T
    sizes = np.linalg.norm(first), np.linalg.norm(second)
    return float(first @ second / np.prod(sizes)) if min(sizes) > 1e-6 else 0.0


def draw(groups: dict[tuple[str, Any], list[Row]]) -> Figure:
    """Draws mean propagation in bins of resistance: as measured, and relative to graphs of about the same size."""
    datasets = list(dict.fromkeys(dataset for dataset, _ in groups))
    figure = Figure(figsize=(1.8 + 3.1 * len(datasets), 6), layout="constrained")
    panels = figure.subplots(2, len(datasets), sharey="row", squeeze=False)
    for (dataset, model), rows in groups.items():
        nodes, resistance, propagation = (np.array([row[name] for row in rows]) for name in SCORES[1:4])
        basis = np.vander(np.log(nodes), 3)
        usual = [basis @ np.linalg.lstsq(basis, values)[0] for values in (np.log(resistance), propagation)]
        views = (resistance, propagation), (np.log2(resistance / np.exp(usual[0])), propagation - usual[1])
        for axes, (x, y) in zip(panels[:, datasets.index(dataset)], views, strict=True):
            bins = np.array_split(np.argsort(x), min(BINS, len(x)))
            means = [[values[each].mean() for each in bins] for values in (x, y)]
            axes.plot(*means, marker=".", color=f"C{list(MODELS).index(model)}", label=MODELS[model])
    for dataset, (upper, lower) in zip(datasets, panels.T, strict=True):
        upper.set(title=plain(Path(dataset).stem), xlabel="resistance from the source", xscale="log")
        upper.tick_params(which="minor", labelbottom=False)
        lower.set(xlabel="log₂ of resistance over the usual")
    panels[0, 0].set_ylabel("propagation")
    panels[1, 0].set_ylabel("less the usual for the size")
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.suptitle("Signal propagation in untrained networks")
    return figure
