"""A small graph as two tables, and what reading them must give."""

import numpy as np

EDGES = "from,to\n007,NA\nNA,7\n7,x\nx,#tag\n#tag,007\n"
NODES = "id,size,colour,team\n007,1.5,red,a\nNA,,red,b\n7,1250.25,blue,a\nx,-2,,b\n#tag,0.5,blue,\nlone,3,red,a\n"


def named_edges(data):
    return {(data.node_names[a], data.node_names[b]) for a, b in data.graph.edges}


def assert_clean(data):
    ring = ["007", "NA", "7", "x", "#tag"]
    assert data.node_names == [*ring, "lone"]
    assert named_edges(data) == {(ring[i], ring[(i + step) % 5]) for i in range(5) for step in (1, -1)}
    assert data.labels.tolist() == [0, 1, 0, 1, -1, 0]
    sizes = np.array([1.5, np.nan, 1250.25, -2, 0.5, 3])
    expected = [np.nan_to_num((sizes - np.nanmean(sizes)) / np.nanstd(sizes)), np.isnan(sizes)]
    expected += [[0, 0, 1, 0, 1, 0], [1, 1, 0, 0, 0, 1], [0, 0, 0, 1, 0, 0]]
    np.testing.assert_allclose(data.features, np.transpose(expected), atol=1e-6)
