"""The flags of `gat ciga`, and each dataset's own defaults."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from gat.datasets import tu
from gat.errors import InputError
from gat.recipes.flags import DataPath
from gat.runs.options import Runs, Saving, Training
from gat.runs.settings import Amount, Count, Range, Rate, Whole, changed, flag, group, values

Method = Literal["cigav2", "cigav1", "erm", "irm", "vrex", "ib-irm", "eiil", "cnc", "dir", "asap", "gib"]
Bias = Annotated[float, Range(at_least=0, at_most=1)]

_SMALL = {"backbone": "gcn", "units": 32, "layers": 3, "pooling": "mean", "batch_size": 32}
_FEAT = {"classifier_input": "feat", "contrastive_representation": "feat"}
_RAW = {"classifier_input": "raw", "contrastive_representation": "rep"}
_TU = _SMALL | {"dropout": 0.3, "hinge_weight": 1.0}
# A detached hinge trains only its own head, so β matters only without `detach_spurious`. There 0.5 validates better
# than the published 1 or 2.
SPMOTIF = _SMALL | _FEAT | {"dropout": 0.0, "ratio": 0.25, "hinge_weight": 0.5, "detach_spurious": True}
DRUGOOD = _TU | _RAW | {"backbone": "gin", "pooling": "sum", "ratio": 0.8}
DRUGOOD |= {"layers": 4, "units": 128, "batch_size": 128, "dropout": 0.5}
CMNIST = _TU | _RAW | {"dropout": 0.0, "ratio": 0.8, "pooling": "sum"}
SENTIMENT = _TU | _RAW | {"dropout": 0.5, "ratio": 0.6, "units": 64}
GOOD = _TU | _RAW | {"backbone": "gin", "dropout": 0.5, "ratio": 0.6, "units": 128}
TU = {
    "NCI1": _TU | _FEAT | {"ratio": 0.6},
    "NCI109": _TU | _FEAT | {"ratio": 0.7},
    "PROTEINS": _TU | _RAW | {"ratio": 0.3, "backbone": "gin", "pooling": "max"},
    "DD": _TU | _RAW | {"ratio": 0.3},
}
# The published α of versions 1 and 2.
SPMOTIF_WEIGHTS = {
    "spmotif-struc": {0.33: (8.0, 8.0), 0.6: (0.5, 4.0), 0.9: (4.0, 4.0)},
    "spmotif-mixed": {0.33: (16.0, 32.0), 0.6: (8.0, 8.0), 0.9: (1.0, 4.0)},
}
TU_WEIGHTS = {"NCI1": (0.5, 1.0), "NCI109": (2.0, 2.0), "PROTEINS": (0.5, 0.5), "DD": (2.0, 2.0)}
# Each other kind of dataset's settings, and its two α. Only DrugOOD's size and α are published.
BY_KIND = {"drugood": (DRUGOOD, (8.0, 1.0)), "cmnist": (CMNIST, (32.0, 32.0)), "sentiment": (SENTIMENT, (1.0, 1.0))}
BY_KIND |= {"good": (GOOD, (1.0, 1.0))}
REBUILT = {"cmnist-sp": "cmnist", "graph-sst5": "sentiment", "twitter": "sentiment"}

# The settings that only some methods have, each with those methods.
METHODS_WITH = {
    "ratio": ("cigav1", "cigav2", "dir", "asap"),
    "classifier_input": ("cigav1", "cigav2", "dir"),
    "contrastive_weight": ("cigav1", "cigav2"),
    "contrastive_representation": ("cigav1", "cigav2"),
    "detach_spurious": ("cigav2",),
    "track_spurious": ("cigav2",),
    "hinge_weight": ("cigav2",),
    "spurious_representation": ("cigav2", "dir"),
    "penalty_weight": ("irm", "vrex", "ib-irm", "eiil", "cnc", "dir", "gib"),
    "reference_epochs": ("eiil", "cnc"),
    "environments": ("irm", "vrex", "ib-irm"),
}
SPMOTIF_ONLY = {"bias": 0.9, "per_class": 3000, "symmetric": False, "uneven_trees": False}
CONDITIONAL = (*METHODS_WITH, *SPMOTIF_ONLY)


@group
class Hyperparameters:
    """A setting that is None takes the dataset's and the method's own value."""

    grace: Whole = 20
    """Epochs before patience starts to count."""
    ties: Literal["earliest", "latest"] = "earliest"
    """Which of the epochs with the best validation score to keep."""
    train_size: Count | None = None
    """Train on a fixed random sample of this many graphs, and validate on at most as many. By default, all."""
    learning_rate: Amount = 0.001
    """Adam's learning rate."""
    batch_size: Count | None = None
    """Graphs in a step."""
    backbone: Literal["gcn", "gin", "gat"] | None = None
    """The kind of layer."""
    units: Count | None = None
    """The width of a layer."""
    layers: Count | None = None
    """The number of layers in each network."""
    pooling: Literal["mean", "sum", "max"] | None = None
    """How the nodes' vectors are joined into one for their graph."""
    dropout: Rate | None = None
    """The rate of dropout after each layer."""
    ratio: Annotated[float, Range(above=0, at_most=1)] | None = None
    """r: the share of edges that CIGA and DIR keep, and of nodes that ASAP does."""
    contrastive_weight: Amount | None = None
    """The weight of CIGA's contrastive loss, α."""
    hinge_weight: Amount | None = None
    """The weight of CIGAv2's hinge loss, β."""
    classifier_input: Literal["raw", "feat"] | None = None
    """The subgraph's features: the nodes' own, or the featurizer's states."""
    contrastive_representation: Literal["rep", "feat", "weighted"] | None = None
    """Contrast the classifier's pooled vector, or the subgraph's sum of the featurizer's states: plain, or by score."""
    spurious_representation: Literal["rep", "conv"] | None = None
    """The other edges pass through the classifier, or through one layer of their own."""
    detach_spurious: bool | None = None
    """True keeps the hinge from moving the choice of edges, as in CIGA's authors' code. SPMotif's default is True."""
    track_spurious: bool | None = None
    """True lets the other edges move the running statistics of batch normalisation, as in that code."""
    environments: Count | None = None
    """Split the training graphs at random into this many. By default the data's own are used, or else two."""
    penalty_weight: Amount | None = None
    """The weight of a baseline's penalty: by default 1, but 0.0001 for DIR and 0.3 for GIB."""
    reference_epochs: Count | None = None
    """The most epochs for the ERM model that EIIL and CNC start from: by default 5."""
    per_class: Count | None = None
    """SPMotif's training graphs of each class: by default 3,000."""
    symmetric: bool | None = None
    """List SPMotif's edges both ways. The benchmark does not."""
    uneven_trees: bool | None = None
    """Generate SPMotif as CIGA's authors do, whose training trees give class 0 away by their height."""


