"""The loops behind `fit` on JAX and TensorFlow, against Keras's own."""

import keras
import numpy as np
import pytest

from gat import Graph, GraphData
from gat.batching import GraphBatches
from gat.engine import loop
from gat.models import GraphAttentionNetworkDiffusion, GraphAttentionNetworkTransductive
from gat.models.baselines import Penalised
from tests.helpers import BACKEND, assert_close, host, normal, random_edges

pytestmark = [pytest.mark.backend, pytest.mark.skipif(BACKEND == "torch", reason="PyTorch uses Keras's loop")]

MASKS = {"train": np.arange(20) % 2 == 0, "validation": np.arange(20) % 2 == 1}
DATA = GraphData(Graph.from_edges(random_edges(20, 60), 20), normal(20, 4), np.arange(20) % 3, masks=MASKS)
GRAPHS = [
    GraphData(Graph.from_edges(random_edges(6, 9, seed=seed), 6), normal(6, 4, seed=seed), graph_labels=seed % 3)
    for seed in range(7)
]
HOOKS = [name for name in dir(keras.callbacks.Callback) if name.startswith(("on_train", "on_test", "on_epoch"))]


def one_layer():
    return GraphAttentionNetworkTransductive(3, num_layers=1)


def assert_same_as_keras(monkeypatch, new_model, callbacks, data=DATA, **options):
    outcomes = []
    for is_ours in (True, False):
        keras.utils.set_random_seed(0)
        model = new_model()
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        model.compile(keras.optimizers.SGD(0.1, momentum=0.5), loss, metrics=["accuracy"])
        monkeypatch.setattr(loop, "can_run", lambda _, is_ours=is_ours: is_ours)
        history = model.fit(data, callbacks=callbacks(model), **{"epochs": 6, "verbose": 0} | options)
        assert (model.train_function is None) == is_ours
        outcomes.append((history, [host(each) for each in (*model.variables, *model.optimizer.variables)]))
    (ours, state), (theirs, expected) = outcomes
    assert (ours.epoch, list(ours.history)) == (theirs.epoch, list(theirs.history))
    for actual, wanted in zip([*ours.history.values(), *state], [*theirs.history.values(), *expected], strict=True):
        assert_close(actual, wanted, 1e-4)
    return ours


def test_a_model_with_a_state_of_its_own_that_is_stopped(monkeypatch):
    def stop(model):
        return [keras.callbacks.LambdaCallback(None, lambda epoch, _: setattr(model, "stop_training", epoch == 4))]

    history = assert_same_as_keras(
        monkeypatch, lambda: GraphAttentionNetworkDiffusion(3, hops=2), stop, initial_epoch=1
    )
    assert history.epoch == [1, 2, 3, 4]


def test_callbacks_that_change_the_model_between_epochs(monkeypatch):
    def callbacks(model):
        def meddle(epoch, logs):
            if epoch == 2:
                model.set_weights([each / 2 for each in model.get_weights()])
            if epoch == 4:
                model.evaluate(DATA, mask="validation", verbose=0)

        rates = keras.callbacks.LearningRateScheduler(lambda epoch: 0.1 if epoch < 4 else 0.01)
        return [keras.callbacks.LambdaCallback(on_epoch_end=meddle), rates]

    assert_same_as_keras(monkeypatch, one_layer, callbacks, epochs=7)
    assert_same_as_keras(monkeypatch, one_layer, lambda model: callbacks(model)[:1], epochs=7)


def test_every_hook_is_called_in_order_and_sees_the_weights_of_that_moment(monkeypatch, capsys):
    heard = []

    def listen(model):
        def hook(name):
            return lambda *_, **__: heard[-1].append((name, round(float(callback.model.get_weights()[0].sum()), 3)))

        heard.append([])
        callback = keras.callbacks.LambdaCallback(**{name: hook(name) for name in HOOKS})
        return [callback]

    batches = GraphBatches(GRAPHS, 3, shuffle=True, max_shapes=1)
    options = {"validation_data": batches, "validation_freq": 2, "epochs": 3, "verbose": 1}
    assert_same_as_keras(monkeypatch, lambda: Penalised(3, units=4, num_layers=1), listen, batches, **options)
    assert heard[0] == heard[1]
    assert {name for name, _ in heard[0]} == set(HOOKS)
    assert capsys.readouterr().out.count("val_accuracy") == 2


def test_a_backup_is_restored_and_a_checkpoint_holds_the_best_epoch(tmp_path):
    def fit(*callbacks):
        keras.utils.set_random_seed(0)
        model = GraphAttentionNetworkTransductive(3, num_layers=1, dropout_rate=0)
        model.build_for(DATA)
        model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
        return model.fit(DATA, epochs=5, verbose=0, callbacks=list(callbacks)).history["val_loss"]

    def interrupt(epoch, _):
        if epoch == 3:
            raise KeyboardInterrupt

    whole = fit(keras.callbacks.ModelCheckpoint(tmp_path / "best.keras", save_best_only=True))
    best = keras.saving.load_model(tmp_path / "best.keras")
    assert best.evaluate(DATA, mask="validation", verbose=0) == pytest.approx(min(whole))
    with pytest.raises(KeyboardInterrupt):
        fit(keras.callbacks.BackupAndRestore(tmp_path / "backup"), keras.callbacks.LambdaCallback(interrupt))
    assert fit(keras.callbacks.BackupAndRestore(tmp_path / "backup")) == pytest.approx(whole[3:])


@pytest.mark.filterwarnings("error::UserWarning")
def test_labels_of_64_bits_draw_no_warning():
    graphs = [GraphData(Graph.from_edges(random_edges(n, 9), n), normal(n, 3), np.arange(n) % 2) for n in (5, 6, 7)]
    model = GraphAttentionNetworkTransductive(2)
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    assert len(model.fit(graphs, batch_size=2, verbose=0).history["loss"]) == 1


@pytest.mark.skipif(BACKEND != "jax", reason="the options are JAX's")
def test_xla_knows_our_options_and_an_xla_that_does_not_gets_none(monkeypatch):
    assert loop._known_cpu_options.__wrapped__() == loop.CPU_OPTIONS
    monkeypatch.setitem(loop.CPU_OPTIONS, "xla_cpu_option_that_was_removed", True)
    assert loop._known_cpu_options.__wrapped__() is None
