"""Describing many SMILES: stereoisomers, copies of a compound, and the same results from several processes."""

import collections
import itertools

import numpy as np
import pytest

from gat.datasets import chemistry, describing, smiles
from gat.datasets.describing import describe_all
from gat.system import workers
from tests.helpers import python

Chem = pytest.importorskip("rdkit.Chem", reason="SMILES need the molecules extra")

AMINE = "C[C@H](N)C1CCNC1"
TOSYLATE = "Cc1ccc(cc1)S(=O)(=O)[O-]"
PAMOIC_ACID = "OC(=O)c1cc2ccccc2c(Cc2c(O)c(cc3ccccc23)C(O)=O)c1O"
STEREOISOMERS = {
    "glucose and galactose": ("OC[C@H]1OC(O)[C@H](O)[C@@H](O)[C@@H]1O", "OC[C@H]1OC(O)[C@H](O)[C@@H](O)[C@H]1O"),
    "1,2 on a ring": ("C[C@H]1CCCC[C@H]1C", "C[C@H]1CCCC[C@@H]1C"),
    "1,4 on a ring": ("C[C@H]1CC[C@@H](O)CC1", "C[C@H]1CC[C@H](O)CC1"),
    "decalins": ("C1CC[C@H]2CCCC[C@H]2C1", "C1CC[C@H]2CCCC[C@@H]2C1"),
    "mirror images": ("C[C@H](N)C(=O)O", "C[C@@H](N)C(=O)O"),
    "E and Z": ("C/C=C/[C@H](N)O", "C/C=C\\[C@H](N)O"),
}


def described(*texts, **options):
    return describe_all(texts, chemistry.DESCRIPTORS, for_training=True, **options)


def inputs(each):
    """Returns each bond with its two atoms, in an order that does not depend on the spelling."""
    data = each.graph
    rows = np.hstack([*data.features[data.graph.edges.T], data.edge_features])
    return sorted(rows.astype(float).round(3).tolist())


def spellings(text):
    return Chem.MolToRandomSmilesVect(Chem.MolFromSmiles(text), 10, randomSeed=1)


def mapped(text):
    molecule = Chem.AddHs(Chem.MolFromSmiles(text))
    for atom in molecule.GetAtoms():
        atom.SetAtomMapNum(atom.GetIdx() + 1)
    return Chem.MolToSmiles(molecule)


def fingerprint(molecule):
    return collections.Counter(molecule.environments[molecule.environments >= 0].tolist())


def assert_same_graph(first, second):
    for name in ("features", "edge_features", "graph_features"):
        np.testing.assert_array_equal(getattr(first, name), getattr(second, name), strict=True)
    for own, other in zip(first.graph, second.graph, strict=True):
        np.testing.assert_array_equal(own, other, strict=True)
    assert first.graph_data == second.graph_data


@pytest.mark.parametrize("pair", STEREOISOMERS.values(), ids=STEREOISOMERS)
def test_stereoisomers_differ_and_spellings_do_not(pair):
    first, second = described(*pair)
    assert inputs(first) != inputs(second)
    assert fingerprint(first) != fingerprint(second)
    assert first.identity == second.identity
    for text, own in zip(pair, (first, second), strict=True):
        for other in described(*spellings(text), mapped(text)):
            assert (inputs(other), fingerprint(other)) == (inputs(own), fingerprint(own))


def test_no_spelling_changes_a_ring_of_six_like_centres():
    ring = "Cl[C{}H]1[C{}H](Cl)[C{}H](Cl)[C{}H](Cl)[C{}H](Cl)[C{}H]1Cl"
    texts = [ring.format(*marks) for marks in itertools.product(("@", "@@"), repeat=6)]
    # InChI says which are one isomer. RDKit's random spellings turn two of them into their mirror images.
    isomers = [Chem.MolToInchi(Chem.MolFromSmiles(text)) for text in texts]
    given = [str(inputs(each)) for each in described(*texts)]
    assert len(set(isomers)) == len(set(given)) == len(set(zip(isomers, given, strict=True))) == 9


def test_the_labels_are_appended_to_the_other_columns():
    texts = "N[C@@H](C)C(=O)O", "C/C=C/[C@H]1CC[C@H](/C=C\\C)CC1"
    alanine, diene = described(*texts)
    assert np.argwhere(alanine.graph.features[:, 49:]).tolist() == [[1, chemistry.CIP_LABELS.index("S")]]
    assert diene.graph.edge_features[:, 6:8].sum(axis=0).tolist() == [2, 2]  # a Z bond and an E bond, both ways
    for full, plain in zip((alanine, diene), described(*texts, stereo=False), strict=True):
        np.testing.assert_array_equal(full.graph.features[:, :49], plain.graph.features, strict=True)
        np.testing.assert_array_equal(full.graph.edge_features, plain.graph.edge_features, strict=True)


def test_without_stereo_the_fingerprint_is_rdkits_own():
    morgan = chemistry.rdkit("Chem.rdFingerprintGenerator").GetMorganGenerator(radius=2, fpSize=2048)
    [amine] = described(AMINE, stereo=False)
    assert fingerprint(amine) == morgan.GetCountFingerprint(Chem.MolFromSmiles(AMINE)).GetNonzeroElements()


