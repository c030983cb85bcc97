"""What the jobs on links and on edge labels share: the graph of the tables' rows, its times, and the network."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gat.batching.pairs import MAX_PAIRS, SAMPLED_PAIRS
from gat.data.graph import Graph
from gat.data.graph_data import GraphData
from gat.errors import InputError
from gat.models import PairGAT
from gat.predictor.job import Columns
from gat.predictor.settings import Settings, flat
from gat.tables.choosing import Choice
from gat.tables.encoded import Encoded, Plan
from gat.tables.linked import Linked
from gat.tables.linking import link
from gat.tables.splits import Splitter, read_times
from gat.tables.table import Column
from gat.tables.texts import quoted

MAX_DRAWS = 8
FANOUT = 15, 10, 5


def read_tables(settings: Settings) -> Linked:
    if settings.devices.distributed:
        raise InputError("Links and edge labels are learned on one device. Drop --distribute and --processes.")
    edges = flat(settings.edges)
    linked = link(edges, flat(settings.nodes), settings.reading, settings.directed, settings.bipartite)
    if not linked.edges[0].known.any():
        raise InputError(f"{edges[0]} has no edges under its header.")
    return linked


def encode(
    linked: Linked, settings: Settings, splitter: Splitter, labels: Sequence[Column]
) -> tuple[Encoded, list[str]]:
    """And notes on the features. The labels, the split and the times are none."""
    time, tables = settings.splitting.time, [each.rows.table for each in linked.edges[1:]]
    timed = [table.column(time, "--time") for table in tables if time and table.has(time)]
    reserved = [*labels, *timed, *filter(None, [splitter.column])]
    plan, notes = Plan.choose(
        linked, Choice.of(linked.tables, settings.chosen_features, flat(settings.ignore), reserved)
    )
    encoded = plan.encode(linked)
    notes += [
        f"{table.path} has no column {quoted(time)}, so its edges count as there from the start."
        for table in tables
        if time and not table.has(time)
    ]
    return encoded, [*notes, *encoded.notes]


def times_of(linked: Linked, time: str | None) -> np.ndarray | None:
    """For the rows of all edge tables. A further table may lack the column, and is then earlier than all else."""
    if time is None:
        return None
    return np.concatenate(
        [
            read_times(each.rows, each.rows.table.column(time, "--time"))
            if each is linked.edges[0] or each.rows.table.has(time)
            else np.full(len(each.pairs), -np.inf)
            for each in linked.edges
        ]
    )


def graph_of(encoded: Encoded, rows: np.ndarray) -> GraphData:
    """With an edge for each of these rows."""
    is_typed = len(encoded.linked.nodes) > 1
    return GraphData(
        Graph.from_edges(encoded.pairs[rows], encoded.x.shape[0]),
        encoded.x,
        edge_features=None if encoded.row_features is None else encoded.row_features[rows],
        relations=None if encoded.row_relations is None else encoded.row_relations[rows],
        relation_names=encoded.plan.relation_names,
        node_types=encoded.linked.node_types if is_typed else None,
        node_type_names=encoded.plan.layout.types if is_typed else None,
    )


def feature_width(data: GraphData) -> int:
    """As the model sees it: a graph without features gets a column of ones."""
    return max(data.features.shape[1], 1)


def pair_names(linked: Linked, pairs: np.ndarray) -> Columns:
    ids = np.array(linked.ids, object)
    return {"source": ids[pairs[:, 0]].tolist(), "target": ids[pairs[:, 1]].tolist()}


def node_names(linked: Linked) -> Columns:
    types: Columns = {"type": [linked.nodes[each].name for each in linked.node_types]} if linked.nodes[1:] else {}
    return types | {"id": linked.ids}


@dataclasses.dataclass(frozen=True)
class Load:
    """How much an epoch holds."""

    data: GraphData
    pairs: int  # in training
    folds: int
    edge_width: int  # that the job adds to the edge features
    steps: int  # that a run on a small graph takes

    def resolved(self, given: Settings, **defaults: Any) -> Settings:
        fanout = given.batching.fanout
        settings = given.filled(layers=fanout and len(fanout)).filled(layers=1, heads=2, units=16, attention="gatv2")
        if not fanout and settings.outgrows_memory(self.data.graph.num_nodes, self._edges, self._width):
            layers = settings.shape.layers or 1
            settings = settings.filled(fanout=(*FANOUT, *[1] * layers)[:layers])
        size = settings.batching.batch_size or (SAMPLED_PAIRS if settings.batching.fanout else MAX_PAIRS)
        epochs = max(self.steps // (self.folds * math.ceil(self.pairs / self.folds / size)), 3)
        return settings.filled(optimizer="adam", learning_rate=0.01, epochs=epochs, patience=epochs, **defaults)

    def options(self, settings: Settings) -> dict[str, Any]:
        """Of the batches. They keep as many epochs' draws as a quarter of --memory holds."""
        of_a_draw = 4 * (
            self.folds * (self._edges * (7 + self._width) + 32 * self.data.graph.num_nodes) + 100 * self.pairs
        )
        draws = 0 if settings.batching.fanout else int(settings.batching.memory * 2**28 // of_a_draw)
        sampling = {"fanout": settings.batching.fanout, "batch_size": settings.batching.batch_size}
        return sampling | {"num_folds": self.folds, "num_draws": min(draws, MAX_DRAWS) if draws > 1 else None}

    @property
    def _edges(self) -> int:
        return 2 * self.data.graph.num_edges

    @property
    def _width(self) -> int:
        return self.edge_width + (0 if self.data.edge_features is None else self.data.edge_features.shape[1])


def new_model(width: int, settings: Settings) -> PairGAT:
    return PairGAT(width, **settings.backbone())
