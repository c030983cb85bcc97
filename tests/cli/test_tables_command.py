"""`gat tables`, on the one table that needs no file."""

import pytest

from gat.cli.reproduce import records


@pytest.mark.slow
def test_its_json_has_every_recorded_figure_and_a_missing_table_is_named(gat, tmp_path):
    found = records.values_in(gat("tables", "skewed", "--epochs", 20, "--out", "run"))
    assert {each.key for each in records.load()["tables-skewed"].figures} <= found.keys()
    assert min(found[key].mean for key in ("test/roc_auc", "the network alone/roc_auc")) > 0.85
    with pytest.raises(SystemExit, match=r"SAMPL\.csv is not in .* from MoleculeNet"):
        gat("tables", "freesolv", "--data", tmp_path, "--out", "other")
