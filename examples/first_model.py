# %% [markdown]
# # Your first model
#
# You will make a small social network, and train a model that tells which of four clubs each person belongs to. It
# needs no download and no GPU. If you know Keras's `compile` and `fit`, you know most of it already.
#
# ## Make a graph
#
# A graph is a list of edges between numbered nodes. Here 600 people make friends mostly within their own club. Messages
# flow along an edge from its *sender* to its *receiver*, so a friendship is listed in both directions.
#
# Import `gat` before `keras`. Keras looks for TensorFlow by default, and `gat` points it to JAX if that is missing.

# %%
import gat
import keras
import networkx as nx
import numpy as np

keras.utils.set_random_seed(0)
random = np.random.default_rng(0)

friends = np.array(nx.planted_partition_graph(4, 150, p_in=0.05, p_out=0.004, seed=0).edges)
graph = gat.Graph.from_edges(np.vstack([friends, friends[:, ::-1]]), num_nodes=600)
print(graph.num_nodes, "nodes and", graph.num_edges, "edges")

# %% [markdown]
# ## Add features, labels and masks
#
# Each person has four *features*, which hint at their club through much noise. The *label* is the club itself.
#
# A graph cannot be cut into a training set and a test set without breaking its edges. So the model always sees the
# whole graph, and *masks* say whose labels it may learn from, and on whose it is scored. A `GraphData` holds all this.

# %%
clubs = np.repeat(np.arange(4), 150)
features = np.eye(4)[clubs] + random.normal(size=(600, 4))

part = random.choice(["train", "validation", "test"], size=600, p=[0.4, 0.2, 0.4])
masks = {name: part == name for name in ("train", "validation", "test")}
data = gat.GraphData(graph, features, clubs, masks=masks)

# %% [markdown]
# ## Train
#
# In each layer of a `GAT`, every node takes a weighted mean of its neighbours. The weights are learned, and are called
# *attention*. With two layers, a person hears from friends and from friends of friends.
#
# `fit` learns from the "train" mask and validates on "validation". `evaluate` scores "test".

# %%
model = gat.models.GAT(output_dim=4, units=32, num_layers=2)
loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
model.compile(keras.optimizers.Adam(0.01), loss, metrics=["accuracy"])

stopping = keras.callbacks.EarlyStopping(patience=20, restore_best_weights=True)
model.fit(data, epochs=200, callbacks=[stopping], verbose=0)
_, accuracy = model.evaluate(data, verbose=0)

guesses = features.argmax(axis=1)  # the best that a person's own features allow
print(f"With the graph: {accuracy:.0%}")
print(f"Without it: {(guesses == clubs)[masks['test']].mean():.0%}")

# %% [markdown]
# ## Predict, and look inside
#
# `predict` gives a row for each node, with a score for each club. `trace` gives the vectors that each attention layer
# computed, which we draw in two dimensions.

# %%
predicted = model.predict(data, verbose=0).argmax(axis=1)
print("The clubs of people 0, 150, 300 and 450:", predicted[::150])

vectors = gat.plots.trace(model, data).embeddings[-1]
gat.plots.embeddings(vectors, clubs, label_name="club").savefig("clubs.png")

# %% [markdown]
# ![The last layer's vectors, coloured by club](clubs.png)
#
# ## Save the model
#
# It is an ordinary Keras model. It holds no graph, so you can also apply it to another graph with the same features.

# %%
model.save("clubs.keras")
loaded = keras.saving.load_model("clubs.keras")
print("The same predictions:", np.array_equal(loaded.predict(data, verbose=0).argmax(axis=1), predicted))

# %% [markdown]
# Next, learn from [your own tables](own_tables.md), or read about [the ideas and the words](../concepts.md).
