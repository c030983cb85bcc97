"""Finding the missing links of a citation graph, on the published splits of Li et al. (2023)."""

from collections.abc import Callable
from typing import Annotated

import keras
import numpy as np
import tyro

from gat.batching import LinkBatches
from gat.datasets import links
from gat.metrics import link_ranking
from gat.models import PairGAT
from gat.pairs.baselines import link_scores
from gat.recipes import deep
from gat.recipes.blocks import Optimizer
from gat.recipes.flags import Fanout, Size, check_fanout
from gat.recipes.step_metrics import LOG_RANK, compile_for_links
from gat.runs.command_line import CommandLine
from gat.runs.options import Runs, Saving, Training
from gat.runs.scores import HITS_AT_10, MRR, Scores
from gat.runs.settings import Adjustable, Count, Range, changed, group
from gat.runs.trainer import Experiment


@group
class Recipe:
    """All that decides a run but its seed."""

    data: Annotated[Adjustable[str | None], tyro.conf.arg(metavar="NAME|PATH")] = None
    """citeseer, pubmed, or a folder of their format. The name chooses the defaults of the other flags."""
    folds: Annotated[int, Range(at_least=2, at_most=10_000)] = 5
    """Steps in an epoch. Each hides its own share of the training links from the graph, and learns to find them."""
    draws: Count = 8
    """Epochs until the folds and the negatives repeat. Their pair features are computed once, and kept in memory."""
    negatives: Annotated[int, Range(at_least=1, at_most=1_000)] = 2
    """Pairs that are not links, for each training link."""
    keep_end: Annotated[float, Range(at_least=0, at_most=1)] = 0.0
    """The share of those that keep one end of the link, as the hard protocol's do."""
    fanout: Fanout = None
    batch_size: Count | None = None
    """The most pairs in a step: by default 1,024 with --fanout, and else 65,536."""
    size: Size = Size(layers=1, heads=2, units=16)
    network: deep.Network = deep.Network(dropout=0.3, input_dropout=0.5)
    optimization: Optimizer = Optimizer(optimizer="adam", learning_rate=0.02)
    training: Training = Training(epochs=60, patience=60)

    def check(self) -> None:
        check_fanout(self.fanout, self.size.layers)


@group
class Settings(Recipe):
    run: Runs = Runs()
    saving: Saving = Saving()


RECIPES = {
    "default": Recipe(),
    "citeseer": changed(
        Recipe(), folds=10, draws=10, negatives=5, input_dropout=0.9, learning_rate=0.01, weight_decay=1.0, epochs=40
    ),
    "pubmed": Recipe(),
}


def run(command: CommandLine) -> None:
    deep.run(command, Settings, RECIPES, prepare)


def prepare(recipe: Recipe, seeds: range) -> Experiment:
    folder = links.SOURCE.locate(str(recipe.data))
    data, negatives, hard_negatives = links.load_links(folder)
    batches = LinkBatches(
        data,
        negatives=negatives,
        negatives_per_link=recipe.negatives,
        keep_end=recipe.keep_end,
        num_folds=recipe.folds,
        num_draws=recipe.draws,
        fanout=recipe.fanout,
        batch_size=recipe.batch_size,
    )
    against = {part: (part, pairs) for part, pairs in negatives.items()}
    against |= {f"hard_{part}": (part, pairs) for part, pairs in hard_negatives.items()}

    def ranked(name: str, score: Callable[[np.ndarray], dict[str, np.ndarray]]) -> dict[str, Scores]:
        """Returns each method's ranking of one set's links. `score` gives each method's scores for some pairs."""
        part, others = against[name]
        true = data.graph.edges[data.edge_masks[part]]
        found = {}
        for method, scores in score(np.concatenate([true, others.reshape(-1, 2)])).items():
            ranking = link_ranking(scores[: len(true)], scores[len(true) :].reshape(others.shape[:-1]))
            found[method] = {each: ranking[each.name] for each in (MRR, HITS_AT_10)}
        return found

    def score(model: keras.Model) -> dict[str, Scores]:
        def ours(pairs: np.ndarray) -> dict[str, np.ndarray]:
            return {"ours": model.predict(batches.of_pairs(pairs))[:, 0]}

        return {name: ranked(name, ours)["ours"] for name in against}

    def compile_model(model: keras.Model) -> None:
        compile_for_links(model, recipe.optimization.new_optimizer(recipe.training.epochs * len(batches)))

    paths, alike = batches.visible_view().paths, batches.source.similarity
    return Experiment(
        title=folder.name,
        data=str(folder),
        new_model=lambda: recipe.network.model(1, recipe.size, recipe.training.implementation, PairGAT),
        compile=compile_model,
        train=batches,
        watch=[LOG_RANK],
        score=score,
        references={
            name: ranked(name, lambda pairs: link_scores(paths, pairs, alike)) for name in against if "test" in name
        },
    )
