import pytest

from gat import cli
from gat.system import hardware
from tests.runs.pictures import drawn

__all__ = ["drawn"]


@pytest.fixture
def gat_command(tmp_path, monkeypatch):
    """Runs a command line in a temporary folder."""
    monkeypatch.setattr(hardware, "prepare", lambda: None)
    monkeypatch.chdir(tmp_path)
    return lambda line: cli.main(line.split())
