"""A whole small graph or molecule, with its attention."""

from collections.abc import Sequence
from typing import Any

import networkx as nx
import numpy as np
import scipy.sparse.csgraph
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from gat.data.graph_data import GraphData
from gat.datasets import chemistry, smiles
from gat.errors import InputError
from gat.plots.attention import is_nearly_uniform, mean_attention
from gat.plots.colours import plain

MAX_NODES, ABOVE_EVEN = 1_000, 1.1
INCHES_PER_EDGE, MIN_INCHES, MAX_INCHES = 0.75, 3.5, 14.0
FONT_POINTS, LETTER_INCHES, LINE_INCHES = 8, 0.085, 0.22
ELEMENT_COLOURS = {"C": "0.15", "N": "#1f4fd0", "O": "#d02020", "S": "#9a7d00", "P": "#c06000"}


def whole_graph(data: GraphData, attention: Any, *, title: str = "") -> Figure:
    """Draws a graph of up to 1,000 nodes, with each edge shaded by its attention against an even share.

    The half of a line that touches a node shows how much that node attends to the other end. A molecule from
    `gat.datasets.load_smiles` is drawn as a chemist would, with its atoms numbered from 1 in the order of its SMILES.
    A name that would overlap another is left out.

    Args:
        data: The graph that the model was given.
        attention: As for `strongest_edges`.
        title: Written above the picture.
    """
    if not isinstance(data, GraphData) or not 0 < data.graph.num_nodes <= MAX_NODES:
        raise InputError(f"Only a `GraphData` of 1 to {MAX_NODES:,} nodes can be drawn whole.")
    edges, weights = mean_attention(data.graph, attention)
    if np.bincount(edges[:, 1]).max(initial=0) > 1 and not len(uneven_edges(edges, weights)):
        title = f"{title}\nAttention is nearly uniform".strip()
    ratios, between = against_even(edges, weights), edges[:, 0] != edges[:, 1]
    edges, ratios = edges[between], ratios[between]
    molecule = smiles.parse(data.graph_data.get("smiles"))
    points = _graph_layout(edges, data.graph.num_nodes) if molecule is None else molecule_layout(molecule)
    points, size = _in_inches(points, edges)

    figure = Figure(figsize=(size[0] + 1.3, size[1] + 0.3 + 0.2 * len(title.splitlines())))
    width, height = figure.get_size_inches()
    axes = figure.add_axes((0, 0, size[0] / width, size[1] / height), xlim=(0, size[0]), ylim=(0, size[1]))
    axes.set_axis_off()
    halves = np.stack([points[edges[:, 1]], points[edges].mean(axis=1)], axis=1)
    axes.add_collection(LineCollection(list(points[edges]), colors="0.5", linewidths=0.7, zorder=1))
    if molecule:
        axes.add_collection(LineCollection(extra_bond_lines(molecule, points), colors="0.5", linewidths=0.9, zorder=1))
    widths = 1 + 2.5 * np.minimum(ratios, 2)
    shaded = LineCollection(list(halves), array=ratios, cmap="coolwarm", norm=Normalize(0, 2), linewidths=widths)
    axes.add_collection(shaded)
    bar = figure.add_axes((size[0] / width, 0.2, 0.16 / width, 0.55))
    figure.colorbar(shaded, bar, label="attention / an even share", ticks=[0, 1, 2], extend="max")
    axes.scatter(points[:, 0], points[:, 1], s=14, color="0.3", zorder=3)

    names = [plain(name, 12) for name in node_names(data)]
    colours = [ELEMENT_COLOURS.get(name.rstrip("0123456789+-"), "#187a30") if molecule else "0.15" for name in names]
    box = {"boxstyle": "round,pad=0.2", "facecolor": "white", "edgecolor": "0.75", "linewidth": 0.5}
    for node in _names_that_fit(points, names):
        style: Any = {"size": FONT_POINTS, "color": colours[node], "ha": "center", "va": "center"}
        axes.annotate(names[node], points[node], bbox=box, zorder=4, **style)
    figure.suptitle("\n".join(plain(line, int(11 * width)) for line in title.splitlines()), size=10)
    return figure


