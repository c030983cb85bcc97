"""Graph attention for Keras 3. Submodules load on first use, so `import gat` imports no backend."""

import importlib
from typing import TYPE_CHECKING, Any

from gat.system.backend import fall_back_to_jax
from gat.system.llvm_clash import load_triton_safely
from gat.system.registration import register_lazily

if TYPE_CHECKING:
    from gat import (
        analysis,
        batching,
        datasets,
        encodings,
        explain,
        interop,
        layers,
        losses,
        metrics,
        models,
        ops,
        optimizers,
        plots,
    )
    from gat.data.batch import Batch
    from gat.data.graph import Graph
    from gat.data.graph_data import GraphData
    from gat.data.sparse import SparseFeatures
    from gat.predictor.predictor import Predictor

__all__ = [
    "Batch",
    "Graph",
    "GraphData",
    "Predictor",
    "SparseFeatures",
    "analysis",
    "batching",
    "datasets",
    "encodings",
    "explain",
    "interop",
    "layers",
    "losses",
    "metrics",
    "models",
    "ops",
    "optimizers",
    "plots",
]
__version__ = "0.1.0"
_CLASS_MODULES = {
    "Batch": "data.batch",
    "Graph": "data.graph",
    "GraphData": "data.graph_data",
    "Predictor": "predictor.predictor",
    "SparseFeatures": "data.sparse",
}

fall_back_to_jax()
load_triton_safely()
register_lazily("gat.models")


def __getattr__(name: str) -> Any:
    if name in _CLASS_MODULES:
        return getattr(importlib.import_module(f"gat.{_CLASS_MODULES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"gat.{name}")
    raise AttributeError(f"module 'gat' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
