# %% [markdown]
# # Coming from PyG, DGL or Spektral
#
# You can bring your graphs from any of the three, and your trained attention layers from PyTorch Geometric (PyG). To
# run this page, first run `pip install ".[pyg]"`. PyTorch then only holds the data, and Keras may use any backend.
#
# Three habits change.
#
# | There | Here |
# |---|---|
# | PyG's `edge_index` is (2, E) | Edges are (E, 2), with a (sender, receiver) pair in each row |
# | PyG's and Spektral's layers add self-loops | Layers never edit the graph. Call `with_self_loops()` yourself |
# | You write the training loop, and apply the masks | `fit` and `evaluate` do both |
#
# ## Bring a graph
#
# `from_pyg` knows PyG's usual names, such as `x`, `y` and `train_mask`. This graph is Zachary's karate club, which
# comes with PyG and has one training label for each of four groups.

# %%
import gat
import keras
import numpy as np
import scipy.sparse
import torch
from torch_geometric.datasets import KarateClub
from torch_geometric.nn import GATv2Conv

keras.utils.set_random_seed(0)
torch.manual_seed(0)

club = KarateClub()[0]
club.test_mask = ~club.train_mask
data = gat.interop.from_pyg(club).with_self_loops()
print(data)

# %% [markdown]
# For DGL, the call is `gat.interop.from_dgl(graph)`, and it finds `feat`, `label` and the masks in `ndata`. Both
# functions also take batches and heterogeneous graphs.
#
# A Spektral graph is a SciPy matrix `a` with arrays `x` and `y`. `from_scipy` reads the entry (i, j) as an edge from i
# to j.

# %%
a = scipy.sparse.coo_array((np.ones(club.num_edges), club.edge_index.numpy()))
print(gat.interop.from_scipy(a, features=club.x.numpy(), labels=club.y.numpy()))

# %% [markdown]
# ## Bring a layer
#
# `from_pyg_layer` copies the settings and the weights of a `GATConv`, `GATv2Conv` or `TransformerConv`. Where PyG's
# layer adds self-loops, the copy does too, so the outputs agree whether or not the graph has them.

# %%
theirs = GATv2Conv(34, 8, heads=2)
ours = gat.interop.from_pyg_layer(theirs)

expected = theirs(club.x, club.edge_index).detach().numpy()
output = keras.ops.convert_to_numpy(ours((data.features, data.graph)))
print("The outputs agree:", np.allclose(output, expected, atol=1e-5))

# %% [markdown]
# ## Train
#
# The converted layer is a Keras layer like any other. These lines replace a module and its training loop.

# %%
features, edges = keras.Input((34,)), keras.Input((2,), dtype="int32")
hidden = keras.activations.elu(ours((features, edges)))
logits = gat.layers.MultiHeadGraphAttention(4, num_heads=1, attention="gatv2")((hidden, edges))
model = gat.models.GraphModel((features, edges), logits)

loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
model.compile(keras.optimizers.Adam(0.01), loss, metrics=["accuracy"])
model.fit(data, epochs=50, verbose=0)
print(f"Accuracy on the other 30 members: {model.evaluate(data, verbose=0)[1]:.0%}")

attention = gat.plots.trace(model, data).attention[0]
picture = gat.plots.neighbourhood(data.graph, attention, node=2, labels=data.labels, label_name="group", hops=1)
picture.savefig("karate.png")

# %% [markdown]
# ![The members that member 2 attends to](karate.png)
#
# `gat.interop.to_pyg` and `to_dgl` take a graph back. [A table](../keras.md#from-other-libraries-arguments) gives our
# name for each argument of the three libraries' layers.
