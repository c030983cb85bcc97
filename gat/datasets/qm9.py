"""QM9 (Ramakrishnan et al., 2014), from the tables in the `qm9pack` package."""

import importlib.util
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import rich.progress
from rich.console import Console

from gat.datasets.atoms import CONNECTIVITIES, ELEMENTS, Atoms, as_graphs, atom_features, find_bonds, walks
from gat.datasets.cache import cached, fingerprint
from gat.datasets.collection import GraphCollection
from gat.errors import InputError, check_choice, check_count

TARGETS = {  # each one's column and unit
    "alpha": ("Polarizability_bohr3", "Bohr³"),
    "mu": ("Dipole_debye", "debye"),
    "homo": ("HOMO_au", "hartree"),
    "lumo": ("LUMO_au", "hartree"),
    "gap": ("HOMO_LUMO_gap_au", "hartree"),
    "r2": ("R2_bohr2", "Bohr²"),
    "zpve": ("ZPVE_au", "hartree"),
    "u0": ("InternalEnergy_0K_au", "hartree"),
    "u": ("InternalEnergy_298K_au", "hartree"),
    "h": ("Enthalphy_298K_au", "hartree"),
    "g": ("GibbsFreeEnergy_298K_au", "hartree"),
    "cv": ("Heatcapacity_Cv_cal_mol_K", "cal/(mol K)"),
    "a": ("RotA_GHz", "GHz"),
    "b": ("RotB_GHz", "GHz"),
    "c": ("RotC_GHz", "GHz"),
}
MOLECULES, TRAINING, TESTING = 130_831, 100_000, 10_000
CHUNK, MAX_WALK_STEPS, MAX_BYTES = 4000, 128, 2**31


def load_qm9(
    target: str = "alpha",
    split: str = "file",
    *,
    connectivity: str = "bonds",
    walk_steps: int = 24,
    train_size: int | None = None,
    path: str | Path | None = None,
) -> dict[str, GraphCollection]:
    """Reads 100,000 molecules to "train" on, 20,831 for "validation" and 10,000 to "test". It needs the `qm9` extra.

    Each graph has 11 `features`, and in `node_data` its "coordinates" and the "random_walk" encoding of its bonds.
    Its `graph_labels` has shape (1,). The first call prepares the arrays and caches them.

    Args:
        target: "alpha", "mu", "homo", "lumo", "gap", "r2", "zpve", "u0", "u", "h", "g", "cv", "a", "b" or "c".
        split: "file" is ToGePi's: training, test and validation in the file's order, which is not random.
            "shuffled" is one fixed random order.
        connectivity: "bonds", or "full" for an edge between all pairs of atoms.
        walk_steps: The encoding's width; 0 for none.
        train_size: Keep a fixed random sample of the training molecules, and as large a share of the validation ones.
        path: A CSV file, or a folder of `qm9_part*.csv`, in place of the package's.
    """
    check_choice("target", target, TARGETS)
    check_choice("split", split, ("file", "shuffled"))
    check_choice("connectivity", connectivity, CONNECTIVITIES)
    check_count("walk_steps", walk_steps, least=0)
    if walk_steps > MAX_WALK_STEPS:
        raise InputError(f"`walk_steps` must be at most {MAX_WALK_STEPS}; got {walk_steps}.")
    files = table_files(path)
    key = fingerprint(files)
    arrays = cached("qm9", key, lambda: _prepare(files))
    atoms, bonds = Atoms(*arrays["atoms"]), arrays["bonds"]
    parts = split_rows(len(atoms.sizes), split, train_size)

    by_node = {"features": arrays["features"], "coordinates": atoms.coordinates}
    if walk_steps:
        by_node["random_walk"] = cached("qm9-walks", (key, walk_steps), lambda: _walks(atoms, bonds, walk_steps))
    labels = arrays["targets"][:, [list(TARGETS).index(target)]]
    return {
        name: GraphCollection(as_graphs(atoms, bonds, by_node, connectivity, rows, labels))
        for name, rows in parts.items()
    }


