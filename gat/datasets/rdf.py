"""Entity classification on an RDF graph: AIFB, MUTAG, BGS and AM (Ristoski et al., 2016), or a user's own."""

import bisect
import shutil
import tarfile
import zlib
from pathlib import Path, PurePosixPath

import numpy as np

from gat.data.graph import Graph
from gat.data.graph_data import GraphData
from gat.datasets import triples
from gat.datasets.locations import Source
from gat.errors import InputError
from gat.system.files import atomic
from gat.system.folders import data_folder
from gat.tables.headers import plain_name
from gat.tables.numbers import is_number
from gat.tables.reading import Reading
from gat.tables.table import Table, listed, quoted, read_table

NAMES = ("aifb", "mutag", "bgs", "am")
SOURCE = Source("rdf", lambda name: [f"{name}.tgz", name], NAMES, "[!.]*.nt*", url="https://data.dgl.ai/dataset/")
SPLITS = {"train": "trainingSet", "test": "testSet"}


def load_rdf(
    name: str | Path,
    train: str | Path | None = None,
    test: str | Path | None = None,
    *,
    entity_column: str | int | None = None,
    label_column: str | int | None = None,
) -> GraphData:
    """Reads N-Triples, and two tables of labelled entities.

    Every subject and object is a node, literals included, in the order of their names. A triple with
    the p-th predicate gives an edge of relation 2p, and a reversed one of relation 2p + 1.

    Args:
        name: "aifb", "mutag", "bgs" or "am", which are found or downloaded; a folder with one `.nt` or
            `.nt.gz` file, `trainingSet.tsv` and `testSet.tsv`; or the file of triples.
        train, test: The tables, where they have other names. A file of triples needs none.
        entity_column: Their column of IRIs. By default the first that names a node of the graph.
        label_column: Their column of classes. By default the one whose name starts with "label", else the last.

    Returns:
        `labels` are class numbers with −1 for none, `masks` are "train" and "test", and
        `graph_data["classes"]` names the classes. There are no features.
    """
    path = unpacked(name)
    tables = {name: Path(given).expanduser() for name, given in zip(SPLITS, (train, test), strict=True) if given}
    if path.is_dir():
        tables = {name: tables.get(name) or _only(path, stem, "") for name, stem in SPLITS.items()}
        path = _only(path, "", ".nt", ".nt.gz")
    rows, nodes, predicates = triples.read_triples(path)

    found: dict[int, tuple[str, str, str]] = {}  # each labelled node's split, class and place
    for split, file in tables.items():
        for node, label, place in _labelled(read_table(file, Reading()), nodes, entity_column, label_column):
            if found.setdefault(node, (split, label, place))[:2] != (split, label):
                raise InputError(f"{place} labels {quoted(nodes[node])}, as {found[node][2]} does. Keep one of them.")
    classes = sorted({label for _, label, _ in found.values()})
    labels, masks = np.full(len(nodes), -1, np.int32), {split: np.zeros(len(nodes), bool) for split in tables}
    for node, (split, label, _) in found.items():
        labels[node], masks[split][node] = bisect.bisect_left(classes, label), True

    return GraphData(
        Graph.from_edges(np.concatenate([rows[:, [0, 2]], rows[:, [2, 0]]]), len(nodes)),
        labels=labels if tables else None,
        masks=masks,
        relations=np.concatenate([2 * rows[:, 1], 2 * rows[:, 1] + 1]),
        relation_names=[name for predicate in predicates for name in (predicate, f"^{predicate}")],
        node_names=nodes,
        graph_data={"classes": classes},
    )


def unpacked(given: str | Path) -> Path:
    """Returns the file or folder that `load_rdf` reads. A published archive is unpacked into the data folder."""
    archive, name = SOURCE.locate(given), str(given).lower()
    if name not in NAMES or archive.suffix != ".tgz":
        return archive
    folder = data_folder() / "rdf" / name
    files = [*(f"{stem}.tsv" for stem in SPLITS.values()), f"{name}_stripped.nt.gz"]
    for place in (archive.with_suffix(""), folder):
        if all((place / file).is_file() for file in files):
            return place
    try:
        with tarfile.open(archive) as packed:
            members = {PurePosixPath(each.name).name: each for each in packed if each.isfile() and each.size < 2**31}
            for file in files:
                with atomic(folder / file) as scratch, scratch.open("wb") as stream:
                    shutil.copyfileobj(packed.extractfile(members[file]), stream)  # type: ignore[arg-type]
    except (tarfile.TarError, EOFError, KeyError, zlib.error):
        raise InputError(f"{archive} is damaged or lacks one of {', '.join(files)}. Get it again.") from None
    return folder


def _only(folder: Path, start: str, *ends: str) -> Path:
    files = sorted(
        f for f in folder.iterdir() if f.name.lower().startswith(start.lower()) and f.name.lower().endswith(ends)
    )
    files = [file for file in files if file.stem == start] or [file for file in files if not file.name.startswith(".")]
    if len(files) != 1:
        has = listed([file.name for file in files]) or "none"
        raise InputError(f"{folder} must hold one file named like {start or 'NAME'}{ends[0] or '.tsv'}; it has {has}.")
    return files[0]


def _labelled(
    table: Table, nodes: list[str], entity_column: str | int | None, label_column: str | int | None
) -> list[tuple[int, str, str]]:
    """Returns each row's node, its class, and its place in the file for messages."""

    def find(text: str) -> int | None:
        place = bisect.bisect_left(nodes, name := triples.name_of(text))
        return place if nodes[place : place + 1] == [name] else None

    if len(table.columns) < 2 or not len(table):
        raise InputError(f"{table.path} needs a header, and under it a column of entities and a column of labels.")
    if any(find(column.name) is not None for column in table.columns):
        raise InputError(f"{table.path} starts with an entity. Add a header above it, such as `entity` and `label`.")
    named = [column for column in table.columns if plain_name(column.name).startswith("label")]
    if label_column is None and len(named) > 1:
        raise InputError(
            f"{table.path} has the labels {listed([c.name for c in named])}. Pick one with --label-column."
        )
    labels = (named or table.columns)[-1] if label_column is None else table.column(label_column, "the labels")
    if label_column is None and not named and 4 < len(table) == len(set(labels.text())):
        raise InputError(
            f"{table.path} has no column named label, and its last, {quoted(labels.name)}, differs in every row. "
            "Add the labels, or name their column with --label-column."
        )
    others = [column for column in table.columns if column is not labels]
    fitting = [column for column in others if any(find(text) is not None for text in column.text())]
    worded = [column for column in others if not is_number(column.text()[0])]
    entities = (
        (fitting or worded or others)[0] if entity_column is None else table.column(entity_column, "the entities")
    )

    rows = []
    for row, (entity, label) in enumerate(zip(entities.text(), labels.text(), strict=True)):
        if (node := find(entity)) is None:
            raise InputError(
                f"{table.place(row)}: {entity!r} is in no triple of the graph. Correct or delete that row."
            )
        if not label:
            raise InputError(
                f"{table.place(row)} has no label in column {quoted(labels.name)}. Fill or delete that row."
            )
        whole = is_number(label) and label.endswith(".0")
        rows.append((node, label[:-2] if whole else triples.name_of(label), table.place(row)))
    return rows
