"""Attention and typed graphs, against PyG."""

import json

import numpy as np
import pytest
import torch
from driver import covey, metrics, model, refused
from graphs import SMALL, features, labelled, numbers, papers, predicted
from safetensors import safe_open
from safetensors.torch import load_file
from torch_geometric.nn import GAT, GATConv, GraphSAGE, SAGEConv


def train(kind, graph, out, *flags):
    covey("train", kind, graph, *SMALL, "--epochs", 5, "--out", out, *flags)
    return load_file(out / "model.safetensors")


@pytest.mark.parametrize(("kind", "hub"), [("gat", 0), ("gat", 300_000), ("sage", 300_000)])
def test_pygs_model_reads_the_file_and_predicts_the_same(tmp_path, kind, hub):
    """The edges have loops and repeats. A hub's list is too long to be read at once."""
    x, random = features(200), np.random.default_rng(0)
    ends = np.vstack([random.integers(200, size=(400, 2)), [[3, 3], [4, 4], [4, 4], [1, 2]] * 2])
    ends = np.vstack([ends, np.column_stack([random.integers(200, size=hub), np.full(hub, 9)])])
    graph = labelled(tmp_path, x, x[:, :3].argmax(1), edges=ends)
    theirs = (GAT(4, 16, 2, 3, heads=4) if kind == "gat" else GraphSAGE(4, 16, 2, 3)).eval()
    theirs.load_state_dict(train(kind, graph, tmp_path / "run"))
    inputs = torch.tensor(x), torch.tensor(ends.T)
    with torch.no_grad():
        expected = theirs.double()(*inputs).softmax(1).numpy()
        hidden = theirs.convs[0](*inputs).relu().numpy()
    rows = predicted(tmp_path / "run", graph, "--probabilities")
    assert numbers(rows, "probability_") == pytest.approx(expected, abs=1e-4)
    vectors = numbers(predicted(tmp_path / "run", graph, "--hidden"), "z")
    assert vectors == pytest.approx(hidden, abs=1e-3)
    assert predicted(tmp_path / "run", graph, "--probabilities", "-n", 3) == rows


def typed_layer(kind, tensors, layer, rows, edges, width):
    """The papers' or the authors' outputs, from one of PyG's layers for each type of edge."""
    own = {"sage": ("lin_r.weight", "lin_l.bias"), "gat": ("lin.weight", "bias")}[kind]
    sums = {}
    for number, (source, target, index) in enumerate(edges):
        prefix, sizes = (
            f"convs.{layer}.edges.{number}.",
            (rows[source].shape[1], rows[target].shape[1]),
        )
        state = {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}
        if not state:
            continue
        if kind == "gat":
            state["lin_src.weight"] = state.pop("lin.weight")
            heads = {"heads": 4, "concat": layer == 0, "add_self_loops": False}
            conv = GATConv(sizes, state["att_src"].shape[2], **heads, bias=False)
        else:
            conv = SAGEConv(sizes, width, root_weight=False, bias=False)
        conv.load_state_dict(state)
        weight, bias = (tensors[f"convs.{layer}.nodes.{target}.{name}"] for name in own)
        sums.setdefault(target, rows[target] @ weight.T + bias)
        sums[target] = sums[target] + conv((rows[source], rows[target]), index)
    return sums


@pytest.mark.parametrize("kind", ["sage", "gat"])
def test_a_typed_model_is_the_sum_of_pygs_layers(tmp_path, kind):
    graph = papers(tmp_path)
    tensors = train(kind, graph, tmp_path / "run")
    with safe_open(tmp_path / "run" / "model.safetensors", "numpy") as file:
        authors, known = json.loads(file.metadata()["network"])["node_types"]
    assert (authors["embedding"], known["embedding"]) == (64, 0)
    x = torch.tensor(features(400, 2) * [1, 1e5])
    for k, column in enumerate(known["columns"]):
        x[:, k] = (x[:, k] - column.get("center", 0)) / column.get("scale", 1)
    names = [row["id"] for row in predicted(tmp_path / "run", graph, "--embeddings")]
    table = np.loadtxt(tmp_path / "writes.csv", str, delimiter=",", skiprows=1)
    writes = torch.tensor([[names.index(author), int(paper)] for author, paper in table]).T
    cites = torch.tensor(np.loadtxt(tmp_path / "cites.csv", int, delimiter=",", skiprows=1)).T
    edges = [(0, 1, writes), (1, 1, cites), (1, 0, writes.flip(0))]
    with torch.no_grad():
        rows = typed_layer(kind, tensors, 0, [tensors["embedding.weight"], x.float()], edges, 16)
        logits = typed_layer(kind, tensors, 1, [rows[0].relu(), rows[1].relu()], edges, 3)[1]
    found = numbers(predicted(tmp_path / "run", graph, "--probabilities"), "probability_")
    assert found == pytest.approx(logits.softmax(1).numpy(), abs=1e-4)


@pytest.mark.parametrize("kind", ["sage", "gcn", "gat"])
def test_labels_are_learned_through_nodes_without_features(tmp_path, kind):
    graph = papers(tmp_path)
    train(kind, graph, tmp_path / "run", "--target", "paper", "--epochs", 15)
    assert metrics(tmp_path / "run")["test_accuracy"] > 0.9
    swapped = papers(tmp_path / "swapped", columns=(1, 0))
    found, expected = (predicted(tmp_path / "run", g, "--probabilities") for g in [swapped, graph])
    assert numbers(found, "prob") == pytest.approx(numbers(expected, "prob"), abs=1e-5)


def test_a_graph_with_other_types_or_an_unclear_target_is_refused(graph, tmp_path):
    typed = papers(tmp_path)
    train("sage", typed, tmp_path / "run")
    assert "author:writes:paper, paper:cites:paper" in refused("predict", tmp_path / "run", graph)
    command = ["train", "gat", typed, "--out", tmp_path / "other"]
    assert "one of author:writes:paper, paper:cites:paper" in refused(*command, "--task", "link")
    assert "those are paper" in refused(*command, "--target", "author")
    assert "multiple" in refused(*command, "--hidden", 30)
    before = model(tmp_path / "run")
    again = ["train", "sage", typed, *SMALL, "--out", tmp_path / "run"]
    assert "--ta" in refused(*again, "--task", "link", "--target", "cites")
    assert model(tmp_path / "run") == before
