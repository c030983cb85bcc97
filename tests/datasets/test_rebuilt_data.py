"""CIGA's benchmarks of images and of sentences, and GOOD's files. All inputs here are made up, in their formats."""

import codecs
import collections
import gzip
import pickle
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

from gat.datasets import good, load_cmnist, load_good, load_sentiment, sentiment, superpixels, words
from gat.errors import InputError
from gat.recipes.ciga import data
from tests.helpers import assert_close, normal, random_edges

TINY = ("--units", 4, "--layers", 1, "--epochs", 1, "--method", "vrex")


def write_digits(path, count):
    """Each image has a bright left half."""
    images = np.zeros((count, 28, 28), np.uint8)
    images[:, :, :14] = 255
    np.savez(path, x_train=images, y_train=np.arange(count) % 10)
    return path


def test_superpixels_cover_the_image_and_join_their_neighbours(tmp_path):
    pytest.importorskip("skimage", reason="needs the `images` extra")
    parts = load_cmnist(write_digits(tmp_path / "mnist.npz", 12))
    assert [len(part) for part in parts.values()] == [8, 1, 3]
    graph, x = parts["train"][0].graph, parts["train"][0].features
    assert 60 < len(x) <= 75
    assert np.array_equal(x[:, :3].sum(axis=1) > 0.5, x[:, 4] < 0.48) and (x[:, :3].any(axis=0)).sum() == 1
    distances = np.linalg.norm(x[:, None, 3:] - x[:, 3:], axis=2)
    near = (np.exp(-distances / (0.1 * np.pi) ** 2) > 0.1) & ~np.eye(len(x), dtype=bool)
    assert graph.edges.tolist() == np.argwhere(near).tolist()

    images = np.load(tmp_path / "mnist.npz")["x_train"].reshape(12, -1) / 256
    book = (images[:9], np.arange(9)), (images[9:], np.arange(9, 12) % 10), None
    (tmp_path / "mnist.pkl.gz").write_bytes(gzip.compress(pickle.dumps(book, protocol=4)))
    assert_close(load_cmnist(tmp_path / "mnist.pkl.gz")["train"][0].features, x)


def test_the_colour_misleads_only_after_training(tmp_path, monkeypatch):
    monkeypatch.setattr(superpixels, "_cut_up", lambda _, digits: (digits, np.ones(6000, int), np.ones((6000, 3))))
    parts = load_cmnist(write_digits(tmp_path / "mnist.npz", 6000))
    labels = np.concatenate([part.labels for part in parts.values()])
    graphs = [each for part in parts.values() for each in part]
    matches = np.array([each.features[0, 1] for each in graphs]) == labels
    assert (labels == (np.arange(6000) % 10 >= 5)).mean() == pytest.approx(0.75, abs=0.02)
    assert matches.reshape(3, -1).mean(axis=1) == pytest.approx([0.8, 0.9, 0.1], abs=0.025)
    assert data.environments(parts["train"], None, 0).tolist() == [0] * 2000 + [1] * 2000
    assert np.bincount(data.environments(parts["train"], 5, 0)).tolist() == [800] * 5


def test_files_that_are_not_mnist_are_named(tmp_path):
    (tmp_path / "code.pkl.gz").write_bytes(gzip.compress(pickle.dumps(Path("a"))))
    np.savez(tmp_path / "other.npz", x=[1])
    for name, cause in (("code.pkl.gz", "not an array"), ("other.npz", "x_train"), ("absent.npz", "There is no file")):
        with pytest.raises(InputError, match=cause):
            load_cmnist(tmp_path / name)


def write_sentences(folder):
    """In each set, sentence n has n words, for n from 2 to 22."""
    lengths = range(2, 23)
    trees = [f"({n % 5} " + "(2 a) " * (n - 1) + "(1 -LRB-))" for n in lengths]
    files = {"sst/train.txt": trees[:9], "sst/dev.txt": trees[9:15], "sst/test.txt": trees[15:]}
    tweets = ["a " * (n - 2) + f"$T$\nb c\n{n % 3 - 1}" for n in lengths]
    for name, lines in (files | {"twitter/train.raw": tweets[:9], "twitter/test.raw": tweets[9:]}).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("\r\n".join(lines) + "\r\n\r\n", "utf-8-sig")


