"""A label for each molecule."""

import dataclasses
import functools
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from gat.datasets import chemistry, smiles
from gat.errors import InputError
from gat.predictor import objective
from gat.predictor.inputs.molecules import ATOMS, BONDS, FINGERPRINT, Measures, MoleculeInputs, Molecules, witnessed
from gat.predictor.jobs.base import TREES
from gat.predictor.jobs.whole_graphs import PreparedGraphs, WholeGraphJob
from gat.predictor.rivals import kernel, rival, trees
from gat.predictor.rivals.base import Recipe
from gat.predictor.rivals.rival import Contender, View
from gat.predictor.settings import Settings, flat
from gat.tables import encoder, features, giveaways
from gat.tables.choosing import Choice, named_columns
from gat.tables.labels import Labels
from gat.tables.molecules import read_molecules
from gat.tables.splits import PARTS, SCAFFOLD, Splitter
from gat.tables.texts import listed, quoted

FOREST, KERNEL = "a forest", "kernel ridge regression"
LEAST_MOLECULES, MAX_ENVIRONMENTS = (
    3,
    1024,
)  # that an environment must occur in; that the network reads
LEAST_TO_READ = 20  # training molecules, for the network to read fingerprints
CLEARLY_LESS = 0.9  # the ratio of two squared errors


class MoleculeJob(WholeGraphJob):
    rows, unusable = "molecules", "that do not parse"

    def __init__(self, settings: Settings) -> None:
        if settings.ignore:
            raise InputError("A molecule's other columns are used only if --features names them. Drop --ignore.")
        assert settings.molecules is not None
        chemistry.rdkit()
        label = flat(settings.label)
        rows, column = read_molecules(settings.molecules, settings.smiles, settings.reading, label)
        if column in (label_columns := named_columns(rows.table, label, "--label")):
            raise InputError(f"Column {quoted(column.name)} holds the SMILES, so it cannot be the --label.")
        self.settings, self.labels = settings, Labels.read(rows, label_columns, settings.label_kind)
        self.splitter = Splitter.read(rows, settings.splitting, folds=settings.folds)
        self.choice = Choice.of(
            [rows.table],
            settings.chosen_features or [],
            (),
            label_columns + self.splitter.reserved,
            settings.from_format_2,
        )
        if column in (self.choice.chosen or ()):
            raise InputError(f"Column {quoted(column.name)} holds the SMILES. Leave it out of --features.")

        self.stereo = not settings.from_format_2
        self.measures, scales = chemistry.quick_descriptors(), chemistry.DESCRIPTORS
        self.molecules = Molecules(rows, column, scales, stereo=self.stereo, measures=self.measures, for_training=True)
        described, self.names = self.molecules.described, self.molecules.names
        self.is_usable = np.array([each is not None for each in described])
        self.keep_copies_together(np.array([each.identity if each else "" for each in described], object))
        self.by_scaffold = settings.splitting.split == SCAFFOLD and not self.splitter.column
        if self.by_scaffold:
            scaffolds = np.array([each.scaffold if each else f"row {n}" for n, each in enumerate(described)], object)
            self.splitter = dataclasses.replace(self.splitter.keeping_together(scaffolds), manner="by scaffold")

    def deal(self, seed: int) -> list[np.ndarray]:
        if not self.by_scaffold or self.splitter.folds:
            return super().deal(seed)
        assert self.splitter.groups is not None
        masks, parts = smiles.split_groups(self.splitter.groups[self.labelled], seed), np.full(len(self.labelled), -1)
        parts[self.labelled] = np.select([masks[name] for name in PARTS], range(len(PARTS)))
        return [parts]

    def prepare(self, parts: np.ndarray, seed: int) -> "PreparedMolecules":
        return PreparedMolecules(self, parts)


