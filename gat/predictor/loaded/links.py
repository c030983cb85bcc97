"""A loaded graph, for a model of links. All the links in its tables are known, and carry messages."""

import functools
from typing import Any

import numpy as np
import pyarrow as pa

from gat.batching import LinkBatches
from gat.errors import InputError
from gat.pairs.candidates import Candidates
from gat.predictor import columns, hashing
from gat.predictor.explanation import Explanation, Reasons
from gat.predictor.inputs.links import link_batches
from gat.predictor.loaded.base import Asked
from gat.predictor.loaded.one_graph import as_pairs
from gat.predictor.loaded.pairs import LoadedPairs, attended
from gat.predictor.serving import reasons
from gat.predictor.serving.served import LINK
from gat.runs.progress import Progress
from gat.tables.encoded import Encoded
from gat.tables.linking import read_pairs

MAX_ROWS = 20_000_000  # that --top may write


class LoadedLinks(LoadedPairs):
    _candidates: Candidates | None

    def _hold(self, encoded: Encoded, new: Encoded) -> None:
        links = encoded.pairs[: encoded.table_sizes[0]][encoded.known[: encoded.table_sizes[0]]]
        if (links[:, 0] == links[:, 1]).all():
            raise InputError("The edge table has no link between two nodes, and new links are predicted from those.")
        self._served, self._inputs, self._exact_inputs = self._opened(encoded, [LINK], self._batches_of)
        self._encoded, self._links, self._candidates = encoded, links, None

    def _predict(self, ids: Any = None, pairs: Any = None, top: int | None = None) -> pa.Table:  # type: ignore[override]
        if (pairs is None) == (top is None) or (top is None and ids is not None):
            raise InputError("Give either --pairs, to score those, or --top, for each node's likeliest new links.")
        return self._scored(pairs) if top is None else self._likeliest(top, ids)

    def _explain(self, subject: Any, asked: Asked) -> Explanation:
        linked, pair, inputs = self._encoded.linked, self._find_pair(subject), self._exact_inputs()
        pairs, ids_of = np.array([pair]), functools.partial(columns.ids_of, linked)
        scores = columns.of_scores(self._served.estimates(inputs, pairs)[:, 0])
        ends = (" → " if linked.layout.directed else " – ").join(linked.names[node] for node in pair)
        opening = title = f"{ends}: the score is {scores['score'][0].as_py():.4g}."
        if inputs.batches.visible.rows_of(pairs)[0] >= 0:
            opening += " The tables link them, so that link is hidden here."
        seen = attended(self._served.networks[0], inputs.alone(pair), pair, linked.names, ids_of, asked)
        types_of = functools.partial(columns.types_of, linked) if linked.nodes[1:] else None
        shares = reasons.shares(self._served, inputs, pair, 0)
        found = Reasons(shares, title, "the score's logit", linked.names, ids_of, asked.top, types_of=types_of)
        return Explanation.of(columns.beside(columns.of_pairs(linked, pairs), scores), [opening], found, seen)

    def _batches_of(self, encoded: Encoded, **changes: Any) -> LinkBatches:
        with self._stored.reading_record():
            apart, fixed_folds = self._stored.record["keeps_tables_apart"], self._stored.record["fixed_folds"]
        batches = link_batches(encoded, np.flatnonzero(encoded.known), None, apart, **self._options() | changes)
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
        if (count := len(sources) * min(top, linked.num_nodes)) > MAX_ROWS:
            raise InputError(f"--top {top} would write {count:,} rows, and the most is {MAX_ROWS:,}. Lower it.")
        if not self._candidates.are_all(top):
            self.notes.append(
                "There are too many pairs to score all. For each node, those are scored that lie within three steps, "
                "have like features, or are the best connected. --pairs scores any others."
            )
        with Progress("finding links", len(sources)) as progress:
            pairs, logits = self._candidates.best(top, self._logits, sources=sources, progress=progress.advance)
        if asked is not None:  # in the order that they were asked for
            turns = np.unique(asked, return_index=True)[1][np.searchsorted(sources, pairs[:, 0])]
            pairs, logits = (each[np.argsort(turns, kind="stable")] for each in (pairs, logits))
        table = columns.beside(columns.of_pairs(linked, pairs), columns.of_scores(logits))
        if linked.nodes[1:]:  # whose ids may overlap
            for name, end in zip(("source_type", "target_type"), pairs.T, strict=True):
                table = table.append_column(name, columns.types_of(linked, end))
        return table
