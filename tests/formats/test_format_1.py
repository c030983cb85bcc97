"""Users' own models in `.keras` files of format 1, when `call` could get a tuple or a dictionary.

The release that wrote the files called them on `(x, edges, relations)`, on a dictionary with the keys "x", "links" and
"positions", on `(x, edges, positions)`, and on one with the keys "x" and "edges".
"""

import json
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest

import gat
from gat import Batch, layers
from gat.models import GAT, GraphModel
from gat.system.registration import SAVED_NAMES
from tests.helpers import assert_close, normal, python, random_edges

MODELS = Path(__file__).parents[1] / "saved" / "models"
X, EDGES = normal(9, 4), random_edges(9, 25)
FIELDS = {"relations": np.arange(25, dtype=np.int32) % 2, "positions": normal(9, 3)}


@keras.saving.register_keras_serializable(package="format_1")
class WithRelations(GraphModel):
    """Its layer was saved with the softmax across relations, which is no longer the default."""

    input_fields = ("relations",)

    def __init__(self):
        super().__init__()
        self.attention = layers.RelationalGraphAttention(2, 2)

    def call(self, batch):
        return self.attention(batch)


@keras.saving.register_keras_serializable(package="format_1")
class FromDictionary(GraphModel):
    def __init__(self):
        super().__init__()
        self.attention = layers.MultiHeadGraphAttention(2, 1)

    def call(self, batch):
        return self.attention((batch.features, batch.graph), positions=batch.positions)


@pytest.mark.backend
@pytest.mark.filterwarnings("ignore:When providing `inputs` as a dict")
@pytest.mark.parametrize("name", ["own-tuple", "own-dictionary", "own-nested", "own-declared-by-key"])
def test_it_predicts_the_same_and_again_after_saving(name, tmp_path):
    model = keras.saving.load_model(MODELS / f"{name}.keras")
    model.save(tmp_path / "again.keras")
    for each in (model, keras.saving.load_model(tmp_path / "again.keras")):
        assert_close(each.predict(Batch(X, EDGES, **FIELDS)).ravel(), np.loadtxt(MODELS / f"{name}.txt"))


def test_a_file_of_a_newer_format_is_refused(tmp_path):
    model = GAT(1, 4, 1, 1)
    model.build_for((X, EDGES))
    model.save(tmp_path / "now.keras")
    with zipfile.ZipFile(tmp_path / "now.keras") as now, zipfile.ZipFile(tmp_path / "later.keras", "w") as later:
        config = json.loads(now.read("config.json"))
        config["build_config"]["format"] += 1
        for name in now.namelist():
            later.writestr(name, json.dumps(config) if name == "config.json" else now.read(name))
    with pytest.raises(ValueError, match="newer release"):
        keras.saving.load_model(tmp_path / "later.keras")


@pytest.mark.parametrize("imports", ["import gat, keras", "import keras, gat", "import gat.layers, keras"])
def test_importing_the_package_is_enough_to_load_a_model(imports):
    done = python("-c", f"{imports}; print(type(keras.saving.load_model({str(MODELS / 'gat.keras')!r})).__name__)")
    assert done.stdout == "GAT\n", done.stderr


def test_every_saved_class_has_a_stand_in():
    registered = {name: each for name, each in keras.saving.get_custom_objects().items() if name.startswith("gat>")}
    assert gat.models and all(isinstance(each, type) for each in registered.values())
    assert sorted(registered) == sorted(f"gat>{name}" for name in SAVED_NAMES.split())
