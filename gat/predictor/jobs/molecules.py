"""A label for each molecule."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import scipy.sparse

from gat.data.graph_data import GraphData
from gat.datasets import chemistry, smiles
from gat.errors import InputError
from gat.predictor import applying, stored, whole_graphs_applied
from gat.predictor.job import Columns, Split, Trial
from gat.predictor.settings import Settings, flat
from gat.predictor.whole_graphs import Graphs, WholeGraphJob
from gat.tables import features, giveaways, targets
from gat.tables.choosing import Choice, named_columns
from gat.tables.encoded import as_dense
from gat.tables.meaning import Interpreter
from gat.tables.molecules import read_molecules
from gat.tables.splits import Splitter
from gat.tables.table import Column
from gat.tables.texts import listed, quoted

MAX_NAMED, MAX_NUMBERED = 20, 500  # of the rows that are left out: with their text, and then by number
# Between them they have most kinds of atom and bond. A folder keeps their features, to notice an RDKit that differs.
WITNESSES = "C[C@H](N)C(=O)[O-].[Na+]", "N#C/C=C/c1ccc(Cl)nc1S(=O)(=O)NC1CC1", "O=c1[nH]c2ccsc2n1CCOP(=O)(O)O"


def read(settings: Settings) -> "MoleculeJob":
    return MoleculeJob(settings)


class MoleculeJob(WholeGraphJob):
    rows, baseline_name = "molecules", "linear model on fingerprints"

    def __init__(self, settings: Any) -> None:
        if settings.ignore:
            raise InputError("A molecule's other columns are used only if --features names them. Drop --ignore.")
        chemistry.rdkit()
        label, split = flat(settings.label), settings.splitting.split
        rows, self.column = read_molecules(settings.molecules, settings.smiles, settings.reading, label)
        table, self.names = rows.table, _names(self.column)
        if self.column in (columns := named_columns(table, label, "--label")):
            raise InputError(f"Column {quoted(self.column.name)} holds the SMILES, so it cannot be the --label.")
        self.targets, self.labels, label_notes = targets.read_all(rows, columns, settings.label_kind)
        # A column of that name may hold the scaffolds themselves, or else the user's own parts.
        by_scaffold = split == "scaffold" and not (table.has(split) and table.column(split, "--split").has("train"))
        self.splitter = Splitter.read(rows, None if by_scaffold else split, settings.splitting.time)

        reserved = [*columns, *filter(None, [self.splitter.column])]
        choice = Choice.of([table], settings.chosen_features or [], (), reserved)
        if self.column in (choice.chosen or ()):
            raise InputError(f"Column {quoted(self.column.name)} holds the SMILES. Leave it out of --features.")
        self.features, left_out = choice.features(rows, table.columns)
        x, self.feature_columns = as_dense(features.encode(rows, self.features)[0]), [f.column for f in self.features]
        self._read_molecules(x, by_scaffold)
        self.unlabel_rows_without_a_graph()

        used = {self.column, *reserved, *(choice.chosen or ())}
        unused = [each.name for each in table.columns if each not in used]
        self.notes = [*_summary(rows, self.column, self.graphs), *label_notes, *features.describe(self.features)]
        self.notes += [f"Left out, since --features does not name them: {listed(unused)}."] * bool(unused)
        self.notes += [*left_out, *rows.notes(), *self._repeats()]
        warnings = giveaways.warnings(x, self.features, self.labels, self.targets)
        self.notes += [each.replace("with --ignore", "of --features") for each in warnings]

    def _read_molecules(self, x: np.ndarray, by_scaffold: bool) -> None:
        """One at a time, since RDKit's own take much memory."""
        graphs, counts, self.canonical, self.scaffolds = [], [], list[str](), list[str]() if by_scaffold else None
        for molecule, data in _molecules(self.column.cells.to_pylist(), x, chemistry.DESCRIPTORS):
            graphs.append(data)
            counts.append(chemistry.fingerprint(molecule) if data else {})
            self.canonical.append(chemistry.rdkit().MolToSmiles(molecule) if data else "")
            if self.scaffolds is not None:
                self.scaffolds.append(smiles.scaffold(molecule) if data else "")
        self.graphs = graphs
        places = np.repeat(np.arange(len(counts)), [*map(len, counts)]), [bit for each in counts for bit in each]
        amounts = np.log1p([count for each in counts for count in each.values()])
        prints = scipy.sparse.csr_array((amounts, places), (len(counts), chemistry.FINGERPRINT_SIZE))
        blank = np.zeros(len(chemistry.DESCRIPTORS) + x.shape[1])
        described = np.array([each.graph_features if each else blank for each in graphs], np.float64)
        standard = (described - described.mean(axis=0)) / np.maximum(described.std(axis=0), 0.01)
        self.baseline_x = scipy.sparse.hstack([prints, standard], "csr")

    def _repeats(self) -> list[str]:
        labelled = [text for text, own in zip(self.canonical, self.labels, strict=True) if np.isfinite(own).any()]
        count = len(labelled) - len(set(labelled))
        note = f"Rows that repeat an earlier molecule: {count:,}. A test row that was trained on flatters the score."
        return [note] * (count > 0 and self.scaffolds is None)

    def split(self, seed: int) -> Split:
        if self.scaffolds is None:
            return super().split(seed)
        rows, every = np.flatnonzero(np.isfinite(self.labels).any(axis=1)), np.arange(len(self.labels))
        parts = smiles.split_groups([self.scaffolds[row] for row in rows], seed)
        return Split(seed, "by scaffold", {name: np.isin(every, rows[own]) for name, own in parts.items()}, self.names)

    def predictor(self, first: Trial) -> dict[str, Any]:
        return super().predictor(first) | {
            "smiles": self.column.name,
            "features": [dataclasses.asdict(each) for each in self.features],
            "descriptors": list(chemistry.DESCRIPTORS.items()),
            "rdkit": {"version": chemistry.rdkit("rdBase").rdkitVersion, "sums": _witnessed(chemistry.DESCRIPTORS)},
        }


