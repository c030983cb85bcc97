"""Events, and edges with labels and times, each of which is predicted from the graph as it stood just before."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import keras
import numpy as np

from gat import plots
from gat.batching.events import EventBatches, Step
from gat.data.graph import Graph, to_host
from gat.data.graph_data import GraphData
from gat.plots.attention import Trace, by_layer
from gat.predictor import hashing
from gat.predictor.inputs.nodes import edge_columns
from gat.predictor.inputs.pair_rows import DEGREES, LABELS, MEETINGS, PATHS, Arrays, PairInputs, Sources, filled
from gat.predictor.rivals.rival import View
from gat.tables.encoded import Encoded
from gat.tables.features import usual_row
from gat.tables.splits import as_masks

AGES = "(ages of the earlier events)"
# The name of each block of `EventBatches.pair_blocks`, and the shares of the source and the target in what it adds.
BLOCKS = {
    "pair": (MEETINGS, 0.5, 0.5),
    "walks": (PATHS, 0.5, 0.5),
    "source": ("(the source's activity)", 1, 0),
    "target": ("(the target's activity)", 0, 1),
    "pair labels": ("(the pair's earlier labels)", 0.5, 0.5),
    "source labels": ("(the source's earlier labels)", 1, 0),
    "target labels": ("(the target's earlier labels)", 0, 1),
    "all labels": ("(all earlier labels)", 0, 0),
}
ROWS_AT_ONCE, TARGETS_AT_ONCE = 1 << 17, 1 << 11


class TableEvents(EventBatches):
    """Its predictions do not depend on the order of a table's rows, since it orders those of one time by what they say.

    Any labels are those of `objective.as_goals`, and `columns` are the same as inputs.
    """

    def __init__(
        self, data: GraphData, times: np.ndarray, names: Sequence[str], columns: np.ndarray | None, **options: Any
    ) -> None:
        self._names, self._columns = names, columns
        super().__init__(data, times, **options)

    def _label_inputs(self, labels: np.ndarray) -> np.ndarray:
        assert self._columns is not None
        return self._columns

    def _ties(self) -> np.ndarray:
        data, (sources, targets) = self.source.data, hashing.of_names(self._names)[self.source.edges.T]
        keys = [
            None if self._columns is None else hashing.of_rows(self._columns),  # which decides only among copies
            None if data.edge_features is None else hashing.of_rows(data.edge_features),
            data.relations,
            hashing.mixed(sources) + targets,
        ]
        return np.argsort(np.lexsort([each for each in keys if each is not None]))


def event_batches(encoded: Encoded, parts: np.ndarray | None = None, **options: Any) -> TableEvents:
    """Returns the batches of the first table's events, which are all known unless their `parts` hold some out."""
    rows, count = np.flatnonzero(encoded.known), encoded.table_sizes[0]
    data = encoded.graph_of(rows)
    if parts is not None:
        parts = np.pad(parts, (0, len(encoded.pairs) - count), constant_values=-1)[rows]
        data = dataclasses.replace(
            data, edge_masks={name: mask for name, mask in as_masks(parts).items() if mask.any()}
        )
    context = rows >= count if encoded.table_sizes[1:] else None
    return TableEvents(
        data,
        encoded.row_times[rows],
        encoded.linked.names,
        None,
        context=context,
        node_times=encoded.node_times,
        **options,
    )


def for_layers(fanout: Sequence[int], layers: int) -> tuple[int, ...]:
    """Returns a count for each of so many layers. Any beyond those of `fanout` takes one event."""
    return (*fanout, *[1] * layers)[:layers]


