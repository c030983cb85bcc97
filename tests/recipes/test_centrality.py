"""The recipe of the centrality tasks."""

import numpy as np

from gat.recipes import centrality
from gat.runs.settings import changed


def test_predictions_start_at_the_targets_scale_whatever_the_seed():
    # From a random readout, `--train-graphs 40 --epochs 14 --layers 2` predicted 0 everywhere and stayed there.
    experiment = centrality.prepare("closeness", changed(centrality.Settings(), train_graphs=6, layers=1))
    predictions = np.concatenate(experiment.new_model().predict(experiment.validation, verbose=0))
    np.testing.assert_array_equal(predictions, 1)
