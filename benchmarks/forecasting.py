"""The forecasting tutorial's two networks over several seeds: their RMSE on the last fifth of Los-loop."""

from pathlib import Path
from typing import Any

import numpy as np
import tyro

TUTORIAL = Path(__file__).parents[1] / "examples" / "forecasting.py"


def main(runs: int = 5) -> None:
    """It takes the data and the model from the tutorial itself."""
    names: dict[str, Any] = {}
    exec(TUTORIAL.read_text(encoding="utf-8").partition("\nforecasts = ")[0], names)
    roads, alone, past, future = (names[each] for each in ("roads", "alone", "test_past", "test_future"))
    print(f"The last reading: {np.sqrt(np.mean((past[:, :, -1:] - future) ** 2)):.3f}")
    graphs = {"Without the graph": (alone, np.ones(alone.num_edges)), "With it": (roads.graph, roads.edge_weights)}
    for label, graph in graphs.items():
        forecasts = (names["trained"](*graph, seed).predict(past, verbose=0) for seed in range(runs))
        scores = [np.sqrt(np.mean((forecast - future) ** 2)) for forecast in forecasts]
        print(f"{label}: {np.mean(scores):.3f} ± {np.std(scores, ddof=1):.3f}")


if __name__ == "__main__":
    tyro.cli(main)
