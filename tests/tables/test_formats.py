"""GraphML, GML, SDF, workbooks, and what a text file says of itself."""

import gzip
import tracemalloc
import zipfile

import networkx as nx
import openpyxl
import pytest
from openpyxl.styles import Font

from gat.errors import InputError
from gat.tables import csv_cells, graph_files
from gat.tables.meaning import Interpreter
from gat.tables.molecules import read_molecules
from gat.tables.reading import Reading
from gat.tables.table import read_table

GRAPHML = '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">{}</graphml>'


def read(path, of_edges=False, **flags):
    return read_table(path, Reading(**flags), of_edges=of_edges)


def cells(table):
    return {column.name: column.cells.to_pylist() for column in table.columns}


@pytest.fixture
def file(tmp_path):
    def write(name, text):
        (tmp_path / name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
        return tmp_path / name

    return write


@pytest.fixture
def workbook(tmp_path):
    """Returns a function that saves sheets of rows, after `change` has had the last of them."""

    def write(change=lambda sheet: None, **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        change(sheet)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return write


@pytest.mark.floors
@pytest.mark.parametrize("name", ["g.graphml", "g.gml", "g.graphml.gz"])
def test_a_graph_file_has_nodes_and_edges(tmp_path, name):
    graph = nx.MultiDiGraph()
    graph.add_nodes_from([("007", {"size": 1.001}), ("José", {"team": "red"}), "lone"])
    graph.add_edges_from([("007", "José", {"w": 2}), ("007", "José", {"w": 3}), ("José", "007")])
    (nx.write_gml if name == "g.gml" else nx.write_graphml)(graph, tmp_path / name)
    parsed = graph_files._read.cache_info().misses
    nodes, edges = read(tmp_path / name), read(tmp_path / name, of_edges=True)
    assert graph_files._read.cache_info().misses == parsed + 1
    assert cells(nodes) == {"id": ["007", "José", "lone"], "size": ["1.001", "", ""], "team": ["", "red", ""]}
    assert cells(edges) == {"source": ["007", "007", "José"], "target": ["José", "José", "007"], "w": ["2", "3", ""]}
    assert Interpreter(nodes, decimal=",").numbers(nodes.columns[1])[0][0] == 1.001
    assert "says that its edges are directed" in edges.notes[-1]


def test_gml_whose_labels_are_classes_and_whose_edges_repeat(file):
    edge = "edge [ source 1 target 2 ]"
    path = file("g.gml", f'Creator "x"\ngraph\n[ node [ id 1 label "é" ] node [ id 2 label "é" ] {edge} {edge} ]')
    assert cells(read(path)) == {"id": ["1", "2"], "label": ["é", "é"]}
    assert cells(read(path, of_edges=True)) == {"source": ["1", "1"], "target": ["2", "2"]}
    assert cells(read(file("g.gml", "graph [ node [ id 5 ] ]"))) == {"id": ["5"]}


def test_graphml_defaults_and_an_attribute_named_id(file):
    key = '<key id="k" for="node" attr.name="ID" attr.type="int"><default>4</default></key>'
    nodes = '<node id="a"/><node id="b"><data key="k">5</data></node>'
    path = file("g.graphml", GRAPHML.format(f"{key}<graph>{nodes}</graph>"))
    assert cells(read(path)) == {"id": ["a", "b"], "ID_attribute": ["4", "5"]}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("g.graphml", "a,b\n", "damaged or is not GraphML"),
        ("g.graphml", "<html/>", "damaged or is not GraphML"),
        ("g.graphml", '<!DOCTYPE g [<!ENTITY a "aa">]>' + GRAPHML.format("&a;"), "XML entities"),
        ("g.graphml", GRAPHML.format('<graph><node id="a"/></graph><graph><node id="b"/></graph>'), "several graphs"),
        ("g.gml", "graph [ node [ id 1 ", "damaged or is not GML"),
        ("g.gml", "graph [ node 1 ]", "damaged or is not GML"),
        ("g.gml.gz", " " * 2000, "unpacks to over"),
    ],
)
def test_a_faulty_graph_file_is_refused(file, monkeypatch, name, text, message):
    monkeypatch.setattr(graph_files, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match=message):
        read(file(name, text))


@pytest.mark.parametrize("name", ["m.sdf", "m.sdf.gz"])
def test_sdf_keeps_a_row_for_every_record(file, capfd, name):
    chem = pytest.importorskip("rdkit.Chem")

    def record(title, smiles, value):
        block = chem.MolToMolBlock(chem.MolFromSmiles(smiles, sanitize=not title.startswith("five")))
        return f"{title}{block}> <logS>\n{value}\n\n> <SMILES>\nx\n\n$$$$\n"

    records = [record("a", "C[C@H](N)O", 1.5), record("five", "C(C)(C)(C)(C)C", 2), "junk\n$$$$\n", record("b", "N", 3)]
    rows, smiles = read_molecules(file(name, "".join(records)), None, Reading())
    assert smiles.cells.to_pylist() == ["C[C@H](N)O", "", "", "N"]
    assert cells(rows.table)["name"] == ["a", "five", "", "b"]
    assert cells(rows.table)["logS"] == ["1.5", "2", "", "3"]
    assert rows.is_numeric(rows.table.column("logS", "the label"))
    assert not capfd.readouterr().err
    for text in ("", "smiles\nCCO\n"):
        with pytest.raises(InputError, match="no molecule that RDKit can read"):
            read(file(name, text))


