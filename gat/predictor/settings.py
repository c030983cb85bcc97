"""The keywords of `gat.Predictor`, which are the flags of `gat train`."""

import dataclasses
import itertools
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import keras
import numpy as np
import tyro

from gat.errors import InputError
from gat.runs import schedules
from gat.runs.options import Devices, Implementation, Runs, Saving
from gat.runs.settings import (
    Adjustable,
    Amount,
    Count,
    PerProcess,
    Range,
    Rate,
    Unsaved,
    changed,
    flag,
    group,
    values,
)
from gat.tables.reading import Reading
from gat.tables.sources import Frame
from gat.tables.splits import SCAFFOLD, Splitting

# Both `--label a b` and `--label a --label b`.
Names = Annotated[list[list[str]], tyro.conf.UseAppendAction, tyro.conf.arg(metavar="COLUMN [COLUMN ...]")]
Paths = Annotated[list[list[Path]], tyro.conf.UseAppendAction, tyro.conf.arg(metavar="FILE [FILE ...]")]
Coverage = Annotated[float, Range(above=0, less_than=1)]
TABLES = "nodes", "molecules", "graphs", "edges"

# Each job's module in `jobs/`, and the flag that chooses it. The last is chosen where no other is.
JOBS = {
    "molecules": "molecules",
    "graphs": "graphs",
    "events": "events",
    "links": "links",
    "edge_labels": "edge_label",
    "nodes": "label",
}
ONE_GRAPH = {"nodes", "events", "links", "edge_labels"}
WITH_LABELS = JOBS.keys() - {"events", "links"}
# The flags that only some jobs take.
TAKEN_BY = {
    **{name: {job} for job, name in JOBS.items()},
    "label": {"nodes", "molecules", "graphs"},
    **dict.fromkeys(("label_kind", "positive", "coverage"), WITH_LABELS),
    **dict.fromkeys(("split", "group", "folds"), JOBS.keys() - {"events"}),
    **{"label_delay": {"edge_labels"}, "last": {"links"}},
    **{"smiles": {"molecules"}, "graph_id": {"graphs"}, "structure": {"nodes"}},
    **dict.fromkeys(("bipartite", "fanout", "memory", "other_times"), ONE_GRAPH),
    **dict.fromkeys(("edges", "nodes", "directed", "id_column", "relation"), JOBS.keys() - {"molecules"}),
    **dict.fromkeys(("sender_column", "receiver_column", "edge_header", "drop_unknown"), JOBS.keys() - {"molecules"}),
}


def flat(repeated: list[list[Any]]) -> list[Any]:
    """The values of a flag that can be repeated."""
    return list(itertools.chain(*repeated))


def tables_in(flags: Any, *names: str) -> list[Any]:
    """Returns the paths and the frames that some of these flags hold, or by default all of them."""
    found = [getattr(flags, name) for name in names or TABLES]
    return [table for each in found if each for table in (flat(each) if isinstance(each, list) else [each])]


@group
class Shape:
    """The network. A flag that is None takes a value that suits the job and the data."""

    layers: Count | None = None
    """Blocks of attention: how many hops a prediction looks."""
    heads: Count | None = None
    """Heads of attention in a block."""
    units: Count | None = None
    """The width of a head."""
    attention: Literal["gat", "gatv2", "dot"] | None = None
    """How an edge is scored."""
    minutes: Amount = 0
    """First search for so long among depths, widths and kinds of attention, on the validation rows."""


@group
class Fitting:
    """Training each network. A flag that is None takes a value that suits the job and the data."""

    epochs: Adjustable[Count | None] = None
    """The most epochs for each model."""
    patience: Adjustable[Count | None] = None
    """Stop after this many epochs with no better validation score."""
    dropout: Rate | None = None
    """The rate of dropout within the network."""
    input_dropout: Rate | None = None
    """The rate of dropout on the features."""
    optimizer: Literal["adam", "muon"] | None = None
    """The optimizer. Its rate warms up, and falls to zero at the last epoch."""
    learning_rate: Amount | None = None
    """The highest learning rate."""
    weight_decay: Amount | None = None
    """The rate of weight decay, which is decoupled from the gradient."""
    implementation: Unsaved[Implementation] = "auto"


@group
class Batching:
    """A graph that is too large for memory is trained on sampled neighbourhoods."""

    memory: Annotated[float, Range(above=0)] = 4.0
    """Sample if a step on the whole graph would take more than about so many GiB."""
    fanout: tuple[Annotated[int, Range(at_least=-1)], ...] | None = None
    """Sample in any case: for each layer, the most neighbours of a node, or latest events, to take. -1 takes all."""
    batch_size: Count | None = None
    """The labelled rows in a step, where there are several steps in an epoch."""


