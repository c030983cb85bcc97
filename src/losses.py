"""`from src.losses import MeanAbsoluteScaledError`, in a checkout. An installed library has `gat.losses`."""

from gat.losses import MeanAbsoluteScaledError

__all__ = ["MeanAbsoluteScaledError"]
