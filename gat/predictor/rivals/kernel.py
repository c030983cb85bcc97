"""Kernel ridge regression on molecules: Tanimoto's likeness of fingerprints, plus a Gaussian kernel on descriptors.

Random features stand for both kernels, so the fitted model is a row of weights and holds no training molecule.
"""

import dataclasses
import functools
from typing import Any

import numpy as np
import scipy.sparse

from gat.datasets.chemistry import FINGERPRINT_SIZE
from gat.predictor.hashing import mixed
from gat.predictor.rivals.base import Estimator, Lesson
from gat.tables.encoder import as_dense

MAX_ROWS = 6000  # in training, whose time grows as their cube
HASHES, WAVES = 8192, 4096  # random features for the fingerprint and for the descriptors. Saved weights rest on these
MAX_COUNT = 16  # of one environment
FINGERPRINT_SHARE, SHARPNESS = 0.5, 0.25  # against the Gaussian kernel; and that one's, over the descriptors' number
PENALTIES = 10 ** np.arange(-3, 1.1, 0.5)
LEAST_CHANCE = 1e-3


@dataclasses.dataclass(frozen=True)
class KernelRidge(Estimator):
    weights: np.ndarray  # (random features, outputs)
    start: np.ndarray  # (outputs,)

    def __call__(self, x: Any) -> np.ndarray:
        return self.of_features(random_features(x))

    def of_features(self, features: np.ndarray) -> np.ndarray:
        sums = features @ self.weights + self.start.astype(np.float64)
        if len(self.start) == 1:
            return sums
        chances = sums.clip(LEAST_CHANCE, 1)
        return chances / chances.sum(axis=1, keepdims=True)


def kernel_ridge(lesson: Lesson) -> KernelRidge:
    """Fits the amount, or each class as 0 or 1. The penalty is chosen by leaving out each training row in turn."""
    from sklearn.linear_model import RidgeCV

    goals = np.eye(lesson.classes)[lesson.labels.astype(int)] if lesson.classes else lesson.labels[:, None]
    model = RidgeCV(PENALTIES).fit(random_features(lesson.x), goals)
    weights = model.coef_.reshape(goals.shape[1], -1).T.astype(np.float32)
    return KernelRidge(model.alpha_, weights, np.atleast_1d(model.intercept_))


def random_features(x: Any) -> np.ndarray:
    """Returns rows whose products are near the kernel. `x` has a fingerprint's counts, then standardised columns."""
    counts, others = scipy.sparse.csr_array(x[:, :FINGERPRINT_SIZE]), as_dense(x[:, FINGERPRINT_SIZE:])
    directions, phases = _waves(others.shape[1])
    waves = np.cos(others.astype(np.float32) @ directions + phases) * (2 / WAVES) ** 0.5
    return np.hstack([_signs(counts) * (FINGERPRINT_SHARE / HASHES) ** 0.5, waves], dtype=np.float32)


def _signs(counts: scipy.sparse.csr_array) -> np.ndarray:
    """Returns a random sign of the least hash in each row, for each hash function (MinHash).

    Two sets have the same least hash as often as their Tanimoto likeness says. An environment that occurs three times
    is three members of the set.
    """
    factors = mixed(np.arange(HASHES, dtype=np.uint64)).astype(np.uint32) | np.uint32(1)
    signs = np.zeros((counts.shape[0], HASHES), np.float32)
    for row, (first, last) in enumerate(zip(counts.indptr[:-1], counts.indptr[1:], strict=True)):
        environments, turns = np.nonzero(counts.data[first:last, None] > np.arange(MAX_COUNT))
        if len(turns):
            members = (counts.indices[first:last][environments] * MAX_COUNT + turns).astype(np.uint64)
            least = (mixed(members).astype(np.uint32)[:, None] * factors).min(axis=0)
            signs[row] = np.where(mixed(least.astype(np.uint64)) & np.uint64(1), 1, -1)
    return signs


@functools.lru_cache(maxsize=2)
def _waves(width: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the directions and the phases of random Fourier features (Rahimi and Recht 2007)."""
    random = np.random.RandomState(0)  # NumPy promises that this generator's numbers never change
    directions = random.normal(scale=(2 * SHARPNESS / max(0.6 * width, 1)) ** 0.5, size=(width, WAVES))
    return directions.astype(np.float32), random.uniform(0, 2 * np.pi, WAVES).astype(np.float32)
