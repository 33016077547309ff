"""Links between two types of node, their splits, and recommendations."""

from collections import Counter, defaultdict

import numpy as np
import pytest
from driver import covey, metrics, model, refused, rows_of
from graphs import numbers, predicted, rated, ratings, write

QUICK = ["--embedding", 16, "--batch", 100, "--lr", 0.02, "--epochs", 6]


def train(kind, graph, out, *flags):
    covey("train", kind, graph, "--task", "link", *QUICK, "--out", out, *flags)
    return metrics(out)


def split_by_time(rows):
    """Each user's ten ratings, with the eight earliest for training."""
    by_user = defaultdict(list)
    for row in rows:
        by_user[row[0]].append(row)
    order = {movie: i for i, movie in enumerate(dict.fromkeys(row[1] for row in rows))}
    splits = {
        row: (["train"] * 8 + ["val", "test"])[place]
        for own in by_user.values()
        for place, row in enumerate(sorted(own, key=lambda row: (row[2], order[row[1]])))
    }
    return [(*row, splits[row]) for row in rows]


def test_negatives_are_of_the_right_types(tmp_path):
    flags = ["--fanout", "5,5", "--hidden", 16, "--dropout", 0]
    scores = [
        train(
            "sage",
            rated(tmp_path / str(genres), ratings(genres)),
            tmp_path / f"{genres}.run",
            *flags,
        )
        for genres in [4, 1]
    ]
    assert scores[0]["test_auc"] > 0.8 and scores[1]["test_auc"] < 0.62


@pytest.mark.parametrize("kind", ["lightgcn", "sage", "gcn", "gat"])
def test_users_get_the_movies_of_their_genre(tmp_path, kind):
    graph = rated(tmp_path, ratings())
    assert train(kind, graph, tmp_path / "run", "--metric", "recall_at_6")["test_recall_at_6"] > 0.8
    rows = predicted(tmp_path / "run", graph, "--top", 3)
    assert np.mean([int(row["source"][1:]) % 4 == int(row["target"][1:]) % 4 for row in rows]) > 0.9


@pytest.mark.parametrize("metric", ["recall_at_3", "mrr"])
def test_the_metrics_are_those_of_a_graph_with_only_the_training_edges(tmp_path, metric):
    """So no held-out edge carried a message. Some users have several test edges, or none."""
    random = np.random.default_rng(0)
    splits = random.choice(["train", "val", "test"], 1200, p=[0.65, 0.15, 0.2])
    rows = [(*row[:2], split) for row, split in zip(ratings(), splits, strict=True)]
    nodes = []
    for end, name in enumerate(["user", "movie"]):
        listed = write(tmp_path / f"{name}.csv", "id", sorted({row[end : end + 1] for row in rows}))
        nodes += ["--nodes", listed, "--node-type", name]
    whole = rated(tmp_path / "whole", rows, *nodes, header="user,movie,split")
    shown = [row[:2] for row in rows if row[2] == "train"]
    seen = rated(tmp_path / "seen", shown, *nodes, header="user,movie")
    found = train("lightgcn", whole, tmp_path / "run", "--metric", metric)
    ranked, held_out = defaultdict(list), defaultdict(set)
    for row in predicted(tmp_path / "run", seen, "--top", 100):
        ranked[row["source"]].append(row["target"])
    for user, movie, split in rows:
        held_out[user, split].add(movie)
    for split in ["val", "test"]:
        scores = []
        for user in (user for user in ranked if held_out[user, split]):
            known = held_out[user, "val"] if split == "test" else ()
            hits = [movie in held_out[user, split] for movie in ranked[user] if movie not in known]
            scores.append(
                1 / (hits.index(True) + 1) if metric == "mrr" else sum(hits[:3]) / sum(hits)
            )
        assert found[f"{split}_{metric}"] == pytest.approx(np.mean(scores))


def test_a_split_by_time_is_that_of_each_users_latest_ratings(tmp_path):
    rows = ratings()
    timed = rated(tmp_path / "timed", rows, "--undirected")
    marked = rated(tmp_path / "marked", split_by_time(rows), header="user,movie,timestamp,split")
    train("lightgcn", timed, tmp_path / "a")
    train("lightgcn", marked, tmp_path / "b")
    assert model(tmp_path / "a") == model(tmp_path / "b")
    train("lightgcn", timed, tmp_path / "c", "--split", "cutoff")
    assert model(tmp_path / "a") != model(tmp_path / "c")
    command = ["train", "lightgcn", marked, "--out", tmp_path / "d"]
    assert "their own splits" in refused(*command, "--val-edges", 0.2)


