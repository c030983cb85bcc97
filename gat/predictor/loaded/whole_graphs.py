"""Loaded molecules, or other whole graphs."""

from typing import Any

import numpy as np
import pyarrow as pa

from gat import plots
from gat.data.graph_data import GraphData
from gat.errors import InputError, check_count
from gat.plots import whole
from gat.predictor import columns, explanation
from gat.predictor.explanation import ONE_LAYER, Attended, Attention, Explanation, Listing, Reasons, Seen
from gat.predictor.inputs.graphs import Union, names_of, read_graphs
from gat.predictor.inputs.molecules import Measures, MoleculeInputs, Molecules, witnessed
from gat.predictor.inputs.nodes import Structure
from gat.predictor.inputs.whole_graphs import GraphInputs, outputs
from gat.predictor.loaded.base import Asked, LoadedTables
from gat.predictor.loaded.one_graph import as_texts
from gat.predictor.serving import reasons
from gat.predictor.serving.served import Served
from gat.predictor.stored import MODEL
from gat.tables.encoded import Plan
from gat.tables.features import Feature
from gat.tables.molecules import read_molecules
from gat.tables.targets import Target
from gat.tables.texts import listed, quoted


class LoadedWholeGraphs(LoadedTables):
    def _hold(self, names: pa.Table, inputs: GraphInputs) -> None:
        """At least one row must have a graph."""
        with self._stored.reading_record():
            targets = [Target(**each) for each in self._stored.record["targets"]]
        width = next(each for each in inputs.graphs if each).features.shape[1]
        self._served = Served.restored(self._stored, MODEL, targets, width)
        self._names, self._inputs, self._graphs = names, inputs, inputs.graphs

    def _embed(self) -> pa.Table:
        """A graph's embedding is the mean of its nodes', which the head reads."""
        vectors = outputs(self._served.networks[0].without_head(), self._graphs)
        return columns.beside(self._names, columns.of_vectors(vectors))

    def _table(self, rows: np.ndarray, **options: Any) -> pa.Table:
        return columns.beside(self._names.take(rows), self._served.table(self._inputs, rows, **options))

    def _explained(self, row: int, data: GraphData, name: str, asked: Asked) -> Explanation:
        served, names = self._served, whole.node_names(data)
        prediction, target = served.predict(self._inputs, np.array([row])), served.targets[asked.target]
        opening = explanation.predicted(name, prediction, served.targets)
        title = f"{name}\n{target.column} is predicted as {columns.as_text(prediction.values[0, asked.target], target)}"
        attended = self._attended(data, names, title, asked)
        found = Reasons(
            reasons.shares(served, self._inputs, row, asked.target),
            opening[asked.target],
            explanation.unit_of(prediction, served.targets, asked.target),
            names,
            pa.array(names, pa.string()).take,
            asked.top,
            data,
        )
        return Explanation.of(self._table(np.array([row]), prediction=prediction), opening, found, attended)

    def _attended(self, data: GraphData, names: list[str], title: str, asked: Asked) -> Attended:
        trace, top, lines = plots.trace(self._served.networks[0], data), asked.top, list[str | Listing]()
        attention = Attention.of(data, trace, asked.layer, names)
        edges, weights = attention.by_edge()
        if len(uneven := whole.uneven_edges(edges, weights)):
            degrees, found = np.bincount(edges[:, 1]), zip(edges[uneven[:top]], weights[uneven[:top]], strict=True)
            cells = [[names[u], names[v], f"{weight:.3f}", f"{1 / degrees[v]:.3f}"] for (u, v), weight in found]
            lines.append(Listing(["edge from", "to", "attention", "an even share"], cells))
        elif len(np.unique(edges[:, 1])) == len(edges):
            lines.append("No node has two edges to choose between, so attention has nothing to show.")
        else:
            hint = ONE_LAYER if attention.is_mean_of_layers else ""
            lines.append(f"Attention is nearly uniform at every node: no edge stands out.{hint}")
        centre = names[edges[uneven[0], 1] if len(uneven) else 0]
        if is_large := data.graph.num_nodes > whole.MAX_NODES:
            lines.append(f"The graph has over {whole.MAX_NODES:,} nodes, so only those around {centre} are drawn.")

        def draw() -> Any:
            if is_large:
                return plots.neighbourhood(data.graph, attention.layers, centre, names=names)
            return plots.whole_graph(data, attention.layers, title=title)

        table = attention.table(np.argsort(-weights, kind="stable"), pa.array(names, pa.string()).take)
        return Attended(table, lines, draw, lambda: Seen(data, trace))


