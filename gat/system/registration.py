"""Letting `keras.saving.load_model` find our classes after a plain `import gat`, which imports no backend."""

import dataclasses
import importlib
import importlib.machinery
import sys
from typing import Any

# The names under which `.keras` files hold our classes. A test compares this list with what they register.
SAVED_NAMES = """
    AGNN ASAP Adan AttentionPooling CGConv CIGA DIR EGNN EdgeHead FixedGraph FunctionalGraphModel GAT GCN GIB GIN GINE
    GeometricNetwork GlobalAttention GlorotByHead GraphAttentionNetworkDiffusion GraphAttentionNetworkInductive
    GraphAttentionNetworkTransductive GraphAttentionNetworkTransductive2 GraphBatchNormalization GraphHead GraphSAGE
    LSPE LearnedArray MaxPooling MeanAbsoluteScaledError MeanAbsoluteScaledErrorMetric MeanPooling MessagePassing
    MicroF1 MultiHeadGraphAttention NeighbourSum PNA PairGAT Penalised RelationalGraphAttention
    RelationalGraphAttentionNetwork ResGatedGraphConv ResidualBlock SelfLoopAttention Sequential SpuriousHinge
    SumPooling SupervisedContrastive TableNetwork
"""


def register_lazily(module: str) -> None:
    """Puts a stand-in for each class in Keras's registry, now or when Keras is imported. `module` has the classes."""
    if "keras" in sys.modules:
        _add_stand_ins(module)
    else:
        sys.meta_path.insert(0, _AfterKeras(module))


@dataclasses.dataclass(frozen=True)
class _StandIn:
    name: str
    module: str

    def from_config(self, config: dict[str, Any]) -> Any:
        importlib.import_module(self.module)  # which registers each real class in its stand-in's place
        return sys.modules["keras"].saving.get_custom_objects()[self.name].from_config(config)


def _add_stand_ins(module: str) -> None:
    registry = importlib.import_module("keras").saving.get_custom_objects()
    for name in SAVED_NAMES.split():
        registry.setdefault(f"gat>{name}", _StandIn(f"gat>{name}", module))


@dataclasses.dataclass(frozen=True)
class _AfterKeras:
    """An import hook that finds Keras as usual, and adds the stand-ins once it has loaded."""

    module: str

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path, target) if name == "keras" else None
        if spec is not None:
            load = spec.loader.exec_module

            def load_and_register(keras: Any) -> None:
                load(keras)
                _add_stand_ins(self.module)

            spec.loader.exec_module = load_and_register
        return spec
