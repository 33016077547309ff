"""`covey train gcn`."""

import json
import statistics

import numpy as np
import pytest
import torch
from driver import MODEL, covey, data, metrics, model, refused, rows_of
from safetensors import safe_open
from safetensors.torch import load_file
from torch_geometric.nn import GCN

CASES = {
    "node": [],
    "bf16": ["--precision", "bf16", "--embedding", 5],
    "link": ["--task", "link", "--batch", 200],
}


def train(graph, out, *flags):
    covey("train", "gcn", graph, *MODEL, "--out", out, *flags)
    return model(out)


@pytest.mark.parametrize("case", CASES)
def test_the_model_is_the_same_on_any_workers(graph, tmp_path, case):
    flags = [*CASES[case], "--steps", 9]
    train(graph, tmp_path / "more", *flags, "--steps", 3, "-n", 2)
    assert train(graph, tmp_path / "more", *flags, "-n", 3) == train(graph, tmp_path / "a", *flags)


def test_pygs_model_reads_the_file_and_predicts_the_same(tmp_path):
    """The edges are directed, and have loops, repeats and nodes that none leads to."""
    random = np.random.default_rng(0)
    x = random.normal(size=(200, 6)).round(3)
    ends = np.vstack(
        [random.integers(200, size=(400, 2)), [[3, 3], [4, 4], [4, 4], [1, 2], [1, 2]]]
    )
    rows = [f"{i},{','.join(map(str, row))},c{row[:3].argmax()}" for i, row in enumerate(x)]
    (tmp_path / "nodes.csv").write_text("\n".join(["id,a,b,c,d,e,f,label", *rows]))
    np.savetxt(tmp_path / "edges.csv", ends, "%d", ",", header="src,dst", comments="")
    files = ["--edges", tmp_path / "edges.csv", "--nodes", tmp_path / "nodes.csv"]
    covey("import", *files, "--out", tmp_path / "graph")
    train(tmp_path / "graph", tmp_path / "run", "--epochs", 20)

    path = tmp_path / "run" / "model.safetensors"
    theirs = GCN(6, 24, 2, 3).eval()
    theirs.load_state_dict(load_file(path))
    expected = theirs(torch.tensor(x).float(), torch.tensor(ends.T)).softmax(1).max(1)
    with safe_open(path, "numpy") as file:
        classes = json.loads(file.metadata()["classes"])
    printed = rows_of(covey("predict", tmp_path / "run", tmp_path / "graph"))
    assert [row["label"] for row in printed] == [classes[i] for i in expected.indices]
    found = [float(row["probability"]) for row in printed]
    assert found == pytest.approx(expected.values.tolist(), abs=1e-5)


def test_cora_comes_within_a_point_of_pyg(tmp_path):
    folder = data("cora-planetoid")
    files = ["--edges", folder / "edges.csv", "--nodes", folder / "nodes.csv", "--undirected"]
    covey("import", *files, "--features", folder / "features.svm", "--out", tmp_path / "graph")
    flags = "--fanout 10,10 --hidden 64 --lr 0.01 --weight-decay 5e-4 --batch 140 --epochs 50"
    for seed in range(5):
        train(tmp_path / "graph", tmp_path / str(seed), *flags.split(), "--seed", seed)
    scores = [metrics(tmp_path / str(seed))["test_accuracy"] for seed in range(5)]
    print(scores)
    assert statistics.mean(scores) >= 0.807 - 0.01


def test_a_run_of_another_kind_is_not_resumed(graph, tmp_path):
    train(graph, tmp_path, "--steps", 1)
    message = refused("train", "sage", graph, *MODEL, "--out", tmp_path)
    assert "gcn" in message and "sage" in message