@group
class Serving:
    """The model that is scored and saved."""

    serve: Adjustable[Literal["best", "network"]] = "best"
    """`best` is the network, a rival such as boosted trees, or a blend, as the validation rows choose."""
    ensemble: bool = False
    """Train all the --runs on one split, and serve the mean of their networks."""
    refit: Adjustable[bool] = False
    """After scoring, train the chosen model again on all the labels, and save that one."""
    coverage: Adjustable[Coverage] = 0.9
    """The share of the labels that the intervals and the sets of classes should hold."""


@group
class TrainSaving(Saving):
    """Checkpoints, logs and the learning curves."""

    evaluate: tyro.conf.Suppress[Unsaved[bool]] = False  # `gat predict` is what applies a finished run


@group
class Settings:
    edges: PerProcess[Adjustable[Paths]] = dataclasses.field(default_factory=list)
    """The edge table: CSV, TSV or space-separated, perhaps gzipped; Parquet; .xlsx; GraphML; GML. More add edges."""
    nodes: PerProcess[Adjustable[Paths]] = dataclasses.field(default_factory=list)
    """A table with a row for each node. Several are several types of node."""
    label: Names = dataclasses.field(default_factory=list)
    """The columns to predict, of the nodes, molecules or graphs. Rows where they are empty are the ones to predict."""
    links: bool = False
    """Learn which links are missing."""
    last: Count | None = None
    """For --links between two types of node: test on so many of each source's latest links."""
    events: bool = False
    """Learn which target each source reaches next. The edges are dated events, and may repeat."""
    edge_label: Names = dataclasses.field(default_factory=list)
    """The columns of the edge table to predict."""
    label_delay: Annotated[str | None, tyro.conf.arg(metavar="TIME")] = None
    """How long after a dated edge its label is known: such as 12h or 7d, or a number in the unit of the times."""
    molecules: PerProcess[Adjustable[Path | None]] = None
    """A table with a row for each molecule, instead of --edges and --nodes."""
    smiles: str | None = None
    """Its column of SMILES. By default the one with that name."""
    graphs: PerProcess[Adjustable[Path | None]] = None
    """A table with a row for each of many graphs."""
    graph_id: str | None = None
    """The column that names a row's graph, in that table and in those of the nodes and edges."""
    features: Names = dataclasses.field(default_factory=list)
    """The columns to learn from, or `none`. By default all with numbers, categories or text; of molecules, none."""
    ignore: Names = dataclasses.field(default_factory=list)
    """Columns not to learn from."""
    label_kind: Literal["auto", "classes", "numbers"] = "auto"
    """`auto` reads text, and whole numbers with few values, as classes."""
    positive: Annotated[tuple[str, ...], tyro.conf.arg(metavar="CLASS [CLASS ...]")] = ()
    """Of two classes, the one that average precision is about. By default 1, true or yes, or else the rarer."""
    directed: bool = False
    """Messages go only from an edge's first node to its second."""
    bipartite: tyro.conf.DisallowNone[bool | None] = None
    """Whether the two ends of an edge are different types of node, of which one or both have no table."""
    structure: bool = False
    """Also try a model that knows each node's position in this graph, as is done where there are no features."""
    folds: Annotated[int, Range(at_least=2, at_most=100)] | None = None
    """Cross-validate: each labelled row is tested on in one of so many folds. The first fold's model is saved."""
    splitting: Splitting = Splitting()
    reading: Reading = Reading()
    shape: Shape = Shape()
    fitting: Fitting = Fitting()
    batching: Batching = Batching()
    serving: Serving = Serving()
    run: Runs = Runs()
    """Each seed has a random split of its own, and the first run's model is saved, unless you give --ensemble."""
    saving: TrainSaving = TrainSaving()
    devices: Devices = Devices()
    from_format_2: tyro.conf.Suppress[bool] = False  # the run's checkpoints come from a folder of that format

    @property
    def job(self) -> str:
        return next((job for job, name in JOBS.items() if getattr(self, name)), "nodes")

    @property
    def chosen_features(self) -> list[str] | None:
        """None leaves the choice to us."""
        return None if not self.features else [] if flat(self.features) == ["none"] else flat(self.features)

    def check(self) -> None:
        job, given, usual = self.job, values(self), values(Settings())
        if job in TAKEN_BY["label"] and not any(self.label):
            others = " For edges, give --edge-label, --links or --events." * (job == "nodes")
            raise InputError(f"Name the column to predict with --label.{others}")
        for name, jobs in TAKEN_BY.items():
            if job not in jobs and given[name] != usual[name] and (name, given[name]) != ("bipartite", False):
                raise InputError(f"{flag(name)} does not go with {flag(JOBS[job])}. Drop one of them.")
        if job != "molecules" and not any(self.edges):
            raise InputError("Name the edge table with --edges, or a table of molecules with --molecules.")
        if self.splitting.split == SCAFFOLD and job != "molecules":
            raise InputError("--split scaffold is for --molecules. To keep other rows together, give --group.")
        if self.last and (self.splitting.split or self.splitting.group or self.folds):
            raise InputError("--last makes the split itself. Drop it, or drop --split, --group and --folds.")
        if self.serving.ensemble and self.run.runs < 2:
            raise InputError("--ensemble serves the mean of several networks. Say how many, as in --runs 5.")
        if self.shape.minutes and self.folds:
            raise InputError("--minutes would choose settings on rows that other --folds test on. Drop one of them.")
        if self.shape.minutes and self.devices.distributed:
            raise InputError(
                "--minutes searches on one device. Search first, then distribute with the flags that it prints."
            )
        fanout, layers = self.batching.fanout, self.shape.layers
        if fanout is not None and (not fanout or 0 in fanout or len(fanout) != (layers or len(fanout))):
            raise InputError(
                f"--fanout needs a count above 0, or -1, for each of the {f'{layers} ' * bool(layers)}--layers, as in "
                f"--fanout{' 10' * (layers or 2)}"
            )

    def fitted_rows(self, parts: np.ndarray) -> np.ndarray:
        """Returns a mask of the rows that scales and categories come from. Checkpoints of format 2 rest on all."""
        return np.ones(len(parts), bool) if self.from_format_2 else parts == 0

    def without_frames(self) -> Self:
        """Returns the settings that can be stored, which name no table that is only in memory."""
        frames = [name for name in TABLES if any(isinstance(each, Frame) for each in tables_in(self, name))]
        return changed(self, **{name: [] if name in ("edges", "nodes") else None for name in frames})

    def filled(self, **defaults: Any) -> Self:
        """With these values for the flags that are None."""
        return changed(self, **{name: each for name, each in defaults.items() if values(self)[name] is None})

    def backbone(self) -> dict[str, Any]:
        """The arguments of `gat.models.GAT` that the flags decide. None of them may be None any more."""
        shape, fitting = self.shape, self.fitting
        assert shape.heads
        assert shape.units
        sizes = {"units": shape.heads * shape.units, "num_layers": shape.layers, "num_heads": shape.heads}
        rates = {"dropout_rate": fitting.dropout, "input_dropout": fitting.input_dropout}
        former = {"balance_relations": False} if self.from_format_2 else {}
        return sizes | rates | former | {"attention": shape.attention, "implementation": fitting.implementation}

    def new_optimizer(self, steps_per_epoch: int) -> keras.Optimizer:
        fitting: Any = self.fitting
        steps = steps_per_epoch * fitting.epochs
        return schedules.optimizer(fitting.optimizer, fitting.learning_rate, "cosine", steps, fitting.weight_decay)

    def outgrows_memory(self, num_nodes: int, num_edges: int, edge_width: int = 0) -> bool:
        """Whether a step on the whole graph would take more than --memory. The factors are rough counts of arrays."""
        shape: Any = self.shape
        in_a_block = 20 * num_nodes * shape.heads * shape.units + 3 * num_edges * shape.heads
        return 4 * (shape.layers * in_a_block + num_edges * (10 + 2 * edge_width)) > self.batching.memory * 2**30


@group
class Tables:
    """The tables to apply a trained model to."""

    edges: Paths = dataclasses.field(default_factory=list)
    """The edge tables."""
    nodes: Paths = dataclasses.field(default_factory=list)
    """The node tables. They need no labels, and a single one can be left out if the model uses none of its columns."""
    molecules: Path | None = None
    """The table of molecules, for a model of those."""
    smiles: str | None = None
    """Its column of SMILES, if that is named otherwise than in training."""
    graphs: Path | None = None
    """The table of graphs, for a model of whole graphs."""
    graph_id: str | None = None
    """The column that names a row's graph, if that is named otherwise than in training."""
    trust: Names = dataclasses.field(default_factory=list)
    """Columns to use although they are empty, rescaled or otherwise unlike the training's."""
    history: bool = True
    """--no-history predicts the labels of edges without the training's edges, as for another graph."""
    reading: Reading = Reading()
