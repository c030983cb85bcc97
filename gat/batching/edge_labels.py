"""A graph's edges, for learning a label of each from the graph and from the other edges' labels."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from gat.batching.device import in_floatx
from gat.batching.pairs import HELD_OUT, Examples, PairBatches, checked_data, checked_times, parts_of
from gat.batching.targets import Column
from gat.batching.views import InputMaker, PairSource, View, dense_rows
from gat.data.batch import Batch
from gat.data.graph_data import GraphData
from gat.errors import InputError
from gat.pairs.ages import history
from gat.pairs.folds import Fold, FoldSplitter
from gat.pairs.known_labels import KnownLabels, as_columns
from gat.pairs.negatives import codes_of
from gat.pairs.similarity import SimilarityBasis


class _InputMakerWithLabels(InputMaker):
    def __init__(self, view: View, labels: KnownLabels) -> None:
        recent = [] if view.ages is None else [labels.recent_features(view.ages)]
        super().__init__(view, np.hstack([labels.node_features(), *recent]), labels.edge_features())
        self.labels = labels


class EdgeLabelBatches(PairBatches):
    """Batches that teach a `PairGAT` the `edge_labels`, under the `edge_masks`. `predict` gives a row for each edge.

    The training edges' labels are inputs: they travel with the messages, and their means describe each node. Each
    epoch deals those edges into folds, and a fold's own labels are hidden while it is learned or predicted. So are
    those of any other row for the same edge. Held-out labels are never inputs.

    List each edge once: messages go both ways along it, and the model knows its source from its target.

    Args:
        data: A `GraphData`. One integer for each edge is a class number, with −1 for none.
            The inputs are the classes 1 to 16, or the
            first 16 columns of any other labels.
        directed: Take v → u for another edge than u → v, so that the label of each may inform the other.
        times: A number or date for each edge. An edge is then predicted from strictly earlier edges alone. Those
            that are held out are counted, and carry no message. Without times all edges carry messages.
            No later edge moves a prediction. Held-out edges see all the earlier ones that are not held out, unless
            they are scattered among those. Then they may miss the latest eighth, as an edge that is not held out may.
        similarity_basis, num_folds, num_draws, fanout, batch_size, seed, mask: As for `LinkBatches`.

    Examples:
        >>> from gat import Graph, GraphData
        >>> ring = Graph.from_edges([[node, (node + 1) % 12] for node in range(12)], 12)
        >>> len(EdgeLabelBatches(GraphData(ring, edge_labels=np.arange(12) % 2), num_folds=3))
        3
    """

    def __init__(
        self,
        data: GraphData,
        *,
        directed: bool = False,
        times: Any = None,
        similarity_basis: SimilarityBasis | None = None,
        num_folds: int = 8,
        num_draws: int | None = None,
        fanout: Sequence[int] | None = None,
        batch_size: int | None = None,
        seed: int = 0,
        mask: str | None = None,
    ) -> None:
        data = checked_data(data)
        labels, parts = data.edge_labels, parts_of(data)
        if labels is None or isinstance(labels, Mapping) or labels.dtype.kind not in "biuf" or not len(labels):
            raise InputError("The data needs edges, and `edge_labels` that are one array of numbers.")
        source = PairSource(data, True, fanout, checked_times(times, len(parts)), similarity_basis)
        self._columns = self._label_inputs(labels, parts == 0)
        twins = np.unique(codes_of(source.edges, source.num_nodes, directed), return_inverse=True)[1]
        is_input = ~np.isnan(self._columns).all(axis=1)
        splitter = FoldSplitter(twins, is_input, parts > 0, source.times, num_folds)
        masks = {name: parts == number for number, name in enumerate(("train", *HELD_OUT)) if name in data.edge_masks}
        self._history = None if source.times is None else history(source.edges, source.times, source.num_nodes)
        self._shared: dict[str, Any] = {}  # with the copies for other masks
        column = Column("pair", in_floatx(labels), None, masks, skips_nan=True)
        super().__init__(source, splitter, column, mask, batch_size, num_draws, seed)

    def _label_inputs(self, labels: np.ndarray, is_shown: np.ndarray) -> np.ndarray:
        return as_columns(labels, is_shown)

    def to_predict(self) -> Iterator[tuple[Batch, Any]]:
        """Yields the steps for all the graph's edges, or for those of the mask if one was named."""
        if not self.weights:
            return super().to_predict()
        rows, masks = np.arange(len(self._columns)), self.targets.columns[None].masks
        return self.of_rows(rows[masks[self.mask or ""]] if self.named_mask else rows).to_predict()

    def of_rows(self, rows: np.ndarray) -> Self:
        """Prepares these edges alone for `predict`, whose outputs follow the order of the graph's edges."""
        return self._unlabelled(_rows=rows)

    def folds_of(self, rows: np.ndarray) -> list[tuple[Fold, Examples]]:
        """Returns the folds in which these edges are predicted, each with its own edges."""
        return [(fold, Examples(self.source.edges[fold.rows], fold.rows)) for fold in self._splitter.for_scoring(rows)]

    def hidden_from(self, row: int) -> np.ndarray:
        """Marks the edges whose labels are hidden when this one is predicted."""
        return self._splitter.hidden(self._splitter.for_scoring(np.array([row]))[0])

    def input_maker(self, fold: Fold) -> _InputMakerWithLabels:
        source, hidden = self.source, self._splitter.hidden(fold)
        if self._splitter.times is not None:
            view = View(source, np.flatnonzero(~hidden), int((~self._splitter.is_held_out).sum()))
        elif (view := self._shared.get("view")) is None:  # type: ignore[assignment]
            view = self._shared["view"] = View(source, np.arange(len(hidden)), len(hidden))
        columns = np.where(hidden[view.rows, None], np.nan, self._columns[view.rows])
        return _InputMakerWithLabels(view, KnownLabels(source.edges[view.rows], columns, source.num_nodes))

    def _view_features(self, maker: InputMaker, examples: Examples) -> np.ndarray:
        if self._learns and self.source.times is None and "features" not in self._shared:
            self._shared["features"] = maker.view.pair_features(self.source.edges)  # every epoch has the same view
        if examples.view_features is None and "features" in self._shared:
            return self._shared["features"].take(examples.rows, axis=0)
        return super()._view_features(maker, examples)

    def pair_arrays(self, maker: Any, examples: Examples) -> dict[str, np.ndarray]:
        pairs, rows, data = examples.pairs, examples.rows, self.source.data
        columns = [self._view_features(maker, examples)]
        columns.append(maker.labels.pair_features(pairs))
        columns += [] if self._history is None else [self._history[rows]]
        columns += [] if data.edge_features is None else [dense_rows(data.edge_features, rows)]
        relations = {} if data.relations is None else {"pair_relations": data.relations[rows].astype(np.int32)}
        return {"pair_features": np.hstack(columns)} | relations