class LoadedMolecules(LoadedWholeGraphs):
    def _read(self) -> None:
        with self._stored.reading_record():
            record = self._stored.record
            own, scales = [Feature(**each) for each in record["features"]], dict(record["descriptors"])
            earlier, stereo, version = record["smiles"], record["stereo"], record["rdkit"]["version"]
            measures = record["measures"] and Measures(**record["measures"])
            environments, typical = list(map(int, record["environments"])), np.array(record["typical"], np.float32)
            is_alike = np.allclose(witnessed(scales, stereo), np.array(record["rdkit"]["sums"], float), atol=1e-3)
        if not is_alike:
            self.notes.append(
                "This RDKit describes some molecules otherwise than the training's did. For the same predictions as "
                f"then, pip install rdkit=={version}"
            )
        tables, header = self._tables, [each.column for each in own]
        assert tables.molecules is not None
        rows, column = read_molecules(tables.molecules, tables.smiles, tables.reading, header, earlier)
        self._molecules = Molecules(rows, column, scales, stereo=stereo, measures=measures.names if measures else ())
        inputs = MoleculeInputs(self._molecules, own, environments, measures, self._shifts())
        inputs.typical = typical
        self._hold(self._molecules.names, inputs)
        self.notes += [*rows.notes(), *self._molecules.summary()]

    def _predict(self, **options: Any) -> pa.Table:
        return self._table(np.arange(len(self._graphs)), **options)

    def _explain(self, subject: Any, asked: Asked) -> Explanation:
        check_count("row", subject)
        molecules, row = self._molecules, subject - 1
        if row >= len(self._graphs):
            raise InputError(
                f"--row must be from 1 to {len(self._graphs):,}, the molecules in {molecules.rows.table.path}; got "
                f"{subject}."
            )
        if (data := self._graphs[row]) is None:
            raise InputError(
                f"{molecules.place(row)} is not a SMILES that can be read. Correct it, or pick another --row."
            )
        return self._explained(row, data, f"Row {subject}, {quoted(molecules.column.cells[row].as_py())}", asked)


class LoadedGraphs(LoadedWholeGraphs):
    def _read(self) -> None:
        with self._stored.reading_record():
            record = self._stored.record
            plan, own = Plan.from_dict(record["plan"]), [Feature(**each) for each in record["features"]]
            scalings = {name: Structure(**record["structure"][name]) for name in ("nodes", "graphs")}
            graph_id = self._tables.graph_id or record["graph_id"]
        many = read_graphs(self._tables, graph_id, plan.layout.directed, [each.column for each in own], plan.layout)
        union = Union(many, plan, own, self._shifts())
        self.notes[:0] = [*union.summary, *union.notes]
        self._rows = {name: row for row, name in enumerate(many.key.cells.to_pylist())}
        self._hold(names_of(many), union.inputs(scalings))

    def _predict(self, ids: Any = None, **options: Any) -> pa.Table:
        return self._table(np.arange(len(self._graphs)) if ids is None else self._find(ids), **options)

    def _explain(self, subject: Any, asked: Asked) -> Explanation:
        [row] = self._find([subject]).tolist()
        name = f"Graph {quoted(list(self._rows)[row])}"
        if (data := self._graphs[row]) is None:
            raise InputError(f"{name} has no node, so there is nothing to explain.")
        return self._explained(row, data, name, asked)

    def _find(self, ids: Any) -> np.ndarray:
        texts = as_texts(ids).to_pylist()
        for text in (each for each in texts if each not in self._rows):
            raise InputError(f"No graph has the id {quoted(text)}. The ids are {listed(list(self._rows), 3)}.")
        return np.array([self._rows[text] for text in texts], int)
