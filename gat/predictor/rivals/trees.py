"""Boosted trees and forests."""

import dataclasses
from typing import Any

import numpy as np
import scipy.special

from gat.kernels.cpu import native, threads
from gat.predictor.rivals.base import UNSEEN, Estimator, Lesson
from gat.tables.encoder import as_dense

MAX_TREES, MAX_ROUNDS, MIN_ROUNDS, ROUNDS_WITHOUT_VALIDATION, PATIENCE = 3000, 600, 10, 100, 25
LEAST_CELLS_FOR_THREADS = 10**6
ROUNDING = 3e-6
ROWS_AT_ONCE = 2048  # few enough to stay in the cache while all the trees walk them
LEAST_IN_A_LEAF = 3  # a leaf of one row would hold that row's label, in a file that may be shared
FOREST_TREES, FOREST_LEAVES = 200, 3000  # a tree has at most about so many leaves


@dataclasses.dataclass(frozen=True)
class Trees(Estimator):
    """The nodes of all the trees are numbered through. `kernels.cpu.trees` says how they are walked."""

    roots: np.ndarray  # (trees,)
    depths: np.ndarray  # (trees,)
    outputs: np.ndarray  # (trees,): the first output that a tree adds to
    columns: np.ndarray  # (nodes,)
    thresholds: np.ndarray  # (nodes,)
    children: np.ndarray  # (nodes, 2)
    values: np.ndarray  # (nodes, 1), or in a forest (nodes, outputs)
    start: np.ndarray  # (outputs,)
    gives_logits: Any

    def __call__(self, x: Any) -> np.ndarray:
        sums = self.sums(x)
        return scipy.special.softmax(sums, axis=1) if self.gives_logits else sums

    def sums(self, x: Any) -> np.ndarray:
        x = np.ascontiguousarray(as_dense(x), np.float32)
        if self.columns.max(initial=0) >= x.shape[1]:
            raise ValueError(f"The trees read more than the {x.shape[1]} columns of this table.")
        sums = np.tile(self.start.astype(np.float64), (len(x), 1))
        arrays = {name: np.ascontiguousarray(getattr(self, name), dtype) for name, dtype in DTYPES.items()}

        def add_leaves(start: int) -> None:
            own = slice(start, start + ROWS_AT_ONCE)
            native.call("trees.add_leaves", x=x[own], **arrays, places=np.zeros(len(x[own]), np.uint32), sums=sums[own])

        list((threads.pool().map if len(x) > ROWS_AT_ONCE else map)(add_leaves, range(0, len(x), ROWS_AT_ONCE)))
        return sums

    def check(self, width: int) -> None:
        nodes, trees = len(self.columns), len(self.roots)
        shapes = (
            self.depths.shape,
            self.outputs.shape,
            self.thresholds.shape,
            self.children.shape,
            self.values.shape[:-1],
        )
        limits = [(self.roots, nodes), (self.children, nodes), (self.columns, width), (self.depths, nodes)]
        limits.append((self.outputs, len(self.start) - self.values.shape[-1] + 1))
        if (
            shapes != ((trees,), (trees,), (nodes,), (nodes, 2), (nodes,))
            or self.start.ndim != 1
            or self.roots.ndim != 1
        ):
            raise ValueError(shapes)
        if not all(((indices >= 0) & (indices < limit)).all() for indices, limit in limits):
            raise ValueError("An index is out of range.")


DTYPES: dict[str, Any] = dict.fromkeys(("roots", "depths", "outputs", "columns", "children"), np.uint32)
DTYPES |= {"thresholds": np.float64, "values": np.float32}


def boosted(lesson: Lesson) -> Trees:
    """Fits gradient-boosted trees, for as many rounds as suit the validation rows."""
    model, rounds = _boosting(lesson)
    seen = model.classes_.astype(int) if lesson.classes else np.zeros(1, int)
    start = np.full(max(lesson.classes, 1), UNSEEN)
    start[seen] = 0
    outputs = seen[1:] if len(seen) == 2 else seen  # of two classes, the first has the logit 0
    # scikit-learn has no public view of these trees. A test holds what is read here to its `predict`.
    start[outputs] = model._baseline_prediction.ravel()
    trees = [_of_boosting(tree.nodes) for own in model._predictors[:rounds] for tree in own]
    return _joined(trees, np.tile(outputs, rounds), start, bool(lesson.classes), rounds)


def boosted_logit(lesson: Lesson) -> Trees:
    """Fits `boosted` trees to the labels 0 and 1, and returns them with the logit of 1 as their only output.

    Trees learn a rare class badly. So any weights are scaled until the classes weigh alike, and the logits scaled back.
    """
    odds = 1.0
    if lesson.weights is not None:
        odds = np.average(lesson.labels, weights=lesson.weights[0]) / np.average(
            1 - lesson.labels, weights=lesson.weights[0]
        )
        both = zip(lesson.weights, (lesson.labels, lesson.validation_labels), strict=True)
        train, validation = (weights * np.where(labels == 1, 1, odds) for weights, labels in both)
        lesson = lesson._replace(weights=(train, validation))
    trees = boosted(lesson._replace(classes=2))
    return dataclasses.replace(
        trees, outputs=0 * trees.outputs, start=trees.start[1:] + np.log(odds), gives_logits=False
    )


