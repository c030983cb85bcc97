"""Where downloads, caches and trained models are kept."""

import os
from pathlib import Path

import platformdirs

_ROOT = Path(__file__).resolve().parents[2]
_IN_CHECKOUT = (_ROOT / "pyproject.toml").is_file() and (_ROOT / "cora.py").is_file()


def data_folder() -> Path:
    """Returns the folder for downloads and caches: `GAT_CACHE`, else the checkout's `data/`, else the user's cache."""
    if chosen := os.environ.get("GAT_CACHE"):
        return Path(chosen).expanduser()
    return _ROOT / "data" if _IN_CHECKOUT else platformdirs.user_cache_path("keras-graph-attention")


def weights_folder() -> Path:
    return _ROOT / "weights" if _IN_CHECKOUT else Path("weights")
