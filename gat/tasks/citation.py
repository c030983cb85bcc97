"""Cora, CiteSeer and PubMed on the public split. Each recipe has a module, and this is what they share."""

import keras
import numpy as np
import scipy.sparse.linalg

from gat.batching import SampledBatches, WholeGraph
from gat.batching.receptive_field import receptive_field
from gat.datasets import load_planetoid, through_dgl
from gat.graph import Graph
from gat.tasks import citation_best, citation_paper
from gat.tasks.flags import Sampling
from gat.tasks.scores import ACCURACY, CROSS_ENTROPY
from gat.training.command_line import CommandLine
from gat.training.experiment import conduct
from gat.training.trainer import Experiment

Settings = citation_paper.Settings | citation_best.Settings

TITLES = {"cora": "Cora", "citeseer": "CiteSeer", "pubmed": "PubMed"}
PUBLISHED_ACCURACY = {
    "the GAT paper": {"cora": 0.830, "citeseer": 0.725, "pubmed": 0.790},
    "GCNII": {"cora": 0.855, "citeseer": 0.734, "pubmed": 0.803},
}
WATCHED = {"both": [ACCURACY, CROSS_ENTROPY], "accuracy": [ACCURACY], "loss": [CROSS_ENTROPY]}


def run(command: CommandLine) -> None:
    recipes = {"paper": citation_paper.RECIPES[command.task], "best": citation_best.RECIPES[command.task]}
    conduct(command.task, command.parse_recipe(recipes), prepare)


def prepare(task: str, settings: Settings) -> Experiment:
    data = (through_dgl.load_planetoid if settings.source == "dgl" else load_planetoid)(task, settings.data)
    lengths = scipy.sparse.linalg.norm(data.features, settings.feature_norm, axis=1)
    features = (scipy.sparse.diags_array(1 / np.where(lengths > 0, lengths, 1)) @ data.features).tocsr()
    graph = Graph.from_edges(data.edges, len(data.labels), self_loops=True)

    sampling = getattr(settings, "sampling", Sampling())
    fanout = sampling.fanout

    def batch(mask: np.ndarray, shuffle: bool = False) -> WholeGraph | SampledBatches:
        if fanout:
            size = sampling.seeds_per_step
            return SampledBatches((features, graph), data.labels, mask, fanout=fanout, batch_size=size, shuffle=shuffle)
        if settings.reach is None:
            return WholeGraph((features, graph), data.labels, mask)
        nodes, edges = receptive_field(graph.edges, mask, settings.reach)
        return WholeGraph((features[nodes], Graph.from_edges(edges, len(nodes))), data.labels[nodes], mask[nodes])

    def new_model() -> keras.Model:
        model = settings.model(int(data.labels.max()) + 1)
        model.build((features.shape, graph.edges.shape))
        return model

    def compile_model(model: keras.Model) -> None:
        # The paper's stopping rule watches the loss without its penalty.
        cross_entropy = keras.metrics.SparseCategoricalCrossentropy("cross_entropy", from_logits=True)
        accuracy = keras.metrics.SparseCategoricalAccuracy("accuracy")
        model.compile(settings.optimizer(), settings.loss(), metrics=[accuracy, cross_entropy])

    def accuracy(model: keras.Model) -> float:
        if not fanout:
            return model.evaluate(test, verbose=0, return_dict=True)["accuracy"]
        logits = model.predict_by_layer((features, graph), data.test)
        return float((logits.argmax(axis=1) == data.labels[data.test]).mean())

    test = None if fanout else batch(data.test)
    rivals = PUBLISHED_ACCURACY if settings.recipe == "best" else ["the GAT paper"]
    return Experiment(
        title=TITLES[task],
        new_model=new_model,
        compile=compile_model,
        train=batch(data.train, shuffle=True),
        validation=batch(data.validation),
        watch=WATCHED[settings.stop_on],
        score=lambda model: {"test": {ACCURACY: accuracy(model)}},
        references={"test": {name: {ACCURACY: PUBLISHED_ACCURACY[name][task]} for name in rivals}},
    )
