"""`PairGAT` for undirected links, in PyTorch Geometric. `library` is "pyg" or "compiled"."""

import numpy as np
import torch
import torch_geometric.nn as pyg
from torch.nn import LayerNorm, Linear, ModuleList, functional

from benchmarks.harness import Run
from benchmarks.peers import _descend, _graph, _repeated
from gat.data.graph import real_sizes
from gat.datasets import load_planetoid
from gat.recipes import links
from gat.runs.settings import changed


class PairNetwork(torch.nn.Module):
    def __init__(self, recipe: links.Recipe, features: int, statistics: int, pair_features: int) -> None:
        super().__init__()
        size, units = recipe.size, recipe.size.heads * recipe.size.units
        self.input_dropout, self.dropout = recipe.network.input_dropout, recipe.network.dropout
        self.embedding, self.of_statistics = Linear(features, units), Linear(statistics, units)
        self.norms = ModuleList(LayerNorm(units, 1e-3) for _ in range(size.layers + 1))
        self.convs = ModuleList(
            pyg.GATv2Conv(units, size.units, size.heads, add_self_loops=False) for _ in range(size.layers)
        )
        self.of_ends, self.of_features = Linear(2 * units, units), Linear(pair_features, units)
        self.hidden, self.last = Linear(units, units), Linear(units + pair_features, 1)

    def embed(self, x: torch.Tensor) -> torch.Tensor:
        if not x.is_sparse_csr:
            return self.embedding(functional.dropout(x, self.input_dropout))
        values = functional.dropout(x.values(), self.input_dropout)
        return self.embedding(torch.sparse_csr_tensor(x.crow_indices(), x.col_indices(), values, x.shape))

    def forward(self, x: torch.Tensor, *batch: torch.Tensor) -> torch.Tensor:
        """From the embedded features."""
        edges, statistics, sources, targets, features = batch
        x = x + self.of_statistics(statistics)
        for norm, conv in zip(self.norms, self.convs, strict=False):
            x = x + functional.gelu(conv(functional.dropout(norm(x), self.dropout), edges))
        x = self.norms[-1](x)
        u, v = x.index_select(0, sources), x.index_select(0, targets)
        x = self.of_ends(functional.dropout(torch.cat([u * v, u + v], 1), self.dropout)) + self.of_features(features)
        return self.last(torch.cat([self.hidden(x.relu()).relu(), features], 1))


def link_epoch(device: str, library: str, features: str) -> Run:
    recipe = changed(links.RECIPES["pubmed"], data="pubmed")
    batches, steps = links.prepare(recipe, range(1)).train, []
    for inputs, labels, _ in (batches[index] for index in range(len(batches))):
        num_nodes, num_edges = real_sizes(inputs.graph)
        edges = _graph(library, np.array(inputs.graph.edges)[:num_edges], 0, device)
        arrays = (
            inputs.node_statistics[:num_nodes],
            inputs.pair_sources,
            inputs.pair_targets,
            inputs.pair_features,
            labels,
        )
        statistics, sources, targets, of_pairs, labels = (torch.tensor(np.array(each)) for each in arrays)
        steps.append((edges, statistics, sources.long(), targets.long(), of_pairs, labels))
    x = torch.tensor(load_planetoid("pubmed").features.toarray())
    network = PairNetwork(recipe, x.shape[1], statistics.shape[1], of_pairs.shape[1])
    optimizer = torch.optim.Adam(network.parameters(), 0.01, fused=True)
    x, embed, rest = x.to_sparse_csr() if features == "sparse" else x, network.embed, network
    if library == "compiled":  # which cannot take a sparse matrix
        embed, rest = embed if features == "sparse" else torch.compile(embed), torch.compile(network, dynamic=False)

    def epoch() -> None:
        for *batch, labels in steps:
            _descend(optimizer, functional.binary_cross_entropy_with_logits(rest(embed(x), *batch), labels))

    return _repeated(epoch, device)
