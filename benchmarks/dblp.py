"""`gat.Predictor` on SNAP's com-DBLP, a million edges: `python -m benchmarks.dblp com_dblp.tsv.gz`.

It times `gat train --links` to its score, and then three nodes or pairs of a loaded graph against all of them.
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa

import gat

REQUESTS, ROUNDS = 100, 3


def seconds(step, *arguments, **keywords):
    began = time.perf_counter()
    step(*arguments, **keywords)
    return time.perf_counter() - began


def train_links(edges, out):
    command = [
        sys.executable,
        "-m",
        "gat",
        "train",
        "--edges",
        edges,
        "--links",
        "--out",
        out,
        "--json",
        out / "r.json",
    ]
    taken = seconds(subprocess.run, command, check=True, stdout=subprocess.DEVNULL)
    record, peak = json.loads((out / "r.json").read_bytes()), resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    rival, theirs = max(record["references"]["test"].items(), key=lambda item: item[1]["mrr"])
    print(f"gat train --links: {taken / 60:.1f} minutes, {peak / 2**20:.1f} GiB, {record['runs'][0]['epochs']} epochs")
    print(f"  ours: {record['mean']}\n  the best baseline, {rival}: {theirs}", flush=True)


def compare(title, requests, wholes):
    """The requests are all different. Their first round compiles, and is not counted."""
    first = [seconds(request) for request in requests[:REQUESTS]]
    few = [seconds(request) for request in requests[REQUESTS:]]
    median = statistics.median(few)
    print(f"{title}: median {1e3 * median:.1f} ms, slowest {1e3 * max(few):.0f} ms; the very first {first[0]:.1f} s")
    for name, whole in wholes.items():
        best = min(seconds(whole) for _ in range(ROUNDS))
        print(f"  {name}: {best:.2f} s, which is {best / median:.0f} times as long", flush=True)


def three_nodes(edges, ids, random):
    """The graph has no labels, so the nodes get random ones and a feature. The times do not depend on them."""
    nodes = pa.table({"id": ids, "x": random.normal(size=len(ids)), "y": random.integers(2, size=len(ids))})
    predictor = gat.Predictor(label="y", epochs=1, progress=False).fit(edges, nodes)
    graph = predictor.on(edges, nodes)
    requests = [lambda own=own: graph.predict(ids=own) for own in random.choice(ids, (2 * REQUESTS, 3)).tolist()]
    wholes = {"all, from the tables": lambda: predictor.predict(edges, nodes), "all, once loaded": graph.predict}
    compare(f"Three nodes, {predictor.settings['layers']} layers", requests, wholes)
    new = {"nodes": {"id": ["new"], "x": [0.0]}, "edges": {"source": ["new"], "target": [ids[0]]}}
    print(f"  adding a node and an edge: {seconds(graph.add, **new):.2f} s")


def three_pairs(edges, ids, random, folder):
    predictor = gat.Predictor.load(folder, progress=False)
    graph, asked = predictor.on(edges), random.choice(ids, (2 * REQUESTS, 3, 2)).tolist()
    requests = [lambda own=own: graph.predict(pairs=own) for own in asked]
    compare("Three pairs", requests, {"the same, from the tables": lambda: predictor.predict(edges, pairs=asked[0])})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("edges", type=Path)
    edges, random = parser.parse_args().edges, np.random.default_rng(0)
    ids = np.array(gat.datasets.load_tables(edges).node_names)
    with tempfile.TemporaryDirectory() as scratch:
        train_links(edges, Path(scratch))
        three_nodes(edges, ids, random)
        three_pairs(edges, ids, random, scratch)


if __name__ == "__main__":
    main()
