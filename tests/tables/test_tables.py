"""Tables as people save them."""

import csv
import gzip
import io
import itertools
import json
import os
from pathlib import Path

import networkx as nx
import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gat.datasets import load_tables
from gat.encodings import structure
from gat.errors import InputError
from gat.tables import csv_cells as splitting
from gat.tables import table
from gat.tables.splits import SHARES, Splitter, as_masks
from gat.tables.writing import as_csv
from tests.tables.ring import EDGES, NODES, assert_clean, named_edges


def upper_header(text):
    header, rest = text.split("\n", 1)
    return f"{header.upper()}\n{rest}"


def quote_all(text, separator=","):
    return "".join(separator.join(f'"{cell}"' for cell in line.split(",")) + "\n" for line in text.splitlines())


FORMS = {
    "clean": lambda text: text,
    "tabs": lambda text: text.replace(",", "\t"),
    "bars": lambda text: text.replace(",", "|"),
    "decimal commas": lambda text: text.replace(",", ";").replace("1250.", "1 250.").replace(".", ","),
    "thousands": lambda text: text.replace("1250.25", '"$1,250.25"'),
    "mark and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "spaces": lambda text: text.replace(",", " , ").replace("\n", " \n"),
    "quotes": quote_all,
    "spaces and quotes": lambda text: quote_all(text, " , "),
    "upper case": upper_header,
    "empty rows": lambda text: "\n" + text.replace("\n", "\n\n,\n,,,\n", 3),
    "title": lambda text: f"Our data\nexported today\n\n{text}",
    "padded title": lambda text: "Our data" + "," * text.split("\n")[0].count(",") + f"\n{text}",
    "comments": lambda text: f'# made by "hand, mostly\n{text}# the, end\n',
    "trailing commas": lambda text: text.replace("\n", ",\n"),
    "no last line end": str.strip,
    "NA for a number": lambda text: text.replace("NA,,", "NA,NA,"),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.floors
def test_a_file_as_people_save_it_reads_as_the_clean_one(load, form):
    assert_clean(load(FORMS[form](EDGES), FORMS[form](NODES), label="team"))


@pytest.mark.floors
def test_gzip_parquet_and_no_header(load):
    assert_clean(load(gzip.compress(EDGES.encode()), gzip.compress(NODES.encode()), ".csv.gz", label="team"))
    assert_clean(load(EDGES.split("\n", 1)[1], NODES.split("\n", 1)[1], header=False, label=3))
    assert_clean(load(EDGES.split("\n", 1)[1]))

    def parquet(text):
        header, *body = csv.reader(io.StringIO(text))
        columns = {name: [cell or None for cell in cells] for name, *cells in zip(header, *body, strict=True)}
        columns |= {"size": [cell and float(cell) for cell in columns["size"]]} if "size" in columns else {}
        pyarrow.parquet.write_table(pa.table(columns), stream := io.BytesIO())
        return stream.getvalue()

    assert_clean(load(parquet(EDGES), parquet(NODES), ".parquet", label="team"))


def test_a_space_separated_list_keeps_its_first_edge_and_each_edge_its_attributes(load):
    text = "# Nodes: 3\n#From To W\n1   2 0.5\n  2\t3 7 # a note\n2 1 9\n3 3 1\n1 2 4\n"
    data = load(text, None, ".txt")
    weights = {
        (data.node_names[a], data.node_names[b]): w
        for (a, b), w in zip(data.graph.edges, data.edge_data["2"], strict=True)
    }
    assert weights == {("1", "2"): 0.5, ("2", "1"): 9, ("2", "3"): 7, ("3", "2"): 7, ("3", "3"): 1}
    assert named_edges(load(text, None, ".txt", directed=True)) == weights.keys() - {("3", "2")}


@pytest.mark.parametrize(
    ("edges", "nodes", "options", "message"),
    [
        (EDGES + "x,y\n", NODES, {}, r"line 7: 'y' is not an id.*--drop-unknown"),
        (EDGES + "x,LONE\n", NODES, {}, "has 'lone'. Spell them alike"),
        (EDGES + "x,\n", NODES, {}, "line 7 has nothing in column 'to'"),
        (EDGES + "x\n", NODES, {}, "line 7 has 1 cells"),
        (EDGES, NODES + "\nx,1,red,a\n", {}, "line 9 repeats the id 'x' of line 5"),
        (EDGES, NODES + ",1,red,a\n", {}, "line 8 has no id"),
        (EDGES, NODES + "y,1,red,a,b\n", {}, "line 8 has 5 cells"),
        (EDGES, NODES.replace("blue,a", 'blue,"a'), {}, "line 4: a quote opens"),
        (EDGES, NODES, {"label": "teem"}, "no column 'teem'.*Did you mean 'team'"),
        (EDGES, NODES, {"label": "team", "features": "team"}, "is the label"),
        (EDGES, NODES.replace("colour", "size"), {}, "2 columns named 'size'"),
        (EDGES, NODES.replace(",b\n", ",a\n"), {"label": "team"}, "only the class 'a'"),
        (EDGES, NODES + "y,4,red,a\nz,12 kg,red,a\n", {}, "line 9: '12 kg' is not a number"),
        ("a,b\nx,y\n", 'id,n\nx,"1,250"\ny,"3,000"\nz,4\n', {}, "decimals or thousands.*--decimal"),
        (",a,b\n0,1,2\n1,2,0\n", None, {}, "row numbers.*--sender-column"),
        ("a,b\n0,1\n", ",id\n0,1\n1,0\n", {}, "row numbers.*--id-column"),
        ("0,1\n1,2\n", None, {}, "--no-edge-header"),
        ('"a" "b"\n"1" 5 6\n"2" 6 7\n"3" 7 5\n', None, {"suffix": ".txt"}, "line 2 has 3 cells"),
        ("a b\n#c a\nb #c\n", None, {"suffix": ".txt"}, "ids start with #"),
        ("a,b\nx,y\n", "x,1\ny,2\n", {}, "add --no-header"),
        (EDGES.encode("utf-16"), None, {}, "not UTF-8"),
        (gzip.compress(EDGES.encode(), mtime=0)[:-9], None, {"suffix": ".gz"}, "cut short"),
        (EDGES, None, {"suffix": ".parquet"}, "not a Parquet file"),
        ("\n# nothing\n", None, {}, "is empty"),
        ("a\nb\n", None, {}, "one column"),
    ],
)
def test_a_fault_is_named(load, edges, nodes, options, message):
    with pytest.raises(InputError, match=message):
        load(edges, nodes, **options)


def test_the_limits(load, monkeypatch):
    monkeypatch.setattr(splitting, "MAX_BYTES", 1024)
    with pytest.raises(InputError, match="unpacks to over"):
        load(gzip.compress(b"a,b\n" * 1000), None, ".gz")
    monkeypatch.setattr(table, "MAX_BYTES", 10)
    with pytest.raises(InputError, match="the limit for a table"):
        load()


def test_what_is_dropped_or_doubtful_is_told(load):
    data = load(EDGES + "x,y\n,x\n", drop_unknown=True)
    assert_clean(data)
    assert "Dropped 2 edges" in " ".join(data.graph_data["notes"])
    notes = " ".join(load(nodes=NODES + "y,1,red,NA\n", label="team", label_kind="classes").graph_data["notes"])
    assert "one example cannot be both learned and scored: 'NA'" in notes
    assert load(nodes=NODES + "y,1,red,NA\n", label="team", missing="NA").labels[-1] == -1


def test_identifiers_and_free_text_are_left_out_unless_named(load):
    lines = [f"n{i},{i + 1},{7919 * i},u{i},said {i} things,0{i % 2}1,{i * i},5,{i % 3}.0" for i in range(30)]
    nodes = "\n".join(["name,row,userId,handle,bio,area,age,same,grade", *lines])
    data = load("a,b\nn0,n1", nodes, label="grade", split="none")
    assert data.graph_data["feature_names"] == ["area=001", "area=011", "age"]
    assert data.graph_data["classes"] == {"grade": ["0", "1", "2"]}
    named = load("a,b\nn0,n1", nodes, label="age", features=["row", "handle"], split="none")
    assert named.features.shape == (30, 31)
    assert named.labels.tolist() == [i * i for i in range(30)]


@pytest.mark.parametrize(("mark", "expected"), [(",", [1.25, 3, 4]), (".", [1250, 3000, 4])])
def test_the_decimal_mark_settles_a_doubt(load, mark, expected):
    assert load("a,b\nx,y\n", "id\tn\nx\t1,250\ny\t3,000\nz\t4\n", decimal=mark).node_data["n"].tolist() == expected


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(
        st.text("ab0 ,;\t\"'#é=", min_size=1).map(lambda text: f"{text}z".strip()), min_size=2, max_size=6, unique=True
    ),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_any_text_is_an_id(load, ids, separator, quoting):
    ids = [f"k{each}" for each in ids]
    pairs = list(itertools.pairwise(ids))
    csv.writer(stream := io.StringIO(), delimiter=separator, quoting=quoting).writerows([("from", "to"), *pairs])
    assert named_edges(load(stream.getvalue(), None, directed=True)) == set(pairs)


def test_a_formula_stays_text():
    cells = ["=1+1", "+x", "-x", "@x", "-1.5", "a\r=b", "007"]
    written = [row[0] for row in csv.reader(io.StringIO(as_csv({"=h": cells})))]
    assert written == ["'=h", "'=1+1", "'+x", "'-x", "'@x", "-1.5", "a\n=b", "007"]


@given(
    st.lists(st.integers(-1, 3), min_size=20, max_size=60).filter(lambda y: sum(c >= 0 for c in y) > 9),
    st.integers(0, 9),
)
def test_the_split_covers_the_labelled_nodes_and_trains_on_every_class(classes, seed):
    labels = np.where(np.array(classes) < 0, np.nan, classes)
    masks = as_masks(*Splitter("nodes").deal(np.isfinite(labels), np.array(classes), seed, SHARES))
    assert (sum(masks.values()) == np.isfinite(labels)).all()
    assert set(labels[masks["train"]]) == set(classes) - {-1}
    assert abs(masks["test"].sum() - 0.2 * np.isfinite(labels).sum()) <= 1


def test_structural_features_follow_ids_and_count_triangles(monkeypatch):
    monkeypatch.setattr(structure, "TRIANGLE_ROWS", 7)
    graph = nx.powerlaw_cluster_graph(40, 3, 0.5, seed=0)
    edges, ids = np.array(graph.to_directed().edges), [f"n{i}" for i in range(40)]
    shapes = structure.local_counts(edges, 40, directed=False)
    np.testing.assert_allclose(np.expm1(shapes[:, -2]), [nx.triangles(graph, i) for i in range(40)], atol=1e-4)
    np.testing.assert_allclose(shapes[:, -1], [nx.clustering(graph, i) for i in range(40)], atol=1e-6)
    np.testing.assert_allclose(
        structure.positions(39 - edges, ids[::-1])[::-1], structure.positions(edges, ids), atol=1e-4
    )
    sample = structure.sample_edges(edges, ids)
    assert structure.overlap(sample, 39 - edges, ids[::-1]) == 1
    assert structure.overlap(sample, edges, ids[::-1]) < 0.3


def test_the_published_tables():
    root = Path(os.environ.get("GAT_DATA", "")) / "tables"
    if not root.is_dir():
        pytest.skip("needs the published tables in GAT_DATA")
    papers = load_tables(root / "snap_astroph/ca-AstroPh.txt")
    assert (papers.graph.num_nodes, papers.graph.num_edges) == (18772, 396160)  # as its first lines say
    pages = load_tables(
        root / "musae_facebook/edges.csv", root / "musae_facebook/target.csv", label="page_type", ignore="page_name"
    )
    assert (pages.features, np.bincount(pages.labels).tolist()) == (None, [6495, 6880, 5768, 3327])

    routes, airports = root / "openflights/routes.dat", root / "openflights/airports.dat"
    flights = load_tables(
        routes, airports, header=False, sender_column=3, receiver_column=5, drop_unknown=True, directed=True
    )
    known = {row[0] for row in csv.reader(airports.read_text(encoding="utf-8").splitlines())}
    pairs = {(row[3], row[5]) for row in csv.reader(routes.read_text().splitlines())}
    assert named_edges(flights) == {pair for pair in pairs if known.issuperset(pair)}


@pytest.mark.parametrize(
    "text",
    [
        "Friends, 2024\nsource,target\n1,2\n2,3\n",
        "Friend network\nsource target\n1 2\n2 3\n",
        "1 2 {'weight': 4, 'c': 1}\n2 3 {'weight': 5, 'c': 1}\n",
        "1 2 0,5\n2 3 1,5\n",
        "1 2\t0.5\n2 3\t1.5\n",
    ],
)
def test_lists_that_could_be_split_or_headed_otherwise(load, text):
    assert named_edges(load(text, None, ".txt", directed=True)) == {("1", "2"), ("2", "3")}


def test_a_first_row_is_never_lost_in_silence(load):
    with pytest.raises(InputError, match="could be an edge"):
        load("ada bob\ncy dan\n", None, ".txt")
    with pytest.raises(InputError, match="line 1: 'zed' is not an id"):
        load("a,zed\na,b\n", "id\na\nb\n")
    with pytest.raises(InputError, match="--no-header"):
        load("from,to\na,b\n", "z,p\na,p\nb,q\nc,q\n", label=1)


def test_cells_keep_their_meaning(load):
    nodes = 'id,w,tags,bio,y,n\nJose\u0301,1.125,"1,2","hi\n# me\nbye",3.1,(2)\n##b,2.250,"3,4",,3.10,-1.0\n'
    data = load(
        "from,to\nJosé,##b\n", nodes + "c,3.375,5,,3.1,4\nd,4,6,,3.10,5\n", label="y", label_kind="classes", missing=-1
    )
    assert data.node_data["w"].tolist() == [1.125, 2.25, 3.375, 4]
    assert (data.node_data["bio"][0], data.graph_data["classes"]["y"]) == ("hi\n# me\nbye", ["3.1", "3.10"])
    np.testing.assert_equal(data.node_data["n"], [-2, np.nan, 4, 5])


def test_parquet_from_pandas_has_its_index_first_and_its_numbers_whole(tmp_path):
    index = [{"kind": "range", "name": "id", "start": 5, "stop": 8, "step": 1}, "__index_level_1__"]
    nodes = pa.table({"w": [1.125, 2.375, 3], "__index_level_1__": [2, 7, 9]})
    nodes = nodes.replace_schema_metadata({"pandas": json.dumps({"index_columns": index})})
    pyarrow.parquet.write_table(nodes, tmp_path / "n.parquet")
    (tmp_path / "e.csv").write_text("from,to\n5,7\n")
    data = load_tables(tmp_path / "e.csv", tmp_path / "n.parquet", decimal=",")
    assert data.node_names == ["5", "6", "7"]
    np.testing.assert_equal(data.node_data, {"w": [1.125, 2.375, 3]})


def test_edges_of_two_relations_are_no_repeats(load):
    data = load("head,kind,tail,year\na,likes,b,1\nb,likes,a,2\na,cites,b,3\na,cites,b,4\n", None, relation="Kind")
    found = zip(data.graph.edges.tolist(), data.relations, data.edge_data["year"], strict=True)
    assert data.relation_names == ["cites", "likes"]
    assert list(found) == [([1, 0], 0, 3), ([1, 0], 1, 2), ([0, 1], 0, 3), ([0, 1], 1, 1)]
