"""What `gat predict` and `gat explain` share: a saved model, and new tables as its inputs."""

import dataclasses
import sys
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import keras
import numpy as np
import tyro

from gat.encodings import structure
from gat.errors import InputError
from gat.graph import Graph
from gat.graph_data import GraphData
from gat.tables import features
from gat.tables.joining import Joined, Reading, join
from gat.tables.texts import listed
from gat.tasks.own_graph.predictor import LOCAL_MODEL, MODEL, TASK, Predictor, load_model, with_structure
from gat.tasks.scores import ACCURACY, MAE, MICRO_F1
from gat.training import report
from gat.training.command_line import CommandLine
from gat.training.folder import read_manifest
from gat.training.options import Backend
from gat.training.settings import group


@group
class Flags:
    folder: Annotated[Path, tyro.conf.Positional]
    """What `gat train` wrote. The tables are read as they were then, but for any flags that you give."""
    edges: Path
    """The edge table."""
    nodes: Path | None = None
    """The node table. It needs no labels, and can be left out if the model uses none of its columns."""
    backend: Backend = None
    tables: Reading = Reading()


class Applied(NamedTuple):
    model: keras.Model
    data: GraphData  # with self-loops
    ids: list[str]


def parse_flags(command: CommandLine, kind: type[Flags]) -> tuple[Any, Predictor]:
    """The reading flags default to those of the training."""
    given = command.parse(kind)
    manifest = read_manifest(given.folder, TASK, cure="Name a folder that `gat train` wrote.")
    if "checksum" in manifest and "predictor" not in manifest:
        raise InputError(f"{given.folder} is not finished. Continue it with: gat train --resume --out {given.folder}")
    predictor = Predictor.open(given.folder)
    return command.parse(kind, default=dataclasses.replace(given, tables=predictor.reading)), predictor


def apply(flags: Flags, predictor: Predictor) -> Applied:
    wanted = [feature.column for feature in predictor.features]
    if wanted and not flags.nodes:
        raise InputError(f"The model needs {listed(wanted)} from a node table. Name one with --nodes.")
    joined = join(flags.edges, flags.nodes, flags.tables, predictor.directed, wanted, predictor.as_read)
    ids = joined.ids.to_pylist()
    if not ids:
        raise InputError(f"{flags.edges} has no edges under its header.")
    x, notes = np.zeros((len(ids), 0), np.float32), list[str]()
    if joined.nodes:
        x, warnings = features.encode(joined.nodes, predictor.features, later=True)
        notes = joined.nodes.notes() + warnings

    name = predictor.choose_model(joined.edges, ids)
    if predictor.structure:
        counts = structure.local_counts(joined.edges, len(ids), predictor.directed)
        positions = structure.positions(joined.edges, ids) if name == LOCAL_MODEL else None
        x = with_structure(x, counts, predictor.structure, positions)
    if name == MODEL and LOCAL_MODEL in predictor.test:
        both = [_listing(predictor.test[each]) for each in (MODEL, LOCAL_MODEL)]
        notes.append(
            "This graph has under half of the training graph's edges, so positions in that graph do not apply. "
            f"Without them the model's test scores were {both[0]}, and with them {both[1]}."
        )
    print(*joined.summary(), *notes, sep="\n", file=sys.stderr)
    graph, relations = Graph.from_edges(joined.edges, len(ids)), _relations(joined, predictor)
    data = GraphData(graph, x, relations=relations, relation_names=predictor.relations).with_self_loops()
    return Applied(load_model(flags.folder / name, x.shape[1]), data, ids)


def _listing(scores: dict[str, float]) -> str:
    return report.listing({each: scores[each.name] for each in (MICRO_F1, ACCURACY, MAE) if each.name in scores})


def _relations(joined: Joined, predictor: Predictor) -> np.ndarray | None:
    """Numbered as they were in training."""
    if (joined.relation_names is None) != (predictor.relations is None):
        raise InputError(
            f"The model was trained with{'out' * (predictor.relations is None)} a --relation. Do the same."
        )
    if joined.relation_names is None or predictor.relations is None:
        return None
    numbers = {name: number for number, name in enumerate(predictor.relations)}
    if new := [name for name in joined.relation_names if name not in numbers]:
        raise InputError(f"The model has not seen the relations {listed(new)}. Delete those edges, or train again.")
    return np.array([numbers[name] for name in joined.relation_names], np.int32)[joined.relations]
