"""A trained pair model's exact outputs, for three pairs or for millions."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gat.batching.edge_labels import EdgeLabelBatches
from gat.batching.links import LinkBatches
from gat.batching.padding import pad, round_up
from gat.batching.pairs import PAIRS_IN_A_CHUNK, Examples, checked_rows
from gat.batching.views import InputMaker
from gat.data.batch import Batch, as_dict
from gat.data.graph import Tensor
from gat.engine import entry
from gat.errors import InputError
from gat.models.node_vectors import NodeVectors
from gat.models.pairs import PairGAT
from gat.pairs.folds import NOTHING_HIDDEN, Fold
from gat.system.built_in import overrides

LEAST_PAIRS = 1 << 8  # in a step of the head
KEPT_VIEWS = 2


class _EncodedView(NamedTuple):
    maker: InputMaker
    vectors: NodeVectors


class PairScorer:
    """Gives what `model.predict` gives on batches without `fanout`, whatever `fanout` these batches have.

    It encodes only the nodes that the pairs need, once for each view of the graph, and then runs the head alone. It
    keeps the view of all known edges between calls, and forgets it if the model's weights change. A known link or label
    has to be hidden, so asking for one costs a new view. Several threads may share a scorer.

    Examples:
        >>> from gat import Graph, GraphData
        >>> links = LinkBatches(GraphData(Graph.from_edges([[node, node + 1] for node in range(11)], 12)))
        >>> model = PairGAT(units=4, num_layers=1)
        >>> model.build_for(links)
        >>> PairScorer(model, links).of_pairs([[0, 2], [3, 9]]).shape
        (2, 1)
    """

    def __init__(self, model: PairGAT, batches: LinkBatches | EdgeLabelBatches) -> None:
        if not model.built:
            raise InputError("The model has no weights yet. Train it, or load a trained one.")
        if overrides(model, "call"):
            raise InputError(
                f"{type(model).__name__} has its own `call`, which a `PairScorer` would pass over. "
                "Override `encoder_layer` or `pair_head` instead, or use `model.predict`."
            )
        self.model, self.batches, self._type_names = model, batches, batches.schema.type_names
        self._views: dict[int | None, _EncodedView] = {}  # by their past, with the last used at the end
        self._weights: list[np.ndarray] = []  # that those views were encoded with
        self._is_checked = False

    def of_pairs(self, pairs: Any, fixed_folds: bool = False) -> np.ndarray:
        """Returns (P, output_dim) for (P, 2) pairs of nodes. `LinkBatches.of_pairs` says what is hidden from them."""
        if not isinstance(self.batches, LinkBatches):
            raise InputError("`of_pairs` needs `LinkBatches`. For labelled edges, use `of_rows`.")
        with self.model.engine.lock:
            outputs = self._blank(len(pairs))
            for positions, values in self._outputs(self.batches.folds_of(pairs, fixed_folds)):
                outputs[positions] = values
            return outputs

    def of_rows(self, rows: Any) -> np.ndarray:
        """Returns (R, output_dim) for these rows of the edges, in the order in which they are given."""
        if not isinstance(self.batches, EdgeLabelBatches):
            raise InputError("`of_rows` needs `EdgeLabelBatches`. For links, use `of_pairs`.")
        distinct, positions = np.unique(checked_rows(rows, len(self.batches.source.edges)), return_inverse=True)
        with self.model.engine.lock:
            outputs = self._blank(len(distinct))
            for own, values in self._outputs(self.batches.folds_of(distinct)):
                outputs[np.searchsorted(distinct, own)] = values
            return outputs[positions]

    def embeddings(self) -> np.ndarray:
        """Returns (N, units): each node's vector, from all that a prediction may see."""
        with self.model.engine.lock:
            return self._view(NOTHING_HIDDEN).vectors.covering(np.arange(self.batches.source.num_nodes)).copy()

    def input_maker(self, fold: Fold) -> InputMaker:
        """Returns the graph as this fold sees it, which may be one that the scorer has kept."""
        with self.model.engine.lock:
            return self._view(fold).maker

    def head_arrays(self, maker: InputMaker, examples: Examples) -> dict[str, np.ndarray]:
        """Returns the pairs' features and any relations, as one view of the graph gives them."""
        return self.batches.head_arrays(maker, examples)

    def _blank(self, count: int) -> np.ndarray:
        return np.zeros((count, self.model.output_dim), self.model.variable_dtype)

    def _outputs(self, folds: list[tuple[Fold, Examples]]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields the `rows` of some examples at a time, with their outputs."""
        for fold, examples in folds:
            if not len(examples.pairs):
                continue
            maker, vectors = self._view(fold)
            encoded = vectors.covering(examples.pairs.ravel())
            for chunk in examples.chunks(maker):
                yield chunk.rows, self._head(maker, encoded, chunk)

    def _head(self, maker: InputMaker, encoded: np.ndarray, examples: Examples) -> np.ndarray:
        model, count = self.model, len(examples.pairs)
        size = round_up(count, LEAST_PAIRS, PAIRS_IN_A_CHUNK)
        arrays = self.head_arrays(maker, examples)
        u, v = (encoded.take(pad(end, size), axis=0) for end in examples.pairs.T)
        inputs = {"u": u, "v": v, "features": pad(arrays["pair_features"], size)}
        if "pair_relations" in arrays:
            learned = entry.as_learned(model, Batch(None, None, relations=arrays["pair_relations"]), self._type_names)
            inputs["relations"] = pad(learned.relations, size)

        def head(inputs: dict[str, Tensor]) -> Tensor:
            return model.pair_head(**inputs)

        return model.compiled_parts.run(model, "head", head, inputs)[:count]

    def _view(self, fold: Fold) -> _EncodedView:
        if fold.hides is not None:
            return self._new_view(fold)
        weights = self.model.get_weights()
        if not (self._weights and all(map(np.array_equal, weights, self._weights))):
            self._views, self._weights = {}, [each.copy() for each in weights]
        view = self._views.pop(fold.past, None) or self._new_view(fold)
        self._views[fold.past] = view
        if len(self._views) > KEPT_VIEWS:
            del self._views[next(iter(self._views))]
        return view

    def _new_view(self, fold: Fold) -> _EncodedView:
        maker = self.batches.input_maker(fold)
        if not self._is_checked:
            self._check(maker)
            self._is_checked = True
        return _EncodedView(maker, NodeVectors(self.model, maker.large, self._type_names))

    def _check(self, maker: InputMaker) -> None:
        """Lets the model check the whole view and one pair, since its compiled parts check nothing."""
        pairs = self.batches.source.edges[:1]
        arrays = self.head_arrays(maker, Examples(pairs, np.zeros(1, np.intp)))
        batch = Batch(**as_dict(maker.large.whole()), **arrays, pair_sources=pairs[:, 0], pair_targets=pairs[:, 1])
        self.model.check_inputs(entry.as_learned(self.model, batch, self._type_names))
