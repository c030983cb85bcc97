"""The join of nodes and edges: spellings of ids, two types of node, and a graph that stays loaded."""

import dataclasses
import json
from pathlib import Path

import networkx as nx
import pandas as pd
import pyarrow as pa
import pytest

from gat.errors import InputError
from gat.tables.linked import Layout
from gat.tables.linking import link, read_pairs
from gat.tables.many_graphs import join_graphs
from gat.tables.reading import Reading
from gat.tables.sources import Frame
from gat.tables.two_sided import name_two_things

RATINGS = "userId,movieId\n1,1\n1,2\n2,3\n"


@pytest.fixture(autouse=True)
def _in_a_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def file(name, text):
    Path(name).write_text(text)
    return Path(name)


def linked_from(edges, nodes=None, **options):
    return link([file("e.csv", edges)], [file("n.csv", nodes)] if nodes else [], Reading(), **options)


def named(linked, table=0):
    return [tuple(linked.names[node] for node in pair) for pair in linked.edges[table].pairs]


def stored(layout):
    return Layout(**json.loads(json.dumps(dataclasses.asdict(layout))))


class TestWholeNumbers:
    @pytest.mark.parametrize(
        ("edges", "nodes", "ids", "pairs"),
        [
            ("1,2.0\n2,3.0\n-4,0.0", None, "1 2 -4 3 0", [[0, 1], [1, 3], [2, 4]]),
            ("1,2\n2.0,1.0", None, "1 2", [[0, 1], [1, 0]]),
            ("1.0,2.0\n2.0,x", None, "1.0 2.0 x", [[0, 1], [1, 2]]),
            ("1.0,2", "2\n1", "2 1", [[1, 0]]),
            ("1,2", "2.0\n1.0", "2.0 1.0", [[1, 0]]),
            ("1.0,2", "2.0\n1", "2 1", [[1, 0]]),
            ("3.1,3.10\n007,7\n007.0,7.00", None, "3.1 007 007.0 3.10 7 7.00", [[0, 3], [1, 4], [2, 5]]),
            ("3.0,3\n4,4.0", "3\n3.0\n4", "3 3.0 4", [[1, 0], [2, 2]]),
        ],
    )
    def test_a_point_and_a_zero_make_no_other_node(self, edges, nodes, ids, pairs):
        linked = linked_from(f"from,to\n{edges}", nodes and f"id\n{nodes}")
        assert (linked.ids, linked.edges[0].pairs.tolist()) == (ids.split(), pairs)

    def test_a_table_as_pandas_writes_it(self):
        pd.DataFrame({"from": [1, 2, 3], "to": [2, None, 1]}).to_csv("e.csv", index=False)
        linked = link([Path("e.csv")], [], Reading(drop_unknown=True))
        assert (linked.ids, linked.edges[0].pairs.tolist()) == (["1", "2", "3"], [[0, 1], [1, -1], [2, 0]])

    def test_ids_that_pandas_has_rounded_are_refused(self):
        long = 123456789012345678
        pd.DataFrame({"from": [long, 5], "to": [None, long]}).to_csv("e.csv", index=False)
        with pytest.raises(InputError, match="rounded numbers"):
            link([Path("e.csv")], [], Reading(drop_unknown=True))

    @pytest.mark.parametrize("has_table", [False, True])
    @pytest.mark.parametrize(("trained", "later"), [("", ".0"), (".0", "")])
    def test_later_tables_are_spelled_as_in_training(self, trained, later, has_table):
        def tables(suffix):
            return f"from,to\n1{suffix},2{suffix}\n", f"id\n1{suffix}\n2{suffix}\n" if has_table else None

        first = linked_from(*tables(trained))
        again = linked_from(*tables(later), usual=stored(first.layout))
        assert again.ids == first.ids == [f"1{trained}", f"2{trained}"]
        assert named(again) == named(first)

    def test_a_layout_with_no_record_of_the_spelling_keeps_each_id(self):
        usual = Layout(False, ["nodes"], [None], [["from", "to"]], [[0, 0]])
        assert linked_from("from,to\n1,2.0\n", usual=usual).ids == ["1", "2.0"]
        assert linked_from("from,to\n1,2.0\n2,1.0\n", usual=usual).ids == ["1", "2"]

    def test_each_type_has_its_own_spelling(self):
        first = linked_from("a,b\n1,1.0\n2,3.0\n", bipartite=True)
        again = linked_from("a,b\n1.0,1\n2.0,3\n", usual=stored(first.layout))
        assert again.names == first.names == ["a:1", "a:2", "b:1.0", "b:3.0"]

    def test_the_spelling_does_not_decide_an_ends_type(self):
        nodes = [file("x.csv", "id\n1.0\n2.0\n"), file("y.csv", "id\n1\n2\n3\n")]
        linked = link([file("e.csv", "from,to\n3.0,1\n1.0,2\n")], nodes, Reading())
        assert named(linked) == [("y:3", "x:1.0"), ("y:1", "x:2.0")]

    def test_a_first_edge_is_known_in_either_spelling(self):
        assert named(linked_from("1.0,x\nx,2\n", "id\n1\n2\nx\n")) == [("1", "x"), ("x", "2")]

    @pytest.mark.parametrize("nodes", [None, "g,id\n1,1\n1.0,2\n2.0,1.0\n2,2.0\n"])
    def test_among_many_graphs(self, nodes):
        edges = file("e.csv", "g,from,to\n1.0,1,2.0\n2,2,1\n")
        many = join_graphs(file("g.csv", "g\n1\n2\n"), "g", nodes and file("n.csv", nodes), edges, Reading(), True)
        assert many.owners.tolist() == [0, 0, 1, 1]
        assert [*map(float, many.linked.nodes[0].ids.take(many.node_rows).to_pylist())] == [1, 2, 1, 2]
        assert many.linked.edges[0].pairs.tolist() == [[0, 1], [3, 2]]

    def test_a_graph_that_lists_both_spellings_keeps_two_nodes(self):
        nodes, edges = file("n.csv", "g,id\na,3\na,3.0\nb,3\n"), file("e.csv", "g,from,to\na,3.0,3\nb,3,3\n")
        many = join_graphs(file("g.csv", "g\na\nb\n"), "g", nodes, edges, Reading(), True)
        assert many.linked.edges[0].pairs.tolist() == [[1, 0], [2, 2]]


