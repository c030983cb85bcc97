"""What the loaded graphs for links, for events and for edge labels share."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import pyarrow as pa

from gat.errors import InputError
from gat.pairs.similarity import SimilarityBasis
from gat.plots.pairs import pair_neighbourhood
from gat.predictor import columns
from gat.predictor.explanation import Attended, Attention, Explanation, Listing, Reasons, Seen
from gat.predictor.inputs.event_rows import for_layers
from gat.predictor.inputs.pair_rows import PairInputs
from gat.predictor.inputs.view_rows import ViewInputs
from gat.predictor.loaded.base import Asked
from gat.predictor.loaded.one_graph import LoadedGraph
from gat.predictor.serving import reasons
from gat.predictor.serving.served import Served
from gat.predictor.stored import MODEL, SIMILARITY
from gat.system.wording import counted
from gat.tables.encoded import Encoded
from gat.tables.targets import Target
from gat.tables.texts import listed

MAX_ROWS = 20_000_000  # that --top may write


class LoadedPairs(LoadedGraph):
    _inputs: PairInputs

    def _embed(self) -> pa.Table:
        linked, vectors = self._encoded.linked, self._inputs.embeddings(self._served.networks[0])
        return columns.beside(columns.of_nodes(linked), columns.of_vectors(vectors[: linked.num_nodes]))

    def _restored(self, encoded: Encoded, targets: Sequence[Target]) -> Served:
        return Served.restored(self._stored, MODEL, targets, max(encoded.x.shape[1], 1))  # no features become ones

    def _views(
        self, served: Served, encoded: Encoded, batches_of: Callable[..., Any]
    ) -> tuple[ViewInputs, Callable[[], PairInputs]]:
        """Returns the model's inputs, and a function that gives those inputs without any sampling.

        `batches_of` takes the encoded tables and any changes to the `_options`.
        """
        with self._stored.reading_record():
            fixed_folds, is_sampled = self._stored.record["fixed_folds"], bool(self._stored.record["fanout"])
        inputs = ViewInputs(encoded, batches_of, fixed_folds, is_sampled)
        inputs.scorer(served.networks[0])

        def exact() -> PairInputs:
            return (
                ViewInputs(encoded, functools.partial(batches_of, fanout=None), fixed_folds) if is_sampled else inputs
            )

        return inputs, exact

    def _replay(self, served: Served) -> dict[str, Any]:
        """Returns the arguments of the batches, for a model that sees the graph as of each moment."""
        with self._stored.reading_record():
            options = self._stored.record["replay"]
            return options | {"fanout": for_layers(options["fanout"], len(served.networks[0].blocks))}

    def _options(self) -> dict[str, Any]:
        """Returns the arguments of the batches. Only a sampled model of an earlier format has a `fanout`."""
        with self._stored.reading_record():
            has_basis, fanout = self._stored.record["similarity"], self._stored.record["fanout"]
        if not has_basis:
            return {"fanout": fanout}
        with self._stored.arrays(SIMILARITY) as arrays:
            return {"fanout": fanout, "similarity_basis": SimilarityBasis.from_arrays(dict(arrays))}

    def _find_pair(self, ids: Any, may_loop: bool = False) -> list[int]:
        """An id that several types have is taken for the type at that end of the first edge table."""
        if isinstance(ids, str) or np.ndim(ids) != 1 or len(ids) != 2:
            raise InputError("--pair takes the ids of two nodes.")
        types = self._encoded.plan.layout.end_types[0]
        pair = [self._find_one(name, kind) for name, kind in zip(ids, types, strict=True)]
        if pair[0] == pair[1] and not may_loop:
            raise InputError("--pair needs two different nodes.")
        return pair

    def _explain_score(self, inputs: PairInputs, row: list[int], joint: str, remark: str, asked: Asked) -> Explanation:
        """Explains a link or an event. `joint` stands between the names of its ends."""
        linked, rows = self._encoded.linked, np.array([row])
        scores, ids_of = (
            columns.of_scores(self._served.estimates(inputs, rows)[:, 0]),
            functools.partial(columns.ids_of, linked),
        )
        title = f"{joint.join(linked.names[node] for node in row[:2])}: the score is {scores['score'][0].as_py():.4g}."
        seen = attended(self._served.networks[0], inputs, row, row[:2], linked.names, ids_of, asked)
        types_of = functools.partial(columns.types_of, linked) if linked.nodes[1:] else None
        shares = reasons.shares(self._served, inputs, row, 0)
        found = Reasons(shares, title, "the score's logit", linked.names, ids_of, asked.top, types_of=types_of)
        return Explanation.of(columns.beside(columns.of_pairs(linked, rows), scores), [title + remark], found, seen)

    def _check_size(self, top: int, sources: int, targets: int) -> None:
        if (count := sources * min(top, targets)) > MAX_ROWS:
            raise InputError(f"--top {top} would write {count:,} rows, and the most is {MAX_ROWS:,}. Lower it.")

    def _lists(self, pairs: np.ndarray, logits: np.ndarray, asked: np.ndarray | None) -> pa.Table:
        """Returns the table of --top, with the sources in the order in which any were `asked` for."""
        linked = self._encoded.linked
        if asked is not None:
            sources, turns = np.unique(asked, return_index=True)
            order = np.argsort(turns[np.searchsorted(sources, pairs[:, 0])], kind="stable")
            pairs, logits = pairs[order], logits[order]
        table = columns.beside(columns.of_pairs(linked, pairs), columns.of_scores(logits))
        if linked.nodes[1:]:  # whose ids may overlap
            for name, end in zip(("source_type", "target_type"), pairs.T, strict=True):
                table = table.append_column(name, columns.types_of(linked, end))
        return table


def attended(
    model: keras.Model,
    inputs: PairInputs,
    row: Any,
    pair: Sequence[int],
    names: Sequence[str],
    ids_of: Callable[[np.ndarray], pa.Array],
    asked: Asked,
) -> Attended:
    """Lists and draws the edges that a row's two ends attend to, in the graph that its prediction sees."""
    (seen, trace), data = inputs.seen(model, row, is_whole=False), inputs.batches.source.data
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
        lambda: pair_neighbourhood(seen.graph, attention.layers, pair, names),
        lambda: Seen(*inputs.seen(model, row, is_whole=True), types, "type"),
    )
