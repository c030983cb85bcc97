# %% [markdown]
# # Our layer in your Keras model
#
# The attention layer is an ordinary Keras layer, so it can sit between any others. Here a network of sensors measures
# the temperature, and each sensor's readings are noisy. A `Conv1D` will summarise each sensor's own readings, and
# attention will let it compare notes with its neighbours.
#
# ## The data
#
# Each example is one field of 80 sensors, with edges between those that lie close together. A sensor has 12 readings,
# and its label is the true temperature. Every field has a graph of its own.

# %%
import gat
import keras
import networkx as nx
import numpy as np
from matplotlib.figure import Figure

keras.utils.set_random_seed(0)
random = np.random.default_rng(0)


def field():
    places = random.random((80, 2))
    near = np.array(nx.random_geometric_graph(80, 0.2, pos=dict(enumerate(places))).edges)
    graph = gat.Graph.from_edges(np.vstack([near, near[:, ::-1]]), num_nodes=80, self_loops=True)
    truth = np.sin(places @ random.normal(size=(2, 1), scale=3) + random.uniform(0, 6))
    return gat.GraphData(graph, truth + random.normal(size=(80, 12), scale=2), truth, coordinates=places)


train, test = [field() for _ in range(128)], [field() for _ in range(32)]

# %% [markdown]
# The layer never adds edges by itself. `self_loops=True` gives each sensor an edge to itself, so that it also hears its
# own summary.
#
# ## The model
#
# Two things differ from everyday Keras. The graph is a second input, which is declared as pairs of integers and passed
# to the layer beside the features. And the model is a `GraphModel`, which keeps each graph whole, where a `keras.Model`
# would cut the rows into batches of 32.

# %%
readings = keras.Input((12,))  # a row for each sensor
edges = keras.Input((2,), dtype="int32")  # a row for each edge

x = keras.layers.Reshape((12, 1))(readings)
x = keras.layers.Conv1D(8, 3)(x)
x = keras.layers.GlobalAveragePooling1D()(x)
x = gat.layers.MultiHeadGraphAttention(8, num_heads=2, attention="gatv2", activation="elu")((x, edges))
model = gat.models.GraphModel((readings, edges), keras.layers.Dense(1)(x))

model.compile(keras.optimizers.Adam(0.01), "mae")
model.fit(train, batch_size=16, epochs=20, verbose=0)

own_mean = np.mean([abs(each.features.mean(axis=1, keepdims=True) - each.labels) for each in test])
print(f"The model's mean error: {model.evaluate(test, verbose=0):.2f}")
print(f"That of each sensor's own mean: {own_mean:.2f}")

# %% [markdown]
# `fit` joined 16 fields at a time into one graph. It padded those to a few sizes, so that the training step was
# compiled only a few times. The padding changes no result.
#
# ## Save it, and use it on a new field

# %%
model.save("sensors.keras")
model = keras.saving.load_model("sensors.keras")

new = field()
panels = {"Each sensor's own mean": new.features.mean(axis=1), "The model": model.predict(new, verbose=0)}
panels["The truth"] = new.labels

figure = Figure(figsize=(9, 3), layout="constrained")
for axes, (title, values) in zip(figure.subplots(1, 3), panels.items(), strict=True):
    axes.plot(*new.coordinates[new.graph.edges].T, color="0.85", linewidth=0.5, zorder=0)
    dots = axes.scatter(*new.coordinates.T, c=values, cmap="coolwarm", vmin=-1.5, vmax=1.5, edgecolors="0.4")
    axes.set(title=title, xticks=[], yticks=[])
figure.colorbar(dots, label="temperature")
figure.savefig("sensors.png")

# %% [markdown]
# ![The sensors' own means, the model's estimates and the true temperatures](sensors.png)
#
# [In your Keras project](../keras.md) has subclassed models, several outputs, and serving. You can also
# [write a layer of your own](../own-layer.md).
