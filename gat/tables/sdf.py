"""An SDF file as a table: each record's SMILES, its name and its properties. RDKit reads it."""

from pathlib import Path

import pyarrow as pa

from gat.errors import InputError, import_extra
from gat.tables import csv_cells
from gat.tables.frame_columns import NamedColumns
from gat.tables.headers import unused_name
from gat.tables.texts import TEXT

OWN_COLUMNS = ("smiles", "name")


def read_columns(path: Path, encoding: str) -> NamedColumns:
    """Returns columns of text with a row for each record. One that does not parse has an empty SMILES."""
    chem = import_extra("rdkit.Chem", "molecules", "Reading SDF")
    from rdkit.rdBase import BlockLogs

    text = csv_cells.read_text(path, encoding).decode()
    checked, unchecked = chem.SDMolSupplier(), chem.SDMolSupplier()
    checked.SetData(text)
    unchecked.SetData(text, sanitize=False)  # an impossible molecule still has its name and its properties
    rows: list[dict[str, str]] = []
    with BlockLogs():
        for index in range(len(checked) if text.strip() else 0):
            molecule = checked[index]
            row = {"smiles": "" if molecule is None else chem.MolToSmiles(molecule)}
            if molecule is None:
                molecule = unchecked[index]
            if molecule is not None:
                row["name"] = molecule.GetProp("_Name")
                row |= {unused_name(name, OWN_COLUMNS): molecule.GetProp(name) for name in molecule.GetPropNames()}
            rows.append(row)
    if not any(row["smiles"] for row in rows):
        raise InputError(f"{path} has no molecule that RDKit can read. Check that it is an SDF file.")

    names = dict.fromkeys([*OWN_COLUMNS, *(name for row in rows for name in row)])
    if len(names) * len(rows) > csv_cells.MAX_EMPTY_CELLS:
        raise InputError(f"The {len(names):,} properties of {path} would fill too many cells. Keep fewer of them.")
    return [(name, pa.chunked_array([[row.get(name) for row in rows]], TEXT)) for name in names]
