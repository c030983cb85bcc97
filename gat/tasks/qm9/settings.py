"""The flags of `gat qm9`."""

import dataclasses
from pathlib import Path
from typing import Any, Literal

from gat.training.options import Distribution, Options

Variant = Literal["plain", "geom", "pe", "pe-geom", "lspe", "lspe-geom", "egnn"]
Target = Literal["alpha", "mu", "homo", "lumo", "gap", "r2", "zpve", "u0", "u", "h", "g", "cv", "a", "b", "c"]

VARIANTS: dict[Variant, dict[str, Any]] = {
    "plain": {"geometry": None, "encoding": None},
    "geom": {"geometry": "distances", "encoding": None},
    "pe": {"geometry": None, "encoding": "input"},
    "pe-geom": {"geometry": "distances", "encoding": "input"},
    "lspe": {"geometry": None, "encoding": "lspe"},
    "lspe-geom": {"geometry": "distances", "encoding": "lspe"},
    "egnn": {"geometry": "egnn", "encoding": None},
}
SPLITS = {"file": "file-order split", "shuffled": "shuffled split"}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Budget:
    """What the runs of a comparison share."""

    target: Target = "alpha"
    """The property to learn. alpha is the polarizability."""
    split: Literal["file", "shuffled"] = "file"
    """ToGePi's split follows the file's order, so its test molecules differ in kind. Most other work shuffles."""
    train_size: int | None = None
    """Train on a fixed random sample of the 100,000, and validate on as large a share. The test set stays whole."""
    epochs: int = 12
    """The length of the cosine schedule."""
    units: int = 64
    """The width of every layer."""
    walk_steps: int = 24
    """The width of the random-walk encoding."""
    batch_size: int = 64
    """Molecules in a step."""
    learning_rate: float = 0.002
    """Adam's, at the start."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings(Budget, Options, Distribution):
    recipe: Literal["default", "paper"] = "default"
    """The settings to start from. `paper` is ToGePi's: 1,000 epochs at width 128, meant for a GPU."""
    variant: Variant = "lspe-geom"
    """geom adds distances, pe random-walk encodings at the input, and lspe a learned stream of them."""
    messages: Literal["standard", "isotropic"] = "standard"
    """Isotropic ones see only the sender."""
    layers: int = 4
    """Of message passing."""
    connectivity: Literal["bonds", "full"] = "bonds"
    """Edges along the bonds, or between all atoms. Encodings are of the bonds in both."""
    positions_in_update: bool = False
    """LSPE's update of a node also sees its encoding."""
    patience: int = 1000
    """Stop after this many epochs with no better validation score."""
    predict: Path | None = None
    """Print the predictions of the run in --out, or the latest, for the molecules of this XYZ file.
    --plot then draws the first one's encoding."""

    @property
    def only_reads(self) -> bool:
        return self.evaluate or self.predict is not None