def against_even(edges: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Returns each edge's attention over what it would have if its receiver attended evenly to the open ones."""
    return weights * np.bincount(edges[:, 1], weights != 0)[edges[:, 1]]


def uneven_edges(edges: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Returns the rows of the edges that get well over an even share at a node that is not uniform, strongest first."""
    order = np.argsort(edges[:, 1], kind="stable")
    order = order[weights[order] != 0]  # a gate has closed the others
    by_node = np.split(order, np.flatnonzero(np.diff(edges[order, 1])) + 1)
    chosen = [row for rows in by_node if len(rows) > 1 and not is_nearly_uniform(weights[rows]) for row in rows]
    ratios = against_even(edges, weights)
    return np.array(sorted((row for row in chosen if ratios[row] > ABOVE_EVEN), key=lambda row: -ratios[row]), int)


def node_names(data: GraphData) -> list[str]:
    """Returns each node's name. An atom's is its element and its number, with the sign of any charge."""
    if (molecule := smiles.parse(data.graph_data.get("smiles"))) is None:
        return [str(name) for name in data.node_names or range(data.graph.num_nodes)]
    signs = {-1: "-", 0: "", 1: "+"}
    return [
        f"{atom.GetSymbol()}{atom.GetIdx() + 1}{signs[np.sign(atom.GetFormalCharge())]}" for atom in molecule.GetAtoms()
    ]


def molecule_layout(molecule: Any) -> np.ndarray:
    chemistry.rdkit("Chem.rdDepictor").Compute2DCoords(molecule)
    return molecule.GetConformer().GetPositions()[:, :2]


def extra_bond_lines(molecule: Any, points: np.ndarray) -> list[np.ndarray]:
    """Returns a short line beside each double bond, and two beside a triple one."""
    chemistry.rdkit().KekulizeIfPossible(molecule, clearAromaticFlags=True)
    lines = []
    for bond in molecule.GetBonds():
        ends = points[[bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()]]
        along = ends[1] - ends[0]
        sides = {"DOUBLE": [1], "TRIPLE": [1, -1]}.get(bond.GetBondType().name, [])
        lines += [ends + np.outer([0.25, -0.25], along) + 0.1 * side * along[::-1] * (1, -1) for side in sides]
    return lines


def _graph_layout(edges: np.ndarray, count: int) -> np.ndarray:
    """Returns positions whose distances follow those in the graph, with separate components a little apart."""
    adjacency = scipy.sparse.csr_array((np.ones(len(edges)), edges.T), (count, count))
    hops = scipy.sparse.csgraph.shortest_path(adjacency, directed=False, unweighted=True)
    hops[np.isinf(hops)] = hops[np.isfinite(hops)].max() / 2 + 2
    distances = {node: dict(enumerate(row)) for node, row in enumerate(hops.tolist())}
    # Classical scaling gives a start without twists, and the noise parts nodes that it puts on one spot.
    centring = np.eye(count) - 1 / count
    sizes, directions = np.linalg.eigh(-centring @ np.square(hops) @ centring / 2)
    start = np.random.default_rng(0).normal(0, 0.05, (count, 2))
    start[:, : min(count, 2)] += (directions * np.sqrt(np.maximum(sizes, 0)))[:, ::-1][:, :2]
    return np.array(list(nx.kamada_kawai_layout(nx.empty_graph(count), distances, dict(enumerate(start))).values()))


def _in_inches(points: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the points on the page, and the size of the drawing."""
    centred = points - (points.max(axis=0) + points.min(axis=0)) / 2
    extent = np.maximum(np.ptp(points, axis=0), 1e-9)
    usual = np.median(np.linalg.norm(np.subtract(*points[edges.T]), axis=1)) if len(edges) else extent.max() / 2
    scale = max(INCHES_PER_EDGE / max(usual, 1e-9), 0.4 * len(points) ** 0.5 / extent.max())
    scale = min(scale, MAX_INCHES / extent.max())
    size = np.maximum(extent * scale + 1.2, (MIN_INCHES + 1.5, MIN_INCHES))
    return centred * scale + size / 2, size


def _names_that_fit(points: np.ndarray, names: Sequence[str]) -> list[int]:
    """Returns the nodes whose names overlap no earlier name that is kept."""
    halves = np.array([((len(name) + 1) * LETTER_INCHES / 2, LINE_INCHES / 2) for name in names])
    halves[:, 0] += [sum(not (c.islower() or c.isdigit()) or c in "mw" for c in name) * 0.02 for name in names]
    kept: list[int] = []
    for node in range(len(points)):
        if (np.abs(points[kept] - points[node]) >= halves[kept] + halves[node]).any(axis=1).all():
            kept.append(node)
    return kept
