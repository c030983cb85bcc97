"""Los-loop: the speeds that 207 road sensors in Los Angeles measured every five minutes for a week."""

from pathlib import Path

import numpy as np

from gat.data.graph import Graph
from gat.data.graph_data import GraphData
from gat.datasets.locations import Source
from gat.errors import InputError

CHECKSUMS = {
    "los_speed.csv": "7b732d86ae32b2930595becba28aff39dacbfb2197e250fc0332e1744ce2cbf4",
    "los_adj.csv": "7a6eb41e10677992b5af50f5ab187c6c05c5c3a92cb973950cfddbf857361e76",
}
URL = "https://github.com/lehaifeng/T-GCN/raw/master/data/"
SOURCE = Source("signals", lambda name: [f"{name}.csv"], url=URL, checksums=CHECKSUMS)


def load_los_loop(folder: str | Path | None = None) -> GraphData:
    """Reads the traffic speeds of Zhao et al. (2019), which Caltrans measured.

    Args:
        folder: Where `los_speed.csv` and `los_adj.csv` are. By default they are looked for in `signals/`, and else
            downloaded.

    Returns:
        `features` are (207, 2016, 1) speeds in miles an hour, in the order of time. The graph joins sensors that are
        near each other by road, and each to itself, with `edge_weights` that fall with the distance.
    """
    speed_path, adjacency_path = (SOURCE.published(name, folder) for name in ("los_speed", "los_adj"))
    table, adjacency = _numbers(speed_path), _numbers(adjacency_path)
    sensors, speeds = table[0], table[1:]  # the first row names the sensors
    if adjacency.shape != (len(sensors), len(sensors)):
        raise InputError(f"{adjacency_path} must have a row and a column for each of the {len(sensors)} sensors.")
    receivers, senders = np.nonzero(adjacency)
    return GraphData(
        Graph.from_edges(np.stack([senders, receivers], axis=1), len(sensors)),
        speeds.T[:, :, None].astype(np.float32),
        edge_weights=adjacency[receivers, senders].astype(np.float32),
        node_names=sensors.astype(int),
    )


def _numbers(path: Path) -> np.ndarray:
    try:
        return np.loadtxt(path, delimiter=",", ndmin=2)
    except ValueError:
        raise InputError(f"{path} is damaged: it must be a table of numbers. Get it again.") from None
