"""The flags of `gat qm9`."""

from pathlib import Path
from typing import Any, Literal

from gat.recipes.flags import DataPath
from gat.runs.options import Devices, Runs, Saving, Training
from gat.runs.settings import Amount, Count, Unsaved, Whole, changed, group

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


@group
class Budget:
    """The data, the width and the steps, which the runs of a comparison share."""

    target: Target = "alpha"
    """The property to learn. alpha is the polarizability."""
    split: Literal["file", "shuffled"] = "file"
    """ToGePi's split follows the file's order, so its test molecules differ in kind. Most other work shuffles."""
    train_size: Count | None = None
    """Train on a fixed random sample of the 100,000, and validate on as large a share. The test set stays whole."""
    units: Count = 64
    """The width of every layer."""
    walk_steps: Count = 24
    """The width of the random-walk encoding."""
    batch_size: Count = 64
    """Molecules in a step."""
    learning_rate: Amount = 0.002
    """The highest learning rate."""
    optimizer: Literal["adam", "muon"] = "adam"
    """Adam's rate falls on a cosine, epoch by epoch, as in ToGePi. Muon's warms up first, and falls at every step."""
    linear_fit: bool = False
    """Fit a value for each element first, so that the network learns only the remainder."""


@group
class Settings:
    recipe: Literal["default", "best", "paper", "egnn"] = "default"
    """The settings to start from. `best` is the most accurate, and takes an hour on one core. `paper` is ToGePi's best
    model on bonds, and `egnn` that of Satorras et al.; both train for 1,000 epochs, which needs a GPU."""
    variant: Variant = "lspe-geom"
    """geom adds distances, pe random-walk encodings at the input, and lspe a learned stream of them."""
    messages: Literal["standard", "isotropic"] = "standard"
    """Standard messages see both ends of an edge, and isotropic ones only the sender."""
    layers: Count = 4
    """The number of message-passing layers."""
    connectivity: Literal["bonds", "full"] = "bonds"
    """Edges along the bonds, or between all atoms. Encodings are of the bonds in both."""
    positions_in_update: bool = False
    """LSPE's update of a node also sees its encoding."""
    move_coordinates: bool = False
    """The layers of --variant egnn move the atoms. The published model for QM9 does not."""
    radial_bases: Whole = 0
    """Messages also see each distance as this many Gaussian bumps, up to 6 Å."""
    predict: Unsaved[Path | None] = None
    """Print the predictions of the run in --out, or the latest, for the molecules of this XYZ file.
    --plot then draws the first one's encoding."""
    data: DataPath = None
    budget: Budget = Budget()
    training: Training = Training(epochs=12, patience=1000)
    """The epochs are also the length of the cosine schedule."""
    run: Runs = Runs()
    saving: Saving = Saving()
    devices: Devices = Devices()

    @property
    def graph_options(self) -> dict[str, Any]:
        """The arguments with which `load_qm9` and `load_xyz` make this model's graphs."""
        steps = self.budget.walk_steps if VARIANTS[self.variant]["encoding"] else 0
        return {"connectivity": self.connectivity, "walk_steps": steps}


_PUBLISHED = changed(Settings(), epochs=1000, layers=7, units=128, batch_size=96, learning_rate=5e-4)
RECIPES = {
    "default": Settings(),
    "best": changed(
        Settings(),
        recipe="best",
        variant="geom",
        connectivity="full",
        split="shuffled",
        radial_bases=15,
        linear_fit=True,
        optimizer="muon",
        learning_rate=0.005,
        epochs=18,
    ),
    "paper": changed(_PUBLISHED, recipe="paper", positions_in_update=True),
    "egnn": changed(_PUBLISHED, recipe="egnn", variant="egnn", connectivity="full", split="shuffled"),
}
