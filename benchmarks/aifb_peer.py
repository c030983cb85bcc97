"""The accuracy of PyG's `RGATConv` on AIFB, under the protocol of `gat aifb --softmax across`.

It has the same data, self-loops, shared embeddings, sizes, folds and choice of epoch. `RGATConv` cannot look up a
vector for each node and relation, so its first layer reads one learned vector for each node.
"""

import itertools
import statistics

import numpy as np
import torch
import tyro
from torch.nn import functional
from torch_geometric.nn import RGATConv

from gat import GraphData
from gat.datasets import load_rdf
from gat.recipes import entities

RECIPE, EMBEDDING_DIM = entities.AIFB_ACROSS, 16
LEARNING_RATES, DROPOUT_RATES = (0.01, 0.03), (0.0, 0.5)


class Network(torch.nn.Module):
    def __init__(self, data: GraphData, dropout: float) -> None:
        super().__init__()
        relations, classes, size = int(data.relations.max()) + 1, int(data.labels.max()) + 1, RECIPE.size
        self.ids, self.dropout = torch.tensor(data.features).long().flatten(), dropout
        self.embeddings = torch.nn.Embedding(int(self.ids.max()) + 1, EMBEDDING_DIM)
        torch.nn.init.xavier_uniform_(self.embeddings.weight)
        self.first = RGATConv(EMBEDDING_DIM, size.units, relations, heads=size.heads)
        self.second = RGATConv(size.heads * size.units, classes, relations)

        # Each layer gets only the edges that can reach a labelled node.
        into_labelled = data.labels[data.graph.receivers] >= 0
        into_their_senders = np.isin(data.graph.receivers, data.graph.senders[into_labelled])
        self.edges = [
            (torch.tensor(data.graph.edges[kept].T).long(), torch.tensor(data.relations[kept]).long())
            for kept in (into_their_senders, into_labelled)
        ]

    def forward(self) -> torch.Tensor:
        x = functional.dropout(self.embeddings(self.ids), self.dropout, self.training)
        x = functional.dropout(self.first(x, *self.edges[0]).relu(), self.dropout, self.training)
        return self.second(x, *self.edges[1])


def accuracy(data: GraphData, fold: int | None, seed: int, learning_rate: float, dropout: float) -> float:
    """Returns the accuracy on a fold, or else on the test nodes, at the epoch with the lowest training loss."""
    torch.manual_seed(seed)
    masks, labels = entities.split(data.labels, data.masks, fold), torch.tensor(data.labels).long()
    train, scored = masks["train"], masks["test" if fold is None else "validation"]
    network, epochs = Network(data, dropout), []
    optimizer = torch.optim.Adam(network.parameters(), learning_rate)
    for _ in range(RECIPE.training.epochs):
        optimizer.zero_grad()
        functional.cross_entropy(network.train()()[train], labels[train]).backward()
        optimizer.step()
        with torch.no_grad():
            logits = network.eval()()
        right = logits[scored].argmax(1) == labels[scored]
        epochs.append((functional.cross_entropy(logits[train], labels[train]).item(), right.float().mean().item()))
    return 100 * min(epochs, key=lambda epoch: epoch[0])[1]


def main(runs: int = 20) -> None:
    """Chooses the learning rate and the dropout by cross-validation, and then scores the test nodes."""
    data, validated = entities.with_embedding_ids(load_rdf("aifb"), RECIPE.min_degree), {}
    for choice in itertools.product(LEARNING_RATES, DROPOUT_RATES):
        validated[choice] = statistics.fmean(accuracy(data, fold, fold, *choice) for fold in range(entities.FOLDS))
        print(f"Learning rate {choice[0]}, dropout {choice[1]}: {validated[choice]:.2f}% in cross-validation")
    best = max(validated, key=validated.__getitem__)
    scores = [accuracy(data, None, seed, *best) for seed in range(runs)]
    print(f"Test accuracy over {runs} runs: {statistics.fmean(scores):.2f} ± {statistics.stdev(scores):.2f}%")


if __name__ == "__main__":
    tyro.cli(main)
