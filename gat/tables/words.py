"""Free text as features: its words weighted by TF-IDF, or its vector from a pretrained sentence encoder."""

import functools
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse

from gat.errors import InputError, import_extra
from gat.tables.table import Column
from gat.tables.texts import quoted

LEAST_CELLS, MOST_SHARE = 3, 0.5  # that a word occurs in. A rarer one cannot be learned, and may name a person
WITNESS = "A saved model keeps the vector of this sentence, to notice another encoder."

_vectors: "weakref.WeakKeyDictionary[Column, dict[str, np.ndarray]]" = weakref.WeakKeyDictionary()


def vocabulary(texts: Sequence[str], most: int) -> tuple[list[str], list[float]]:
    """Returns the `most` commonest useful words of these cells, and each one's inverse document frequency."""
    from sklearn.feature_extraction.text import CountVectorizer

    counter = CountVectorizer(binary=True)
    if not any(map(counter.build_analyzer(), texts)):
        return [], []
    cells = np.asarray(counter.fit_transform(texts).sum(axis=0)).ravel()
    useful = np.flatnonzero((cells >= LEAST_CELLS) & (cells <= MOST_SHARE * len(texts)))
    kept = np.sort(useful[np.argsort(-cells[useful], kind="stable")[:most]])
    weights = 1 + np.log((1 + len(texts)) / (1 + cells[kept]))
    return counter.get_feature_names_out()[kept].tolist(), weights.round(3).tolist()


def weighted(texts: Sequence[str], words: Sequence[str], weights: Sequence[float]) -> scipy.sparse.csr_array:
    """Returns a row of length 1 for each text: (1 + log of a word's count) times its weight. It may be all zeros."""
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.preprocessing import normalize

    rows = scipy.sparse.csr_array(CountVectorizer(vocabulary=words, dtype=np.float64).transform(texts))
    rows.data = (1 + np.log(rows.data)) * np.array(weights)[rows.indices]
    return normalize(rows) if len(texts) else rows


def witness(encoder: str) -> list[float]:
    """Returns the vector of a fixed sentence."""
    return _encoded([WITNESS], encoder)[0].astype(np.float64).round(4).tolist()


def vectors(column: Column, encoder: str, earlier_witness: Sequence[float]) -> np.ndarray:
    """Returns a vector of length 1 for each of the column's distinct values."""
    now = witness(encoder)
    if len(now) != len(earlier_witness) or np.dot(now, earlier_witness) < 0.999:
        raise InputError(
            f"The encoder {quoted(encoder)} is not the one that {quoted(column.name)} was trained with. Name that one "
            "with --text-encoder."
        )
    known = _vectors.setdefault(column, {})  # each seed and fold asks for the same
    if encoder not in known:
        known[encoder] = _encoded(column.values.to_pylist(), encoder).reshape(-1, len(now))
    return known[encoder]


def _encoded(texts: list[str], encoder: str) -> np.ndarray:
    return np.asarray(_opened(encoder).encode(texts, normalize_embeddings=True, show_progress_bar=False), np.float32)


@functools.lru_cache(maxsize=1)
def _opened(encoder: str) -> Any:
    library = import_extra("sentence_transformers", "sentences", "--text-encoder")
    try:  # neither the encoder's own code nor a pickle of its weights is run
        return library.SentenceTransformer(encoder, trust_remote_code=False, model_kwargs={"use_safetensors": True})
    except (OSError, ValueError) as error:
        raise InputError(
            f"The encoder {quoted(encoder)} does not open. With --text-encoder, name a folder or a model on Hugging "
            f"Face that has safetensors weights. {str(error).splitlines()[0]}"
        ) from None
