"""PPI: 121 functions for each protein, learned on 20 tissues' graphs and scored on two unseen ones."""

import dataclasses
from typing import Literal

import keras
import numpy as np

from gat.batching import GraphBatches
from gat.datasets import ppi, through_dgl
from gat.errors import InputError
from gat.graph import Graph
from gat.metrics import MicroF1
from gat.models import GraphAttentionNetworkTransductive
from gat.tasks.blocks import BlockSettings, padded_shapes
from gat.training.experiment import Experiment
from gat.training.options import Distribution

PAPER_OUTPUT_HEADS = 6


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings(BlockSettings, Distribution):
    recipe: Literal["default", "long", "large", "paper"] = "default"
    """The settings to start from. `paper` is the GAT paper's plain stack, and the others are block models."""
    label_smoothing: float = 0.0
    """Of the cross-entropy."""


def recipes(task: str) -> dict[str, Settings]:
    default = Settings(
        layers=4,
        heads=8,
        units=32,
        share_weights=False,
        expansion=1,
        label_smoothing=0.02,
        optimizer="muon",
        learning_rate=0.01,
        weight_decay=0.1,
        epochs=60,
        patience=60,
    )
    return {
        "default": default,
        "long": dataclasses.replace(default, recipe="long", units=64, epochs=120, patience=120),
        "large": Settings(
            recipe="large", layers=4, heads=4, units=256, dropout=0.2, label_smoothing=0.1,
            learning_rate=0.001, schedule="constant", epochs=10000, patience=200,
        ),
        "paper": Settings(
            recipe="paper", attention="gat", layers=3, heads=4, units=256, layer_norm=False, boom=False,
            batch_size=2, optimizer="adam", learning_rate=0.005, schedule="constant", epochs=1000, patience=100,
        ),
    }  # fmt: skip


def paper_model(settings: Settings, output_dim: int) -> keras.Model:
    if settings.layer_norm or settings.boom or settings.attention_dropout:
        raise InputError("--layer-norm, --boom and --attention-dropout are for block models. Choose another --recipe.")
    return GraphAttentionNetworkTransductive(
        output_dim,
        units_per_head=settings.units,
        num_heads=settings.heads,
        num_layers=settings.layers,
        output_heads=PAPER_OUTPUT_HEADS,
        attention=settings.attention,
        share_weights=settings.share_weights,
        residual=settings.residual,
        dropout_rate=settings.dropout,
        weight_decay=0.0,
        implementation=settings.implementation,
    )


def prepare(task: str, settings: Settings) -> Experiment:
    path = ppi.locate(settings.data)
    splits = (through_dgl if settings.source == "dgl" else ppi).load_ppi(path)
    num_features, num_labels = splits["train"][0].features.shape[1], splits["train"][0].labels.shape[1]

    def batches(split: str, batch_size: int, shuffle: bool = False) -> GraphBatches:
        inputs = [(x, Graph.from_edges(edges, len(x), self_loops=True)) for x, edges, _ in splits[split]]
        labels = [each.labels.astype(np.float32) for each in splits[split]]
        return GraphBatches(inputs, labels, batch_size, shuffle, max_shapes=padded_shapes(on_cpu=4))

    def new_model() -> keras.Model:
        model = paper_model(settings, num_labels) if settings.recipe == "paper" else settings.block_model(num_labels)
        model.build(((None, num_features), (None, 2)))
        return model

    def compile_model(model: keras.Model) -> None:
        loss = keras.losses.BinaryCrossentropy(from_logits=True, label_smoothing=settings.label_smoothing)
        model.compile(settings.new_optimizer(len(train)), loss, metrics=[MicroF1()])

    train, test = batches("train", settings.batch_size, shuffle=True), batches("test", 2)
    return Experiment(
        title=f"PPI with rebuilt labels ({path.name})" if "rebuilt" in path.name else f"PPI ({path.name})",
        data=str(path),
        new_model=new_model,
        compile=compile_model,
        train=train,
        validation=batches("validation", 2),
        watch=("val_micro_f1",),
        score=lambda model: {"test": {"micro_f1": model.evaluate(test, verbose=0, return_dict=True)["micro_f1"]}},
    )
