"""Finding the input that made a user's model give NaN."""

import itertools
from collections.abc import Iterable
from typing import Any

import keras
import numpy as np

from gat.data.batch import Batch
from gat.engine.interface import Model
from gat.layers import RelationalGraphAttention
from gat.system import keras_hooks
from gat.system.built_in import is_built_in


def explain_nan(model: Model, results: Any, *inputs: Iterable[Batch]) -> None:
    """Names a relation or a node's number that is out of range, for which compiled code can only give NaN.

    Our own models check those first. For others, an eager call on each batch lets the layer name the fault.
    """
    if is_built_in(model) or not any(np.isnan(each).any() for each in keras.tree.flatten(results)):
        return
    if any(isinstance(layer, RelationalGraphAttention) for layer in keras_hooks.all_layers(model)):
        for batch in itertools.chain(*inputs):
            model(batch)
