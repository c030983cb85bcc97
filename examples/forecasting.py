# %% [markdown]
# # Forecasting on a fixed graph
#
# Here 207 sensors on the roads of Los Angeles report the speed of traffic every five minutes. From the last hour, we
# will forecast the next quarter of an hour. A jam spreads along a road, so a sensor's neighbours should help.
#
# ## The data
#
# Los-loop (Zhao et al., 2019) holds one week. It is downloaded at first use. The first 70% of the week trains the
# model, the next 10% validates it, and the last fifth tests it. We split first and cut windows afterwards, so that no
# window reaches into another part. The scale of the speeds also comes from the training part alone.

# %%
import gat
import keras
import numpy as np
from matplotlib.figure import Figure

PAST, AHEAD = 12, 3  # steps of five minutes

roads = gat.datasets.load_los_loop()
speeds = roads.features[:, :, 0].T  # (time, sensors)
parts = np.split(speeds, [int(0.7 * len(speeds)), int(0.8 * len(speeds))])
mean, spread = float(parts[0].mean()), float(parts[0].std())


def windows(part):
    """Returns (windows, sensors, PAST) readings, and the (windows, sensors, AHEAD) that follow them."""
    both = np.lib.stride_tricks.sliding_window_view(part, PAST + AHEAD, axis=0)
    return both[..., :PAST], both[..., PAST:]


train, validation, (test_past, test_future) = map(windows, parts)

# %% [markdown]
# ## The model
#
# `FixedGraph` holds the graph and applies its layers to each window, so the rest is plain Keras with plain arrays. The
# nearness of two sensors is their edge's feature. The network forecasts the change from the last reading.


# %%
def trained(graph, nearness, seed=0):
    keras.utils.set_random_seed(seed)
    past = keras.Input((graph.num_nodes, PAST))
    x = keras.layers.Dense(32, activation="gelu")((past - mean) / spread)
    blocks = [gat.layers.ResidualBlock(32, num_heads=4, feed_forward="mlp", dropout_rate=0.1) for _ in range(2)]
    x = gat.layers.FixedGraph(blocks, graph, {"edge_features": nearness[:, None]})(x)
    change = keras.layers.Dense(AHEAD, kernel_initializer="zeros")(x) * spread
    model = keras.Model(past, past[:, :, -1:] + change)

    model.compile(keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(0.005, 880)), "mse")
    keep_the_best = keras.callbacks.EarlyStopping(patience=20, restore_best_weights=True)
    model.fit(*train, validation_data=validation, epochs=20, callbacks=[keep_the_best], verbose=0)
    return model


# %% [markdown]
# ## Does the graph help?
#
# Two rivals keep us honest. One repeats the last reading. The other is the same network on a graph in which each sensor
# hears only itself.

# %%
alone = gat.Graph.from_edges([], roads.graph.num_nodes, self_loops=True)
forecasts = {
    "The last reading": np.repeat(test_past[:, :, -1:], AHEAD, axis=2),
    "Without the graph": trained(alone, np.ones(alone.num_edges)).predict(test_past, verbose=0),
    "With the graph": trained(roads.graph, roads.edge_weights).predict(test_past, verbose=0),
}
for name, forecast in forecasts.items():
    print(f"{name}: RMSE {np.sqrt(np.mean((forecast - test_future) ** 2)):.2f} miles an hour")

# %% [markdown]
# [Results](../results.md#forecasting) has these scores over five seeds. The picture shows the sensor whose speed varied
# most in training, over the first twelve hours of the test.

# %%
sensor, shown = parts[0].std(axis=0).argmax(), slice(144)
hours = np.arange(144) / 12
figure = Figure(figsize=(9, 3), layout="constrained")
axes = figure.subplots()
axes.plot(hours, test_future[shown, sensor, -1], color="black", label="Measured")
for name in ("The last reading", "With the graph"):
    axes.plot(hours, forecasts[name][shown, sensor, -1], linewidth=1, label=name)
axes.set(xlabel="hours into the test", ylabel="miles an hour", title="Forecasts 15 minutes ahead")
axes.legend()
figure.savefig("traffic.png")

# %% [markdown]
# ![The measured speed at one sensor, and two forecasts of it](traffic.png)
#
# [Many signals on one graph](../signals.md) has more: windows with an axis of time, and edge weights that learn.