@group
class Settings:
    dataset: str = "spmotif-mixed"
    """spmotif-struc, spmotif-mixed, cmnist-sp, graph-sst5 or twitter; a TU set such as NCI1, NCI109, PROTEINS or DD,
    or its zip file or folder; drugood-ic50-assay and the like, or a DrugOOD JSON file; good-motif-basis-covariate and
    the like, or one of GOOD's training files."""
    bias: Bias | None = None
    """How often a training graph of SPMotif has its class's base: by default 0.9. The paper also has 0.33 and 0.6."""
    method: Method = "cigav2"
    """CIGA's version, or a baseline."""
    data: DataPath = None
    hyperparameters: Hyperparameters = Hyperparameters()
    training: Training = Training(epochs=400, patience=5)
    run: Runs = Runs()
    saving: Saving = Saving()

    def resolved(self) -> Self:
        """Returns a copy with the dataset's and the method's own values for the settings that are None."""
        dataset, given = canonical(self.dataset, self.data), values(self)
        defaults = published(dataset, self.data, self.method, self.bias)
        for name in CONDITIONAL:
            if name not in defaults and given[name] is not None:
                takers = f"--method {', '.join(METHODS_WITH[name])}" if name in METHODS_WITH else "SPMotif"
                raise InputError(f"{flag(name)} is only for {takers}. Drop it.")
        return changed(self, dataset=dataset, **{name: each for name, each in defaults.items() if given[name] is None})


def canonical(dataset: str, folder: Path | None) -> str:
    """Returns our spelling of a known dataset's name, and any other name or path as it is."""
    rebuilt = () if tu.is_at_hand(dataset, folder) else REBUILT
    known = {name.lower(): name for name in (*SPMOTIF_WEIGHTS, *rebuilt, *TU)}
    if dataset.lower() not in known and dataset.lower().startswith("spmotif") and not Path(dataset).exists():
        raise InputError(f"There is no dataset {dataset}. Choose spmotif-struc or spmotif-mixed.")
    return known.get(dataset.lower(), dataset)


def kind_of(dataset: str, folder: Path | None) -> str:
    """Returns "spmotif", "tu", or one of `BY_KIND`. A user's own TU set may be named like a set of another kind."""
    name = dataset.lower()
    if dataset in SPMOTIF_WEIGHTS:
        return "spmotif"
    if name.startswith("drugood-") or name.endswith(".json"):
        return "drugood"
    if tu.is_at_hand(dataset, folder):
        return "tu"
    if name.startswith("good-") or name.endswith(".pt"):
        return "good"
    return REBUILT.get(dataset, "tu")


def published(dataset: str, folder: Path | None, method: str, bias: float | None) -> dict[str, Any]:
    """Returns the default of every setting that applies to this dataset and method.

    An unpublished bias takes the nearest one's weights, and an unpublished TU set takes NCI1's settings.
    """
    values: dict[str, Any]
    if dataset in SPMOTIF_WEIGHTS:
        by_bias = SPMOTIF_WEIGHTS[dataset]
        values = SPMOTIF | SPMOTIF_ONLY
        first, second = by_bias[min(by_bias, key=lambda each: abs(each - (0.9 if bias is None else bias)))]
    elif (kind := kind_of(dataset, folder)) in BY_KIND:
        values, (first, second) = dict(BY_KIND[kind][0]), BY_KIND[kind][1]
    else:
        name = stem if (stem := Path(dataset).stem.upper()) in TU else "NCI1"
        values, (first, second) = dict(TU[name]), TU_WEIGHTS[name]
    values |= {"contrastive_weight": first if method == "cigav1" else second}
    values |= {"penalty_weight": {"dir": 1e-4, "gib": 0.3}.get(method, 1.0), "reference_epochs": 5}
    values |= {"spurious_representation": "rep", "track_spurious": False, "environments": None}
    values.setdefault("detach_spurious", False)
    return {name: value for name, value in values.items() if method in METHODS_WITH.get(name, (method,))}
