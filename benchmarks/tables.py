"""Ten million edges among a million nodes, with text ids, against Arrow's bare read: `python -m benchmarks.tables`."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from gat.datasets import load_tables
from gat.tables.ids import IdIndex
from gat.tables.linking import link
from gat.tables.reading import Reading
from gat.tables.repeats import merged_graph
from gat.tables.table import read_table

NODES, EDGES, REPEATS = 10**6, 10**7, 7


def write_tables(folder):
    def ids(numbers):
        return pc.binary_join_element_wise("user", pa.array(numbers).cast(pa.string()), "")

    senders, receivers = np.random.default_rng(0).integers(NODES, size=(2, EDGES))
    edges = pa.table({"from": ids(senders), "to": ids(receivers)})
    pyarrow.csv.write_csv(pa.table({"id": ids(np.arange(NODES)), "team": np.arange(NODES) % 5}), folder / "nodes.csv")
    pyarrow.csv.write_csv(edges, folder / "plain.csv", pyarrow.csv.WriteOptions(quoting_style="none"))
    pyarrow.csv.write_csv(edges, folder / "quoted.csv")
    pyarrow.parquet.write_table(edges, folder / "edges.parquet")


def seconds(step):
    """Wall time and processor time."""
    wall, processor = time.perf_counter(), time.process_time()
    step()
    return time.perf_counter() - wall, time.process_time() - processor


def compare(edges, nodes):
    read = pyarrow.parquet.read_table if edges.suffix == ".parquet" else pyarrow.csv.read_csv
    linked = link([edges], [nodes], Reading())

    def find_ends():
        index = IdIndex(linked.nodes[0].ids)
        return [index.find(end.cells) for end in linked.edges[0].ends]

    steps = {
        "Arrow's bare read": lambda: (read(edges), pyarrow.csv.read_csv(nodes)),
        "load_tables": lambda: load_tables(edges, nodes, label="team"),
        "  of which reading": lambda: (read_table(edges, Reading()), read_table(nodes, Reading())),
        "  of which finding the ids": find_ends,
        "  of which making the graph": lambda: merged_graph(linked.edges[0].pairs, NODES, directed=False),
        "load_tables, no node table": lambda: load_tables(edges),
    }
    # The steps take turns, so that a busy spell slows them all.
    best = np.min([[seconds(step) for step in steps.values()] for _ in range(REPEATS)], axis=0)
    print(f"{edges.name:<30}{'wall':>16}{'processor':>16}")
    for name, times in zip(steps, best, strict=True):
        print(f"{name:<30}" + "".join(f"{t:7.2f} s {t / bare:5.1f}×" for t, bare in zip(times, best[0], strict=True)))


def main():
    with tempfile.TemporaryDirectory() as scratch:
        write_tables(folder := Path(scratch))
        for name in ("plain.csv", "quoted.csv", "edges.parquet"):
            compare(folder / name, folder / "nodes.csv")


if __name__ == "__main__":
    main()
