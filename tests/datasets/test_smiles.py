"""SMILES as graphs, the scaffold split, and the picture of a whole graph."""

import itertools

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.backends.backend_agg import FigureCanvasAgg

from gat import Graph, GraphData, plots
from gat.datasets import chemistry, load_smiles, scaffold_split
from gat.datasets.smiles import parse, split_groups
from gat.errors import InputError
from gat.plots.whole import uneven_edges

Chem = pytest.importorskip("rdkit.Chem", reason="SMILES need the molecules extra")

DRUGS = "CC(=O)Oc1ccccc1C(=O)O", "CN1C=NC2=C1C(=O)N(C(=O)N2C)C", "C[C@H](N)C(=O)[O-].[Na+]", "N#CC%10CC%10", "C"


def test_the_features_of_ethanol():
    """Saved models read these columns by position."""
    [data] = load_smiles(["CCO"], stereo=False)
    assert data.graph.edges.tolist() == [[0, 1], [1, 2], [1, 0], [2, 1]]
    assert data.features.shape == (3, 49)
    kinds = [np.flatnonzero(row).tolist() for row in data.features[:, :39]]
    assert kinds == [[0, 18, 24, 30, 34], [0, 19, 24, 29, 34], [2, 18, 24, 28, 34]]
    mass, charge, logp, _, polar = data.features[:, 39:44].T
    np.testing.assert_allclose(mass, [0.12011, 0.12011, 0.15999], atol=1e-4)
    np.testing.assert_allclose(polar * 20, [0, 0, 20.23], atol=1e-4)  # Ertl's value for a hydroxyl group
    assert charge.argmin() == logp.argmin() == 2
    assert [np.flatnonzero(row).tolist() for row in data.edge_features] == [[0, 5]] * 4
    described = dict(zip(chemistry.DESCRIPTORS, np.sinh(data.graph_features), strict=True))
    for name, value in {"HeavyAtomCount": 3, "MolWt": 46.069, "NumHDonors": 1, "RingCount": 0}.items():
        assert described[name] * chemistry.DESCRIPTORS[name] == pytest.approx(value, rel=1e-4)


def test_rings_are_counted_by_size():
    naphthalene, cyclooctane = load_smiles(["c1ccc2ccccc2c1", "C1CCCCCCC1"], descriptors=False)
    assert naphthalene.features[:, 44:49].sum(axis=0).tolist() == [0, 0, 0, 12, 0]
    assert cyclooctane.features[:, 44:49].sum(axis=0).tolist() == [0, 0, 0, 0, 8]
    assert naphthalene.graph_features is None


def test_methane_salts_and_metals():
    methane, salt, metal = graphs = load_smiles(["C", "CC(=O)[O-].[Na+]", "C[Hg]Cl.[Pt]"])
    assert (methane.graph.num_nodes, methane.edge_features.shape) == (1, (0, 11))
    assert (salt.graph.num_nodes, salt.graph.num_edges, metal.graph.num_nodes) == (5, 6, 4)
    assert all(np.isfinite(each.features).all() and np.isfinite(each.graph_features).all() for each in graphs)


@given(st.sampled_from(DRUGS), st.integers(1, 1000))
def test_the_order_of_the_atoms_changes_nothing(text, seed):
    [other] = Chem.MolToRandomSmilesVect(Chem.MolFromSmiles(text), 1, randomSeed=seed)

    def bonds(data):
        rows = np.hstack([*data.features[data.graph.edges.T], data.edge_features])
        return sorted(rows.astype(float).round(3).tolist())

    first, second = load_smiles([text, other])
    assert bonds(first) == bonds(second)
    np.testing.assert_allclose(first.graph_features, second.graph_features, atol=1e-5)


@pytest.mark.parametrize("bad", ["C1CC", "", "CC O", "CCé", "C" * 1001, None, float("nan"), "C(C)(C)(C)(C)C"])
def test_what_does_not_parse_is_refused_or_on_request_left_out_with_its_label(bad, capfd):
    texts = ["CO", bad, " CCO |$;;$| "]
    with pytest.raises(InputError, match=r"Row 1, .* does not parse .*`skip_invalid=True`"):
        load_smiles(texts)
    graphs = load_smiles(texts, [1.0, 2.0, 3.0], skip_invalid=True)
    assert [(each.graph_data["row"], each.graph_labels) for each in graphs] == [(0, 1), (2, 3)]
    assert not capfd.readouterr().err


def spelled(network, atom="C"):
    """Returns a SMILES in which every bond is a ring closure."""
    atoms = dict.fromkeys(network, atom)
    for number, ends in enumerate(network.edges, 1):
        for end in ends:
            atoms[end] += f"%({number})"
    return ".".join(atoms.values())


