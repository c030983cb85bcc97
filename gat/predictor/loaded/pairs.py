"""What the loaded graphs for links and for edge labels share."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import pyarrow as pa

from gat import plots
from gat.batching.pairs import PairBatches
from gat.data.graph import to_host
from gat.data.graph_data import GraphData
from gat.errors import InputError
from gat.pairs.similarity import SimilarityBasis
from gat.plots.pairs import pair_neighbourhood
from gat.predictor import columns
from gat.predictor.explanation import Attended, Attention, Listing, Seen
from gat.predictor.inputs.pair_rows import PairInputs
from gat.predictor.loaded.base import Asked
from gat.predictor.loaded.one_graph import LoadedGraph
from gat.predictor.serving.served import Served
from gat.predictor.stored import MODEL, SIMILARITY
from gat.system.wording import counted
from gat.tables.encoded import Encoded
from gat.tables.targets import Target
from gat.tables.texts import listed


class LoadedPairs(LoadedGraph):
    _inputs: PairInputs

    def _embed(self) -> pa.Table:
        linked, vectors = self._encoded.linked, self._inputs.scorer(self._served.networks[0]).embeddings()
        return columns.beside(columns.of_nodes(linked), columns.of_vectors(vectors[: linked.num_nodes]))

    def _opened(
        self, encoded: Encoded, targets: Sequence[Target], batches_of: Callable[..., Any]
    ) -> tuple[Served, PairInputs, Callable[[], PairInputs]]:
        """Returns the model, its inputs, and a function that gives those inputs without any sampling.

        `batches_of` takes the encoded tables and any changes to the `_options`.
        """
        served = Served.restored(self._stored, MODEL, targets, max(encoded.x.shape[1], 1))  # no features become ones
        with self._stored.reading_record():
            fixed_folds, is_sampled = self._stored.record["fixed_folds"], bool(self._stored.record["fanout"])
        inputs = PairInputs(encoded, batches_of, fixed_folds, is_sampled)
        inputs.scorer(served.networks[0])

        def exact() -> PairInputs:
            return (
                PairInputs(encoded, functools.partial(batches_of, fanout=None), fixed_folds) if is_sampled else inputs
            )

        return served, inputs, exact

    def _options(self) -> dict[str, Any]:
        """Returns the arguments of the batches. Only a sampled model of an earlier format has a `fanout`."""
        with self._stored.reading_record():
            has_basis, fanout = self._stored.record["similarity"], self._stored.record["fanout"]
        if not has_basis:
            return {"fanout": fanout}
        with self._stored.arrays(SIMILARITY) as arrays:
            return {"fanout": fanout, "similarity_basis": SimilarityBasis.from_arrays(dict(arrays))}

    def _find_pair(self, ids: Any) -> list[int]:
        """An id that several types have is taken for the type at that end of the first edge table."""
        if isinstance(ids, str) or np.ndim(ids) != 1 or len(ids) != 2:
            raise InputError("--pair takes the ids of two nodes.")
        types = self._encoded.plan.layout.end_types[0]
        pair = [self._find_one(name, kind) for name, kind in zip(ids, types, strict=True)]
        if pair[0] == pair[1]:
            raise InputError("--pair needs two different nodes.")
        return pair


def attended(
    model: keras.Model,
    alone: PairBatches,
    pair: Sequence[int],
    names: Sequence[str],
    ids_of: Callable[[np.ndarray], pa.Array],
    asked: Asked,
) -> Attended:
    """Lists and draws the edges that two ends attend to, in the graph that their prediction `alone` sees."""
    ((inputs, _),), data = alone.to_predict(), alone.source.data
    graph, trace = keras.tree.map_structure(to_host, inputs.graph), plots.trace(model, inputs)
    seen = GraphData(graph, relations=inputs.relations, relation_names=data.relation_names)
    attention = Attention.of(seen, trace, asked.layer, names)
    edges = attention.by_edge()[0]
    common = np.setdiff1d(np.intersect1d(*(edges[edges[:, 1] == end, 0] for end in pair)), pair)
    shared = f"{counted(len(common), 'neighbour')}: {listed([names[node] for node in common])}"
    lines: list[str | Listing] = [f"They share {shared if len(common) else 'no neighbour'}."]
    for end in pair:
        lines.append(f"Edges into {names[end]}:")
        lines += attention.describe(end, asked.top, "shared", lambda node: "yes" if node in common else "")
    types = None if data.node_types is None else np.array(data.node_type_names)[data.node_types]
    return Attended(
        attention.table(np.concatenate([attention.into(end) for end in pair]), ids_of),
        lines,
        lambda: pair_neighbourhood(graph, attention.layers, pair, names),
        lambda: Seen(seen, trace, types, "type"),
    )
