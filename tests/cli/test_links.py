"""`train sage --task link`."""

import random

import numpy as np
import pytest
from driver import covey, data, metrics, model, refused, rows_of, train

MASK = 2**64 - 1
LINK = ["--task", "link", "--embedding", 8, "--epochs", 40]


def mix(x):
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 & MASK
    x = (x ^ x >> 27) * 0x94D049BB133111EB & MASK
    return x ^ x >> 31


def draw(key, counter):
    return mix(key + (counter + 1) * 0x9E3779B97F4A7C15 & MASK)


def split_of(a, b):
    unit = draw(draw(mix(0), 9), min(a, b) << 32 | max(a, b)) / 2**64
    return None if a == b else "test" if unit < 0.1 else "val" if unit < 0.15 else "train"


@pytest.fixture(scope="module")
def edges():
    """Ten groups of 30 nodes, with loops, repeats and reverses among the edges."""
    draws = random.Random(0)
    return [(a, a // 30 * 30 + draws.randrange(30)) for a in range(300) for _ in range(8)]


def imported(folder, edges, *flags):
    folder.mkdir()
    (folder / "edges.csv").write_text("".join(f"{a},{b}\n" for a, b in edges))
    covey("import", "--edges", folder / "edges.csv", *flags, "--out", folder / "graph")
    return folder / "graph"


@pytest.mark.parametrize("undirected", [True, False])
def test_test_edges_have_no_effect_on_the_model(edges, tmp_path, undirected):
    flags = ["--undirected"] * undirected
    rest = [edge for edge in edges if split_of(*edge) != "test"]
    train(imported(tmp_path / "all", edges, *flags), tmp_path / "a", *LINK, "-n", 3)
    train(imported(tmp_path / "rest", rest, *flags), tmp_path / "b", *LINK)
    assert model(tmp_path / "a") == model(tmp_path / "b")
    assert metrics(tmp_path / "a")["test_auc"] > 0.8
    assert "test_auc" not in metrics(tmp_path / "b")
    trained = [edge for edge in edges if split_of(*edge) == "train"]
    count = len(set(map(frozenset, trained))) if undirected else len(trained)
    assert metrics(tmp_path / "a")["samples"] == 40 * count


def test_validation_edges_only_choose_the_epoch(edges, tmp_path):
    rest = [edge for edge in edges if split_of(*edge) != "val"]
    short = [*LINK, "--steps", 3, "--negatives", 3]
    first = train(imported(tmp_path / "all", edges), tmp_path / "a", *short, "-n", 2)
    assert first == train(imported(tmp_path / "rest", rest), tmp_path / "b", *short)
    assert metrics(tmp_path / "a")["test_auc"] == metrics(tmp_path / "b")["test_auc"]


def test_pairs_are_scored_by_the_printed_vectors(edges, tmp_path):
    graph = imported(tmp_path / "all", [(f"n{a}", f"n{b}") for a, b in edges], "--undirected")
    train(graph, tmp_path / "run", *LINK)
    printed = rows_of(covey("predict", tmp_path / "run", graph))
    vectors = {row.pop("id"): np.array(list(row.values()), dtype=float) for row in printed}
    pairs = tmp_path / "pairs.csv"
    pairs.write_text("note;Target;Source\r\nnear;n1;n2\r\nfar;n299;n0\r\n", encoding="utf-16")
    near, far = rows_of(covey("predict", tmp_path / "run", graph, "--pairs", pairs))
    assert (near["source"], near["target"]) == ("n2", "n1")
    assert float(near["probability"]) > float(far["probability"])
    expected = 1 / (1 + np.exp(-vectors["n0"] @ vectors["n299"]))
    assert float(far["probability"]) == pytest.approx(expected)
    pairs.write_text("src,dst\nn2,n1\nn1,n300\nn0,n299\nnew,n1\n")
    done = covey("predict", tmp_path / "run", graph, "--pairs", pairs)
    assert rows_of(done) == [near, far]
    assert "leaving out 2 rows" in done.stderr
    assert f'node "n300" at {pairs}:3, node "new" at {pairs}:5' in done.stderr
    pairs.write_text("left,right\nn1,n300\n")
    message = refused("predict", tmp_path / "run", graph, "--pairs", pairs)
    assert "every row has a node that is not in the graph" in message and "--header yes" in message


def test_a_graph_of_loops_has_nothing_to_train_on(tmp_path):
    graph = imported(tmp_path / "loops", [(0, 0), (1, 1)])
    assert "no edge between two" in refused(
        "train", "sage", graph, *LINK, "--out", tmp_path / "run"
    )


def test_auc_on_cora(tmp_path):
    cora = data("cora-planetoid")
    files = ["--edges", cora / "edges.csv", "--nodes", cora / "nodes.csv"]
    files += ["--features", cora / "features.svm"]
    covey("import", *files, "--undirected", "--out", tmp_path / "graph")
    flags = ["--task", "link", "--fanout", "10,10", "--hidden", 64, "--lr", 0.003]
    covey("train", "sage", tmp_path / "graph", *flags, "--out", tmp_path / "run")
    assert metrics(tmp_path / "run")["test_auc"] >= 0.88
