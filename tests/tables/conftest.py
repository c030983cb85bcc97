import pytest

from gat.datasets import load_tables
from tests.tables.ring import EDGES, NODES


@pytest.fixture
def load(tmp_path):
    def run(edges=EDGES, nodes=NODES, suffix=".csv", **options):
        paths = []
        for name, content in (("edges", edges), ("nodes", nodes)):
            paths.append(None if content is None else tmp_path / f"{name}{suffix}")
            if content is not None:
                paths[-1].write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_tables(*paths, **({"label": "team"} if nodes == NODES else {}) | options)

    return run
