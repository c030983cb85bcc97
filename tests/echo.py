"""A model that gives back its features, and a graph on which its loss says which nodes were counted."""

import keras
import numpy as np
from keras import ops

from gat import Graph, GraphData
from gat.models import GraphModel
from tests.helpers import column

# The errors of a model that echoes its features are 1, 2, 4, …, so a mean says which nodes were in it.
MASKS = {name: np.arange(6) // 2 == part for part, name in enumerate(("train", "validation", "test"))}
RING = Graph.from_edges([[node, (node + 1) % 6] for node in range(6)], 6)
DATA = GraphData(RING, np.zeros((6, 1)), column(1, 2, 4, 8, 16, 32), masks=MASKS)


class Echo(GraphModel):
    """It gives its features, and its weight changes nothing."""

    def __init__(self, outputs=lambda batch: batch[0]):
        super().__init__()
        self.outputs_of, self.idle = outputs, self.add_weight((), "zeros")

    def call(self, batch):
        return keras.tree.map_structure(lambda each: ops.cast(each, "float32") + 0 * self.idle, self.outputs_of(batch))


def echo(loss="mae", *args, **options):
    model = Echo(*args)
    model.compile("sgd", loss, **options)
    return model


def fitted(model, *args, **options):
    return {name: values[0] for name, values in model.fit(*args, verbose=0, **options).history.items()}
