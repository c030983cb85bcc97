"""Which columns of a table are the ids, what the others mean, and what the user is told."""

import datetime
import gzip
import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

from gat.datasets import load_tables
from gat.errors import InputError
from gat.tables import csv_cells as splitting
from gat.tables import parquet
from tests.tables.ring import EDGES, NODES, assert_clean, named_edges

PATH = {("1", "2"), ("2", "3")}


def notes(data):
    return " ".join(data.graph_data["notes"])


def column(load, cells, separator=",", name="v", **options):
    """A graph whose node table has just these cells beside its ids."""
    rows = [f"id{separator}{name}", *(f"n{row}{separator}{cell}" for row, cell in enumerate(cells))]
    return load("from,to\nn0,n1\n", "\n".join(rows), **options)


def standardised(values):
    return (np.array(values) - np.mean(values)) / np.std(values)


@pytest.mark.parametrize("nodes", [None, "id\n1\n2\n3\n"])
@pytest.mark.parametrize(
    "edges",
    [
        "id,source,target\n1,1,2\n2,2,3\n",
        "source,weight,target\n1,3,2\n2,1,3\n",
        "target,source\n2,1\n3,2\n",
        "To,From\n2,1\n3,2\n",
        ",src,dst\n0,1,2\n1,2,3\n",
        "weight,time,Source ID,Target ID\n3,1,1,2\n1,3,2,3\n",
        "head,relation,tail\n1,a,2\n2,b,3\n",
        "edge,node_1,node_2\n3,1,2\n1,2,3\n",
        "# id,source,target\n3,1,2\n1,2,3\n",
        "person,firm,from,to\n1,2,2001,2005\n2,3,1999,2001\n",
        "a,b,source\n1,2,3\n2,3,1\n",
    ],
)
def test_the_ends_are_the_columns_that_the_header_names(load, edges, nodes):
    assert named_edges(load(edges, nodes, directed=True)) == PATH


def test_flags_overrule_the_header(load):
    for flags in ({"sender_column": "target"}, {"receiver_column": 0}):
        assert named_edges(load("source,target\n2,1\n3,2\n", None, directed=True, **flags)) == PATH


@pytest.mark.parametrize(
    ("nodes", "names"),
    [
        ("index,id\n0,a\n1,b\n", ["a", "b"]),
        ("team,ID\nx,a\nx,b\n", ["a", "b"]),
        ("name,id\na,b\nb,c\n", ["a", "b"]),
        ("name,id\nb,1\na,2\n", ["b", "a"]),
    ],
)
def test_the_ids_are_the_column_that_the_edges_refer_to(load, nodes, names):
    assert load("from,to\na,b\n", nodes).node_names == names


def test_row_numbers_that_fit_the_edges_by_chance_raise_a_question(load):
    edges, nodes = "from,to\n0,1\n", "index,id\n0,2\n1,0\n2,1\n"
    with pytest.raises(InputError, match=r"fit both 'index' and 'id'.*--id-column"):
        load(edges, nodes)
    assert load(edges, nodes, id_column="id").graph.edges.tolist() == [[2, 1], [1, 2]]


@pytest.mark.parametrize(("separator", "mark", "other"), [(";", ",", "."), ("\t", ".", ",")])
def test_a_guessed_decimal_mark_is_told(load, separator, mark, other):
    cells = [f"1{mark}250", "300", f"14{mark}700"]
    guessed, told = column(load, cells, separator), column(load, cells, separator, decimal=other)
    assert (guessed.node_data["v"].tolist(), told.node_data["v"].tolist()) == ([1.25, 300, 14.7], [1250, 300, 14700])
    assert f"add `--decimal {other}`" in notes(guessed)
    assert "--decimal" not in notes(told) + notes(column(load, [*cells, f"0{mark}5"], separator))


