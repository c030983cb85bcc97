"""The model that is scored, saved and served: the network, a rival, or a blend of them."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import keras
import numpy as np
import pyarrow as pa

from gat.errors import InputError
from gat.predictor import columns, objective
from gat.predictor.inputs.base import Inputs
from gat.predictor.objective import Prediction
from gat.predictor.rivals.rival import Rival
from gat.predictor.serving import conformal
from gat.predictor.serving.novelty import Novelty
from gat.predictor.stored import SERVED, TRAINING_ROWS, Stored, further_model
from gat.tables.targets import Target

NETWORK = "the network"
LINK = Target("link")  # links are blended and explained by their logits, which are like amounts


@dataclasses.dataclass(frozen=True)
class Served:
    """An "estimate" has each target's probabilities, or its amount, side by side."""

    targets: Sequence[Target]
    networks: Sequence[keras.Model]  # whose mean counts as one member
    rivals: dict[str, Rival]
    weights: dict[str, float]  # of NETWORK and of the rivals. They sum to 1
    thresholds: Sequence[float | None] = ()  # from `choosing.thresholds`
    errors: Sequence[np.ndarray] = ()  # from `conformal.errors`; none in a model of an earlier format
    coverage: float = 0.9
    novelty: Novelty | None = None

    @property
    def members(self) -> dict[str, float]:
        """The weights that are not 0."""
        return {name: weight for name, weight in self.weights.items() if weight}

    def of_member(self, name: str, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        """Returns the estimates of the networks or of one rival, with NaN for a row that cannot be predicted."""
        if name == NETWORK:
            found = [objective.estimates(inputs.outputs(each, rows), self.targets) for each in self.networks]
            return np.mean(found, axis=0)
        estimates = np.full((len(rows), sum(each.width for each in self.targets)), np.nan)
        for positions, table in inputs.tables(self.rivals[name].view, rows):
            estimates[positions] = self.rivals[name](table)
        return estimates

    def estimates(self, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        return np.sum([weight * self.of_member(name, inputs, rows) for name, weight in self.members.items()], axis=0)

    def decided(self, estimates: np.ndarray) -> Prediction:
        return objective.decided(estimates, self.targets, self.thresholds)

    def predict(self, inputs: Inputs, rows: np.ndarray) -> Prediction:
        return self.decided(self.estimates(inputs, rows))

    def table(
        self,
        inputs: Inputs,
        rows: np.ndarray,
        probabilities: bool = False,
        coverage: float | None = None,
        prediction: Prediction | None = None,
    ) -> pa.Table:
        """Returns the columns of `gat predict` for these rows. Their `prediction` may be known already."""
        prediction = self.predict(inputs, rows) if prediction is None else prediction
        table = columns.of_predictions(prediction, self.targets, probabilities)
        if not self.errors:
            if coverage is not None:
                raise InputError("This model set no rows aside for intervals. Drop --coverage, or train a new one.")
            return table
        limits = [conformal.limit(each, coverage or self.coverage) for each in self.errors]
        is_predicted, unusual = np.isfinite(prediction.values[:, 0]), np.zeros(len(rows), bool)
        if self.novelty:
            unusual[is_predicted] = self.novelty(inputs.profiles(rows[is_predicted]))
        flags = pa.table({"unusual": pa.array(unusual, mask=~is_predicted | (self.novelty is None))})
        return columns.beside(columns.beside(table, columns.of_ranges(prediction, self.targets, limits)), flags)

    def stored(self, name: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Returns its plain values and its arrays, if its first network is in the file of this name."""
        arrays, rivals = {f"{name}.errors.{number}": each for number, each in enumerate(self.errors)}, {}
        for number, (rival_name, rival) in enumerate(self.rivals.items()):
            if rival_name in self.members:
                rivals[rival_name], own = rival.stored(f"rival.{number}")
                arrays |= own
        record = {"networks": len(self.networks), "rivals": rivals, "weights": self.members}
        return record | {"thresholds": self.thresholds, "coverage": self.coverage if self.errors else None}, arrays

    @classmethod
    def restored(cls, stored: Stored, name: str, targets: Sequence[Target], width: int) -> Self:
        """The inverse of `stored`. The networks must take features of this `width`."""
        with stored.reading_record():
            record = stored.record["served"][name]
            names = [further_model(name, number) for number in range(record["networks"])]
            weights = {member: float(record["weights"][member]) for member in record["weights"]}
            thresholds, coverage, rivals = list(record["thresholds"]), record["coverage"], record["rivals"]
            if weights.keys() - {NETWORK} != rivals.keys() or abs(sum(weights.values()) - 1) > 1e-6:
                raise ValueError(weights)
        served = cls(targets, [stored.model(each, width) for each in names], {}, weights, thresholds)
        if rivals or coverage:
            with stored.arrays(SERVED) as arrays:
                errors = [arrays[f"{name}.errors.{number}"] for number in range(len(targets))] if coverage else []
                rivals = {member: Rival.restored(each, arrays) for member, each in rivals.items()}
            served = dataclasses.replace(served, rivals=rivals, errors=errors, coverage=coverage or served.coverage)
        if TRAINING_ROWS in stored.files:
            with stored.arrays(TRAINING_ROWS) as arrays:
                served = dataclasses.replace(served, novelty=Novelty.from_arrays(arrays))
        return served
