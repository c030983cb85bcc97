"""A table's molecules as graphs."""

import copy
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa
import scipy.sparse

from gat.datasets import smiles
from gat.datasets.chemistry import FINGERPRINT_SIZE
from gat.datasets.describing import describe_all
from gat.errors import InputError
from gat.predictor.inputs.base import shared_out, with_absences, with_shuffled
from gat.predictor.inputs.whole_graphs import GraphInputs
from gat.predictor.rivals.rival import View
from gat.runs.progress import Progress
from gat.tables import encoder
from gat.tables.features import Feature, columns_of, usual_row, width_of
from gat.tables.meaning import Interpreter
from gat.tables.shifts import Shifts
from gat.tables.table import Column
from gat.tables.texts import quoted

MAX_NAMED, MAX_NUMBERED = 20, 500  # of the rows that are left out: with their text, and then by number
# Between them they have most kinds of atom and bond. A folder keeps their features, to notice an RDKit that differs.
WITNESSES = "C[C@H](N)C(=O)[O-].[Na+]", "N#C/C=C/c1ccc(Cl)nc1S(=O)(=O)NC1CC1", "O=c1[nH]c2ccsc2n1CCOP(=O)(O)O"
ATOMS, BONDS, FINGERPRINT = "(kinds of atom)", "(kinds of bond)", "(fingerprint)"
BLOCK_WEIGHT = 0.25  # of the descriptors and of the user's columns, against the fingerprint's 1, in comparing molecules


class Molecules:
    """A table whose SMILES have been read. `described` is None for a row whose SMILES does not parse."""

    def __init__(self, rows: Interpreter, column: Column, scales: Mapping[str, float], **options: Any) -> None:
        self.rows, self.column, self.scales = rows, column, scales
        with Progress("reading molecules", len(rows.table)) as progress:
            self.described = describe_all(column.cells.to_pylist(), scales, progress=progress.advance, **options)
        if not any(self.described):
            raise InputError(
                f"No cell in column {quoted(column.name)} of {rows.table.path} is a SMILES that can be read. The first "
                f"is {quoted(column.cells[0].as_py())}. Name the right column with --smiles."
            )

    def fingerprints(self) -> scipy.sparse.csr_array:
        """Returns how often each hashed environment occurs in each molecule."""
        found = [
            each.environments[each.environments >= 0] if each else np.zeros(0, np.int16) for each in self.described
        ]
        places = np.repeat(np.arange(len(found)), [*map(len, found)]), np.concatenate(found)
        return scipy.sparse.csr_array((np.ones(len(places[0]), np.float32), places), (len(found), FINGERPRINT_SIZE))

    def measures(self) -> np.ndarray:
        """Returns the further descriptors, with zeros for a row that does not parse."""
        blank = 0 * next(each for each in self.described if each).measures
        return np.array([each.measures if each else blank for each in self.described], np.float64)

    @property
    def names(self) -> pa.Table:
        return pa.table({"row": np.arange(len(self.described)) + 1, "smiles": self.column.cells.cast(pa.string())})

    def place(self, row: int) -> str:
        return f"Row {row + 1} ({self.rows.table.place(row)}), {quoted(self.column.cells[row].as_py())},"

    def summary(self) -> list[str]:
        """Returns notes on what was read, which name the rows that were not."""
        failed = [row for row, each in enumerate(self.described) if not each]
        sizes = [each.graph.graph.num_nodes for each in self.described if each]
        notes = [
            f"Read {len(sizes):,} molecules of {min(sizes)} to {max(sizes)} atoms from {quoted(self.column.name)}."
        ]
        fault = f"does not parse as a SMILES of {smiles.LIMITS}, and is left out."
        notes += [f"{self.place(row)} {fault}" for row in failed[:MAX_NAMED]]
        if more := failed[MAX_NAMED:]:
            numbers = [str(row + 1) for row in more[:MAX_NUMBERED]] + (["…"] if more[MAX_NUMBERED:] else [])
            notes.append(f"So are {len(more):,} more rows: {', '.join(numbers)}.")
        return notes + self.rows.table.notes


@dataclasses.dataclass(frozen=True)
class Measures:
    """The descriptors that the rivals read, and how each is standardised."""

    names: list[str]
    centre: list[float]
    scale: list[float]

    @classmethod
    def of(cls, names: Sequence[str], values: np.ndarray) -> Self:
        """One that is the same in all these molecules has the scale 1."""
        deviations = values.std(axis=0)
        return cls(list(names), values.mean(axis=0).tolist(), np.where(deviations > 1e-6, deviations, 1).tolist())

    def standardised(self, values: np.ndarray) -> np.ndarray:
        return np.arcsinh((values - self.centre) / self.scale).astype(np.float32)


