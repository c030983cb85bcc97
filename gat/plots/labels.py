"""Moves labels so that none covers another."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.text import Annotation

_AROUND = np.array([[0, -1], [0, 1], [1, 0], [-1, 0], [1, -1], [-1, -1], [1, 1], [-1, 1]])
STEPS = np.concatenate([[[0, 0]], *(distance * _AROUND for distance in (6, 12, 18, 26, 34))])  # in points


def set_apart(figure: Figure, labels: Sequence[Annotation]) -> None:
    """Moves each label in turn to the nearest free spot, or removes it if there is none.

    They must be placed by "offset points", and the figure must be otherwise finished.
    """
    figure.draw_without_rendering()
    taken = np.empty((0, 4))
    for label in labels:
        box = label.get_window_extent().padded(1).extents + np.tile(STEPS, 2) * figure.dpi / 72
        covers = (box[:, None, :2] < taken[:, 2:]).all(axis=2) & (box[:, None, 2:] > taken[:, :2]).all(axis=2)
        if len(free := np.flatnonzero(~covers.any(axis=1))):
            label.set_position(label.get_position() + STEPS[free[0]])
            taken = np.vstack([taken, box[free[0]]])
        else:
            label.remove()
