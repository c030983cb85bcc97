"""Dated events, each predicted from the graph as it stood just before."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse

from gat.batching.batcher import Batcher, Part
from gat.batching.device import in_floatx
from gat.batching.large import GROWTH, MARGIN, rows_of
from gat.batching.neighbours import checked_fanout
from gat.batching.padding import Shape, pad, padded_sparse, padded_union, repeated, round_up
from gat.batching.pairs import (
    HELD_OUT,
    LEVELS_OF_FIELDS,
    checked_context,
    checked_data,
    checked_pairs,
    checked_rows,
    checked_times,
    parts_of,
)
from gat.batching.targets import Column, Targets
from gat.batching.views import PairSource, dense_rows
from gat.data.batch import Batch
from gat.data.graph import LEAST_SPARE_NODES, Graph
from gat.data.graph_data import GraphData
from gat.data.schema import Schema, schema_of
from gat.errors import InputError, check_count
from gat.pairs.all_targets import AllTargets
from gat.pairs.events import Earlier, EventLog
from gat.pairs.known_labels import as_columns
from gat.pairs.next_targets import MOST_CANDIDATES, NextTargets

FANOUT, EVENTS_PER_STEP = (10,), 256
PAIRS_AT_ONCE, ROWS_AT_ONCE = 1 << 16, 1 << 18  # in a step of prediction: its pairs, and about its nodes and edges
LEAST_PADDED = 1 << 8
OF_NODES = {"node_types": np.int32, "positions": np.float32}
OF_EDGES = {"relations": np.int32, "edge_weights": np.float32}


class Step(NamedTuple):
    inputs: Batch
    nodes: np.ndarray  # the graph's node for each of the step's own. The pairs' ends come first


class EventBatches(Batcher):
    """Batches that teach a `PairGAT` what happens next. Each edge is an event, and pairs may repeat.

    A prediction at a time sees all the events that are strictly earlier, held out or not, and nothing else. The head
    reads how often and how lately the pair and its two ends have met. Attention walks each end's latest events.

    Without `edge_labels`, the model learns each event's target. Its output is the logit of the chance that a target is
    the source's next, so compile it with binary cross-entropy. With `edge_labels`, it learns those, and `predict` gives
    a row for each edge. The labels of earlier events are then inputs.

    Args:
        data: A `GraphData`, whose `edge_masks` must follow one another in time. Targets have the `node_types` that the
            events' targets have. Labels are as for `EdgeLabelBatches`, and amounts should be scaled to about ±1.
        times: A number or date for each edge, in any order.
        label_delay: How long after its event a label is known: a number, or for dates a `np.timedelta64`. A label that
            is not known before the first test event is neither trained nor validated on.
        context: A boolean for each edge, true for events of another kind. They are seen, and never predicted.
        node_times: When each node came to be. A node is a possible target after its first event or that time. Without
            such a time among the events, one that has features is possible from the start.
        fanout: For each of the model's layers, how many of a node's latest events it attends to. −1 takes all.
        batch_size: The events in a step of training.
        seed: The seed of their order, and of the wrong targets that are drawn for them.
        mask: As for `WholeGraph`.

    Examples:
        >>> from gat import Graph, GraphData
        >>> data = GraphData(Graph.from_edges([[event % 3, 3 + event % 4] for event in range(12)], 7))
        >>> len(EventBatches(data, np.arange(12), batch_size=4))
        3
    """

    def __init__(
        self,
        data: GraphData,
        times: Any,
        *,
        label_delay: Any = 0,
        context: Any = None,
        node_times: Any = None,
        fanout: Sequence[int] = FANOUT,
        batch_size: int = EVENTS_PER_STEP,
        seed: int = 0,
        mask: str | None = None,
    ) -> None:
        check_count("batch_size", batch_size)
        check_count("seed", seed, least=0)
        super().__init__(mask)
        data, self.batch_size, self.seed = checked_data(data), batch_size, seed
        labels, count = data.edge_labels, data.graph.num_edges
        if not count or isinstance(labels, Mapping) or (labels is not None and labels.dtype.kind not in "biuf"):
            raise InputError("The data needs edges, and any `edge_labels` must be one array of numbers.")
        times = checked_times(() if times is None else times, count)
        self._is_context = checked_context(context, count)
        if self._is_context.all():
            raise InputError("Every edge is `context`, so there is no event to predict.")
        self.source = PairSource(data, True, None, times, None, compares_features=False)
        self.fanout, self.levels = checked_fanout(fanout) if len(fanout) else (), LEVELS_OF_FIELDS

        _check_delay(label_delay, times, labels is not None)
        self.label_delay = label_delay
        parts = _in_time(np.where(self._is_context, -1, parts_of(data)), times, label_delay)
        names = data.edge_masks or (["train"] if self._is_context.any() else [])
        masks = {name: parts == number for number, name in enumerate(("train", *HELD_OUT)) if name in names}
        goals = np.ones((count, 1), np.float32) if labels is None else in_floatx(labels)
        self.targets, self._masks = Targets({None: Column("pair", goals, None, masks, skips_nan=True)}), masks

        columns = np.zeros((count, 0), np.float32) if labels is None else self._label_inputs(labels)
        kinds = None if context is None else self._is_context
        self.log = EventLog(self.source.edges, data.graph.num_nodes, times, kinds, columns, label_delay, self._ties())
        self.next_targets = self._next_targets(node_times) if labels is None else None
        self._asked: tuple[np.ndarray, np.ndarray | None] | None = None  # questions to predict, and their rows

    def _label_inputs(self, labels: np.ndarray) -> np.ndarray:
        return as_columns(labels, ~self._is_context)

    def _ties(self) -> np.ndarray:
        """Returns numbers that put the events of one time in an order."""
        return np.arange(len(self.source.edges))

    def _next_targets(self, node_times: Any) -> NextTargets:
        log, features, types = self.log, self.source.data.features, self.source.data.node_types
        rows, announced = log.in_order[~self._is_context[log.in_order]], np.full(log.num_nodes, len(log.times) + 1)
        if features is not None:
            announced[np.asarray(abs(features).sum(axis=1)).ravel() > 0] = -1
        if node_times is not None:
            node_times = checked_times(node_times, log.num_nodes)
            is_dated = node_times >= log.times[0]
            announced[is_dated] = log.moments_at(node_times[is_dated])
        is_target = np.ones(log.num_nodes, bool) if types is None else np.isin(types, types[log.edges[rows, 1]])
        return NextTargets(log, rows, is_target, announced)

    def with_steps(self, fanout: Sequence[int], batch_size: int) -> Self:
        """Returns the same events with another `fanout` and `batch_size`."""
        return self._changed(fanout=tuple(fanout), batch_size=batch_size)

    def with_features(self, features: Any) -> Self:
        """Returns the same events with other features of the nodes."""
        data = dataclasses.replace(self.source.data, features=features)
        return self._changed(source=PairSource(data, True, None, self.source.times, None, compares_features=False))

    # Predicting

    def of_pairs(self, pairs: Any, times: Any = None) -> Self:
        """Prepares (P, 2) sources and targets for `predict`, as of one time, a time for each, or by default now."""
        if self.next_targets is None:
            raise InputError("These events have labels, which `model.predict(events)` gives for each edge.")
        pairs, moments = checked_pairs(pairs, self.source.num_nodes), np.array(self.log.now)
        if times is not None:
            times = checked_times(np.full(len(pairs), times) if np.ndim(times) == 0 else times, len(pairs))
            if (times.dtype.kind == "M") != (self.log.times.dtype.kind == "M"):
                raise InputError("`times` must be dates if the events' are, and else numbers.")
            moments = self.log.moments_at(times)
        return self._unlabelled(np.column_stack([pairs, np.broadcast_to(moments, len(pairs))]), None)

    def of_rows(self, rows: Any) -> Self:
        """Prepares these edges for `predict`, each as of its own time."""
        rows = checked_rows(rows, len(self.source.edges))
        return self._unlabelled(self.log.questions(rows), rows)

    def all_targets(self, rows: np.ndarray) -> AllTargets:
        """Returns these events, to be ranked among all targets less the others that the source reached just then."""
        targets = self.to_rank
        return AllTargets(self.log.questions(rows), targets.targets, targets.are_possible, False, rows)

    @property
    def to_rank(self) -> NextTargets:
        if self.next_targets is None:
            raise InputError("These events have labels, so there are no targets to rank. Use `model.evaluate`.")
        return self.next_targets

    def rows_in(self, mask: str) -> np.ndarray:
        if not np.any(self._masks.get(mask, False)):
            raise InputError(f"No event is in the mask {mask!r}. Give the data `edge_masks` that hold some out.")
        return np.flatnonzero(self._masks[mask])

    def to_predict(self) -> Iterator[tuple[Batch, Any]]:
        """Yields each step's inputs, with the number of its pairs."""
        if self._asked is None and self.next_targets is not None:
            raise InputError("Say which pairs to score, as in `model.predict(events.of_pairs([[0, 1]]))`.")
        if self._asked is None:
            every = np.arange(len(self.source.edges))
            return self.of_rows(self.rows_in(self.mask or "") if self.named_mask else every).to_predict()
        return self.steps(self._asked[0], self.pair_arrays(*self._asked))

    def steps(self, asked: np.ndarray, arrays: dict[str, np.ndarray]) -> Iterator[tuple[Batch, int]]:
        """Yields the inputs for these questions and their `pair_arrays`, with the number of pairs in each step."""
        parts = [slice(start, start + PAIRS_AT_ONCE) for start in range(0, len(asked), PAIRS_AT_ONCE)][::-1]
        while parts:
            own = asked[part := parts.pop()]
            if len(own) > 1 and self._rows_needed(own) > ROWS_AT_ONCE:
                middle = part.start + len(own) // 2
                parts += [slice(middle, part.start + len(own)), slice(part.start, middle)]
            else:
                yield self.step(own, {name: each[part] for name, each in arrays.items()}).inputs, len(own)

    def assembled(self, parts: list[Part]) -> np.ndarray:
        return np.concatenate([rows[:count] for rows, count in parts])

    def node_batches(self) -> Iterator[tuple[Batch, int]]:
        """Yields inputs, each with a count. The first so many nodes of one batch after another are all the nodes."""
        asked = self.of_each_node(self.log.now)
        return self.steps(asked, self.pair_arrays(asked, 0 * asked[:, 0]))

    def of_each_node(self, moment: int) -> np.ndarray:
        """Returns a question for each node, which is both of its ends."""
        nodes = np.arange(self.source.num_nodes)
        return np.column_stack([nodes, nodes, np.full(len(nodes), moment)])

    # A step's inputs

    def pair_blocks(self, asked: np.ndarray, rows: np.ndarray | None) -> dict[str, np.ndarray]:
        """Returns the head's features by what they describe. An event's own columns are known only beside a label."""
        blocks, own = self.log.pair_features(asked), self.source.data.edge_features
        if self.next_targets is None and own is not None and rows is not None:
            blocks["own"] = dense_rows(own, rows)
        return blocks

    def pair_arrays(self, asked: np.ndarray, rows: np.ndarray | None) -> dict[str, np.ndarray]:
        """Returns the arrays that have a row for each question, by the name of their field."""
        arrays, relations = {"pair_features": np.hstack([*self.pair_blocks(asked, rows).values()])}, None
        if self.next_targets is None and (relations := self.source.data.relations) is not None:
            arrays["pair_relations"] = relations[rows].astype(np.int32)
        return arrays

    def step(self, asked: np.ndarray, arrays: dict[str, np.ndarray], num_pairs: int | None = None) -> Step:
        """Returns a graph with a node for each distinct state of an end, which receives along its latest events.

        A step of training has so many pairs, and is padded to about the size of the first. Any other is rounded up.
        """
        log, data = self.log, self.source.data
        nodes, states, ends = self._distinct_states(asked)
        every_node, every_state, hops, edges, first = [nodes], [states], list[Earlier](), [], 0
        for hop, most in enumerate(self.fanout or (0,), 1):
            hops.append(found := log.earlier(nodes, states, most))
            # The furthest senders have no events to attend to, so all of a node's states can share one row.
            sending = found.partner_states if hop < len(self.fanout) else log.nodes.starts[found.partners]
            distinct, firsts, senders = np.unique(sending, return_index=True, return_inverse=True)
            edges.append(np.stack([first + len(states) + senders, first + found.owners], axis=1))
            first, nodes, states = first + len(states), found.partners[firsts], distinct
            every_node.append(nodes)
            every_state.append(states)
        nodes, rows = np.concatenate(every_node), np.concatenate([each.rows for each in hops])

        of_nodes = {"node_statistics": log.summaries(np.concatenate(every_state))}
        of_edges = {"edge_features": np.concatenate([each.features for each in hops])}
        if data.edge_features is not None:
            of_edges["edge_features"] = np.hstack([dense_rows(data.edge_features, rows), of_edges["edge_features"]])
        for own, taken, names in ((of_nodes, nodes, OF_NODES), (of_edges, rows, OF_EDGES)):
            for name, dtype in names.items():
                if (array := getattr(data, name)) is not None:
                    own[name] = array[taken].astype(dtype)

        x = self.source.features
        x = scipy.sparse.csr_array(x)[nodes] if scipy.sparse.issparse(x) else rows_of(x, nodes)
        needed = np.array([len(nodes) + LEAST_SPARE_NODES, len(rows) + LEAST_SPARE_NODES, getattr(x, "nnz", 1)])
        node_rows, edge_rows, stored = self._room(needed, num_pairs is not None)
        graph = padded_union([Graph.from_edges(np.concatenate(edges), len(nodes))], Shape(node_rows, edge_rows, 2))
        x = padded_sparse(x, node_rows, stored) if scipy.sparse.issparse(x) else repeated(x, node_rows)
        arrays = arrays | {"pair_sources": ends[:, 0], "pair_targets": ends[:, 1]}
        num_pairs = num_pairs or round_up(len(asked), LEAST_PADDED, PAIRS_AT_ONCE)
        fields = {name: repeated(each, node_rows) for name, each in of_nodes.items()}
        fields |= {name: repeated(each, edge_rows) for name, each in of_edges.items()}
        return Step(Batch(x, graph, **fields, **{name: pad(each, num_pairs) for name, each in arrays.items()}), nodes)

    def _distinct_states(self, asked: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns the node of each distinct state of an end, those states, and (P, 2) positions among them."""
        both = np.stack([self.log.nodes.states(end, asked[:, 2]) for end in asked.T[:2]], axis=1)
        states = np.sort(both, axis=None)
        states = states[np.diff(states, prepend=-1) > 0]
        nodes = np.searchsorted(self.log.nodes.starts, states, "right") - 1
        return nodes, states, np.searchsorted(states, both).astype(np.int32)

    def _rows_needed(self, asked: np.ndarray) -> float:
        """Returns about how many edges a step on these questions has, and more if the nodes' features are wide."""
        sizes = np.diff(self.log.nodes.starts)
        ends = np.flatnonzero(np.bincount(asked[:, :2].ravel()))
        changes = min(2 * len(asked), 2 * int(np.ptp(asked[:, 2])))  # each entry gives two nodes a new state
        per_state = np.prod([most if most > 0 else sizes[ends].max() for most in self.fanout])
        width = 1 if scipy.sparse.issparse(self.source.features) else self.source.features.shape[1]
        return float((len(ends) + changes) * per_state * max(width / 64, 1))

    def _room(self, needed: np.ndarray, is_usual: bool) -> list[int]:
        """Returns padded numbers of nodes, edges and stored values, among few since each costs a compilation."""
        if not is_usual:
            rows = round_up(int(needed[:2].max()), LEAST_PADDED, PAIRS_AT_ONCE)
            return [rows, rows, round_up(int(needed[2]), LEAST_PADDED, PAIRS_AT_ONCE)]
        self._usual[:] = self._usual or np.maximum(needed * MARGIN, LEAST_PADDED).tolist()
        size = np.array(self._usual)
        while (size < needed).any():
            size *= GROWTH
        return np.ceil(size).astype(int).tolist()

    # Training

    def __len__(self) -> int:
        return math.ceil(len(self._rows) / self.batch_size)

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        index, count = range(len(self))[index], min(self.batch_size, len(self._rows))
        rows = self._shuffled[index * count : (index + 1) * count]
        asked, weights = self.log.questions(rows), self.weights[None][rows]
        labels = self.targets.columns[None].labels[rows]
        if self.next_targets is not None:
            asked, is_true, weights, _ = self.next_targets.drawn(asked, np.random.default_rng([*self._draw, index, 1]))
            labels, count = is_true[:, None].astype(np.float32), count * MOST_CANDIDATES
        if not len(asked):  # no target was possible yet
            asked, labels, weights = self.log.questions(rows[:1]), np.zeros((1, 1), np.float32), np.zeros(1, np.float32)
        return self.step(asked, self.pair_arrays(asked, rows), count).inputs, pad(labels, count), pad(weights, count)

    def set_epoch(self, epoch: int) -> None:
        super().set_epoch(epoch)
        self.__dict__.pop("_shuffled", None)

    def labels(self, level: str | None) -> Targets:
        return self.targets

    def example(self) -> Batch:
        rows = self.log.in_order[-1:]
        return self.step(asked := self.log.questions(rows), self.pair_arrays(asked, rows)).inputs

    @property
    def takes_samples(self) -> bool:
        return True

    @functools.cached_property
    def schema(self) -> Schema:  # type: ignore[override]
        schema = dataclasses.replace(schema_of([self.source.data]), ordered_pairs=True)
        if self.next_targets is None:
            return schema
        reached = self.source.edges[self._masks.get("train", slice(None)), 1]
        return dataclasses.replace(schema, usual_logit=-math.log(len(np.unique(reached)) or 1))

    def _unlabelled(self, asked: np.ndarray, rows: np.ndarray | None) -> Self:
        return self._changed(targets=Targets({}), mask=None, _asked=(asked, rows))

    @functools.cached_property
    def _rows(self) -> np.ndarray:
        """The events to learn or to score, from the earliest."""
        return self.log.in_order[self._counted_rows()[self.log.in_order]]

    @property
    def _draw(self) -> tuple[int, int]:
        """Held-out events get the same order and wrong targets every time."""
        return (0, 0) if self.mask in HELD_OUT else (self.seed, self.epoch)

    @functools.cached_property
    def _shuffled(self) -> np.ndarray:
        return np.random.default_rng(self._draw).permutation(self._rows)

    @functools.cached_property
    def _usual(self) -> list[float]:
        """The padded size of the first step of training."""
        return []


def _check_delay(delay: Any, times: np.ndarray, has_labels: bool) -> None:
    is_duration, is_dates = isinstance(delay, np.timedelta64), times.dtype.kind == "M"
    is_number = isinstance(delay, int | float | np.number) and not is_duration
    if not (is_number or is_duration) or not delay >= 0 * delay or (delay and is_duration != is_dates):
        kind = "a `np.timedelta64`, since the times are dates" if is_dates else "a number, as the times are"
        raise InputError(f"`label_delay` must be {kind}, and not below 0; got {delay!r}.")
    if delay and not has_labels:
        raise InputError("`label_delay` needs `edge_labels`.")


def _in_time(parts: np.ndarray, times: np.ndarray, delay: Any) -> np.ndarray:
    """Refuses parts that overlap in time, and leaves out the rows whose labels come only once the test has begun."""
    for number, name in enumerate(HELD_OUT, 1):
        own, before = times[parts == number], times[(parts >= 0) & (parts < number)]
        if len(own) and len(before) and own.min() <= before.max():
            raise InputError(
                f"Some {name} events are no later than events that the model would learn from. Split the `edge_masks` "
                "by time, and keep the events of one time together."
            )
    if delay and 2 in parts:
        return np.where((parts < 2) & (times + delay >= times[parts == 2].min()), -1, parts)
    return parts
