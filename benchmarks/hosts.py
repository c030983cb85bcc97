"""Our layers in other people's models: many signals, gates, `fit` on TensorFlow, and a plain PyTorch loop."""

from typing import Literal

import tyro

from benchmarks.harness import Contender, compare

Part = Literal["signals", "gates", "tensorflow", "torch"]
PEERS = {"PyG": "pyg", "PyG, compiled": "compiled"}


def _ratios(title: str, contenders: list[Contender], seconds: float) -> None:
    first, *others = compare(title, contenders, "cpu", seconds=seconds, rounds=9)
    print("; ".join(f"{each.contender.label}: {each.median / first.median:.2f}× the time" for each in others))


def main(data: str | None = None, parts: tuple[Part, ...] = ("signals", "gates", "tensorflow", "torch")) -> None:
    """On the CPU.

    Args:
        data: The PPI archive.
        parts: What to time.
    """
    if "signals" in parts:
        peers = [Contender(label, "peers_as_hosts:signals_step", {"library": name}) for label, name in PEERS.items()]
        ours = Contender("ours", "ours_in_hosts:signals_step", {})
        compare("GATv2 on 32 × 12 signals of Los-loop", [ours, *peers], "cpu", seconds=1)

    if "gates" in parts:
        kinds = ("none", "fixed", "learned")
        steps = [
            Contender(f"gates: {each}", "ours_in_hosts:gated_step", {"gates": each, "data": data}) for each in kinds
        ]
        _ratios("A GATv2 layer with gates", steps, 0.5)

    for dataset in ("ppi", "cora") if "tensorflow" in parts else ():
        given = {"dataset": dataset, "data": data}
        epochs = [Contender(each, "ours_in_hosts:fit_epoch", given, each) for each in ("jax", "tensorflow")]
        _ratios(f"An epoch of fit on {dataset}", epochs, 1)

    for size in ("600 nodes", "ppi") if "torch" in parts else ():
        given = {"size": size, "data": data}
        loops = [
            Contender(label, "ours_in_hosts:torch_step", given | {"is_compiled": is_compiled}, "torch")
            for label, is_compiled in (("ours", False), ("ours, compiled", True))
        ]
        loops += [
            Contender(label, "peers_as_hosts:torch_step", given | {"library": name}) for label, name in PEERS.items()
        ]
        compare(f"A plain PyTorch step on {size}", loops, "cpu", seconds=0.5, rounds=7)


if __name__ == "__main__":
    tyro.cli(main)
