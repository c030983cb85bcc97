"""The reader of the heterophilous graphs' format."""

import os
import zipfile
from pathlib import Path

import numpy as np
import pytest

from gat.datasets import heterophilous, load_heterophilous
from gat.errors import InputError
from tests.archives import write_heterophilous

PARTS = np.arange(60) % 3
ONE_SPLIT = {"train_masks": PARTS == 0, "val_masks": PARTS == 1, "test_masks": (PARTS == 2).astype(int)}


@pytest.mark.floors
def test_every_field(tmp_path):
    path = write_heterophilous(tmp_path / "own.npz", edges=np.uint8([[59, 1], [1, 0], [0, 1], [2, 2]]))
    data, arrays = load_heterophilous(str(path), split=2), dict(np.load(path))
    assert data.graph.edges.tolist() == [[1, 0], [0, 1], [59, 1], [1, 59]]
    np.testing.assert_equal(data.features, arrays["node_features"].astype(np.float32))
    np.testing.assert_equal(data.labels, arrays["node_labels"])
    for part, name in {"train": "train_masks", "validation": "val_masks", "test": "test_masks"}.items():
        np.testing.assert_equal(data.masks[part], arrays[name][2])
        np.testing.assert_equal(data.node_data[name], arrays[name].T)
    with pytest.raises(InputError, match="`split` must be less than 3"):
        load_heterophilous(path, 3)


def test_a_file_may_have_one_split_no_edges_and_unlabelled_nodes(tmp_path):
    masks = {name: mask * (np.arange(60) > 0) for name, mask in ONE_SPLIT.items()}
    changes = {"edges": np.zeros((0, 2)), "node_labels": np.r_[-1.0, PARTS[1:]], **masks}
    data = load_heterophilous(write_heterophilous(tmp_path / "own.npz", **changes))
    assert (data.graph.num_edges, data.labels[:3].tolist(), data.masks["test"].sum()) == (0, [-1, 1, 2], 20)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        *(({name: None}, f"lacks `{name}`") for name in heterophilous.ARRAYS),
        ({"node_features": np.ones(60)}, r"`node_features` must be .* shape \(60,\)"),
        ({"node_features": np.full((60, 2), "a")}, "`node_features` must be numbers"),
        ({"node_features": np.r_[np.ones((59, 1)), [[np.nan]]]}, "`node_features` is NaN or infinite for node 59"),
        ({"node_features": np.full((60, 1), 1e300)}, "`node_features` is NaN or infinite"),
        ({"node_labels": np.zeros(59, int)}, r"`node_labels` must be .* \(60,\)"),
        ({"node_labels": np.full(60, np.nan)}, "`node_labels` is nan for node 0"),
        ({"node_labels": PARTS / 2}, "`node_labels` is 0.5 for node 1"),
        ({"node_labels": -PARTS}, "`node_labels` is -1 for node 1"),
        ({"node_labels": np.array([{}] * 60)}, "`node_labels` is damaged, or holds Python objects"),
        ({"edges": np.zeros((2, 5), int)}, r"`edges` must be .* \(2, 5\)"),
        ({"edges": np.ones((5, 2))}, "`edges` must be integers"),
        ({"edges": [[0, 1], [0, 60]]}, r"row 1 of `edges` is \[0, 60\]"),
        ({"edges": [[-1, 1]]}, r"row 0 of `edges` is \[-1, 1\]"),
        ({"train_masks": np.ones((60, 3), bool)}, r"`train_masks` must be booleans of shape \(splits, 60\)"),
        ({"val_masks": np.ones((2, 60), bool)}, r"`val_masks` must be booleans of shape \(3, 60\)"),
        ({"val_masks": np.full((3, 60), 2)}, "`val_masks` must be booleans"),
        ({"test_masks": np.zeros((3, 60), bool)}, "`test_masks` has no node in split 0"),
        (ONE_SPLIT | {"test_masks": PARTS == 1}, "node 1 is in both `val_masks` and `test_masks`"),
    ],
)
def test_a_wrong_array_is_named_with_its_file(tmp_path, changes, message):
    with pytest.raises(InputError, match=rf"own\.npz.*{message}"):
        load_heterophilous(write_heterophilous(tmp_path / "own.npz", **changes))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_damage_anywhere_is_named_or_harmless(tmp_path, save):
    path = write_heterophilous(tmp_path / "own.npz")
    save(path, **dict(np.load(path)))
    sound, expected = path.read_bytes(), load_heterophilous(path)
    for at in range(0, len(sound), 13):
        for damaged in (sound[:at], sound[:at] + bytes([sound[at] ^ 0x55]) + sound[at + 1 :]):
            path.write_bytes(damaged)
            try:
                data = load_heterophilous(path)
            except InputError as error:
                assert str(path) in str(error)
            else:
                np.testing.assert_equal(
                    *((each.features, each.labels, each.graph.edges, each.node_data) for each in (data, expected))
                )


def test_a_missing_or_huge_file_is_refused(tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"There is no file .*absent.* such as minesweeper"):
        load_heterophilous(tmp_path / "absent")
    path = write_heterophilous(tmp_path / "own.npz", edges=None)
    with zipfile.ZipFile(path, "a") as archive, archive.open("edges.npy", "w") as stream:
        np.lib.format.write_array_header_1_0(stream, {"descr": "<i8", "fortran_order": False, "shape": (2**50, 2)})
    with pytest.raises(InputError, match="`edges` is damaged"):
        load_heterophilous(path)
    monkeypatch.setattr(heterophilous, "MAX_ARRAY_BYTES", 100)
    with pytest.raises(InputError, match="`node_features` is larger than the limit"):
        load_heterophilous(path)


def test_the_published_minesweeper():
    if not Path(os.environ.get("GAT_DATA", ""), "heterophilous", "minesweeper.npz").is_file():
        pytest.skip("needs heterophilous/minesweeper.npz in GAT_DATA")
    data = load_heterophilous("Minesweeper", 9)
    assert (data.features.shape, data.graph.num_edges) == ((10000, 7), 2 * 39402)
    assert [mask.sum() for mask in data.masks.values()] == [5000, 2500, 2500]
