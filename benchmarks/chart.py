"""Draws the latest results of `benchmarks.citation` and `benchmarks.ppi`."""

import json
from pathlib import Path

import tyro
from matplotlib.figure import Figure

from benchmarks.harness import record_path
from gat.training import figures

# A comparison's title, and ours in it.
ROWS = {
    "An epoch on cora": "ours",
    "An epoch on citeseer": "ours",
    "An epoch on pubmed": "ours",
    "{steps} PPI training steps, gatv2": "fused, jax",
    "{steps} PPI training steps, gat": "fused, jax",
    "GATv2 attention alone, 4 × 256": "fused, jax",
    "GATv2 attention alone, 8 × 8": "fused, jax",
}
NAMES = {"cora": "Cora", "citeseer": "CiteSeer", "pubmed": "PubMed", "gatv2": "GATv2", "gat": "GAT"}
UNPRUNED = "ours, --no-prune"


def main(out: Path = Path("docs/speed.png"), steps: int = 10) -> None:
    """Each bar is the fastest timed peer's time over ours, within one run. `steps` is as given to `benchmarks.ppi`."""
    figure = Figure(figsize=(8, 4.2), layout="constrained")
    axes, labels = figure.subplots(), []
    for row, (template, ours) in enumerate(ROWS.items()):
        title = template.format(steps=steps)
        if not record_path(title).is_file():
            raise SystemExit(f"error: there is no result for {title!r}. Run benchmarks.citation and benchmarks.ppi.")
        seconds = json.loads(record_path(title).read_bytes())["seconds"]
        peers = {
            name: time for name, time in seconds.items() if name.startswith(("PyG", "DGL")) and "pruned" not in name
        }
        fastest = min(peers, key=peers.__getitem__)
        ratio = peers[fastest] / seconds[ours]
        whole = axes.barh(row, ratio, color="#9ecae1" if UNPRUNED in seconds else "#3182bd")
        axes.bar_label(whole, [f"{ratio:.1f}× {fastest}"], padding=4)
        if UNPRUNED in seconds:
            pruned, ratio = whole, peers[fastest] / seconds[UNPRUNED]
            axes.bar_label(axes.barh(row, ratio, color="#3182bd"), [f"{ratio:.1f}×"], padding=-30, color="white")
        labels.append(" ".join(NAMES.get(word, word) for word in title.split()))
    figure.legend(
        [pruned], ["gained by skipping nodes that cannot affect the loss"], loc="outside upper right", frameon=False
    )
    axes.axvline(1, color="black", linewidth=0.8, zorder=0)
    axes.set_yticks(range(len(labels)), labels)
    axes.set(xlabel="times as fast as the fastest peer, which is named", xlim=(0, 1.5 * axes.get_xlim()[1]))
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figures.save(figure, out)


if __name__ == "__main__":
    tyro.cli(main)
