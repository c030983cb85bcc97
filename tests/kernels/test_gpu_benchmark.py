"""The command that checks a real GPU must end, and must not pass a run that missed the kernels."""

import json
from pathlib import Path

import pytest

from benchmarks import gpu


def test_a_command_past_its_limit_is_ended_and_shows_where_it_was(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # for a core file
    script = "import time\ndef stuck(): time.sleep(600)\nstuck()"
    passed, text = gpu.Checks("ppi.zip", limit=2)._python("-c", script)
    assert not passed
    assert "ran past 2 s" in text
    assert "in stuck" in text


@pytest.mark.parametrize(
    ("device", "implementation", "passes"),
    [("gpu", "fused", True), ("gpu", "portable", False), ("cpu", "fused", False)],
)
def test_ppi_must_be_fused_on_the_gpu_with_no_flag(monkeypatch, device, implementation, passes):
    def script(self, *arguments):
        assert "--implementation" not in arguments
        record = {"device": device, "implementation": implementation, "runs": [{"epoch_seconds": 0.1}], "mean": {}}
        Path(arguments[arguments.index("--json") + 1]).write_text(json.dumps(record))
        return gpu.Finding(True, "")

    monkeypatch.setattr(gpu.Checks, "_python", script)
    assert [finding.passed for finding in gpu.Checks("ppi.zip", limit=2).ppi()] == [passes]