@pytest.mark.parametrize(
    ("nodes", "line"),
    [
        ('id\tsays\na\t"Hi\nb\tx\nc\ty\nd\t6"\n', 2),
        ('id,says,n\n\na,"Hi,1\nb,x,2\nc,6",3\n', 3),
        ('id,says\na,"Hi\nb,"x"\n', 2),
        ('id,says\na,"two\nlines"\nb,"Hi', 4),
        ('id,says\na,x\n"b,y\nc,z\n', 3),
        ('id,says\na,x\nb,y,"z,', 3),
    ],
)
def test_a_stray_quote_swallows_no_rows(load, nodes, line):
    with pytest.raises(InputError, match=f"line {line}: a quote opens"):
        load("from,to\na,a\n", nodes)


def test_a_cell_may_have_several_lines(load):
    nodes = 'Title\nid,home\na,"1 Main St\nBoston, MA"\nb, "x,\n\ny"\n'
    data = load("from,to\na,b\n", nodes)
    assert data.node_data["home"].tolist() == ["1 Main St\nBoston, MA", "x,\n\ny"]
    assert "line 3: a quoted cell runs on" in notes(data)
    with pytest.raises(InputError, match="line 8 repeats the id 'b' of line 5"):
        load("from,to\na,b\n", nodes + "b,z\n")


@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_files_put_end_to_end_read_as_one(load, mark):
    def in_two(text):
        header, first, rest = text.split("\n", 2)
        return f"{mark}{mark}{header}\n{first}\n{mark}{header}\n{rest}"

    data = load(in_two(EDGES), in_two(NODES), label="team")
    assert_clean(data)
    assert notes(data).count("Skipped repeats of the header") == 2
    assert named_edges(load(in_two("a,b\n1,2\n2,3\n"), None, directed=True)) == PATH


def test_spare_separators_cost_no_header_and_no_row(load):
    assert named_edges(load("a,b,\n1,2\n2,3\n", None, directed=True)) == PATH
    data = load("from,to,kind\nx,y,a,\ny,z,b,\nz,x,c,,,\n", None, directed=True)
    assert data.edge_data["kind"].tolist() == ["c", "a", "b"]


def test_a_first_row_that_may_be_data_is_named(load):
    edges = "ada,bob\ncy,di\ndi,ed\n"
    assert "'ada', 'bob', which could be an edge" in notes(load(edges, None))
    assert load(edges, None, edge_header=False).graph.num_edges == 6
    assert load(f"# source,target\n{edges}", None).graph.num_edges == 6
    assert load("node1,node2\nnode2,node3\n", None).graph.num_edges == 4
    assert load("source,target\nsource,a\na,target\n", None).graph.num_edges == 4
    assert "could be" not in notes(load(f"source,target\n{edges}", None))
    assert "If it is a node, add --no-header" in notes(load("from,to\nb,c\n", "a,red\nb,red\nc,blue\n"))


@pytest.mark.parametrize("delimiter", ", \t")
@pytest.mark.parametrize("label", [(), "team"])
def test_the_header_of_savetxt_is_read(load, delimiter, label):
    def saved(rows, *names):
        np.savetxt(stream := io.BytesIO(), rows, "%g", delimiter, header=delimiter.join(names))
        return stream.getvalue()

    nodes = saved([[1, 0.5, 0], [2, 1.5, 1], [3, 4, 0]], "id", "x", "team")
    data = load(saved([[1, 2], [2, 3]], "source", "target"), nodes, ".txt", label=label, directed=True)
    assert named_edges(data) == PATH
    np.testing.assert_equal(data.node_data, {"x": [0.5, 1.5, 4], "team": [0, 1, 0]})


@pytest.mark.parametrize(
    "text",
    [
        "% sym unweighted\n% 2 3 3\n1 2\n2 3\n",
        "% asym posweighted\n1\t2\t5\n% more\n2\t3\t1\n",
        "%%MatrixMarket matrix coordinate pattern general\n%made by\n3 3 2\n1 2\n2 3\n",
        "%%MatrixMarket matrix coordinate real general\n%\n\n3 3 2\n1 2 0.5\n2 3 1.5\n",
        "% friends\nfrom,to\n1,2\n2,3\n",
    ],
)
def test_per_cent_signs_start_comments(load, text):
    assert named_edges(load(text, None, ".txt", directed=True)) == PATH


