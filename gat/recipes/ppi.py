"""PPI: 121 functions for each protein, learned on 20 tissues' graphs and scored on two unseen ones."""

import dataclasses
from typing import Any, Literal

import keras
import numpy as np

from gat.batching import GraphBatches
from gat.batching.thinned import ThinnedBatches
from gat.datasets import ppi, through_dgl
from gat.errors import InputError
from gat.metrics import MicroF1
from gat.models import GraphAttentionNetworkTransductive
from gat.recipes.blocks import Blocks, Optimization, padded_sizes
from gat.recipes.flags import DataPath, InitializeByHead, Size, Source
from gat.recipes.step_metrics import evaluate
from gat.runs.command_line import CommandLine
from gat.runs.experiment import run_experiment
from gat.runs.options import Devices, Runs, Saving, Training
from gat.runs.scores import MICRO_F1
from gat.runs.settings import Rate, changed, group
from gat.runs.trainer import Experiment

PAPER_OUTPUT_HEADS = 6


@group
class Settings:
    recipe: Literal["default", "long", "large", "paper"] = "default"
    """The settings to start from. `paper` is the GAT paper's plain stack, and the others are block models."""
    data: DataPath = None
    source: Source = "files"
    label_smoothing: Rate = 0.02
    """How far the labels are smoothed in the cross-entropy."""
    edge_dropout: Rate = 0.0
    """The share of the training graphs' links that each epoch leaves out."""
    project_residual: bool = False
    """In the `paper` recipe, a linear map on the skip connection."""
    initialize_by_head: InitializeByHead = False
    size: Size = Size(layers=4, heads=8, units=32)
    blocks: Blocks = Blocks(share_weights=False, expansion=1)
    optimization: Optimization = Optimization(weight_decay=0.1)
    training: Training = Training(epochs=60, patience=60)
    run: Runs = Runs()
    saving: Saving = Saving()
    devices: Devices = Devices()


RECIPES = {
    "default": Settings(),
    "long": changed(Settings(), recipe="long", units=64, edge_dropout=0.1, epochs=220, patience=220),
    "large": Settings(
        recipe="large",
        label_smoothing=0.1,
        size=Size(layers=4, heads=4, units=256),
        blocks=Blocks(dropout=0.2),
        optimization=Optimization(optimizer="adan", learning_rate=0.001, schedule="constant"),
        training=Training(epochs=10000, patience=200),
    ),
    "paper": Settings(
        recipe="paper",
        label_smoothing=0.0,
        project_residual=True,
        initialize_by_head=True,
        size=Size(layers=3, heads=4, units=256),
        blocks=Blocks(attention="gat", layer_norm=False, boom=False),
        optimization=Optimization(batch_size=2, optimizer="adam", learning_rate=0.005, schedule="constant"),
        training=Training(epochs=1000, patience=100),
    ),
}


def run(command: CommandLine) -> None:
    run_experiment(command.task, command.parse_recipe(RECIPES), prepare, always_save=True)


def untrained(settings: Settings, output_dim: int) -> keras.Model:
    blocks, implementation = settings.blocks, settings.training.implementation
    if settings.recipe != "paper":
        if settings.project_residual or settings.initialize_by_head:
            raise InputError("--project-residual and --initialize-by-head are for --recipe paper. Drop them.")
        return blocks.model(output_dim, settings.size, implementation=implementation)
    if blocks.layer_norm or blocks.boom or blocks.attention_dropout:
        raise InputError("--layer-norm, --boom and --attention-dropout are for block models. Choose another --recipe.")
    return GraphAttentionNetworkTransductive(
        output_dim,
        **settings.size.as_arguments(),
        output_heads=PAPER_OUTPUT_HEADS,
        attention=blocks.attention,
        share_weights=blocks.share_weights,
        residual=blocks.residual,
        project_residual=settings.project_residual and blocks.residual,
        initialize_by_head=settings.initialize_by_head,
        dropout_rate=blocks.dropout,
        weight_decay=0.0,
        implementation=implementation,
    )


def prepare(task: str, settings: Settings) -> Experiment:
    path = ppi.SOURCE.locate(settings.data)
    splits = (through_dgl if settings.source == "dgl" else ppi).load_ppi(path)

    def batches(split: str, batch_size: int, shuffle: bool = False) -> GraphBatches:
        graphs = [each.with_self_loops() for each in splits[split]]
        graphs = [dataclasses.replace(each, labels=each.labels.astype(np.float32)) for each in graphs]
        options: dict[str, Any] = {"batch_size": batch_size, "shuffle": shuffle, "max_shapes": padded_sizes(on_cpu=4)}
        if split == "train" and settings.edge_dropout:
            return ThinnedBatches(graphs, settings.edge_dropout, **options)
        return GraphBatches(graphs, **options)

    def compile_model(model: keras.Model) -> None:
        loss = keras.losses.BinaryCrossentropy(from_logits=True, label_smoothing=settings.label_smoothing)
        optimizer = settings.optimization.new_optimizer(settings.training.epochs * len(train))
        model.compile(optimizer, loss, metrics=[MicroF1()])

    train, test = batches("train", settings.optimization.batch_size, shuffle=True), batches("test", 2)
    return Experiment(
        title=f"PPI with rebuilt labels ({path.name})" if "rebuilt" in path.name else f"PPI ({path.name})",
        data=str(path),
        new_model=lambda: untrained(settings, splits["train"][0].labels.shape[1]),
        compile=compile_model,
        train=train,
        validation=batches("validation", 2),
        watch=[MICRO_F1],
        score=lambda model: {"test": evaluate(model, test, MICRO_F1)},
    )
