"""The kernels that long tables take, against the plain ways of short ones."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gat.data.graph import Graph
from gat.errors import InputError
from gat.tables import ids, repeats
from gat.tables.texts import TEXT

# Long texts that differ only in the middle, only in length, or only by a zero byte.
TEXTS = st.lists(
    st.one_of(
        st.text("a\0é", max_size=9),
        st.integers(0, 40).map(lambda length: "a" * length),
        st.integers(0, 32).map(lambda place: "a" * place + "b" + "a" * (32 - place)),
    ),
    max_size=300,
)
PAIRS = st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), max_size=120)


@pytest.mark.parametrize("many", [1, 7, ids.MANY_TEXTS])
@settings(deadline=None)
@given(TEXTS, TEXTS)
def test_each_text_is_found_where_it_first_occurs(many, known, asked):
    columns = [pa.array(["before", *texts], TEXT)[1:] for texts in (known, asked)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ids, "MANY_TEXTS", many)
        found, different = ids.positions(columns[1], columns[0]), ids.distinct(columns)
    assert found.tolist() == [known.index(text) if text in known else -1 for text in asked]
    assert different.to_pylist() == list(dict.fromkeys(known + asked))


@pytest.mark.parametrize(
    "pattern", ["{}", "user{}", "{:016}", "{:08}-of-one-long-ending", "a long start {} and an end"]
)
def test_ids_in_sequence_spread_over_the_hash_table(pattern):
    index = ids.IdIndex(pa.array([pattern.format(number) for number in range(ids.MANY_TEXTS)], TEXT))
    np.testing.assert_array_equal(index.find(index.ids[::-1]), np.arange(ids.MANY_TEXTS)[::-1])
    free = np.flatnonzero(index._hash_table["slots"][:, -1] == -1)
    assert np.diff(free).max() < 40  # the longest search


@pytest.mark.parametrize("directed", [False, True])
@settings(deadline=None)
@given(PAIRS)
def test_a_merged_graph_has_each_edge_once_and_the_usual_indices(directed, pairs):
    edges = set(pairs) if directed else {*pairs, *((b, a) for a, b in pairs)}
    expected = Graph.from_edges(sorted(edges, key=lambda edge: edge[::-1]), 12)
    pairs = np.array(pairs, np.int32).reshape(-1, 2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(repeats, "MANY_PAIRS", 0)
        graph = repeats.merged_graph(pairs, 12, directed)
    for field, other in zip(graph, expected, strict=True):
        np.testing.assert_array_equal(field, other, strict=True)
    assert repeats.count_distinct(pairs, directed) == sum(directed or a <= b for a, b in edges)


def test_an_unknown_end_never_reaches_the_kernel(monkeypatch):
    monkeypatch.setattr(repeats, "MANY_PAIRS", 0)
    with pytest.raises(InputError, match="does not exist"):
        repeats.merged_graph(np.array([[0, -1]]), 2, directed=False)