def forest(lesson: Lesson, labels: int = 1) -> Trees:
    """Fits a forest of extremely randomised trees (Geurts et al. 2006). Many `labels` each get fewer trees."""
    model = _forest(lesson, labels)
    seen, width = model.classes_.astype(int) if lesson.classes else [0], max(lesson.classes, 1)
    trees = []
    for tree in (each.tree_ for each in model.estimators_):
        values = np.zeros((tree.node_count, width))
        values[:, seen] = tree.value[:, 0] / len(model.estimators_)
        children = np.column_stack([tree.children_left, tree.children_right])
        trees.append(_tree(tree.feature, tree.threshold, children, values, children[:, 0] < 0, tree.max_depth))
    return _joined(trees, np.zeros(len(trees)), np.zeros(width), False, 0)


def _boosting(lesson: Lesson) -> tuple[Any, int]:
    """Returns scikit-learn's fitted model, and how many of its rounds to keep."""
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
    from threadpoolctl import threadpool_limits

    most = int(np.clip(MAX_TREES // max(lesson.classes, 1), MIN_ROUNDS, MAX_ROUNDS))
    stops = lesson.setting is None and len(lesson.validation_labels) > 0
    model = (HistGradientBoostingClassifier if lesson.classes else HistGradientBoostingRegressor)(
        learning_rate=0.05 if lesson.classes <= 2 and len(lesson.labels) < 50_000 else 0.1,
        max_iter=most if stops else int(lesson.setting or min(most, ROUNDS_WITHOUT_VALIDATION)),
        min_samples_leaf=int(np.clip(len(lesson.labels) // 20, LEAST_IN_A_LEAF, 20)),
        l2_regularization=1.0,
        max_features=0.3 if lesson.x.shape[1] > 20 else 1.0,
        early_stopping=stops,
        n_iter_no_change=PATIENCE,
        random_state=lesson.seed,
    )
    weights, validation_weights = lesson.weights or (None, None)
    validation: dict[str, Any] = {"X_val": as_dense(lesson.validation_x), "y_val": lesson.validation_labels}
    validation |= {"sample_weight_val": validation_weights}
    with threadpool_limits(1 if np.prod(lesson.x.shape) < LEAST_CELLS_FOR_THREADS else None, "openmp"):
        model.fit(as_dense(lesson.x), lesson.labels, weights, **validation if stops else {})
    return model, max(int(np.argmax(model.validation_score_)), 1) if stops else model.n_iter_


def _forest(lesson: Lesson, labels: int = 1) -> Any:
    from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

    model = (ExtraTreesClassifier if lesson.classes else ExtraTreesRegressor)(
        FOREST_TREES // min(labels, 4),
        max_features=0.1 if lesson.classes else 0.4,
        min_samples_leaf=max(LEAST_IN_A_LEAF, len(lesson.labels) // FOREST_LEAVES),
        n_jobs=-1,
        random_state=lesson.seed,
    )
    return model.fit(np.asfortranarray(as_dense(lesson.x)), lesson.labels)


def _of_boosting(nodes: np.ndarray) -> dict[str, np.ndarray]:
    children, is_leaf = np.column_stack([nodes["left"], nodes["right"]]), nodes["is_leaf"].astype(bool)
    # A threshold often lies right on a repeated value, which a sum in another order would then round across it.
    thresholds = nodes["num_threshold"] + ROUNDING * (1 + np.abs(nodes["num_threshold"]))
    return _tree(nodes["feature_idx"], thresholds, children, nodes["value"][:, None], is_leaf, nodes["depth"].max())


def _tree(
    columns: np.ndarray,
    thresholds: np.ndarray,
    children: np.ndarray,
    values: np.ndarray,
    is_leaf: np.ndarray,
    depth: int,
) -> dict[str, np.ndarray]:
    return {
        "columns": np.where(is_leaf, 0, columns),
        "thresholds": np.where(is_leaf, 0, thresholds),
        "children": np.where(is_leaf[:, None], np.arange(len(is_leaf))[:, None], children),
        "values": np.where(is_leaf[:, None], values, 0),
        "depths": np.array([depth]),
    }


def _joined(
    trees: list[dict[str, np.ndarray]], outputs: np.ndarray, start: np.ndarray, gives_logits: bool, setting: int
) -> Trees:
    sizes = np.array([len(tree["columns"]) for tree in trees])
    arrays = {name: np.concatenate([tree[name] for tree in trees]) for name in trees[0]}
    arrays |= {"roots": np.cumsum(sizes) - sizes, "outputs": outputs}
    arrays["children"] += np.repeat(arrays["roots"], sizes)[:, None]
    typed = {name: arrays[name].astype(dtype) for name, dtype in DTYPES.items()}
    return Trees(setting, **typed, start=start, gives_logits=gives_logits)
