"""A molecule, coloured by its random-walk encoding."""

import math
from collections.abc import Sequence

import networkx as nx
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from gat.data.graph import Graph
from gat.data.graph_data import GraphData
from gat.datasets.atoms import ELEMENTS
from gat.encodings import random_walk
from gat.errors import InputError, check_count
from gat.plots.colours import plain

MAX_PANELS = 24


def molecule(data: GraphData, steps: Sequence[int] = (2, 3, 5, 6, 12, 24)) -> Figure:
    """Draws a panel for each length of walk, with each atom coloured by the chance that a walk from it is back.

    `data` is a molecule from `load_qm9` or `load_xyz`. Only an odd ring lets a walk of odd length return.
    """
    if not isinstance(data, GraphData) or "bonds" not in data.graph_data:
        raise InputError("Give one molecule from `gat.datasets.load_qm9` or `load_xyz`.")
    if not 0 < len(steps) <= MAX_PANELS:
        raise InputError(f"`steps` must hold from 1 to {MAX_PANELS} lengths; got {len(steps)}.")
    for step in steps:
        check_count("steps", step)
    bonds, size = data.graph_data["bonds"], data.graph.num_nodes
    chances = random_walk(Graph.from_edges(bonds, size), max(steps))
    points = _layout(data.node_data["coordinates"], bonds)
    elements, shrink = data.features[:, : len(ELEMENTS)].argmax(axis=1), min(1, 24 / size)

    columns = min(len(steps), 3)
    rows = math.ceil(len(steps) / columns)
    figure = Figure(figsize=(3.9 * max(columns, 1.4), 3.2 * rows + 0.4), layout="constrained")
    for number, step in enumerate(steps, 1):
        axes, values = figure.add_subplot(rows, columns, number, title=f"{step} steps"), chances[:, step - 1]
        axes.add_collection(LineCollection(list(points[bonds]), colors="0.6", zorder=1))
        top, areas = values.max() or 1, shrink * np.where(elements > 0, 230, 120)
        dots = axes.scatter(points[:, 0], points[:, 1], areas, values, cmap="viridis", vmin=0, vmax=top, zorder=2)
        for point, element, value in zip(points, elements, values, strict=True):
            style = {"size": 8 * shrink**0.5, "color": "white" if value < 0.6 * top else "black"}
            axes.annotate(ELEMENTS[element], point, ha="center", va="center_baseline", **style)
        axes.set(aspect="equal", adjustable="datalim")
        axes.margins(0.1)
        axes.set_axis_off()
        figure.colorbar(dots, shrink=0.7)
    title = data.graph_data.get("title")
    figure.suptitle("The chance that a random walk has returned" + (f": {plain(title, 40)}" if title else ""))
    return figure


def _layout(coordinates: np.ndarray, bonds: np.ndarray) -> np.ndarray:
    """Returns the atoms' positions in the flattest view of the molecule, spread out so that none hides another."""
    centred = coordinates - coordinates.mean(axis=0)
    flat = centred @ np.linalg.eigh(centred.T @ centred)[1][:, :0:-1]
    network = nx.empty_graph(len(flat))
    network.add_edges_from(bonds.tolist())
    if not (2 < len(flat) <= 150 and nx.is_connected(network)):
        return flat
    start = flat + np.random.default_rng(0).normal(0, 0.05, flat.shape)
    positions = nx.kamada_kawai_layout(network, pos=dict(enumerate(start)))
    return np.array([positions[atom] for atom in network])