@pytest.mark.parametrize("limit", ["MAX_CIP_CENTRES", "MAX_CIP_ITERATIONS"])
def test_beyond_the_labellers_limits_no_atom_has_a_label(limit, monkeypatch):
    monkeypatch.setattr(chemistry, limit, 1)
    [ring] = described(STEREOISOMERS["1,4 on a ring"][0])
    assert not ring.graph.features[:, 49:].any()


@pytest.mark.parametrize(
    ("scaffold", "copies"),
    [
        (
            "C1CCNC1",
            [
                AMINE,
                "N1CCC(C1)C(N)C",
                mapped(AMINE),
                "[13CH3]C([2H])(N)C1CCN([2H])C1",
                f"CC([NH3+])C1CC[NH2+]C1.{TOSYLATE}.{TOSYLATE}",
                f"{PAMOIC_ACID}.{AMINE}.{AMINE}",
                f"{AMINE}.Cl.O.Cc1ccccc1",
                f"{AMINE}.OC(=O)/C=C\\C(=O)O",
                f"{AMINE}.OC(=O)CC(O)(CC(O)=O)C(O)=O",
                f"{AMINE}.F[P-](F)(F)(F)(F)F",
                f"{AMINE}.c1ccccc1[B-](c1ccccc1)(c1ccccc1)c1ccccc1",
            ],
        ),
        ("c1ccccc1", ["OC(=O)c1ccccc1", "[Na+].[O-]C(=O)c1ccccc1", "[Na]OC(=O)c1ccccc1", "OC(=O)c1ccccc1.CCO"]),
        ("c1ccncc1", ["c1ccncc1", f"c1cc[nH+]cc1.{TOSYLATE}"]),
        ("C=C1CCCC1", ["CC=C1CCCC1", mapped("CC=C1CCCC1")]),
        ("c1c[nH]cn1", ["Cc1c[nH]cn1", "Cc1cnc[nH]1", "Cc1c[nH]c[nH+]1"]),
        ("", ["C[N+](C)(C)CC(=O)[O-]", "C[N+](C)(C)CC(=O)O.[Cl-]"]),
        ("", ["CCS(C)=O", "CC[S+](C)[O-]"]),
        ("", ["[Na+].[Cl-]", "[Cl-].[Na+].[Cl-].[Na+]"]),
    ],
)
def test_copies_have_one_identity_and_their_parents_scaffold(scaffold, copies):
    found = described(*copies)
    assert [each.identity for each in found] == [found[0].identity] * len(copies)
    assert {each.scaffold for each in found} == {scaffold}


def test_other_compounds_have_other_identities():
    texts = ["C=CCC", "CC=CC", "CCCC", "CCO", "CC=O", "COC", "Oc1ccccc1", "OC1CCCCC1", "[Na+].[Cl-]", "[K+].[Cl-]"]
    texts += [f"CCC[NH3+].{TOSYLATE}", f"CC[NH3+].{TOSYLATE}", f"[Na+].{TOSYLATE}", PAMOIC_ACID, "[H][H]", "*C"]
    assert len({each.identity for each in described(*texts)}) == len(texts)


@pytest.mark.parametrize("scales", [chemistry.DESCRIPTORS, {}])
def test_the_graph_is_that_of_one_molecule_alone(scales):
    texts = ["C", "no", AMINE, None, "[Na+].[Cl-]"]
    for text, each in zip(texts, describe_all(texts, scales), strict=True):
        if (molecule := smiles.parse(text)) is None:
            assert each is None
        else:
            assert_same_graph(each.graph, smiles.as_graph(molecule, scales, graph_data={"smiles": text}))
            assert (each.identity, each.scaffold, len(each.measures)) == ("", "", 0)
    assert describe_all([], scales) == []
    assert describe_all(["no"], scales) == [None]


def test_workers_give_the_same_results(monkeypatch):
    texts = [*itertools.chain(*STEREOISOMERS.values()), *["no"] * 8, "C", f"{AMINE}.Cl"]
    serial, steps = described(*texts), []
    monkeypatch.setattr(describing, "CHUNK", 4)
    monkeypatch.setattr(describing, "LEAST_FOR_A_WORKER", 1)
    monkeypatch.setattr(workers, "available", lambda: 2)
    monkeypatch.setattr(smiles, "parse", None)  # only a worker can parse now
    for own, other in zip(serial, described(*texts, progress=steps.append), strict=True):
        if own is None:
            assert other is None
        else:
            assert_same_graph(own.graph, other.graph)
            assert (fingerprint(own), *own[3:]) == (fingerprint(other), *other[3:])
    assert steps == [4, 4, 4, 4, 4, 2]


def test_describing_imports_no_backend():
    result = python(
        "-c",
        "import sys; from gat.datasets.describing import describe_all; describe_all(['C'], {}, for_training=True);"
        "assert not {'keras', 'jax', 'torch', 'tensorflow'} & sys.modules.keys()",
    )
    assert result.returncode == 0, result.stderr