@pytest.fixture
def chains(monkeypatch):
    """Each word depends on the one before, and its vector is its place."""

    def places(texts, _):
        return np.concatenate([np.arange(len(each)) for each in texts])

    monkeypatch.setattr(words, "heads", lambda *given: np.maximum(places(*given) - 1, 0))
    monkeypatch.setattr(words, "vectors", lambda *given: places(*given)[:, None].astype(np.float16))


@pytest.mark.parametrize(
    ("name", "train", "between", "test", "ending"),
    [
        ("sst5", range(3, 13), range(13, 19), range(19, 23), ["a", "("]),
        ("twitter", range(13, 23), range(7, 13), range(3, 7), ["b", "c"]),
    ],
)
def test_sentences_are_split_by_degree(tmp_path, chains, name, train, between, test, ending):
    write_sentences(tmp_path)
    parts = load_sentiment(name, tmp_path)
    sizes = {part: [each.graph.num_nodes for each in found] for part, found in parts.items()}
    assert (sizes["train"], sizes["test"]) == (list(train), list(test))
    assert len(sizes["validation"]) == 2 and set(sizes["validation"]) <= set(between)
    assert parts["test"].labels.tolist() == [size % len(parts["test"].classes) for size in test]
    last = parts["test"][-1]
    assert last.graph_data["words"][-2:] == ending and last.features[:, 0].tolist() == list(range(test[-1]))
    assert sorted(map(tuple, last.graph.edges.tolist())) == sorted(nx.path_graph(test[-1]).to_directed().edges)


@pytest.mark.slow
def test_the_task_learns_from_sentences(gat, tmp_path, chains):
    write_sentences(tmp_path)
    record = gat("ciga", "--dataset", "Graph-SST5", "--data", tmp_path, "--train-size", 6, "--environments", 3, *TINY)
    assert record["data"].endswith("train.txt") and record["runs"][0]["test"]["accuracy"] * 4 in range(5)


@pytest.mark.parametrize(
    ("name", "file", "text", "cause"),
    [
        ("sst5", "sst/dev.txt", "(3 (2 It) (4 works))\nIt works\t3\n", "dev.txt, line 2, is not a tree"),
        ("twitter", "twitter/test.raw", "a $T$ b\nc\n1\n\na $T$\nc\n", "test.raw, line 5, does not start three"),
        ("twitter", "twitter/test.raw", None, "test.raw is not in"),
    ],
)
def test_bad_sentences_are_named(tmp_path, name, file, text, cause):
    write_sentences(tmp_path)
    (tmp_path / file).write_text(text) if text else (tmp_path / file).unlink()
    with pytest.raises(InputError, match=cause):
        load_sentiment(name, tmp_path)
    with pytest.raises(InputError, match="too alike in length"):
        sentiment.by_degree(np.ones(50), reverse=False)


def test_a_word_has_the_mean_of_its_pieces(tmp_path):
    transformers = pytest.importorskip("transformers", reason="needs the `text` extra")
    import torch

    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "it", "work", "##s"]
    (tmp_path / "vocab.txt").write_text("\n".join(vocabulary))
    shape = {"hidden_size": 4, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 4}
    model = transformers.BertModel(transformers.BertConfig(vocab_size=8, **shape)).eval()
    model.save_pretrained(tmp_path)
    long, short = (model(torch.tensor([ids]))[0][0].detach().numpy() for ids in ([2, 5, 6, 7, 3], [2, 6, 3]))
    found = words.vectors([["It", "works"], ["work"]], str(tmp_path))
    assert_close(found.astype(float), [long[1], long[2:4].mean(axis=0), short[1]], 1e-3)
    with pytest.raises(InputError, match="Could not load the model"):
        words.vectors([["a"]], str(tmp_path / "cache" / "absent"))


def test_a_text_is_parsed_as_one_tree(tmp_path):
    spacy = pytest.importorskip("spacy", reason="needs the `text` extra")
    pipeline = spacy.blank("en")
    pipeline.add_pipe("parser").add_label("dep")
    pipeline.initialize()  # untrained, so its arcs are arbitrary
    pipeline.to_disk(tmp_path / "parser")
    texts = [["It", "works", ".", "It", "does", "!"], ["a", "b", "c"]]
    for heads in np.split(words.heads(texts, str(tmp_path / "parser")), [6]):
        assert nx.is_tree(nx.Graph((word, head) for word, head in enumerate(heads) if word != head))
        assert (heads == np.arange(len(heads))).sum() == 1
    with pytest.raises(InputError, match="python -m spacy download absent"):
        words.heads(texts, "absent")