@pytest.mark.parametrize("metric", ["auc", "mrr"])
def test_the_top_targets_are_the_best_new_ones_on_any_workers(tmp_path, metric):
    """There are more targets than are scored at a time."""
    rows = ratings(movies=3000, each=30)
    graph = rated(tmp_path, rows)
    train(
        "sage",
        graph,
        tmp_path / "run",
        "--metric",
        metric,
        "--fanout",
        3,
        "--hidden",
        16,
        "--steps",
        5,
    )
    vectors = predicted(tmp_path / "run", graph, "--hidden")
    names, values = [row["id"] for row in vectors], numbers(vectors, "z")
    assert [row["type"] for row in vectors[119:121]] == ["user", "movie"] and len(names) > 2000
    scores = values[:120] @ values.T
    if metric == "mrr":
        degrees = Counter(row[1] for row in rows)
        scores += 5 / (2 + 30) ** 2 * np.log1p([degrees[name] for name in names])
    scores[:, :120] = -np.inf
    for user, movie, _ in rows:
        scores[names.index(user), names.index(movie)] = -np.inf
    top = predicted(tmp_path / "run", graph, "--top", 5)
    assert [(row["source"], row["rank"]) for row in top] == [
        (user, str(rank)) for user in names[:120] for rank in range(1, 6)
    ]
    expected = pytest.approx(-np.sort(-scores)[:, :5].ravel(), abs=1e-5)
    assert numbers(top, "score").ravel() == expected
    assert [
        scores[names.index(row["source"]), names.index(row["target"])] for row in top
    ] == expected
    assert predicted(tmp_path / "run", graph, "--top", 5, "-n", 3, "--threads", 1) == top

    pairs = [(row["source"], row["target"]) for row in top[:4]]
    asked = write(
        tmp_path / "pairs.csv", "user,movie", [*pairs[:2], ("u1", "newcomer"), *pairs[2:]]
    )
    done = covey("predict", tmp_path / "run", graph, "--pairs", asked, "-n", 2)
    found = numbers(rows_of(done), "score" if metric == "mrr" else "probability").ravel()
    wanted = numbers(top[:4], "score").ravel()
    assert found == pytest.approx(
        wanted if metric == "mrr" else 1 / (1 + np.exp(-wanted)), abs=1e-5
    )
    assert done.stderr.count("newcomer") == 1


def test_in_one_type_a_node_is_offered_neither_itself_nor_its_neighbours(tmp_path):
    edges = write(tmp_path / "edges.csv", "src,dst", [(0, 1), (1, 2), (3, 2), (3, 0), (0, 2)])
    covey("import", "--edges", edges, "--undirected", "--out", tmp_path / "graph")
    train("lightgcn", tmp_path / "graph", tmp_path / "run", "--val-edges", 0, "--test-edges", 0)
    rows = predicted(tmp_path / "run", tmp_path / "graph", "--top", 9)
    assert [(row["source"], row["rank"], row["target"]) for row in rows] == [
        ("1", "1", "3"),
        ("3", "1", "1"),
    ]
    assert "only one of" in refused(
        "predict", tmp_path / "run", tmp_path / "graph", "--top", 1, "--hidden"
    )
    assert "not a graph" in refused("predict", tmp_path / "run", tmp_path, "-n", 2)


def test_sources_with_few_edges_do_as_well_as_with_the_most_popular_targets(tmp_path):
    random, law = np.random.default_rng(0), 1 / np.arange(1, 301)
    rows = [
        (f"u{user}", f"m{movie}", split)
        for user in range(600)
        for movie, split in zip(
            random.choice(300, 4, False, law / law.sum()),
            random.permutation(["train", "train", "val", "test"]),
            strict=True,
        )
    ]
    graph = rated(tmp_path, rows, header="user,movie,split")
    covey("train", "lightgcn", graph, "--epochs", 5, "--out", tmp_path / "run")
    popular = {
        movie for movie, _ in Counter(row[1] for row in rows if row[2] == "train").most_common(20)
    }
    recall = np.mean([movie in popular for _, movie, split in rows if split == "test"])
    assert metrics(tmp_path / "run")["test_recall_at_20"] > recall - 0.02


def test_an_edge_is_not_held_out_if_its_opposite_is_trained_on(tmp_path):
    rows = [(0, 1, "train"), (1, 0, "test"), (1, 2, "train"), (2, 3, "test"), (3, 2, "val")]
    edges = write(tmp_path / "edges.csv", "src,dst,split", rows)
    covey("import", "--edges", edges, "--out", tmp_path / "graph")
    done = covey("train", "lightgcn", tmp_path / "graph", "--steps", 1, "--out", tmp_path / "run")
    assert "2 edges to train on, 1 for validation and 0 for the test" in done.stderr