def predict(flags: Any, saved: dict[str, Any]) -> applying.Output:
    rows, column, x, scales = _read_again(flags, saved)
    graphs = [data for _, data in _molecules(column.cells.to_pylist(), x, scales)]
    applying.note(_summary(rows, column, graphs))
    return whole_graphs_applied.predict(flags, saved, _names(column), graphs)


def explain(flags: Any, saved: dict[str, Any]) -> None:
    rows, column, x, scales = _read_again(flags, saved)
    if (row := flags.row - 1) >= len(rows.table):
        raise InputError(
            f"--row must be from 1 to {len(rows.table):,}, the molecules in {flags.molecules}; got {row + 1}."
        )
    [(_, data)] = _molecules([text := column.cells[row].as_py()], x[row : row + 1], scales)
    if data is None:
        raise InputError(
            f"{_place(rows, column, row)} is not a SMILES that can be read. Correct it, or pick another --row."
        )
    whole_graphs_applied.explain(flags, saved, f"Row {flags.row}, {quoted(text)}", data)


def _read_again(flags: Any, saved: dict[str, Any]) -> tuple[Interpreter, Column, np.ndarray, dict[str, float]]:
    """The table, its SMILES, its further features, and the scales of the descriptors."""
    with stored.reading_manifest(flags.folder):
        own, scales = [features.Feature(**each) for each in saved["features"]], dict(saved["descriptors"])
        earlier, version, sums = saved["smiles"], saved["rdkit"]["version"], np.array(saved["rdkit"]["sums"], float)
        is_alike = np.allclose(_witnessed(scales), sums, atol=1e-3)
    if not is_alike:
        cure = f"For the same predictions as then, pip install rdkit=={version}"
        applying.note([f"Warning: this RDKit describes some molecules otherwise than the training's did. {cure}"])
    rows, column = read_molecules(flags.molecules, flags.smiles, flags.tables, [each.column for each in own], earlier)
    x, warnings = features.encode(rows, own, later=True)
    applying.note([*rows.notes(), *warnings])
    return rows, column, as_dense(x), scales


def _molecules(texts: Sequence[str], x: np.ndarray, scales: dict[str, float]) -> Iterator[tuple[Any, GraphData | None]]:
    """RDKit's molecule and our graph, whose `graph_features` end with its row of `x`; or twice None."""
    for text, further in zip(texts, x, strict=True):
        if (molecule := smiles.parse(text)) is None:
            yield None, None
        else:
            yield molecule, smiles.as_graph(molecule, scales, further, graph_data={"smiles": text})


def _witnessed(scales: dict[str, float]) -> list[float]:
    graphs = [smiles.as_graph(smiles.parse(text), scales) for text in WITNESSES]
    sums = sum(np.hstack([g.features.sum(axis=0), g.edge_features.sum(axis=0), g.graph_features]) for g in graphs)
    return np.round(np.asarray(sums, np.float64), 4).tolist()


def _names(column: Column) -> Columns:
    return {"row": [str(row + 1) for row in range(len(column.cells))], "smiles": column.cells.to_pylist()}


def _place(rows: Interpreter, column: Column, row: int) -> str:
    return f"Row {row + 1} ({rows.table.place(row)}), {quoted(column.cells[row].as_py())},"


def _summary(rows: Interpreter, column: Column, graphs: Graphs) -> list[str]:
    """Notes on what was read, which name the rows that were not. It is an error if none was."""
    failed, sizes = [row for row, each in enumerate(graphs) if not each], [g.graph.num_nodes for g in graphs if g]
    if not sizes:
        raise InputError(
            f"No cell in column {quoted(column.name)} of {rows.table.path} is a SMILES that can be read. The first is "
            f"{quoted(column.cells[0].as_py())}. Name the right column with --smiles."
        )
    notes = [f"Read {len(sizes):,} molecules of {min(sizes)} to {max(sizes)} atoms from {quoted(column.name)}."]
    fault = f"does not parse as a SMILES of up to {smiles.MAX_ATOMS:,} atoms, and is left out."
    notes += [f"{_place(rows, column, row)} {fault}" for row in failed[:MAX_NAMED]]
    if more := failed[MAX_NAMED:]:
        numbers = ", ".join(str(row + 1) for row in more[:MAX_NUMBERED]) + ", …" * (len(more) > MAX_NUMBERED)
        notes.append(f"So are {len(more):,} more rows: {numbers}.")
    return notes + rows.table.notes