class PreparedMolecules(PreparedGraphs):
    job: MoleculeJob
    graph_inputs: MoleculeInputs

    def __init__(self, job: MoleculeJob, parts: np.ndarray) -> None:
        super().__init__(job, parts)
        self.job, rows = job, job.molecules.rows
        self.features, notes = job.choice.features(rows, rows.table.columns, self.is_fitted_on)
        x = encoder.encode(rows, self.features)
        notes += giveaways.screened(x, self.features, self.labels_to_screen, self.targets, named=True)[1]
        self.feature_columns, trained_on = [each.column for each in self.features], np.flatnonzero(parts == 0)

        self.measures = Measures.of(job.measures, job.molecules.measures()[trained_on])
        self.occurrences = job.molecules.fingerprints()[trained_on].sign().sum(axis=0)
        self.environments = [] if job.settings.from_format_2 else self._telling_environments(trained_on)
        self.reads_fingerprints = bool(self.environments)
        self.graph_inputs = MoleculeInputs(job.molecules, self.features, self.environments, self.measures)
        self.graph_inputs.typical = self.graph_inputs.usual_graph_features(trained_on)

        used = {job.molecules.column, *job.choice.unused, *(job.choice.chosen or ())}
        if unused := [each.name for each in rows.table.columns if each not in used]:
            notes.append(f"Left out, since --features does not name them: {listed(unused)}.")
        self.notes = [*job.molecules.summary(), *self.labels.notes, *features.describe(self.features), *notes]
        if self.environments:
            self.notes.append("The network reads the molecules' fingerprints too.")
        self.notes += [*rows.notes(), *job.notes_on_copies(parts)]

    def _telling_environments(self, trained_on: np.ndarray) -> list[int]:
        """Returns the commonest environments for the network to read, or none where they would only let it overfit.

        From thousands of molecules it learns the fragments itself. For fewer, they help with classes, and with amounts
        that turn on exact fragments, as a potency does. Ridge regression on them then beats that on descriptors.
        """
        from sklearn.linear_model import RidgeCV

        common = np.argsort(-self.occurrences, kind="stable")[: np.count_nonzero(self.occurrences >= LEAST_MOLECULES)]
        common, molecules = np.sort(common[:MAX_ENVIRONMENTS]), self.job.molecules
        # Copies would tell of one another, which favours the fingerprint.
        rows = trained_on[np.unique(self.job.copies[trained_on], return_index=True)[1]]
        if not len(common) or len(rows) < LEAST_TO_READ or not self.job.is_small:
            return []
        if all(each.classes for each in self.targets):
            return common.tolist()
        is_amount = [not each.classes for each in self.targets]
        goals = objective.as_goals(self.true[rows], self.targets)[:, np.flatnonzero(is_amount)]
        counts, measures = (
            molecules.fingerprints()[rows][:, common],
            self.measures.standardised(molecules.measures()[rows]),
        )
        errors = [
            -RidgeCV(10.0 ** np.arange(-1, 5)).fit(x, goals).best_score_ for x in (counts.log1p().toarray(), measures)
        ]
        return common.tolist() if errors[0] < CLEARLY_LESS * errors[1] else []

    def contenders(self, inputs: MoleculeInputs, needed: Collection[str] = ()) -> dict[str, Contender]:
        """Boosting takes the kernel's place on a large table, and joins it where there are columns of the user's."""
        every = np.arange(len(inputs.all_sources))
        is_read = np.pad(self.occurrences > 1, (0, len(every) - len(self.occurrences)), constant_values=True)

        def contender(recipe: Recipe, slots: Any) -> Contender:
            num_counts = np.count_nonzero(np.less(slots, chemistry.FINGERPRINT_SIZE))
            return Contender(recipe, View("molecules", tuple(map(int, slots))), int(num_counts))

        found = {FOREST: contender(functools.partial(trees.forest, labels=len(self.targets)), every[is_read])}
        is_small = np.count_nonzero(self.parts == 0) * len(self.targets) ** (1 / 3) <= kernel.MAX_ROWS
        if is_small or KERNEL in needed:
            found[KERNEL] = contender(kernel.kernel_ridge, every)
        if self.features or not is_small or TREES in needed:
            found[TREES] = contender(trees.boosted, rival.strongest(self.strengths, 200, 400))
        return found

    def candidates(self, inputs: Any) -> list[str]:
        return list(dict.fromkeys([ATOMS, BONDS, FINGERPRINT, *self.feature_columns, *super().candidates(inputs)]))

    def record(self, variants: Sequence[str]) -> dict[str, Any]:
        sums = witnessed(chemistry.DESCRIPTORS, self.job.stereo)
        return super().record(variants) | {
            "smiles": self.job.molecules.column.name,
            "features": [dataclasses.asdict(each) for each in self.features],
            "descriptors": list(chemistry.DESCRIPTORS.items()),
            "environments": self.environments,
            "measures": dataclasses.asdict(self.measures),
            "typical": self.graph_inputs.typical,
            "stereo": self.job.stereo,
            "rdkit": {"version": chemistry.rdkit("rdBase").rdkitVersion, "sums": sums},
        }
