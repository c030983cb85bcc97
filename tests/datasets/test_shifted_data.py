"""SPMotif, the splits by size, DrugOOD's files and the scores on them."""

import json
import os
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from gat import Graph, GraphData
from gat.datasets import load_drugood, load_tu, size_shift, spmotif
from gat.errors import InputError
from gat.models.ciga import Subgraph
from gat.recipes.ciga import scores
from gat.runs.scores import MCC, ROC_AUC
from tests.archives import write_drugood
from tests.helpers import normal

SHARED = Path(os.environ.get("GAT_DATA", "absent"))
BASES = ["tree", "ladder", "wheel"]


@pytest.fixture(scope="module")
def mixed():
    return spmotif("mixed", 0.8, per_class=300)


def test_the_authors_trees_give_class_0_away_in_training():
    parts = spmotif(bias=1 / 3, per_class=90, uneven_trees=True)
    for name, others in (("train", {1, 3, 4, 7, 13}), ("validation", {15, 40})):
        trees = [(each.graph_labels, each) for each in parts[name] if each.graph_data["base"] == "tree"]
        assert {each.graph.num_nodes - 5 for label, each in trees if label == 0} == {15, 40}
        assert {each.graph.num_nodes - 5 for label, each in trees if label > 0} == others


def test_only_the_training_graphs_are_biased(mixed):
    for name, count, chance in (("train", 300, 0.8), ("validation", 100, 1 / 3), ("test", 100, 1 / 3)):
        graphs, labels = mixed[name], mixed[name].labels
        assert np.bincount(labels).tolist() == [count] * 3
        assert all(np.ptp(each.features) == 0 for each in graphs)
        bases = np.array([BASES.index(each.graph_data["base"]) for each in graphs])
        values = np.array([int(each.features[0, 0]) for each in graphs])
        shares = np.array([chance, (1 - chance) / 2, (1 - chance) / 2])
        observed = np.bincount((bases - labels) % 3 * 3 + (values - labels) % 3, minlength=9)
        assert scipy.stats.chisquare(observed, np.outer(shares, shares).ravel() * len(labels)).pvalue > 1e-3


