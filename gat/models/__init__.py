"""Keras models for graphs. Importing this module registers every class that a saved model can hold."""

from gat import layers, losses, metrics, optimizers  # noqa: F401
from gat.engine.model import FunctionalGraphModel, GraphModel
from gat.layers import self_loop_attention  # noqa: F401
from gat.models import baselines, tabular  # noqa: F401
from gat.models.backbone import GAT
from gat.models.ciga import CIGA
from gat.models.diffusion import GraphAttentionNetworkDiffusion
from gat.models.geometric import GeometricNetwork
from gat.models.inductive import GraphAttentionNetworkInductive
from gat.models.pairs import PairGAT
from gat.models.relational import RelationalGraphAttentionNetwork
from gat.models.transductive import GraphAttentionNetworkTransductive, GraphAttentionNetworkTransductive2

__all__ = [
    "CIGA",
    "GAT",
    "FunctionalGraphModel",
    "GeometricNetwork",
    "GraphAttentionNetworkDiffusion",
    "GraphAttentionNetworkInductive",
    "GraphAttentionNetworkTransductive",
    "GraphAttentionNetworkTransductive2",
    "GraphModel",
    "PairGAT",
    "RelationalGraphAttentionNetwork",
]
