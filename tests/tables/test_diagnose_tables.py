"""What `gat diagnose` reads, and which files it may write."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet
import pytest

from gat import cli

EDGES = "from,to\na,b\nb,c\n"


@pytest.fixture
def refusal(gat, capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            cli.main(["diagnose", *arguments])
        return f"{stop.value} {capsys.readouterr().err}"

    return run


def test_two_types_of_node(gat, refusal):
    Path("e.csv").write_text("userId,movieId\n1,1\n1,2\n2,2\n")
    assert "--no-bipartite" in refusal("--edges", "e.csv")
    record = gat("diagnose", "--edges", "e.csv", "--bipartite", "--plot", "p.png")
    assert (record["nodes"], set(record["bottlenecks"][0]["nodes"])) == (4, {"user:1", "movie:2"})
    assert gat("diagnose", "--edges", "e.csv", "--no-bipartite", "--plot", "p.png")["nodes"] == 2


def test_a_picture_is_replaced_only_if_it_is_named(gat, refusal):
    Path("e.csv").write_text(EDGES)
    Path("bottlenecks.png").write_text("mine")
    assert "--plot" in refusal("--edges", "e.csv")
    assert Path("bottlenecks.png").read_text() == "mine"
    gat("diagnose", "--edges", "e.csv", "--plot", "bottlenecks.png")
    assert Path("bottlenecks.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--edges e.png --plot e.png", "is an input"),
        ("--edges e.png --json e.png", "is an input"),
        ("--edges parts --nodes e.png --plot e.png", "is an input"),
        ("--edges parts --plot parts/p.png", "is in the folder"),
        ("--edges parts --json parts/0.parquet", "is in the folder"),
        ("--edges parts --json p.png --plot ./p.png", "both name"),
        ("--edges parts --json bottlenecks.png", "both name"),
    ],
)
def test_no_output_replaces_an_input_or_the_other(refusal, arguments, message):
    Path("e.png").write_text(EDGES)
    Path("parts").mkdir()
    pyarrow.parquet.write_table(pa.table({"from": ["a"], "to": ["b"]}), "parts/0.parquet")
    assert message in refusal(*arguments.split())
