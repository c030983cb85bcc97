"""Molecules from an XYZ file: a count of atoms, a title line, and then `element x y z` for each atom."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gat.data.graph_data import GraphData
from gat.datasets.atoms import ELEMENTS, NUMBERS, Atoms, as_graphs, atom_features, close_pairs, find_bonds, walks
from gat.errors import InputError, check_count

MAX_BYTES, MAX_ATOMS, MAX_COORDINATE = 2**28, 1000, 1e6
CLOSEST = 0.5  # Å; H₂ has 0.74
KNOWN = {name: place for place, names in enumerate(zip(ELEMENTS, map(str, NUMBERS), strict=True)) for name in names}

Line = tuple[int, str]


def load_xyz(path: str | Path, *, connectivity: str = "bonds", walk_steps: int = 24) -> list[GraphData]:
    """Reads each molecule of the file as `load_qm9` would give it, with its "title" in `graph_data`.

    Coordinates are in Å, and the hydrogens must be listed. Columns after the fourth are ignored.
    """
    check_count("walk_steps", walk_steps, least=0)
    if not (path := Path(path).expanduser()).is_file():
        raise InputError(f"There is no file {path}. Name an XYZ file.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES >> 20} MiB. Split it.")
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text. Save it as that.")
    try:
        frames = list(_frames(enumerate(text.split("\n"), 1)))
        parsed = [[_atom(*line) for line in lines] for _, lines in frames]
    except ValueError as error:
        raise InputError(f"{path}, {error}") from None
    if not frames:
        raise InputError(f"{path} is empty. Give it a count of atoms, a title line, and `element x y z` for each atom.")

    tables = [np.array(rows) for rows in parsed]
    coordinates = np.vstack([each[:, 1:] - each[:, 1:].mean(axis=0) for each in tables])  # centred before float32
    atoms = Atoms(np.vstack(tables)[:, 0].astype(np.int8), coordinates, np.array([len(each) for each in tables]))
    if len(overlaps := close_pairs(atoms, CLOSEST)[0]):
        numbers = [number for _, lines in frames for number, _ in lines]
        first, second = (numbers[atom] for atom in min(overlaps.tolist()))
        raise InputError(
            f"{path}: the atoms on lines {first} and {second} are within {CLOSEST} Å of each other. "
            "Remove a repeated atom, or convert the coordinates to Å."
        )

    bonds = find_bonds(atoms)
    by_node = {"features": atom_features(atoms, bonds), "coordinates": coordinates}
    by_node |= {"random_walk": walks(atoms, bonds, walk_steps)} if walk_steps else {}
    graphs = as_graphs(atoms, bonds, by_node, connectivity, range(len(frames)))
    for data, (title, _) in zip(graphs, frames, strict=True):
        data.graph_data["title"] = title
    return graphs


def _frames(lines: Iterator[Line]) -> Iterator[tuple[str, list[Line]]]:
    filled, earlier = (line for line in lines if line[1].strip()), ""
    for number, text in filled:
        if not (word := text.strip(" \t,;")).isdecimal():
            raise ValueError(
                f"line {number}: expected a count of atoms, not {text.strip()[:40]!r}. {earlier or 'Put it first.'}"
            )
        if len(word) > 9 or not 0 < (count := int(word)) <= MAX_ATOMS:
            raise ValueError(f"line {number}: a molecule must have from 1 to {MAX_ATOMS:,} atoms. Correct the count.")
        title = next(lines, (0, ""))[1].strip()
        rows = [line for _, line in zip(range(count), filled, strict=False)]
        if (found := sum(not text.strip().isdecimal() for _, text in rows)) < count:
            raise ValueError(
                f"line {number}: {count} atoms are announced, but {found} follow the title line. "
                "Correct the count, or add a title line after it, which may be empty."
            )
        yield title, rows
        earlier = f"Check the count on line {number}."
        if title.startswith("gdb "):  # QM9's own files end in frequencies, SMILES and InChI
            for _, text in filled:
                if text.startswith("InChI"):
                    break


def _atom(number: int, text: str) -> tuple[float, ...]:
    words = text.replace(";", " ").replace("*^", "e").split()
    # Commas part the fields where nothing else does, and otherwise end one or stand for a decimal point.
    words = (
        [word.rstrip(",").replace(",", ".") for word in words] if len(words) >= 4 else text.replace(",", " ").split()
    )
    try:
        point = [float(word) for word in words[1:4]]
    except ValueError:
        point = []
    if len(point) < 3 or not all(math.isfinite(each) and abs(each) < MAX_COORDINATE for each in point):
        raise ValueError(
            f"line {number}: expected an element and three coordinates, not {text.strip()[:60]!r}. Correct it."
        )
    if words[0].upper() not in KNOWN:
        raise ValueError(f"line {number}: the element {words[0][:20]!r} is not in QM9. Use only {', '.join(ELEMENTS)}.")
    return KNOWN[words[0].upper()], *point
