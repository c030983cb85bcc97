"""A cache only saves time: one that is damaged or cannot be written changes no result."""

import errno
import os
from pathlib import Path

import numpy as np
import pytest

from gat.datasets.cache import cached
from gat.kernels import cache
from gat.system import xla_cache
from tests.helpers import python

DAMAGES = {"cut in half": lambda whole: whole[: len(whole) // 2], "emptied": lambda _: b""}


def damage(path, how):
    path.write_bytes(DAMAGES[how](path.read_bytes()))


@pytest.fixture(params=[errno.ENOSPC, errno.EROFS], ids=["full", "read-only"])
def failing_disk(request, monkeypatch):
    def write_a_part(path, contents):
        with path.open("wb") as file:
            file.write(contents[:10])
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr(Path, "write_bytes", write_a_part)


def test_a_failed_write_is_no_error_and_leaves_no_file(failing_disk, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "kernels"))
    assert cache.remembered("kernel", lambda: b"made") == b"made"
    assert cached("numbers", "key", lambda: np.array([1])) == [1]
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


@pytest.mark.parametrize("how", DAMAGES)
def test_damaged_arrays_are_computed_again_and_kept(how, tmp_path):
    cached("numbers", "key", lambda: np.array([1]))
    damage(next(tmp_path.rglob("*.pickle")), how)
    assert [cached("numbers", "key", lambda new=new: np.array([new])) for new in (2, 3)] == [2, 2]


class TestTriton:
    @pytest.fixture
    def binary(self, tmp_path, monkeypatch):
        pytest.importorskip("triton", reason="needs the `gpu` extra")
        from gat.kernels.gpu import compiler

        monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
        variant = ("*fp32", True), ("i32", False), ("fp32", False)
        return lambda: compiler.compile_for(80, compiler._probe, variant).asm["cubin"]

    @pytest.mark.parametrize("how", DAMAGES)
    def test_a_damaged_file_is_compiled_again_and_kept(self, binary, how, tmp_path):
        expected = binary()
        for pattern in ("*.cubin", "*.ptx", "_probe.json", "__grp__*"):
            damage(next(tmp_path.rglob(pattern)), how)
            assert binary() == expected, pattern
        written = (path := next(tmp_path.rglob("*.cubin"))).stat().st_mtime_ns
        binary()
        assert path.stat().st_mtime_ns == written

    def test_a_folder_that_cannot_be_written_is_no_error(self, binary, tmp_path, monkeypatch):
        (tmp_path / "file").touch()
        monkeypatch.setenv("TRITON_CACHE_DIR", folder := str(tmp_path / "file" / "triton"))
        assert binary().startswith(b"\x7fELF")
        assert os.environ["TRITON_CACHE_DIR"] == folder


class TestXla:
    STEPS = """
from gat.system import hardware
hardware.prepare()
import jax
for function in jax.lax.sin, jax.lax.cos, jax.lax.exp:
    jax.jit(function)(1.0)
"""

    @pytest.fixture(autouse=True)
    def _own_environment(self, monkeypatch):
        monkeypatch.setattr(os, "environ", {k: v for k, v in os.environ.items() if "JAX_COMPILATION" not in k})

    def test_damaged_entries_are_replaced_and_whole_ones_kept(self, tmp_path):
        assert python("-c", self.STEPS).returncode == 0
        whole, *others = entries = sorted((folder := tmp_path / "cache" / "cache" / "xla").glob("*-cache"))
        xla_cache.turn_on(folder)
        written = whole.stat().st_mtime_ns
        for entry, how in zip(others, DAMAGES, strict=True):
            damage(entry, how)
        del os.environ["JAX_COMPILATION_CACHE_DIR"]
        done = python("-c", self.STEPS)
        assert done.returncode == 0 and "Warning" not in done.stderr, done.stderr
        assert all(xla_cache._is_whole(entry.read_bytes()) for entry in entries)
        assert whole.stat().st_mtime_ns == written

    def test_it_stays_off_on_a_disk_that_cannot_be_written(self, failing_disk, tmp_path):
        xla_cache.turn_on(tmp_path / "xla")
        assert "JAX_COMPILATION_CACHE_DIR" not in os.environ

    def test_a_folder_that_the_user_chose_is_left_alone(self, tmp_path):
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(tmp_path)
        (tmp_path / "step-cache").touch()
        xla_cache.turn_on(tmp_path / "ours")
        assert os.environ["JAX_COMPILATION_CACHE_DIR"] == str(tmp_path)
        assert (tmp_path / "step-cache").exists()
