"""A loaded graph, for a model of links. All the links in its tables are known, and carry messages."""

from typing import Any

import numpy as np
import pyarrow as pa

from gat.batching import LinkBatches
from gat.errors import InputError
from gat.pairs.candidates import Candidates
from gat.predictor import columns, hashing
from gat.predictor.explanation import Explanation
from gat.predictor.inputs.links import link_batches, recommendation_batches
from gat.predictor.loaded.base import Asked
from gat.predictor.loaded.one_graph import as_pairs
from gat.predictor.loaded.pairs import LoadedPairs
from gat.predictor.serving.served import LINK
from gat.runs.progress import Progress
from gat.tables.encoded import Encoded
from gat.tables.linking import read_pairs
from gat.tables.texts import quoted


class LoadedLinks(LoadedPairs):
    _candidates: Candidates | None

    def _hold(self, encoded: Encoded, new: Encoded) -> None:
        links = encoded.pairs[: encoded.table_sizes[0]][encoded.known[: encoded.table_sizes[0]]]
        if (links[:, 0] == links[:, 1]).all():
            raise InputError("The edge table has no link between two nodes, and new links are predicted from those.")
        self._served = self._restored(encoded, [LINK])
        self._inputs, self._exact_inputs = self._views(self._served, encoded, self._batches_of)
        self._encoded, self._links, self._candidates = encoded, links, None

    def _predict(self, ids: Any = None, pairs: Any = None, top: int | None = None) -> pa.Table:  # type: ignore[override]
        if (pairs is None) == (top is None) or (top is None and ids is not None):
            raise InputError("Give either --pairs, to score those, or --top, for each node's likeliest new links.")
        return self._scored(pairs) if top is None else self._likeliest(top, ids)

    def _explain(self, subject: Any, asked: Asked) -> Explanation:
        linked, pair, inputs = self._encoded.linked, self._find_pair(subject), self._exact_inputs()
        if self._stored.record["tastes"] and linked.node_types[pair].tolist() != list(linked.layout.end_types[0]):
            source, target = (linked.layout.types[kind or 0] for kind in linked.layout.end_types[0])
            raise InputError(f"--pair takes a node of {quoted(source)}, and then one of {quoted(target)}.")
        is_known = inputs.batches.visible.rows_of(np.array([pair]))[0] >= 0
        remark = " The tables link them, so that link is hidden here." if is_known else ""
        return self._explain_score(inputs, pair, " → " if inputs.batches.source.ordered else " – ", remark, asked)

    def _batches_of(self, encoded: Encoded, **changes: Any) -> LinkBatches:
        with self._stored.reading_record():
            apart, fixed_folds = self._stored.record["keeps_tables_apart"], self._stored.record["fixed_folds"]
            tastes = self._stored.record["tastes"] and [
                self._stored.record["tastes"][name] for name in ("penalty", "by_source")
            ]
        rows, options = np.flatnonzero(encoded.known), self._options() | changes
        if tastes:
            batches: LinkBatches = recommendation_batches(encoded, rows, None, *tastes, **options)
        else:
            batches = link_batches(encoded, rows, None, apart, **options)
        if fixed_folds:
            batches.fix_folds(hashing.of_names(encoded.linked.names))
        return batches

    def _logits(self, pairs: np.ndarray) -> np.ndarray:
        return self._served.estimates(self._inputs, pairs)[:, 0]

    def _scored(self, asked: Any) -> pa.Table:
        """A pair with an unknown end gets no score."""
        ends, pairs, table = read_pairs(as_pairs(asked), self._encoded.linked, self._tables.reading)
        self.notes += table.notes
        logits, known = np.full(len(pairs), np.nan), (pairs >= 0).all(axis=1)
        logits[known] = self._logits(pairs[known])
        return columns.beside(columns.of_ends(ends), columns.of_scores(logits))

    def _likeliest(self, top: int, ids: Any) -> pa.Table:
        """`ids` are of the type at the first end of the links."""
        linked = self._encoded.linked
        if self._candidates is None:
            view = self._inputs.batches.visible_view()
            directions = view.around[1] if view.around else None
            self._candidates = Candidates(
                self._links, view.paths, linked.node_types, linked.layout.directed, directions
            )
        asked = None if ids is None else self._find(ids, linked.layout.end_types[0][0])
        sources = self._candidates.sources if asked is None else np.unique(asked)
        self._check_size(top, len(sources), linked.num_nodes)
        if not self._candidates.are_all(top, sources):
            self.notes.append(
                "There are too many pairs to score all. For each node, those are scored that lie within three steps, "
                "have like features, or are the best connected. --pairs scores any others."
            )
        with Progress("finding links", len(sources)) as progress:
            pairs, logits = self._candidates.best(top, self._logits, sources=sources, progress=progress.advance)
        return self._lists(pairs, logits, asked)