@pytest.mark.parametrize("text", ["from,to\n%20,#a\n#a,%20\n", "from to\n%20 #a\n"])
def test_an_id_may_start_with_a_per_cent_sign(load, text):
    assert load(text, None, ".txt").node_names == ["%20", "#a"]


def test_parquet_ids_stored_as_floats_are_whole(tmp_path):
    pyarrow.parquet.write_table(pa.table({"from": [1e12], "to": [1e12 + 1]}), tmp_path / "e.parquet")
    (tmp_path / "n.csv").write_text("id\n1000000000001\n1000000000000\n")
    assert load_tables(tmp_path / "e.parquet", tmp_path / "n.csv", directed=True).graph.edges.tolist() == [[1, 0]]


def test_a_folder_of_parquet_parts_is_one_table(tmp_path):
    for part, ends, weight in (("kind=007", (1, 2), None), ("kind=8", (2, 3), 0.5)):
        (tmp_path / "edges" / part).mkdir(parents=True)
        table = pa.table({"a": ends[:1], "b": ends[1:], "w": [weight]})
        pyarrow.parquet.write_table(table, tmp_path / "edges" / part / "part-0.parquet")
    (tmp_path / "edges" / "_SUCCESS").touch()
    data = load_tables(tmp_path / "edges", directed=True, relation="kind")
    assert (named_edges(data), data.relation_names) == (PATH, ["007", "8"])
    np.testing.assert_equal(data.edge_data["w"], [np.nan, 0.5])

    (tmp_path / "edges" / "notes.csv").write_text("a,b\n")
    with pytest.raises(InputError, match="is a folder, but not"):
        load_tables(tmp_path / "edges")


def test_a_folder_whose_ids_are_not_stored_is_refused(tmp_path):
    index = {"index_columns": [{"kind": "range", "name": "id", "start": 0, "stop": 1, "step": 1}]}
    table = pa.table({"a": [1], "b": [2]}).replace_schema_metadata({"pandas": json.dumps(index)})
    pyarrow.parquet.write_table(table, tmp_path / "part-0.parquet")
    with pytest.raises(InputError, match="does not store its index, 'id'"):
        load_tables(tmp_path)


DAYS = [datetime.datetime(2024, 1, 31), datetime.datetime(2024, 2, 1), datetime.datetime(2023, 3, 5)]
STANDARD_DAYS = standardised([day.toordinal() for day in DAYS])


@pytest.mark.parametrize(
    "form",
    ["%Y-%m-%d", "%Y/%m/%d %H:%M", "%Y-%m-%dT%H:%M:%S.%fZ", "%d.%m.%Y", "%m/%d/%Y %I:%M %p", "%d %b %Y", '"%B %d, %Y"'],
)
def test_dates_are_times(load, form):
    data = column(load, [*(day.strftime(form) for day in DAYS), "NaT"])
    np.testing.assert_allclose(data.features, np.transpose([[*STANDARD_DAYS, 0], [0, 0, 0, 1]]), atol=1e-6)


def test_zones_and_parquet_timestamps_are_times(load, tmp_path):
    hours = column(load, ["2024-01-01T12:00:00+02:00", "2024-01-01 11:00Z", "2024-01-01 15:00:00"])
    np.testing.assert_allclose(hours.features[:, 0], standardised([10, 11, 15]), atol=1e-6)
    nodes = pa.table({"id": ["n0", "n1", "n2"], "at": DAYS, "on": [day.date() for day in DAYS]})
    pyarrow.parquet.write_table(nodes, tmp_path / "n.parquet")
    features = load_tables(tmp_path / "edges.csv", tmp_path / "n.parquet").features
    np.testing.assert_allclose(features.T, [STANDARD_DAYS] * 2, atol=1e-6)