@pytest.mark.parametrize(
    "text",
    ["C1" + "C" * 8998 + "C1", spelled(nx.grid_2d_graph(17, 17)), spelled(nx.complete_bipartite_graph(16, 16), "*")],
    ids=["a long ring", "256 fused rings", "225 rings among 32 atoms"],
)
def test_a_huge_molecule_is_left_out_before_its_rings_are_searched(text, monkeypatch):
    read, sanitised = Chem.MolFromSmiles, []

    def spy(text, options):
        sanitised.append(options.sanitize)
        return None if options.sanitize else read(text, options)

    monkeypatch.setattr(Chem, "MolFromSmiles", spy)
    assert parse(text) is None
    assert sanitised == [False]


def test_large_molecules_within_the_limits_are_read():
    assert parse("C([H])([H])" * 600).GetNumAtoms() == 600
    assert parse(spelled(nx.grid_2d_graph(16, 16))).GetRingInfo().NumRings() == 225


def test_bad_arguments():
    with pytest.raises(InputError, match="Give a list"):
        load_smiles("CCO")
    with pytest.raises(InputError, match="each of the 2 SMILES"):
        load_smiles(["C", "O"], [1.0])
    with pytest.raises(InputError, match="Split them at random"):
        scaffold_split(load_smiles(["C" * count for count in range(1, 30)]))


def test_a_scaffold_stays_in_one_part():
    rings = [f"C1{'C' * size}{atom}1" for size in range(1, 11) for atom in "CNOS"]
    molecules = load_smiles([tail + ring for ring in rings for tail in ("C", "OCC")], np.repeat(range(40), 2))
    parts = [
        [{int(each.graph_labels) for each in part} for part in scaffold_split(molecules, s).values()] for s in (0, 1)
    ]
    assert [[len(part) for part in each] for each in parts] == [[32, 4, 4]] * 2
    assert parts[0] != parts[1]


def test_an_amine_and_its_salt_stay_in_one_part():
    amines = [f"NC1{'C' * size}{atom}1" for size in range(1, 11) for atom in "COS"]
    texts = [amine + salt for amine in amines for salt in ("", ".Cc1ccc(cc1)S(=O)(=O)O")]
    parts = scaffold_split(load_smiles(texts, np.repeat(range(30), 2)) + load_smiles(["C"] * 20, [30] * 20))
    assert sum(len({int(each.graph_labels) for each in part}) for part in parts.values()) == 31


def test_groups_may_be_integers():
    groups = np.arange(100) // 2
    for given_groups in (groups, groups.tolist()):
        masks = split_groups(given_groups, 0)
        assert [len(set(groups[mask])) for mask in masks.values()] == [40, 5, 5]


@given(st.lists(st.integers(0, 40), max_size=150), st.integers(0, 9))
def test_each_group_is_in_exactly_one_part(groups, seed):
    groups = np.array([*groups, *range(100, 130)]).astype(str)
    masks = split_groups(groups.tolist(), seed)
    assert (sum(masks.values()) == 1).all()
    assert sum(len(set(groups[mask])) for mask in masks.values()) == len(set(groups))
    assert max(masks["test"].sum(), masks["validation"].sum()) <= round(len(groups) / 10)


def even(data):
    return 1 / np.bincount(data.graph.receivers)[data.graph.receivers]


def test_only_edges_that_stand_out_are_uneven():
    edges = np.array([[1, 0], [2, 0], [0, 1], [2, 1], [0, 2], [0, 3], [1, 3], [2, 3]])
    assert uneven_edges(edges, np.array([0.55, 0.45, 0.2, 0.8, 1.0, 0.7, 0.2, 0.1])).tolist() == [5, 3]


def test_no_names_overlap_in_a_picture():
    star = np.array([(0, leaf) for leaf in range(1, 120)])
    crowded = GraphData(
        Graph.from_edges([*star, *star[:, ::-1]], 120), node_names=[f"WMW ${n}$ member" for n in range(120)]
    )
    for data in (*load_smiles([DRUGS[2], "C", "C12C3C4C1C5C2C3C45"]), crowded, GraphData(Graph.from_edges([], 1))):
        figure = plots.whole_graph(data, even(data))
        FigureCanvasAgg(figure).draw()
        boxes = [each.get_bbox_patch().get_window_extent() for each in figure.axes[0].texts]
        assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
        assert len(boxes) >= min(max(data.graph.num_nodes - 2, 1), 10)
        assert ("nearly uniform" in figure.get_suptitle()) == (data.graph.num_edges > 0)
