"""Pictures of a whole model: its heads' entropies, and its embeddings."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from gat.data.graph import to_host
from gat.errors import InputError
from gat.plots import colours
from gat.plots.attention import by_layer, entropy


def attention_entropy(graph: Any, attention: Any) -> Figure:
    """Draws how each head's `entropy` is spread over the nodes, with a panel for each layer.

    At 1 a head takes a plain mean of a node's neighbours, and at 0 it picks one.
    """
    edges, layers = by_layer(graph, attention)
    figure = Figure(figsize=(1 + sum(max(3.2, 0.5 * each.shape[1]) for each in layers), 3.8), layout="constrained")
    for number, axes in enumerate(figure.subplots(1, len(layers), sharey=True, squeeze=False)[0]):
        values = entropy(edges, layers[number])
        values = values[np.isfinite(values).all(axis=1)]
        if not len(values):
            raise InputError("No node has two incoming edges, so attention has nothing to choose between.")
        axes.boxplot(values, whis=(5, 95), showfliers=False, patch_artist=True, boxprops={"facecolor": "#c6dbef"})
        axes.axhline(1, color="grey", linestyle=":")
        axes.set(title=f"layer {number + 1}", xlabel="head", ylim=(0, 1.03))
    figure.axes[0].set_ylabel("entropy (1: even; 0: one edge)")
    figure.suptitle("Attention over the nodes: quartiles, and 5% to 95%")
    return figure


def embeddings(vectors: Any, labels: Any = None, *, label_name: str = "") -> Figure:
    """Draws (N, width) vectors on their first two principal components, coloured by class or by number.

    Vectors of width 2 are drawn as they are, so those of t-SNE or UMAP can be passed.
    """
    vectors = to_host(vectors).astype(np.float64)
    if vectors.ndim != 2 or not vectors.size or not np.isfinite(vectors).all():
        raise InputError(f"`vectors` must be finite, with shape (nodes, width); got {vectors.shape}.")
    figure = Figure(figsize=(7.5, 5.5), layout="constrained")
    axes = figure.subplots()
    if vectors.shape[1] != 2:
        vectors = vectors - vectors.mean(axis=0)
        if vectors.shape[1] == 1:
            vectors = np.pad(vectors, [(0, 0), (0, 1)])
        variances, directions = np.linalg.eigh(vectors.T @ vectors)
        vectors, shares = vectors @ directions[:, :-3:-1], variances[:-3:-1] / (variances.sum() or 1)
        names = [f"component {number} ({share:.0%} of the variance)" for number, share in enumerate(shares, 1)]
        axes.set(xlabel=names[0], ylabel=names[1])
    labels = None if labels is None else colours.checked_labels(labels, len(vectors))[: len(vectors)]
    size = np.clip(30000 / len(vectors), 2, 40)
    colours.scatter(axes, vectors, labels, size, label_name, alpha=0.7, linewidths=0, rasterized=True)
    axes.set(title="Node embeddings", xticks=[], yticks=[])
    return figure
