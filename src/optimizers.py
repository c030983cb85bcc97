"""`from src.optimizers import Adan`, in a checkout. An installed library has `gat.optimizers`."""

from gat.optimizers import Adan

__all__ = ["Adan"]
