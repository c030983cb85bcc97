"""What `gat explain --pair` shows, for links and for edge labels alike."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from gat import plots
from gat.data.batch import Batch
from gat.data.graph import to_host
from gat.data.graph_data import GraphData
from gat.errors import InputError
from gat.plots.attention import mean_attention
from gat.plots.pairs import pair_neighbourhood
from gat.predictor import explain as explaining
from gat.runs.report import printable, say
from gat.system.wording import counted
from gat.tables.linked import Linked
from gat.tables.texts import listed


def find_pair(linked: Linked, ids: Sequence[str]) -> list[int]:
    """An id that several types have is taken for the type at that end of the first edge table."""
    return [explaining.find_node(linked, *each) for each in zip(ids, linked.layout.end_types[0], strict=True)]


def show(flags: Any, model: Any, inputs: Batch, pair: Sequence[int], names: Sequence[str], data: GraphData) -> None:
    """Lists and draws the edges that the two ends attend to, in the graph that this prediction saw."""
    if pair[0] == pair[1]:
        raise InputError("--pair needs two different nodes.")
    graph, trace = keras.tree.map_structure(to_host, inputs.graph), plots.trace(model, inputs)
    seen = GraphData(graph, relations=inputs.relations, relation_names=data.relation_names)
    attention = explaining.chosen_attention(flags, trace)
    edges = mean_attention(graph, attention)[0]
    common = np.setdiff1d(np.intersect1d(*(edges[edges[:, 1] == end, 0] for end in pair)), pair)
    shared = f"{counted(len(common), 'neighbour')}: {listed([names[node] for node in common])}"
    say(printable(f"They share {shared if len(common) else 'no neighbour'}."))
    for end in pair:
        say(printable(f"Edges into {names[end]}:"))
        explaining.list_edges(flags, seen, attention, end, names, shared=lambda node: "yes" * (node in common))
    types = None if data.node_types is None else np.array(data.node_type_names)[data.node_types]
    explaining.save_pictures(flags, pair_neighbourhood(graph, attention, pair, names), seen, trace, types, "type")
