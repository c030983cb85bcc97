"""`gat links`, and `gat train`, `gat predict` and `gat explain` on links and on edge labels."""

import csv
import io
from pathlib import Path

import numpy as np
import pytest

from gat import cli
from gat.datasets.links import load_links
from gat.errors import InputError
from gat.metrics import link_ranking
from gat.recipes.step_metrics import MeanLogRank

SMALL = "--units", 4, "--heads", 1, "--learning-rate", 0.05


def write(name, **columns):
    with Path(name).open("w", newline="") as stream:
        csv.writer(stream).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return name


def read(source):
    rows = list(csv.DictReader(io.StringIO(source.read_text() if isinstance(source, Path) else source)))
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def pairs_in(table, rows=slice(None)):
    return list(zip(table["source"][rows].tolist(), table["target"][rows].tolist(), strict=True))


@pytest.fixture
def printed(gat, capsys):
    def run(*arguments):
        capsys.readouterr()
        cli.main(list(map(str, arguments)))
        return capsys.readouterr()

    return run


@pytest.fixture
def refused(gat, capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            cli.main(list(map(str, arguments)))
        return f"{stop.value} {capsys.readouterr().err}"

    return run


def test_the_mean_log_rank_pools_its_batches():
    metric = MeanLogRank()
    metric.update_state(np.float32([[1], [1], [0]]), np.float32([[3], [1], [9]]), np.float32([1, 1, 0]))
    metric.update_state(np.float32([[0], [0], [0]]), np.float32([[2], [1], [0]]))
    assert float(metric.result()) == pytest.approx(np.log([1, 2.5]).mean())


@pytest.mark.slow
def test_gat_links_on_a_folder_of_the_published_format(gat):
    random = np.random.default_rng(0)
    links = random.permutation([(u, v) for u in range(60) for v in range(u) if u // 6 == v // 6])
    others = random.integers(30, size=(60, 2)) + np.array([0, 30])
    Path("own").mkdir()
    parts = {"train_pos": links[30:], "valid_pos": links[:15], "test_pos": links[15:30]}
    for name, pairs in (parts | {"valid_neg": others[:30], "test_neg": others[30:]}).items():
        np.savetxt(f"own/{name}.txt", pairs, "%d", "\t")
    np.save("own/heart_test_samples.npy", np.broadcast_to(others[30:], (15, 30, 2)))
    result = gat("links", "--data", "own", "--epochs", 6, "--draws", 2, "--out", "run", *SMALL)
    assert result["mean"]["mrr"] > 0.9
    assert result["runs"][0]["hard_test"] == pytest.approx(result["runs"][0]["test"])

    Path("own/test_neg.txt").write_text("1\tx\n")
    with pytest.raises(InputError, match=r"test_neg\.txt must have the numbers"):
        load_links(Path("own"))


@pytest.mark.slow
def test_links_between_users_and_films(gat, printed, refused):
    """Each user has seen most of the films of one kind. The ids overlap."""
    random = np.random.default_rng(0)
    seen = np.array([(u, f) for u in range(40) for f in range(32) if u % 8 == f % 8 and random.random() < 0.85])
    films = write("films.csv", film=range(32), year=random.integers(1950, 2020, 32))
    tables = "--edges", write("seen.csv", user=seen[:, 0], film=seen[:, 1]), "--nodes", films
    result = gat("train", *tables, "--bipartite", "--links", "--epochs", 8, "--out", "run", *SMALL)
    assert result["mean"]["roc_auc"] > 0.9  # the MRR of 13 test links swings from 0.2 to 1 between seeds

    split, held_out = read(Path("run/private/split.csv")), read(Path("run/private/held-out.csv"))
    known = {(str(user), str(film)) for user, film in seen}
    assert set(pairs_in(split, split["link"] == "1")) == known
    assert not set(pairs_in(split, split["link"] == "0")) & known
    assert split["target"].astype(int).max() < 32
    links, negatives = (held_out["score"][(held_out["split"] == "test") & (held_out["link"] == n)] for n in "10")
    assert link_ranking(links.astype(float), negatives.astype(float))["mrr"] == pytest.approx(result["mean"]["mrr"])

    top = read(printed("predict", "run", *tables, "--top", 2, "--embeddings", "vectors.csv").out)
    of_users = top["source_type"] == "user"
    assert (len(top["score"]), of_users.sum()) == (2 * 40, 2 * 40)
    assert (top["source_type"] != top["target_type"]).all()
    assert not set(pairs_in(top, of_users)) & known
    assert len(read(Path("vectors.csv"))["embedding_3"]) == 72

    user, film = pairs_in(top, of_users)[0]
    asked = write("asked.csv", film=[film, "1", film], user=[user, "nobody", user])
    scored = printed("predict", "run", *tables, "--pairs", asked)
    assert pairs_in(read(scored.out)) == [(user, film), ("nobody", "1"), (user, film)]
    first, unknown, again = read(scored.out)["score"]
    assert (float(first), unknown, again) == (pytest.approx(float(top["score"][of_users][0]), rel=1e-4), "", first)
    assert "'nobody'" in scored.err

    told = printed("explain", "run", *tables, "--pair", user, film).out
    assert f"user:{user} → films:{film}: the score is {float(first):.4g}" in told
    assert Path(f"run/private/explain-{user}-{film}.png").stat().st_size > 5_000
    assert "either --pairs" in refused("predict", "run", *tables)


@pytest.mark.parametrize(
    ("nodes", "flags"), [(150, ["--directed", "--fanout", 4]), (2_500, []), (2_500, ["--time", "when"])]
)
@pytest.mark.slow
def test_random_links_score_at_chance_though_each_is_listed_twice_and_both_ways(gat, nodes, flags):
    """Among 2,500 nodes, many are known only by a link that is held out."""
    links = np.random.default_rng(0).integers(nodes, size=(2_000, 2))
    rows, when = np.vstack([links, links[:, ::-1], links]), np.tile(np.arange(2_000), 3) + np.repeat([0, 0, 300], 2_000)
    edges = write("edges.csv", source=rows[:, 0], target=rows[:, 1], when=when)
    result = gat("train", "--edges", edges, "--links", "--epochs", 3, "--out", "run", *SMALL, *flags)
    assert result["mean"]["roc_auc"] == pytest.approx(0.5, abs=0.08)
    split = read(Path("run/private/split.csv"))
    train, test = ({*map(frozenset, pairs_in(split, split["split"] == part))} for part in ("train", "test"))
    assert not train & test


@pytest.mark.parametrize("flags", [[], ["--time", "when"], ["--split", "part"]])
@pytest.mark.slow
def test_random_labels_score_at_chance_though_each_edge_is_listed_both_ways(gat, flags):
    random = np.random.default_rng(0)
    edges, labels = random.integers(200, size=(1_500, 2)), random.integers(2, size=1_500)
    rows, when = np.vstack([edges, edges[:, ::-1]]), np.tile(np.arange(1_500), 2)
    parts = random.choice(["train", "test"], 3_000, p=[0.7, 0.3])
    table = write("edges.csv", source=rows[:, 0], target=rows[:, 1], bad=np.tile(labels, 2), when=when, part=parts)
    result = gat("train", "--edges", table, "--edge-label", "bad", "--epochs", 4, "--out", "run", *SMALL, *flags)
    assert result["mean"]["roc_auc"] == pytest.approx(0.5, abs=0.08)


@pytest.mark.slow
def test_edge_labels_are_learned_predicted_and_explained(gat, printed, refused):
    """A rating is the sum of its two ends' leanings, and of the edge's own column."""
    random = np.random.default_rng(0)
    edges, leanings, size = random.integers(30, size=(600, 2)), random.normal(size=(2, 30)), random.normal(size=600)
    edges[1] = edges[0] = 3, 4
    ratings = (leanings[0, edges[:, 0]] + leanings[1, edges[:, 1]] + size).round(3)
    ends = {"source": edges[:, 0], "target": edges[:, 1], "size": size}
    labels = {"rating": ["", *ratings[1:]], "high": np.where(ratings > 0, "yes", "no")}
    table = write("edges.csv", **ends, **labels)
    result = gat(
        "train", "--edges", table, "--edge-label", *labels, "--directed", "--epochs", 8, "--out", "run", *SMALL
    )
    assert max(result["runs"][0][name]["rmse"] for name in ("test", "the network alone")) < 0.8
    assert result["references"]["test"]["boosted trees"]["rmse"] < 0.9
    assert pairs_in(read(Path("run/private/predictions.csv"))) == [("3", "4")]

    def predicted(table, *flags):
        return read(printed("predict", "run", "--edges", table, *flags).out)

    whole = predicted(table, "--probabilities")
    assert pairs_in(whole) == [tuple(map(str, edge)) for edge in edges]
    assert np.corrcoef(whole["high_probability_yes"].astype(float), ratings)[0, 1] > 0.7
    changed = predicted(write("changed.csv", **ends, **labels | {"rating": [50, 50, *ratings[2:]]}))
    assert (changed["rating_prediction"][:2] == whole["rating_prediction"][:2]).all()
    assert (changed["rating_prediction"] != whole["rating_prediction"]).any()

    # Without labels, the table is read beside the training's.
    assert (predicted(write("bare.csv", **ends))["rating_prediction"] == whole["rating_prediction"]).all()
    pair = [leanings[0].argmax(), leanings[1].argmax()]
    new = predicted(write("new.csv", source=[pair[0], "new"], target=[pair[1], "newer"], size=[0, 0]))
    assert float(new["rating_prediction"][0]) > float(new["rating_prediction"][1]) + 1

    told = printed("explain", "run", "--edges", table, "--pair", 3, 4).out
    assert f"3 → 4: rating is predicted as {whole['rating_prediction'][0][:-1]}" in told
    assert "no edge from" in refused("explain", "run", "--edges", "new.csv", "--pair", "newer", "new")
    assert "is an end" in refused("train", "--edges", table, "--edge-label", "source", "--out", "other")
