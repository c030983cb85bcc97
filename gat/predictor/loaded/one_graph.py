"""What the models of nodes, of links and of edge labels share: one graph, whose nodes are found by their ids."""

import abc
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from gat.errors import InputError
from gat.predictor.loaded.base import LoadedTables
from gat.predictor.settings import Tables, flat
from gat.tables.encoded import Encoded, Plan
from gat.tables.linking import in_order_of, link
from gat.tables.reading import Reading
from gat.tables.sources import Frame, Source, as_source
from gat.tables.table import read_table
from gat.tables.texts import TEXT, listed, quoted


class LoadedGraph(LoadedTables):
    _encoded: Encoded
    _keeps_repeats = False  # even those without features

    def _read(self) -> None:
        with self._stored.reading_record():
            plan = Plan.from_dict(self._stored.record["plan"])
        edges, nodes, layout = flat(self._tables.edges), flat(self._tables.nodes), plan.layout
        linked = link(edges, nodes, self._tables.reading, layout.directed, False, plan.node_header, layout)
        if not linked.num_nodes:
            raise InputError(f"{edges[0]} has no edges under its header.")
        encoded = plan.encode(linked, self._shifts())
        self.notes[:0] = [*(linked.summary(False) if self._keeps_repeats else encoded.summary), *encoded.notes]
        self._hold(encoded, encoded)

    def _add(self, tables: Tables) -> None:
        more = self._encode_more(flat(tables.edges), flat(tables.nodes))
        self._hold(self._encoded.extended(more), more)

    @abc.abstractmethod
    def _hold(self, encoded: Encoded, new: Encoded) -> None:
        """Takes on a graph, of which `new` has just been read. It must change nothing before it has checked all."""

    def _encode_more(self, edges: Sequence[Any], nodes: Sequence[Any]) -> Encoded:
        """Reads rows that add to the graph. None stands for a table without new rows."""
        plan, earlier = self._encoded.plan, self._encoded.linked.nodes
        types = [each.name for each in earlier if each.rows]
        if not any(each is not None for each in (*edges, *nodes)):
            raise InputError("Give the new --edges, the new --nodes, or both.")
        if nodes and not types:
            raise InputError("This graph has no node table, so its nodes are those of its edges. Add the edges alone.")
        nodes, edges = in_order_of(types, nodes), in_order_of(plan.layout.edge_names, edges)
        edges = edges or [None] * len(plan.edge_features)
        if len(nodes) != len(types) or len(edges) != len(plan.edge_features):
            raise InputError(
                f"The graph has {len(plan.edge_features)} edge tables, and node tables for {listed(types) or 'no type'}"
                ". Give a list with a table or None for each, or a dictionary with the training's keys."
            )
        layout, reading = plan.layout, self._tables.reading
        linked = link(edges, nodes, reading, layout.directed, False, plan.node_header, layout, earlier)
        more = plan.encode(linked, self._shifts(), earlier)
        self.notes += more.notes
        if dropped := np.count_nonzero(~more.known):
            self.notes.append(f"Dropped {dropped:,} edges with an unknown end.")
        return more

    def _find(self, ids: Any, node_type: int | None) -> np.ndarray:
        """Returns the nodes of one type with these ids, and refuses any other id."""
        texts, linked = as_texts(ids), self._encoded.linked
        if ((nodes := linked.find(texts, node_type)) < 0).any():
            known = linked.nodes[node_type or 0].ids[:3].to_pylist()
            raise InputError(
                f"No node has the id {quoted(texts[int(nodes.argmin())].as_py())}. The ids start with {listed(known)}."
            )
        return nodes

    def _find_one(self, name: Any, likeliest_type: int | None) -> int:
        """Finds a node by TYPE:ID, or by an id that the likeliest type has, or that only one type has."""
        linked, [text] = self._encoded.linked, as_texts([name]).to_pylist()

        def among(kind: int, id_text: str) -> int:
            return int(linked.find(pa.array([id_text], TEXT), kind)[0])

        for kind, nodes in enumerate(linked.nodes if linked.nodes[1:] else ()):
            if text.startswith(f"{nodes.name}:") and (node := among(kind, text[len(nodes.name) + 1 :])) >= 0:
                return node
        found = {kind: node for kind in range(len(linked.nodes)) if (node := among(kind, text)) >= 0}
        if likeliest_type is not None and likeliest_type in found:
            return found[likeliest_type]
        if len(found) > 1:
            names = listed([linked.names[node] for node in found.values()])
            raise InputError(f"Several nodes have that id. Name one of {names}.")
        if not found:
            raise InputError(f"No node has the id {quoted(text)}. The ids are {listed(linked.names, 3)}.")
        return next(iter(found.values()))


def as_texts(ids: Any) -> pa.Array:
    """Returns one id or several as a table's cells have them."""
    if hasattr(type(ids), "columns"):
        if len((table := read_table(Frame("ids", ids), Reading())).columns) > 1:
            raise InputError("Give the ids as a list or as one column, and not as a table of several.")
        return table.columns[0].cells
    if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
        ids = [ids]
    if not len(ids := ids if isinstance(ids, pa.Array | pa.ChunkedArray) else list(ids)):
        return pa.array([], TEXT)
    table = read_table(Frame("ids", {"id": ids}), Reading())
    if not table.columns or len(table) != len(ids):
        raise InputError("Each id must be a text or a number, and none may be empty.")
    return table.columns[0].cells


def as_pairs(pairs: Any) -> Source:
    """Returns a table of pairs, which may have come as a list of (source, target)."""
    if not isinstance(pairs, list | tuple | np.ndarray):
        return as_source(pairs, "pairs")
    if any(isinstance(each, str) or np.ndim(each) != 1 or len(each) != 2 for each in pairs):
        raise InputError("Give the pairs as a table, or as a list such as [('ada', 'bob')].")
    return Frame("pairs", {"source": [each[0] for each in pairs], "target": [each[1] for each in pairs]})
