"""What the scripts do differently on a GPU."""

import pytest

from gat.kernels import bridges
from gat.recipes import ppi
from gat.runs.settings import changed
from tests.archives import write_ppi


@pytest.mark.parametrize(("device", "one_shape"), [("cuda", True), ("cpu", False)])
def test_ppi_compiles_one_training_step_for_a_gpu(tmp_path, monkeypatch, device, one_shape):
    """Each further shape would delay the first epoch by a whole compilation."""
    monkeypatch.setattr(bridges.active(), "device", lambda: device)
    archive = write_ppi(tmp_path / "ppi.zip", training_graphs=5)  # so the last batch is smaller
    train = ppi.prepare("ppi", changed(ppi.Settings(), data=archive, batch_size=2)).train
    shapes = {train[index][1].shape for index in range(len(train))}
    assert (len(shapes) == 1) == one_shape
