# %% [markdown]
# # Missing links
#
# Which two nodes should be joined, but are not? You will hide some edges of a graph, and train a model to find them
# again. The graph joins the characters of *Les Misérables* who appear in the same chapter (Knuth, 1993). It comes with
# NetworkX.
#
# ## Hide some links
#
# List each link once. Here the masks have a row for each edge, so they are `edge_masks`. The nodes need no features.

# %%
import gat
import keras
import networkx as nx
import numpy as np
from matplotlib.figure import Figure

keras.utils.set_random_seed(0)

novel = nx.les_miserables_graph()
names, pairs = list(novel), np.array(nx.convert_node_labels_to_integers(novel).edges)
hidden = np.random.default_rng(0).random(len(pairs)) < 0.15
data = gat.GraphData(gat.Graph.from_edges(pairs, len(names)), edge_masks={"train": ~hidden, "test": hidden})
print(f"{len(names)} characters and {len(pairs)} links, of which {hidden.sum()} are hidden")

# %% [markdown]
# ## Train
#
# A model that can see the link it is asked about learns only to look it up. `LinkBatches` prevents that. The test links
# never carry a message, and each training link is hidden while the model learns to find it. It also draws *negatives*,
# which are pairs that are not links.
#
# `PairGAT` scores a pair from the vectors of its two nodes, and from counts such as their common neighbours.

# %%
links = gat.batching.LinkBatches(data)
model = gat.models.PairGAT()
model.compile(keras.optimizers.Adam(0.003), keras.losses.BinaryCrossentropy(from_logits=True))
model.fit(links, epochs=30, verbose=0)

# %% [markdown]
# ## Score it beside a baseline
#
# Each hidden link is ranked among 100 negatives. The mean reciprocal rank (MRR) is 1 if every link comes first.
# Counting common neighbours is a strong baseline, and on a graph this small a model may not beat it.

# %%
seen = nx.empty_graph(len(names))
seen.add_edges_from(pairs[~hidden].tolist())
counts = [[len(nx.common_neighbors(seen, *pair)) for pair in each] for each in links.held_out("test")]

print(f"The model's MRR: {model.rank_links(links)['mrr']:.2f}")
print(f"That of common neighbours: {gat.metrics.link_ranking(*counts)['mrr']:.2f}")

# %% [markdown]
# ## Suggest new links
#
# `of_pairs` prepares any pairs for `predict`. We score all that the model has not seen, and keep the best 20.

# %%
candidates = np.array(list(nx.non_edges(seen)))
scores = model.predict(links.of_pairs(candidates), verbose=0)[:, 0]
best = candidates[np.argsort(-scores)[:20]].tolist()
found = [(a, b) for a, b in best if novel.has_edge(names[a], names[b])]
print(f"Of the best 20 among {len(candidates)} pairs, {len(found)} are hidden links. The first three are:")
for a, b in best[:3]:
    print(f"  {names[a]} and {names[b]}")

figure = Figure(figsize=(7, 5), layout="constrained")
axes, places = figure.subplots(), nx.kamada_kawai_layout(nx.convert_node_labels_to_integers(novel))
nx.draw(seen, places, axes, node_size=20, node_color="0.3", edge_color="0.85")
wrong = [pair for pair in best if tuple(pair) not in found]
nx.draw_networkx_edges(seen, places, found, ax=axes, width=2, edge_color="tab:blue", label="a hidden link")
nx.draw_networkx_edges(seen, places, wrong, ax=axes, width=2, edge_color="tab:orange", label="not a link")
axes.legend(title="The best 20 suggestions")
figure.savefig("suggestions.png")

# %% [markdown]
# ![The graph, with the 20 suggested links](suggestions.png)
#
# From a table, `gat train --edges friends.csv --links` does the same, and `gat predict --top 10` lists each node's
# likeliest new links. [Links and edge labels](../links.md) also covers ratings, and splits by time.
