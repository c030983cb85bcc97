"""Reading Los-loop, on small files of its form and on the published ones."""

import numpy as np
import pytest

from gat.datasets import load_los_loop, los_loop
from gat.errors import InputError


def write(folder, speeds="7,9\n60,50\n61,40\n62,30\n", adjacency="1,0.5\n0,1\n"):
    (folder / "los_speed.csv").write_text(speeds)
    (folder / "los_adj.csv").write_text(adjacency)
    return folder


def test_each_sensor_has_its_speeds_in_the_order_of_time(tmp_path):
    data = load_los_loop(write(tmp_path))
    assert data.features[:, :, 0].tolist() == [[60, 61, 62], [50, 40, 30]]
    assert data.node_names == [7, 9]
    assert (data.graph.edges.tolist(), data.edge_weights.tolist()) == ([[0, 0], [1, 0], [1, 1]], [1, 0.5, 1])


@pytest.mark.parametrize(
    ("files", "message"), [({"speeds": "7,9\n60"}, "is damaged"), ({"adjacency": "1"}, "the 2 sensors")]
)
def test_damaged_files_are_named(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        load_los_loop(write(tmp_path, **files))


@pytest.mark.skipif(not los_loop.SOURCE.find("los_speed"), reason="needs Los-loop in GAT_DATA")
def test_the_published_files():
    data = load_los_loop()
    assert (data.features.shape, data.graph.num_edges) == ((207, 2016, 1), 2833)
    assert np.isfinite(data.features).all()
