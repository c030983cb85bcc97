"""Draws the latest results of the benchmarks that docs/speed.md leads with."""

import json
from pathlib import Path
from typing import NamedTuple

import tyro
from matplotlib.figure import Figure

from benchmarks.harness import record_path
from gat.runs import figures


class Bar(NamedTuple):
    """A bar's label, the title of its comparison, and our contender in it."""

    label: str
    title: str
    ours: str = "ours"


UNPRUNED = "ours, --no-prune"  # like the peers, it computes every node
BARS = (
    Bar("Cora, GAT", "An epoch on cora", UNPRUNED),
    Bar("CiteSeer, GAT", "An epoch on citeseer", UNPRUNED),
    Bar("PubMed, GAT", "An epoch on pubmed", UNPRUNED),
    Bar("PPI, GAT", "10 PPI training steps, gat", "fused, jax"),
    Bar("PPI, GATv2", "10 PPI training steps, gatv2", "fused, jax"),
    Bar("Tolokers, GATv2", "A tolokers epoch"),
    Bar("AIFB, relational attention", "A relational training step on aifb"),
    Bar("MUTAG, relational attention", "A relational training step on mutag"),
    Bar("Links in PubMed", "An epoch of link prediction on PubMed"),
    Bar("SPMotif, GCN without CIGA", "An epoch of the GCN classifier on SPMotif"),
    Bar("ESOL, GATv2", "An epoch of three GATv2 blocks on ESOL, with Muon"),
    Bar("QM9, fully connected", "An epoch of geom on full, on 960 molecules of QM9"),
    Bar("QM9, on bonds", "An epoch of lspe-geom on bonds, on 960 molecules of QM9"),
)


def against_the_fastest_peer(bar: Bar) -> tuple[float, str]:
    """Returns the fastest unpruned peer's time over ours, and that peer's library."""
    if not record_path(bar.title).is_file():
        raise SystemExit(f"error: there is no result for {bar.title!r}. Run its command from docs/speed.md.")
    seconds = json.loads(record_path(bar.title).read_bytes())["seconds"]
    peers = [name for name in seconds if name.startswith(("PyG", "DGL", "k3-node", "…")) and "pruned" not in name]
    fastest = min(peers, key=seconds.__getitem__)
    return seconds[fastest] / seconds[bar.ours], "PyG" if fastest.startswith("…") else fastest.split(",")[0].split()[0]


def main(out: Path = Path("docs/speed.png")) -> None:
    """Each bar compares times from one run, for the same model."""
    ratios, peers = zip(*map(against_the_fastest_peer, BARS), strict=True)
    figure = Figure(figsize=(8, 3.9), layout="constrained")
    axes = figure.subplots()
    drawn = axes.barh([bar.label for bar in BARS], ratios, color="#3182bd")
    axes.bar_label(drawn, [f"{ratio:.1f}× {peer}" for ratio, peer in zip(ratios, peers, strict=True)], padding=4)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xlabel="our speed on a training epoch, against the fastest peer timed", xlim=(0, 1.15 * max(ratios)))
    axes.margins(y=0.02)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figures.save(figure, out)


if __name__ == "__main__":
    tyro.cli(main)