def table_files(path: str | Path | None) -> list[Path]:
    """Returns the CSV files at `path`, or by default those that the `qm9pack` package installs."""
    if path is None:
        if not (package := importlib.util.find_spec("qm9pack")):  # not imported: it needs the retired `pkg_resources`
            raise InputError('QM9 needs an extra. In the project folder: pip install ".[qm9]"')
        path = Path(str(package.origin)).parent / "data"
    path = Path(path).expanduser()
    files = [path] if path.is_file() else sorted(path.glob("qm9_part*.csv"))
    if not files or sum(file.stat().st_size for file in files) > MAX_BYTES:
        raise InputError(
            f"{path} is not a CSV file or a folder of qm9_part*.csv, within {MAX_BYTES >> 30} GiB. Name one."
        )
    return files


def split_rows(count: int, split: str, train_size: int | None) -> dict[str, np.ndarray]:
    order = np.random.default_rng(0).permutation(count) if split == "shuffled" else np.arange(count)
    train, test, validation = np.split(order, [count * end // MOLECULES for end in (TRAINING, TRAINING + TESTING)])
    if not (len(train) and len(test)):
        raise InputError(f"{count} molecules are too few to split. Give 14 or more.")
    if train_size is not None:
        check_count("train_size", train_size)
        if train_size > len(train):
            raise InputError(f"There are {len(train):,} training molecules, not {train_size:,}. Ask for fewer.")
        sizes, random = (train_size, math.ceil(len(validation) * train_size / len(train))), np.random.default_rng(1)
        train, validation = (
            rows[np.sort(random.permutation(len(rows))[:size])]
            for rows, size in zip((train, validation), sizes, strict=True)
        )
    return {"train": train, "validation": validation, "test": test}


def _prepare(files: list[Path]) -> dict[str, object]:
    atoms, targets = _read(files)
    bonds, features = [], []
    for first, chunk in _chunks(atoms, "Preparing QM9"):
        own = find_bonds(chunk)
        bonds.append(own + first)
        features.append(atom_features(chunk, own))
    return {"atoms": tuple(atoms), "bonds": np.vstack(bonds), "features": np.vstack(features), "targets": targets}


def _walks(atoms: Atoms, bonds: np.ndarray, steps: int) -> np.ndarray:
    parts = []
    for first, chunk in _chunks(atoms, "Encoding QM9"):
        start, end = np.searchsorted(bonds[:, 1], [first, first + len(chunk.elements)])
        parts.append(walks(chunk, bonds[start:end] - first, steps))
    return np.vstack(parts)


def _chunks(atoms: Atoms, label: str) -> Iterator[tuple[int, Atoms]]:
    """Yields the molecules in chunks, each with the number of its first atom, under a progress bar."""
    starts = atoms.starts
    for number in rich.progress.track(range(0, len(atoms.sizes), CHUNK), label, console=Console(stderr=True)):
        rows = slice(int(starts[number]), int(starts[min(number + CHUNK, len(atoms.sizes))]))
        yield rows.start, Atoms(atoms.elements[rows], atoms.coordinates[rows], atoms.sizes[number : number + CHUNK])


def _read(files: list[Path]) -> tuple[Atoms, np.ndarray]:
    types = {"Elements": pa.string(), "XYZ_Ang": pa.string()} | {column: pa.float64() for column, _ in TARGETS.values()}
    options = pyarrow.csv.ConvertOptions(column_types=types, include_columns=list(types))
    try:
        table = pa.concat_tables(pyarrow.csv.read_csv(file, convert_options=options) for file in files)
        symbols, numbers = (
            pc.split_pattern(pc.replace_substring_regex(table[name], r"[][' ]", ""), ",") for name in list(types)[:2]
        )
        sizes, counts = (pc.list_value_length(each).to_numpy() for each in (symbols, numbers))
        elements = pc.index_in(pc.list_flatten(symbols), pa.array(ELEMENTS))
        coordinates = pc.cast(pc.list_flatten(numbers), pa.float32()).to_numpy()
        targets = np.column_stack([table[name].to_numpy() for name in list(types)[2:]]).astype(np.float32)
        if elements.null_count or (counts != 3 * sizes).any() or not np.isfinite(coordinates.sum() + targets.sum()):
            raise ValueError("each row needs H, C, N, O or F atoms, three coordinates for each, and every target")
    except (pa.ArrowException, ValueError) as error:
        cause = str(error).splitlines()[0][:200]
        raise InputError(f"{files[0]} is not in the form of qm9pack's tables: {cause}. Install it again.") from None
    return Atoms(elements.to_numpy().astype(np.int8), coordinates.reshape(-1, 3), sizes), targets
