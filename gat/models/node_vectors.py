"""A pair model's vectors of the nodes in one view of a graph, each computed when it is first needed."""

import functools

import numpy as np
import scipy.sparse

from gat.batching.large import LargeInputs
from gat.batching.neighbours import ALL, Sample
from gat.batching.padding import round_up
from gat.data.batch import further_fields
from gat.data.graph import LEAST_SPARE_NODES
from gat.data.schema import TypeNames
from gat.engine import entry
from gat.layers.inputs import as_features
from gat.models.pairs import PairGAT
from gat.pairs.paths import slices_by_work

LEAST_ROWS, USUAL_ROWS = 1 << 10, 1 << 16  # a step is padded to the first times a power of four, up to the second
MAX_VALUES = 1 << 25  # of dense features in a usual step


class NodeVectors:
    """Runs the encoder a layer and a group of nodes at a time, with all their neighbours, and keeps every layer's rows.

    So no layer is run twice for a node, and a step's memory does not grow with the graph, but for its largest hub.
    """

    def __init__(self, model: PairGAT, inputs: LargeInputs, type_names: TypeNames) -> None:
        self._model, self._lists = model, inputs.lists
        count, width = inputs.lists.num_nodes, model.embedding.units
        self._outputs = [np.zeros((count, width), model.variable_dtype) for _ in range(model.encoder_layers)]
        self._is_done = [np.zeros(count, bool) for _ in self._outputs]
        further = further_fields(entry.as_learned(model, inputs.whole(), type_names))
        self._inputs = [inputs.with_arrays(x, further) for x in (inputs.x, *self._outputs[:-1])]

    def covering(self, nodes: np.ndarray) -> np.ndarray:
        """Returns (N, units), in which at least these nodes' rows are filled."""
        self._fill(len(self._outputs) - 1, nodes)
        return self._outputs[-1]

    def _fill(self, layer: int, nodes: np.ndarray) -> None:
        is_wanted = np.zeros(self._lists.num_nodes, bool)
        is_wanted[nodes] = True
        missing = np.flatnonzero(is_wanted & ~self._is_done[layer])
        if not len(missing):
            return
        inputs, model = self._inputs[layer], self._model
        width = 1 if scipy.sparse.issparse(inputs.x) else inputs.x.shape[-1]
        most_rows = min(USUAL_ROWS, MAX_VALUES // width) * 3 // 4  # a group may pass this by one node's edges
        for each in slices_by_work(self._lists.degrees(missing) + 1, max(most_rows, 1)):
            group = missing[each]
            sample = self._lists.sample(group, [ALL])
            if layer:
                self._fill(layer - 1, sample.nodes)
            batch = inputs.cut(sample, _padded_size(inputs, sample))
            batch = batch._replace(features=as_features("x", batch.features, model.takes_sparse))
            rows = model.compiled_parts.run(model, layer, functools.partial(model.encoder_layer, layer), batch)
            self._outputs[layer][group] = rows[: len(group)]
            self._is_done[layer][group] = True


def _padded_size(inputs: LargeInputs, sample: Sample) -> np.ndarray:
    """Returns one of a few sizes, since each costs a compilation. Nodes and edges grow together for that reason."""
    nodes, edges, stored = inputs.size(sample)
    rows, most_nodes, stored = (
        round_up(count, LEAST_ROWS, USUAL_ROWS)
        for count in (max(nodes, edges), inputs.lists.num_nodes + LEAST_SPARE_NODES, stored)
    )
    return np.array([min(rows, most_nodes), rows, stored])