class MoleculeInputs(GraphInputs):
    """The network's `graph_features` are a few descriptors, the row's own features, and the counts of some hashed
    `environments`. A rival's table has the whole fingerprint, the `measures`, and the row's own features.
    """

    def __init__(
        self,
        molecules: Molecules,
        features: Sequence[Feature],
        environments: Sequence[int],
        measures: Measures | None,
        shifts: Shifts | None = None,
    ) -> None:
        own, self._molecules = encoder.as_dense(encoder.encode(molecules.rows, features, shifts)), molecules
        self._fingerprints, self._environments = molecules.fingerprints(), list(environments)
        self._described = np.hstack([measures.standardised(molecules.measures()), own]) if measures else own
        self._described_sources = [*(measures.names if measures else ()), *columns_of(features)]

        counts = self._fingerprints[:, self._environments].log1p().toarray()
        graphs = [
            each and dataclasses.replace(each.graph, graph_features=np.hstack([each.graph.graph_features, *further]))
            for each, *further in zip(molecules.described, own, counts, strict=True)
        ]
        first = next(each for each in graphs if each)
        sources = {
            "features": [ATOMS] * first.features.shape[1],
            "edge_features": [BONDS] * first.edge_features.shape[1],
        }
        of_graphs = [*molecules.scales, *columns_of(features), *[FINGERPRINT] * len(environments)]
        super().__init__(graphs, sources | {"graph_features": of_graphs}, features)

    def usual_graph_features(self, rows: np.ndarray) -> list[float]:
        """Returns the `graph_features` of a blank molecule: these rows' mean descriptors, and no fragment."""
        means = np.mean([self._graph(row).graph_features[: len(self._molecules.scales)] for row in rows], axis=0)
        return [*means.tolist(), *usual_row(self._own).tolist(), *[0.0] * len(self._environments)]

    def all_columns(self, rows: np.ndarray) -> np.ndarray:
        return np.hstack([self._fingerprints[rows].toarray(), self._described[rows]])

    @property
    def all_sources(self) -> list[str]:
        return [*[FINGERPRINT] * FINGERPRINT_SIZE, *self._described_sources]

    def profiles(self, rows: np.ndarray) -> Any:
        present = self._fingerprints[rows].sign()
        present = scipy.sparse.diags_array(np.maximum(present.sum(axis=1), 1) ** -0.5) @ present
        measures, own = np.hsplit(self._described[rows], [self._described.shape[1] - width_of(self._own)])
        blocks = [x * (BLOCK_WEIGHT / max(x.shape[1], 1)) ** 0.5 for x in (measures, with_absences(own, self._own))]
        return scipy.sparse.hstack([present, *blocks], "csr", np.float32)

    def shuffled(self, source: str, rows: np.ndarray, random: np.random.Generator) -> Self:
        order = np.arange(len(self.graphs))
        order[rows] = rows[copy.deepcopy(random).permutation(len(rows))]  # the order that the network's inputs get
        twin = super().shuffled(source, rows, random)
        twin._described = with_shuffled(self._described, self._described_sources, source, order)
        if source == FINGERPRINT:
            twin._fingerprints = self._fingerprints[order]
        return twin

    def spread(self, view: View, row: Any, contributions: np.ndarray) -> np.ndarray:
        return self._shared_out(self._atoms_in_environments(row), view, contributions)

    def _of_graph_features(self, row: int, contributions: np.ndarray) -> Any:
        own = contributions[len(contributions) - len(self._environments) :]
        return shared_out(self._atoms_in_environments(row)[:, self._environments], own)

    def _atoms_in_environments(self, row: int) -> scipy.sparse.csr_array:
        """Returns (atoms, hashes): each atom's share of the environments with each hash."""
        described = self._molecules.described[row]
        assert described is not None
        count, edges = len(described.environments), np.asarray(described.graph.graph.edges)
        within = scipy.sparse.eye_array(count, format="csr")
        step = within + scipy.sparse.csr_array((np.ones(len(edges)), edges.T), (count, count))
        found = scipy.sparse.csr_array((count, FINGERPRINT_SIZE))
        for hashes in described.environments.T:
            atoms = np.flatnonzero(hashes >= 0)
            found += within @ scipy.sparse.csr_array(
                (1 / within.sum(axis=0)[atoms], (atoms, hashes[atoms])), found.shape
            )
            within = (within @ step).sign()
        return found


def witnessed(scales: Mapping[str, float], stereo: bool) -> list[float]:
    """Returns the sums of the features that this RDKit gives a few fixed molecules."""
    graphs = [smiles.as_graph(smiles.parse(text), scales, stereo=stereo) for text in WITNESSES]
    sums = sum(np.hstack([g.features.sum(axis=0), g.edge_features.sum(axis=0), g.graph_features]) for g in graphs)
    return np.round(np.asarray(sums, np.float64), 4).tolist()
