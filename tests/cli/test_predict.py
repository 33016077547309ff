import csv
import json

import numpy as np
import pytest
from driver import covey, metrics, refused, rows_of, train
from safetensors import safe_open

from bench.support.stored_graph import StoredGraph


def predictions(run, graph):
    return rows_of(covey("predict", run, graph))


# Embeddings this wide are pulled in several rounds.
@pytest.mark.parametrize("embedding", [0, 1500])
def test_predictions_follow_from_the_model_file(graph, tmp_path, embedding):
    train(graph, tmp_path, "--epochs", 3, "-n", 2, "--embedding", embedding)
    stored = StoredGraph(graph)
    lists = stored.lists()
    degrees = np.diff(lists["offsets"])
    rows = stored.node_array("features").astype(np.float64)
    with safe_open(tmp_path / "model.safetensors", "numpy") as file:
        classes = json.loads(file.metadata()["classes"])
        if embedding:
            rows = np.hstack([rows, file.get_tensor("embedding.weight")])
        for layer in range(2):
            sums = np.zeros_like(rows)
            np.add.at(sums, np.repeat(np.arange(len(rows)), degrees), rows[lists["neighbors"]])
            means = sums / np.maximum(degrees, 1)[:, None]
            rows = rows @ file.get_tensor(f"convs.{layer}.lin_r.weight").T
            rows += means @ file.get_tensor(f"convs.{layer}.lin_l.weight").T
            rows += file.get_tensor(f"convs.{layer}.lin_l.bias")
            rows = np.maximum(rows, 0) if layer == 0 else np.exp(rows)
    rows /= rows.sum(axis=1, keepdims=True)

    printed = predictions(tmp_path, graph)
    assert [int(row["id"]) for row in printed] == list(range(len(rows)))
    chosen = np.array([classes.index(row["label"]) for row in printed])
    assert rows[np.arange(len(rows)), chosen] == pytest.approx(rows.max(axis=1), abs=1e-5)
    assert [float(row["probability"]) for row in printed] == pytest.approx(
        rows.max(axis=1), abs=1e-5
    )
    test = stored.common("nodes0.test")
    accuracy = np.mean(chosen[test] == stored.node_array("labels")[test])
    assert metrics(tmp_path)["test_accuracy"] == pytest.approx(accuracy)


def test_the_users_ids_and_labels_come_back_as_text(tmp_path):
    ids = ["=1+1", "a,b", 'say "hi"', "007", "-5", "né 中"]
    with (tmp_path / "nodes.csv").open("w", encoding="utf-8", newline="") as file:
        rows = [[name, i % 2, "@odd" if i % 2 else "even", "train"] for i, name in enumerate(ids)]
        csv.writer(file).writerows([["id", "x", "label", "split"], *rows])
    (tmp_path / "edges.csv").write_text("src,dst\n007,-5\n")
    files = ["--edges", tmp_path / "edges.csv", "--nodes", tmp_path / "nodes.csv"]
    covey("import", *files, "--out", tmp_path / "graph")
    train(tmp_path / "graph", tmp_path / "run", "--steps", 100, "-n", 3)
    printed = predictions(tmp_path / "run", tmp_path / "graph")
    assert [row["id"] for row in printed] == ["'=1+1", *ids[1:]]
    assert [row["label"] for row in printed] == 3 * ["even", "'@odd"]
    assert "\n=1+1,even," in covey("predict", tmp_path / "run", tmp_path / "graph", "--raw").stdout
    assert "val_accuracy" not in metrics(tmp_path / "run")


def test_a_wrong_graph_or_a_damaged_model_is_refused(graph, tmp_path):
    assert "there is no model.safetensors" in refused("predict", tmp_path, graph)
    whole = train(graph, tmp_path, "--steps", 1)
    sizes = ["--nodes", 9, "--edges", 9, "--features", 2, "--classes", 2]
    covey("generate", "graph", *sizes, "--out", tmp_path / "other")
    assert "2 features, and the model takes 19" in refused("predict", tmp_path, tmp_path / "other")
    (tmp_path / "model.safetensors").write_bytes(whole[:-4])
    assert "model.safetensors: damaged or truncated" in refused("predict", tmp_path, graph)