@pytest.mark.parametrize(
    ("part", "sizes"),
    [
        ("train", [{15, 40}, set(range(16, 23, 2)), set(range(15, 20))]),
        ("test", [{15, 31, 63, 40, 121, 364}, set(range(60, 99, 2)), set(range(60, 80))]),
    ],
)
def test_each_graph_is_its_motif_on_a_base(mixed, part, sizes):
    motifs = ["01 12 23 34 04", "12 23 34 14 01 04", "12 23 34 14 01 03"]
    seen = [set(), set(), set()]
    for data, label in zip(mixed[part], mixed[part].labels, strict=True):
        edges, first, base = data.graph.edges, data.graph.num_nodes - 5, BASES.index(data.graph_data["base"])
        seen[base].add(first)
        assert {f"{a}{b}" for a, b in edges[data.edge_data["motif"]] - first} == set(motifs[label].split())
        network, clean = nx.Graph(edges.tolist()), [first - 1, 3 * first // 2 - 2, 2 * first - 2][base]
        clean += len(motifs[label].split()) + 1
        assert (edges[:, 0] < edges[:, 1]).all() and nx.is_connected(network)
        assert clean <= network.number_of_edges() == len(edges) <= clean + clean // 20
    assert all(each <= allowed and len(each) >= 0.8 * len(allowed) for each, allowed in zip(seen, sizes, strict=True))


def test_a_seed_repeats_and_symmetric_adds_only_the_reverses():
    first, again, other = (spmotif(per_class=2, symmetric=s, seed=n)["test"] for s, n in ((0, 0), (1, 0), (0, 1)))
    for one_way, both in zip(first, again, strict=True):
        edges = one_way.graph.edges.tolist()
        assert both.graph.edges.tolist() == sorted(edges + [edge[::-1] for edge in edges])
        assert both.edge_data["motif"].sum() == 2 * one_way.edge_data["motif"].sum()
        assert np.array_equal(one_way.features, both.features) and 0 <= both.features.min() < both.features.max() < 1
    assert first[0].features[0, 0] != other[0].features[0, 0]


def test_the_split_by_size():
    graphs = [GraphData(Graph.from_edges([], size), graph_labels=(size - 1) % 2) for size in range(1, 41)]
    parts = size_shift(graphs)
    sizes = {name: [each.graph.num_nodes for each in part] for name, part in parts.items()}
    assert sorted(sizes["train"] + sizes["validation"]) == list(range(1, 21)) and sizes["test"] == [37, 38, 39, 40]
    assert sorted(parts["validation"].labels) == [0, 1]
    assert all(part.labels.tolist() == [(n - 1) % 2 for n in sizes[name]] for name, part in parts.items())
    with pytest.raises(InputError, match="larger than the median"):
        size_shift(graphs[:1] * 40)


@pytest.mark.skipif(not (SHARED / "tu").is_dir(), reason="needs the TU sets in GAT_DATA")
@pytest.mark.parametrize(
    ("name", "counts"),
    [("NCI1", [1942, 215, 412]), ("NCI109", [1872, 207, 421]), ("PROTEINS", [511, 56, 112]), ("DD", [533, 59, 118])],
)
def test_the_published_splits_by_size(name, counts):
    assert [len(part) for part in size_shift(load_tu(name)).values()] == counts


@pytest.fixture
def drugood(tmp_path):
    pytest.importorskip("rdkit", reason="needs the `molecules` extra")
    return tmp_path / "set.json"


def test_molecules_become_graphs_and_unparsed_ones_are_refused_or_skipped(drugood):
    write_drugood(drugood, ["CC=O", "CC O", "[Na+]", "", "c1ccccc1"], encoding="utf-8-sig")
    with pytest.raises(InputError, match="train record 2, has the SMILES 'CC O'"):
        load_drugood(drugood)
    ethanal, sodium, benzene = graphs = load_drugood(drugood, skip_invalid=True)["train"]
    assert graphs.labels.tolist() == [0, 0, 0] and ethanal.graph_data == {"smiles": "CC=O", "domain": 0}
    assert ethanal.graph.edges.tolist() == [[0, 1], [1, 2], [1, 0], [2, 1]]
    assert ethanal.features[:, :3].tolist() == [[1, 0, 0], [1, 0, 0], [0, 0, 1]]
    assert ethanal.edge_features[:, :2].tolist() == [[1, 0], [0, 1]] * 2
    assert sodium.edge_features.shape == (0, 13) and sodium.features[0, 13] == 1
    assert benzene.edge_features[:, 3].sum() == 12 and (benzene.features.sum(axis=1) == 8).all()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('{"split": ', "not JSON"),
        ("[]", 'no list "train"'),
        ({"train": [{"smiles": "C", "cls_label": 1}]}, 'no list "ood_val"'),
        ({"train": [{"smiles": "C", "cls_label": 4.4}]}, "train record 1, needs"),
        ({"train": [{"smiles": "?", "cls_label": 1}]}, "no SMILES in train"),
    ],
)
def test_a_bad_drugood_file_is_named(drugood, content, words):
    drugood.write_text(content if isinstance(content, str) else json.dumps({"split": content}))
    with pytest.raises(InputError, match=words):
        load_drugood(drugood, skip_invalid=True)


@pytest.mark.backend
@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2)), min_size=8, max_size=8))
def test_matthews_is_the_correlation_of_one_hot_tables(pairs):
    actual, predicted = np.eye(3, dtype="float32")[np.array(pairs).T]
    a, b = (each - each.mean(axis=0) for each in (actual, predicted))
    expected = (a * b).sum() / np.sqrt((a * a).sum() * (b * b).sum()) if a.any() and b.any() else 0
    assert scores.exact(MCC, actual.argmax(axis=1), predicted) == pytest.approx(expected, abs=1e-5)


@pytest.mark.backend
def test_roc_auc_counts_pairs_and_the_running_one_is_close():
    labels, logits = np.arange(40) % 2, np.round(3 * normal(40, 2))
    margins = logits[:, 1] - logits[:, 0]
    expected = np.mean((np.sign(margins[labels == 1][:, None] - margins[labels == 0]) + 1) / 2)
    assert scores.exact(ROC_AUC, labels, logits) == pytest.approx(expected)
    assert float(scores.new_metric(ROC_AUC, 2)(labels, logits)) == pytest.approx(expected, abs=1e-3)


def test_the_match_with_a_motif():
    data = GraphData(Graph.from_edges([[0, 1]] * 4, 2), edge_data={"motif": [True, True, False, False]})
    found = Subgraph(np.array([True, False, True, False]), np.array([4, 2, 3, 1]))
    assert scores.motif_match([data], [found]) == {scores.MOTIF_RECALL: 0.5, scores.MOTIF_AUC: 0.75}