class TestTwoTypes:
    @pytest.mark.parametrize(
        "names",
        [
            "userId,movieId",
            "user_id,item_id",
            "USER_ID,ITEM_ID",
            "userid,bookid",
            "user,item",
            "Users,Movies",
            "product,customer",
            "uid,iid",
            "id_shop,id_supplier",
            "drug_id,protein_id",
            "source_user_id,target_item_id",
            "user_id,user_group_id",
            "user_id,item",
            "product_id,provider_id",
        ],
    )
    def test_names_of_two_things(self, names):
        assert name_two_things(*names.split(","))

    @pytest.mark.parametrize(
        "names",
        [
            "source_id,target_id",
            "follower_id,followee_id",
            "user_id,friend_id",
            "employee_id,manager_id",
            "parent_id,child_id",
            "user1_id,user2_id",
            "user_a_id,user_b_id",
            "fromUserId,toUserId",
            "FromNodeId,ToNodeId",
            "home_team_id,away_team_id",
            "payer_id,payee_id",
            "caller_id,callee_id",
            "id,parent_id",
            "id1,id2",
            "id_1,id_2",
            "u,v",
            "u,i",
            "u_id,v_id",
            "a,b",
            "0,1",
            "ada,bob",
            "paper_id,cited_paper_id",
            "userid,otheruserid",
            "fromuserid,touserid",
        ],
    )
    def test_names_of_one_thing(self, names):
        assert not name_two_things(*names.split(","))

    @pytest.mark.parametrize(
        ("edges", "nodes"),
        [
            (RATINGS, None),
            ("user,item\n1,2.0\n2,3.0\n", None),
            ("userId,movieId\n1,3\n2,3\n", "movieId\n1\n2\n3\n"),  # user 1 would be film 1, which nobody rated
        ],
    )
    def test_user_1_is_not_taken_for_film_1(self, edges, nodes):
        with pytest.raises(InputError, match=r"add --bipartite.*add --no-bipartite"):
            linked_from(edges, nodes)

    def test_the_flags_settle_it_and_a_model_remembers(self):
        for bipartite, count in [(True, 5), (False, 3)]:
            linked = linked_from(RATINGS, bipartite=bipartite)
            assert linked.num_nodes == linked_from(RATINGS, usual=linked.layout).num_nodes == count

    def test_ids_that_do_not_overlap_need_no_flag(self):
        assert linked_from("userId,movieId\nu1,m1\nu2,m1\n").ids == ["u1", "u2", "m1"]

    def test_a_further_edge_table_is_checked_too(self):
        with pytest.raises(InputError, match="put this table first"):
            link([file("friends.csv", "from,to\n1,2\n"), file("ratings.csv", RATINGS)], [], Reading())

    @pytest.mark.parametrize(
        "head", ["% bip unweighted\n", "%%MatrixMarket matrix coordinate pattern general\n14 8 3\n"]
    )
    def test_a_file_that_says_so_has_two_types(self, head):
        edges = [file("e.txt", f"{head}1 1\n1 2\n2 1\n")]
        linked = link(edges, [], Reading())
        assert linked.edges[0].pairs.tolist() == [[0, 2], [0, 3], [1, 2]]
        assert "two types of node" in " ".join(linked.summary(True))
        assert link(edges, [], Reading(), bipartite=False).num_nodes == 2