@pytest.mark.parametrize(
    ("start", "two_sided"),
    [
        ("% bip unweighted\n% 2 14 8\n", True),
        ("% sym unweighted\n", False),
        ("%%MatrixMarket matrix coordinate pattern general\n% a note\n14 8 2\n", True),
        ("%%MatrixMarket matrix coordinate pattern general\n8 8 2\n", False),
    ],
)
def test_a_file_that_says_it_has_two_types_of_node(file, start, two_sided):
    table = read(file("edges.txt", f"{start}1 1\n2 1\n"), of_edges=True, header=False)
    assert (table.two_sided, cells(table)) == (two_sided, {"0": ["1", "2"], "1": ["1", "1"]})


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz"])
def test_reading_reserves_little_more_than_the_file_needs(file, name):
    path = file(name, "a,b\n1,2\n")
    tracemalloc.start()
    try:
        assert csv_cells.read_text(path) == b"a,b\n1,2\n"
        assert tracemalloc.get_traced_memory()[1] < 2**25
    finally:
        tracemalloc.stop()


def test_a_workbooks_stored_numbers_have_no_decimal_mark(workbook):
    table = read(workbook(Data=[["stored", "mixed"], [1.001, 1.001], [2.5, "2,5"], [3, "1.001"]]))
    for rows, usual in ((Interpreter(table, decimal=","), None), (Interpreter(table), ",")):
        found = [rows.numbers(column, usual=usual)[0][column.codes].tolist() for column in table.columns]
        assert found == [[1.001, 2.5, 3], [1.001, 2.5, 1001]]


def test_merged_cells_are_filled_but_a_merged_title_stays_one(workbook):
    def merge(sheet):
        for area in ("A1:C1", "B3:B4", "B5:C5"):
            sheet.merge_cells(area)

    rows = [["Our teams"], ["id", "team", "was"], ["a", "red", "x"], ["b", None, "y"], ["c", "blue"]]
    expected = {"id": ["a", "b", "c"], "team": ["red", "red", "blue"], "was": ["x", "y", "blue"]}
    assert cells(read(workbook(merge, Data=rows))) == expected


def test_a_formula_needs_its_stored_value(workbook, tmp_path):
    path = workbook(Data=[["id", "y"], ["a", "=1+1"]])
    with pytest.raises(InputError, match="cell B2 of the sheet 'Data', has a formula with no stored value"):
        read(path)
    for computed, expected in (('"B2"><f>1+1</f><v>2</v>', "2"), ('"B2" t="str"><f>""</f><v></v>', "")):
        with zipfile.ZipFile(path) as old, zipfile.ZipFile(tmp_path / "saved.xlsx", "w") as new:
            for name in old.namelist():
                text = old.read(name).decode().replace("<v />", "<v/>").replace("<v></v>", "<v/>")
                new.writestr(name, text.replace('"B2"><f>1+1</f><v/>', computed))
        assert cells(read(tmp_path / "saved.xlsx"))["y"] == [expected]


def test_a_styled_cell_far_below_the_table_is_nothing(workbook):
    def style(sheet):
        sheet["A1048576"].font = Font(bold=True)

    assert len(read(workbook(style, Data=[[f"c{j}" for j in range(60)], *[range(60)] * 18]))) == 18


def test_flags_name_the_sheets_and_errors_name_the_flags(workbook):
    path = workbook(Cover=[["Our study"], ["2024"]], People=[["id", "y"], ["a", 1]], Links=[["u", "v"], ["a", "b"]])
    assert cells(read(path, sheet="people", edge_sheet="2")) == {"id": ["a"], "y": ["1"]}
    assert cells(read(path, of_edges=True, sheet="people", edge_sheet="2")) == {"u": ["a"], "v": ["b"]}
    with pytest.raises(InputError, match=r"one column.*'Cover'. Name another with --edge-sheet: 'People', 'Links'"):
        read(path, of_edges=True)
    with pytest.raises(InputError, match=r"no column 'y'.*with --sheet"):
        read(path).column("y", "the label")
    with pytest.raises(InputError, match=r"--smiles.*with --sheet"):
        read_molecules(path, None, Reading())
    with pytest.raises(InputError, match="no sheet 'Nodes' for --sheet"):
        read(path, sheet="Nodes")
