"""Loading a table of ten million edges among a million nodes, with text ids: `python -m benchmarks.tables`."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from gat.datasets import load_tables

NODES, EDGES = 10**6, 10**7


def main():
    def ids(numbers):
        return pc.binary_join_element_wise("user", pa.array(numbers).cast(pa.string()), "")

    senders, receivers = np.random.default_rng(0).integers(NODES, size=(2, EDGES))
    edges = pa.table({"from": ids(senders), "to": ids(receivers)})
    nodes = pa.table({"id": ids(np.arange(NODES)), "team": np.arange(NODES) % 5})
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        pyarrow.csv.write_csv(nodes, folder / "nodes.csv")
        pyarrow.csv.write_csv(edges, folder / "plain.csv", pyarrow.csv.WriteOptions(quoting_style="none"))
        pyarrow.csv.write_csv(edges, folder / "quoted.csv")
        pyarrow.parquet.write_table(edges, folder / "edges.parquet")
        for name in ("plain.csv", "quoted.csv", "edges.parquet"):
            start = time.perf_counter()
            data = load_tables(folder / name, folder / "nodes.csv", label="team")
            print(f"{name}: {time.perf_counter() - start:.1f} s to {data.graph}")


if __name__ == "__main__":
    main()
