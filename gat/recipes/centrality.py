"""Closeness and betweenness, learned from Laplacian eigenvectors and scored on unseen graphs."""

from typing import Literal

import keras
import numpy as np
from matplotlib.figure import Figure

from gat import losses, metrics
from gat.batching import GraphBatches
from gat.datasets import networks, ppi, through_dgl
from gat.errors import InputError
from gat.recipes import centrality_data
from gat.recipes.blocks import Blocks, Optimization, padded_sizes
from gat.recipes.flags import DataPath, Size, Source
from gat.runs.command_line import CommandLine
from gat.runs.experiment import run_experiment
from gat.runs.options import Runs, Saving, Training
from gat.runs.scores import MASE
from gat.runs.settings import Count, changed, group
from gat.runs.trainer import Experiment


@group
class Settings:
    graphs: Literal["generated", "ppi"] = "generated"
    """The graphs to learn from, each with its own default settings. With `--source dgl`, PPI's."""
    data: DataPath = None
    source: Source = "files"
    train_graphs: Count = 800
    """How many graphs to generate for training."""
    eigenvectors: Count = 20
    """Laplacian eigenvectors, used as features and inside attention."""
    structural: bool = True
    """Add walk counts and graph size to the features."""
    size: Size = Size(layers=4, heads=4, units=12)
    blocks: Blocks = Blocks(expansion=2)
    optimization: Optimization = Optimization(batch_size=8, weight_decay=0.05)
    training: Training = Training(epochs=20, patience=20)
    run: Runs = Runs()
    saving: Saving = Saving()


RECIPES = {
    "generated": Settings(),
    "ppi": changed(Settings(), graphs="ppi", units=16, batch_size=1, epochs=60, patience=60),
}


def run(command: CommandLine) -> None:
    usual = "ppi" if command.given.get("source") == "dgl" else "generated"  # DGL has no generated graphs
    run_experiment(command.task, command.parse_recipe(RECIPES, "graphs", usual), prepare, always_save=True)


def load_networks(settings: Settings) -> dict[str, list[networks.Network]]:
    if settings.graphs == "ppi":
        splits = (through_dgl if settings.source == "dgl" else ppi).load_ppi(settings.data)
        return {
            name: [networks.Network(each.graph.edges, len(each.labels)) for each in split]
            for name, split in splits.items()
        }
    if settings.data or settings.source == "dgl":
        raise InputError("Generated graphs read no --data and have no --source. Add --graphs ppi to use that archive.")
    held_out = max(1, settings.train_graphs // 10)
    return {
        "train": networks.generate(settings.train_graphs, 15, 300, seed=0),
        "validation": networks.generate(held_out, 15, 300, seed=1),
        "test": networks.generate(held_out, 15, 300, seed=2),
        "larger": networks.generate(max(1, held_out // 4), 400, 600, seed=3),
        "real": networks.real(),
    }


def prepare(task: str, settings: Settings) -> Experiment:
    sets = {
        name: centrality_data.examples(task, each, settings.eigenvectors)
        for name, each in load_networks(settings).items()
    }
    scored = [name for name in sets if name not in ("train", "validation")]
    graphs = {name: [each.as_data(settings.structural) for each in examples] for name, examples in sets.items()}

    def batches(name: str, batch_size: int, shuffle: bool = False) -> GraphBatches:
        return GraphBatches(graphs[name], batch_size=batch_size, shuffle=shuffle, max_shapes=padded_sizes(on_cpu=2))

    def new_model() -> keras.Model:
        # The targets are positive, with a long tail.
        options = {"output_activation": "exponential", "implementation": settings.training.implementation}
        model = settings.blocks.model(1, settings.size, **options)
        if settings.graphs == "generated":  # on PPI, a random readout validates better
            # Every prediction starts at 1, near the targets. A random readout starts some far too high, and the first
            # steps can then push them all to 0, where the exponential has no gradient to bring them back.
            model.readout.kernel_initializer = keras.initializers.Zeros()
        return model

    def compile_model(model: keras.Model) -> None:
        optimizer = settings.optimization.new_optimizer(settings.training.epochs * len(train))
        model.compile(optimizer, losses.MeanAbsoluteScaledError(), metrics=[metrics.MeanAbsoluteScaledError()])

    def predict(model: keras.Model) -> dict[str, list[np.ndarray]]:
        outputs = iter(model.predict(unseen))
        return {name: [next(outputs)[:, 0] / each.scale for each in sets[name]] for name in scored}

    def figure(model: keras.Model) -> Figure:
        parts = {
            name: (np.concatenate([each.true for each in sets[name]]), np.concatenate(rows))
            for name, rows in predict(model).items()
        }
        return centrality_data.predicted_against_true(f"{task.capitalize()} on unseen graphs", parts)

    train = batches("train", settings.optimization.batch_size, shuffle=True)
    unseen = GraphBatches([each for name in scored for each in graphs[name]], max_shapes=1)
    baselines = {name: centrality_data.degree_baseline(sets["train"], sets[name]) for name in scored}
    return Experiment(
        title=f"{task.capitalize()} on {'PPI' if settings.graphs == 'ppi' else 'generated'} graphs",
        data=str(ppi.SOURCE.locate(settings.data)) if settings.graphs == "ppi" else None,
        new_model=new_model,
        compile=compile_model,
        train=train,
        validation=batches("validation", len(sets["validation"])),
        watch=[MASE],
        score=lambda model: {name: centrality_data.scores(sets[name], rows) for name, rows in predict(model).items()},
        references={name: {"degree alone": centrality_data.scores(sets[name], baselines[name])} for name in scored},
        figure=figure,
    )
