"""Describing 20,000 molecules on one core and on two: `python -m benchmarks.describing HIV.csv`.

The table is MoleculeNet's, or any other with a column `smiles`. The times include starting and ending the workers.
"""

import argparse
import csv
import itertools
import os
import time
from pathlib import Path

from gat.datasets import chemistry
from gat.datasets.describing import describe_all
from gat.system import workers


def seconds(texts, cores, for_training):
    """Returns the wall time, and the processor time of this process and its workers together."""
    os.environ["LOKY_MAX_CPU_COUNT"] = str(cores)
    if workers.available() != cores:
        raise SystemExit(f"This needs {cores} cores. Name fewer with --cores.")
    wall, processor = time.perf_counter(), sum(os.times()[:4])
    describe_all(texts, chemistry.DESCRIPTORS, measures=chemistry.quick_descriptors(), for_training=for_training)
    return time.perf_counter() - wall, sum(os.times()[:4]) - processor


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--molecules", type=int, default=20_000)
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    flags = parser.parse_args()
    with flags.table.open(encoding="utf-8", newline="") as stream:
        texts = [row["smiles"] for row in itertools.islice(csv.DictReader(stream), flags.molecules)]
    describe_all(texts[:10], chemistry.DESCRIPTORS, for_training=True)  # loads RDKit in this process

    print(f"{len(texts):,} molecules, best of {flags.repeats}: wall time (processor time)")
    for purpose, for_training in (("For training", True), ("For prediction", False)):
        alone, shared = [], []
        for _ in range(flags.repeats):  # they take turns, so that a busy spell slows both
            alone.append(seconds(texts, 1, for_training))
            shared.append(seconds(texts, flags.cores, for_training))
        (one, one_processor), (many, many_processor) = min(alone), min(shared)
        print(
            f"{purpose:<16}1 core {one:.1f} s ({one_processor:.1f} s), "
            f"{flags.cores} cores {many:.1f} s ({many_processor:.1f} s): {one / many:.2f}×"
        )


if __name__ == "__main__":
    main()
