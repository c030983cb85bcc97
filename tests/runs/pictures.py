"""What is in the pictures that a command saves."""

from pathlib import Path

import matplotlib.image
import pytest

from gat.runs import figures


@pytest.fixture
def drawn(monkeypatch):
    """Returns a function from an image file to the figure that was saved in it."""
    saved, save = {}, figures.save

    def save_and_keep(figure, path):
        saved[path.resolve()] = figure
        save(figure, path)

    def figure_in(path):
        figure = saved[Path(path).resolve()]
        height, width, _ = matplotlib.image.imread(path).shape
        assert width / height == pytest.approx(figure.get_figwidth() / figure.get_figheight(), rel=0.02)
        return figure

    monkeypatch.setattr(figures, "save", save_and_keep)
    return figure_in