def test_day_and_month_are_not_guessed(load):
    data = column(load, ["01/02/2024", "03/04/2024", "05/06/2024"])
    assert data.features is None
    assert "dates that read two ways" in notes(data)


def test_large_amounts_are_numbers_and_addresses_are_text(load):
    amounts = [2 * 10**11, 3 * 10**12 + 1, 7 * 10**11]
    np.testing.assert_allclose(column(load, amounts).features[:, 0], standardised(amounts), atol=1e-6)
    assert column(load, [10**18 + 7 * n for n in range(3)]).features is None
    addresses = column(load, ["192.168.100.101", "192.168.100.102"] * 2)
    assert addresses.graph_data["feature_names"] == ["v=192.168.100.101", "v=192.168.100.102"]
    assert column(load, ["1.200.300.400", "2.100.100.100"]).node_data["v"].tolist() == [1200300400, 2100100100]


def test_two_kinds_of_node_are_not_taken_for_one(load):
    edges, films = "userId,movieId\n1,2\n7,1\n8,2\n", "movieId,year\n1,1990\n2,1995\n"
    with pytest.raises(InputError, match=r"two types of node.*--bipartite"):
        load(edges, films, drop_unknown=True)
    assert load(edges, films, bipartite=True).node_names == ["nodes:1", "nodes:2", "user:1", "user:7", "user:8"]


def test_a_list_of_labels_gets_a_hint(load):
    hint = "'Comedy|Drama' is read as one class"
    assert hint in notes(column(load, ["Comedy", "Drama", "Comedy|Drama"] * 2, label="v"))
    assert "one class" not in notes(column(load, ["Comedy", "Drama", "AC|DC"] * 2, label="v"))
    with pytest.raises(InputError, match="'a;b' is read as one class"):
        column(load, ["a;b", "b;c", "c;a"], label="v")


def test_a_wide_table_is_examined_in_a_few_calls(load, monkeypatch):
    values, patterns, match = (
        np.random.default_rng(0).normal(size=(20, 500)).round(3),
        [],
        pa.compute.match_substring_regex,
    )
    monkeypatch.setattr(pa.compute, "match_substring_regex", lambda *given: patterns.append(given) or match(*given))
    rows = [["id", *(f"c{j}" for j in range(500))], *([f"n{i}", *map(str, row)] for i, row in enumerate(values))]
    data = load("from,to\nn0,n1\n", "\n".join(map(",".join, rows)))
    np.testing.assert_allclose(data.features, (values - values.mean(axis=0)) / values.std(axis=0), atol=1e-5)
    assert 0 < len(patterns) < 50  # compiling a pattern for each column is what makes a wide table slow


@pytest.mark.parametrize(
    ("limit", "text", "message"),
    [
        ("MAX_COLUMNS", "a," * 300, "over 300 columns"),
        ("MAX_OTHER_ROWS", "a,b\n" * 200 + "a,b,c\n" * 301, "over 300 rows have another number"),
        ("MAX_EMPTY_CELLS", "a," * 20 + "\n" * 99, "empty lines"),
    ],
    ids=["columns", "other rows", "empty cells"],
)
def test_text_past_a_limit_is_refused(load, monkeypatch, limit, text, message):
    monkeypatch.setattr(splitting, limit, 300)
    with pytest.raises(InputError, match=message):
        load(gzip.compress(text.encode()), None, ".csv.gz")


def test_parquet_past_its_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "MAX_CELLS", 3)
    pyarrow.parquet.write_table(pa.table({"a": [1, 2], "b": [2, 3]}), tmp_path / "e.parquet")
    for path in (tmp_path, tmp_path / "e.parquet"):
        with pytest.raises(InputError, match="over 3 cells"):
            load_tables(path)