class EventInputs(PairInputs):
    """Without labels, a row is a source, a target and a moment of `EventLog`."""

    batches: EventBatches

    def __init__(self, encoded: Encoded, batches_of: Callable[[Encoded], Any]) -> None:
        super().__init__(encoded, batches_of)
        self._last: tuple[np.ndarray, Arrays] | None = None  # all the members of a blend ask for the same rows

    def outputs(self, network: keras.Model, rows: np.ndarray) -> np.ndarray:
        outputs, batches = np.full((len(rows), network.output_dim), np.nan, np.float32), self._for(network)
        for positions, asked, arrays in self._chunks(rows):
            outputs[positions] = network.on_steps(batches.steps(asked, arrays), self.batches.schema)
        return outputs

    def tables(self, view: View, rows: np.ndarray) -> Iterator[tuple[np.ndarray, Any]]:
        for positions, asked, arrays in self._chunks(rows):
            yield positions, self._table(asked[:, :2], arrays)

    def embeddings(self, network: keras.Model) -> np.ndarray:
        return network.embed(self.batches)

    def alone(self, row: Any) -> Step:
        return self.batches.step(asked := self._asked(rows := np.array([row])), self.batches.pair_arrays(asked, rows))

    def seen(self, network: keras.Model, row: Any, is_whole: bool) -> tuple[GraphData, Trace]:
        asked, data = self._asked(np.array([row])), self.batches.source.data
        if is_whole:
            asked = self.batches.of_each_node(asked[0, 2])
        step = self.batches.step(asked, self.batches.pair_arrays(asked, np.zeros(len(asked), int)))
        trace, count = plots.trace(network, step.inputs), len(np.unique(asked[:, :2]))
        edges, layers = by_layer(keras.tree.map_structure(to_host, step.inputs.graph), trace)
        kept = np.flatnonzero(edges[:, 1] < count)  # further hops reach earlier states of the nodes
        graph = Graph.from_edges(step.nodes[edges[kept]], data.graph.num_nodes)
        relations = None if data.relations is None else step.inputs.relations[kept]
        found = Trace([each[kept] for each in layers], [each[:count] for each in trace.embeddings])
        return GraphData(graph, relations=relations, relation_names=data.relation_names), found

    def hidden_from(self, edge: int) -> np.ndarray:
        times = self.batches.source.times
        assert times is not None
        return times + self.batches.label_delay >= times[edge]

    def spread(self, view: View, row: Any, contributions: np.ndarray) -> np.ndarray:
        """Each end has what its own features add, and half of what the pair's do."""
        sources, width = self.sources(view), len(self._end_sources)
        by_name = {name: shares for name, *shares in BLOCKS.values()}
        shares = np.array([by_name.get(name, (0, 0)) for name in sources], float)
        shares[len(sources) - 2 * width :] = np.eye(2).repeat(width, axis=0)
        ends = self._asked(np.array([row]))[0, :2]
        return np.bincount(ends, contributions @ shares[: len(contributions)], self.batches.source.num_nodes)

    def _for(self, network: keras.Model) -> EventBatches:
        return self.batches if network.blocks else self.batches.with_steps((), self.batches.batch_size)

    def _asked(self, rows: np.ndarray) -> np.ndarray:
        return self.batches.log.questions(rows) if self._has_labels else rows

    def _chunks(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, Arrays]]:
        """Yields the positions of some usable rows at a time, with their questions and their arrays."""
        if self._has_labels:  # edges that are near in time share their ends' states
            usable = np.flatnonzero(rows >= 0)
            usable = usable[np.argsort(self.batches.log.moments[rows[usable]], kind="stable")]
        else:  # a step then encodes a few targets, once for many sources
            usable = np.argsort((rows[:, 1] // TARGETS_AT_ONCE).astype(np.uint16), kind="stable")
        for start in range(0, len(usable), ROWS_AT_ONCE):
            positions = usable[start : start + ROWS_AT_ONCE]
            asked = self._asked(own := rows[positions])
            if self._last is None or not np.array_equal(self._last[0], own):
                self._last = own, self.batches.pair_arrays(asked, own)
            yield positions, asked, self._shuffle(self._last[1]) if self._shuffle else self._last[1]

    def _on(self, encoded: Encoded) -> Self:
        return type(self)(encoded, lambda encoded: self.batches.with_features(encoded.x))

    def _blank_pair(self) -> np.ndarray:
        """An edge's own columns come last."""
        blank, plan = np.zeros(len(self._sources.pair_features)), self._encoded.plan
        if self._has_labels:
            own = usual_row(plan.edge_features[0])
            blank[len(blank) - len(edge_columns(plan)) :][: len(own)] = own
        return blank

    def _name_sources(self) -> Sources:
        log, of_rows, example = self.batches.log, edge_columns(self._encoded.plan), self.batches.example()
        of_pairs: list[str] = []
        for name, block in self.batches.pair_blocks(log.questions(log.in_order[:1]), log.in_order[:1]).items():
            of_pairs += filled([], BLOCKS[name][0], block) if name in BLOCKS else of_rows
        statistics = filled([DEGREES] * (log.num_roles + 1), LABELS, log.summaries(log.nodes.starts[:1]))
        of_events = [*of_rows, *[AGES] * (log.num_roles + 2)]
        of_events = filled(of_events, LABELS, example.edge_features[:, len(statistics) :])
        return Sources(self._node_sources, statistics, [*of_events, *statistics], of_pairs)