def write_good(folder, label=lambda number: [[number % 2 * 1.0]], shift="covariate", **more):
    """As GOOD writes GOOD-HIV: PyG's collated graphs, with whole numbers as features."""
    pyg = pytest.importorskip("torch_geometric.data", reason="needs the `peers` extra")
    import torch

    folder.mkdir(parents=True)
    for part in ("train", "val", "test"):
        graphs = [
            pyg.Data(
                x=torch.tensor([[node % 2, 2 * (part == "test")] for node in range(3 + number)]),
                edge_index=torch.tensor(random_edges(3 + number, 5).T.astype(int)),
                edge_attr=torch.tensor(normal(5, 2, seed=number)),
                y=torch.tensor(label(number)),
                smiles="C",
                **({"env_id": number % 3} if part == "train" else {}) | more,
            )
            for number in range(6)
        ]
        together, starts = pyg.InMemoryDataset.collate(graphs)
        torch.save((together, collections.defaultdict(dict, starts)), folder / f"{shift}_{part}.pt")
    return folder / f"{shift}_train.pt"


def test_goods_files_are_read_by_name_and_scored(gat, tmp_path):
    write_good(tmp_path / "GOODHIV" / "size" / "processed")
    parts = load_good("HIV-size-covariate", tmp_path)
    second = parts["train"][1]
    assert second.features.tolist() == [[1, 0, 1, 0, 0], [0, 1, 1, 0, 0]] * 2
    assert parts["test"][0].features[0].tolist() == [1, 0, 0, 0, 1]
    assert np.array_equal(second.graph.edges, random_edges(4, 5))
    assert np.array_equal(second.edge_features, normal(5, 2, seed=1))
    assert parts["validation"].labels.tolist() == [0, 1] * 3
    assert data.environments(parts["train"], None, 0).tolist() == [0, 1, 2] * 2
    assert set(gat("ciga", "--dataset", "good-hiv-size-covariate", "--data", tmp_path, *TINY)["mean"]) == {"roc_auc"}


def test_numpy_scalars_among_goods_attributes_are_read(tmp_path):
    """GOOD draws the numbers of its concept shifts with NumPy, and stores them as they come."""
    scalars = {"env_id": np.int64(7), "share": np.float32(0.5), "scaffold": np.str_("C1CC1"), "none": np.str_("")}
    write_good(tmp_path / "GOODMotif" / "size" / "processed", shift="concept", **scalars)
    train = load_good("motif-size-concept", tmp_path)["train"]
    assert [(each.graph_data["domain"], each.graph_labels) for each in train] == [(7, 0), (7, 1)] * 3


@pytest.mark.parametrize(
    "call",
    [(np.int64(0).__reduce__()[0], (np.dtype(object), pickle.dumps([]))), (codecs.encode, ("text", "rot13"))],
    ids=["an object as a scalar", "another codec"],
)
def test_what_reads_a_scalar_reads_nothing_else(tmp_path, call):
    class Stored:
        def __reduce__(self):
            return call

    with pytest.raises(InputError, match="holds more than the tensors"):
        load_good(write_good(tmp_path / "set", note=Stored()))


def test_files_that_are_not_goods_are_named(tmp_path):
    for given, cause in (
        (write_good(tmp_path / "amounts", label=lambda number: [number / 4]), "not one whole number for each graph"),
        (write_good(tmp_path / "objects", note=Path("a")), "holds more than the tensors"),
        (tmp_path / "objects" / "covariate_val.pt", "no training file"),
        ("zinc-size-concept", "such as motif-basis-covariate"),
        ("motif-size-concept", "concept_train.pt is not in"),
    ):
        with pytest.raises(InputError, match=cause):
            load_good(given, tmp_path)


def test_a_loose_file_stands_in_for_sentences_but_not_for_a_good_set(tmp_path):
    for name in ("covariate_train.pt", "train.raw", "test.raw"):
        (tmp_path / name).touch()
    assert sentiment.SOURCE.find("twitter/train.raw", tmp_path) == tmp_path / "train.raw"
    with pytest.raises(InputError, match="is not in"):  # every set of GOOD's has a file of that name
        good.SOURCE.locate("motif-basis-covariate", tmp_path)