class TestALoadedGraph:
    @pytest.fixture
    def loaded(self):
        """Films have a table, and users have none."""
        films = file("movies.csv", "movieId,year\n1,1990\n2,1995\n3,2000\n")
        return link([file("ratings.csv", RATINGS)], [films], Reading(), bipartite=True)

    def added(self, loaded, edges=None, nodes=None):
        edges, nodes = edges and file("more.csv", edges), nodes and file("new.csv", nodes)
        return link([edges], [nodes], Reading(), usual=loaded.layout, earlier=loaded.nodes)

    def test_ids_are_found_by_type(self, loaded):
        asked = pa.array(["2", "1.0", "3", "", None, "x"])
        assert loaded.find(asked, 0).tolist() == [1, 0, 2, -1, -1, -1]
        assert loaded.find(asked, 1).tolist() == [4, 3, -1, -1, -1, -1]
        assert loaded.find(asked[2:], None).tolist() == [2, -1, -1, -1]
        with pytest.raises(InputError, match="'2' is an id of both 'movies' and 'user'"):
            loaded.find(asked, None)
        assert [each.key.name for each in loaded.nodes] == ["movieId", "userId"]

    def test_pairs_are_read_by_their_usual_names(self, loaded):
        ends, pairs, table = read_pairs(file("p.csv", "movieId,userId\n3.0,1\n9,2\n"), loaded, Reading())
        assert ([end.name for end in ends], pairs.tolist()) == (["userId", "movieId"], [[3, 2], [4, -1]])
        assert "1 pairs get no score" in table.notes[-1]
        with pytest.raises(InputError, match=r"No pair in p\.csv"):
            read_pairs(file("p.csv", "movieId,userId\n9,1\n"), loaded, Reading())

    def test_new_nodes_follow_the_earlier_ones_of_their_type(self, loaded):
        more = self.added(loaded, "userId,movieId\n7.0,4\n2,1\n", "movieId,year\n4.0,2020\n")
        assert [each.ids.to_pylist() for each in more.nodes] == [["1", "2", "3", "4"], ["1", "2", "7"]]
        assert more.edges[0].pairs.tolist() == [[6, 3], [5, 0]]
        assert (len(more.nodes[0].rows.table), more.nodes[1].rows) == (1, None)
        assert more.layout == loaded.layout

    def test_either_table_may_be_missing(self, loaded):
        more = self.added(loaded, nodes="movieId,year\n4,2020\n")
        assert (more.num_nodes, more.edges[0].pairs.shape, len(more.edges[0].rows.table)) == (6, (0, 2), 0)
        for nodes in (None, "movieId,year\n"):
            more = self.added(loaded, "userId,movieId\n2,1\n", nodes)
            assert (more.names, more.nodes[0].rows, more.layout) == (loaded.names, None, loaded.layout)

    def test_a_type_with_a_table_takes_new_nodes_from_that_alone(self, loaded):
        with pytest.raises(InputError, match=r"line 3: the graph already has the node '2'"):
            self.added(loaded, nodes="movieId,year\n4,2020\n2.0,1995\n")
        with pytest.raises(InputError, match="'4' in column 'movieId' is not an id of 'movies'"):
            self.added(loaded, "userId,movieId\n1,1\n1,4\n")

    def test_a_first_row_among_new_nodes_is_not_lost(self):
        loaded = linked_from("from,to\nada,bob\n")
        for text, count in [("bob,cy\n", 1), ("cy,dan\ndan,eve\n", 2)]:
            more = link([file("more.csv", text)], [], Reading(), usual=loaded.layout, earlier=loaded.nodes)
            assert len(more.edges[0].pairs) == count


def test_frames_name_their_types():
    nodes = [Frame("users", pd.DataFrame({"id": [1, 2]})), Frame("films", pd.DataFrame({"id": [1, 2]}))]
    edges = Frame("ratings", pd.DataFrame({"film": [1.0, 2.0], "user": [2, 2]}))
    assert named(link([edges], nodes, Reading())) == [("films:1", "users:2"), ("films:2", "users:2")]


def test_a_graphml_file_is_its_own_node_table():
    graph = nx.Graph([("a", "b")])
    graph.add_node("alone", size=3)
    nx.write_graphml(graph, "g.graphml")
    linked = link([Path("g.graphml")], [], Reading())
    assert (linked.ids, named(linked)) == (["a", "b", "alone"], [("a", "b")])


def test_a_named_id_column_is_never_overruled():
    users = file("users.csv", "name,user_id\na,b\nb,a\n")
    edges = [file("e.csv", "user_id,friend_id\na,b\n")]
    assert link(edges, [users], Reading()).nodes[0].key.name == "user_id"
    assert link(edges, [users], Reading(id_column="name")).nodes[0].key.name == "name"


def test_every_case_gets_the_hint_on_spelling():
    users, edges = file("users.csv", "g,id\nx,ada\nx,bob\n"), file("e.csv", "user,friend\nada,bob\nBob,ada\n")
    reading = Reading(id_column="id")
    for join in (
        lambda: link([edges], [users], reading),
        lambda: link([edges, edges], [users, file("shops.csv", "id\nshop\n")], reading),
        lambda: join_graphs(file("g.csv", "g\nx\n"), "g", users, edges, reading, False),
    ):
        with pytest.raises(InputError, match=r"line 3: 'Bob'.*has 'bob'\. Spell them alike"):
            join()
