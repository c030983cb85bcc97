"""Cora, CiteSeer and PubMed on the public split. Each recipe has a module, and this is what they share."""

import dataclasses

import keras
import numpy as np
import scipy.sparse.linalg

from gat.batching import SampledBatches, WholeGraph
from gat.datasets import load_planetoid, through_dgl
from gat.recipes import citation_best, citation_paper
from gat.recipes.flags import Sampling
from gat.recipes.step_metrics import evaluate
from gat.runs.command_line import CommandLine
from gat.runs.experiment import run_experiment
from gat.runs.scores import ACCURACY, CROSS_ENTROPY
from gat.runs.trainer import Experiment

Settings = citation_paper.Settings | citation_best.Recipe

TITLES = {"cora": "Cora", "citeseer": "CiteSeer", "pubmed": "PubMed"}
PUBLISHED_ACCURACY = {
    "the GAT paper": {"cora": 0.830, "citeseer": 0.725, "pubmed": 0.790},
    "GCNII": {"cora": 0.855, "citeseer": 0.734, "pubmed": 0.803},
}
WATCHED = {"both": [ACCURACY, CROSS_ENTROPY], "accuracy": [ACCURACY], "loss": [CROSS_ENTROPY]}


def run(command: CommandLine) -> None:
    best = citation_best.Settings(**vars(citation_best.RECIPES[command.task]))
    recipes = {"paper": citation_paper.RECIPES[command.task], "best": best}
    run_experiment(command.task, command.parse_recipe(recipes), prepare)


def prepare(task: str, settings: Settings) -> Experiment:
    data = (through_dgl.load_planetoid if settings.source == "dgl" else load_planetoid)(task, settings.data)
    lengths = scipy.sparse.linalg.norm(data.features, settings.feature_norm, axis=1)
    features = (scipy.sparse.diags_array(1 / np.where(lengths > 0, lengths, 1)) @ data.features).tocsr()
    data = dataclasses.replace(data, features=features).with_self_loops()
    sampling = getattr(settings, "sampling", Sampling())

    def batches(mask: str) -> WholeGraph | SampledBatches:
        if not sampling.fanout:
            return WholeGraph(data, mask=mask, hops=settings.hops_to_keep)
        size, shuffle = sampling.seeds_per_step, mask == "train"
        return SampledBatches(data, mask=mask, fanout=sampling.fanout, batch_size=size, shuffle=shuffle)

    def compile_model(model: keras.Model) -> None:
        # The paper's stopping rule watches the loss without its penalty.
        cross_entropy = keras.metrics.SparseCategoricalCrossentropy("cross_entropy", from_logits=True)
        accuracy = keras.metrics.SparseCategoricalAccuracy("accuracy")
        model.compile(settings.optimizer(), settings.loss(), metrics=[accuracy, cross_entropy])

    def accuracy(model: keras.Model) -> float:
        if not sampling.fanout:
            return evaluate(model, batches("test"), ACCURACY)[ACCURACY]
        test = data.masks["test"]
        return float((model.predict_by_layer(data, test).argmax(axis=1) == data.labels[test]).mean())

    rivals = PUBLISHED_ACCURACY if isinstance(settings, citation_best.Recipe) else ["the GAT paper"]
    return Experiment(
        title=TITLES[task],
        new_model=lambda: settings.model(int(data.labels.max()) + 1),
        compile=compile_model,
        train=batches("train"),
        validation=batches("validation"),
        watch=WATCHED[settings.stop_on],
        average_from=getattr(settings, "average_from", None),
        score=lambda model: {"test": {ACCURACY: accuracy(model)}},
        references={"test": {name: {ACCURACY: PUBLISHED_ACCURACY[name][task]} for name in rivals}},
    )
