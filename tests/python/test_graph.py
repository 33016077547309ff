"""Graphs from arrays and from PyG's objects, and what is refused."""

import numpy as np
import pytest
import torch
from driver import covey as command
from torch_geometric.data import Data

import covey
import covey.pyg
from covey import Edges, Nodes


def test_arrays_make_a_graph_that_the_command_trains(tmp_path):
    draw = np.random.default_rng(0)
    splits = {"train": np.arange(50) < 30, "val": [30, 31], "test": [49, 40]}
    nodes = Nodes(50, draw.random((3, 50)).T, np.arange(50, dtype="u1") % 4, splits)
    covey.write_graph(tmp_path / "g", nodes, Edges(*draw.integers(50, size=(2, 200), dtype="i4")))
    graph = covey.Graph(tmp_path / "g")
    assert (graph.node_count(), graph.feature_count(), graph.classes()) == (50, 3, list("0123"))
    assert graph.split("test").tolist() == [40, 49]
    command("train", "sage", tmp_path / "g", "--epochs", 1, "--out", tmp_path / "run")


def test_an_imported_graph_has_its_users_ids(tmp_path):
    (tmp_path / "edges.csv").write_text("source,target\nann,bø\nbø,cy\n")
    command("import", "--edges", tmp_path / "edges.csv", "--out", tmp_path / "g")
    assert sorted(covey.Graph(tmp_path / "g").node_names([0, 1, 2])) == ["ann", "bø", "cy"]


@pytest.mark.parametrize(
    ("nodes", "edges", "error", "message"),
    [
        (Nodes(3), Edges([0, 1], [1]), covey.ArgumentError, r"targets has the shape \[1\]"),
        (Nodes(3), Edges([0.5], [1]), TypeError, "must hold integers"),
        (Nodes(3), Edges([0], [3]), covey.RangeError, r"targets\[0\] is not a node"),
        (Nodes(3, np.ones((2, 4))), Edges([0], [1]), covey.ArgumentError, r"must have \[3, any\]"),
        (Nodes(1, [["a"]]), Edges([], []), TypeError, "must hold numbers"),
        (Nodes(1, [[np.nan]]), Edges([], []), covey.RangeError, "not finite"),
        (Nodes(1, labels=[2**32]), Edges([], []), covey.ArgumentError, "is 4294967296"),
        (Nodes(2**64 + 1), Edges([], []), covey.ArgumentError, "count is"),
        (Nodes(1, None, [0], {"val": [0], "test": [0]}), Edges([], []), ValueError, "two splits"),
        ({"a": Nodes(1)}, {("a", "b", "c"): Edges([], [])}, ValueError, "target type of b is 'c'"),
        ({}, {}, covey.ArgumentError, "1 to 256 types"),
        (None, Edges([], []), TypeError, "must be covey.Nodes"),
    ],
)
def test_bad_arrays_are_refused_by_name(tmp_path, nodes, edges, error, message):
    with pytest.raises(error, match=message):
        covey.write_graph(tmp_path / "g", nodes, edges)
    assert not list(tmp_path.iterdir())


def test_a_missing_graph_is_an_input_error(tmp_path):
    with pytest.raises(covey.InputError, match="nothing"):
        covey.Graph(tmp_path / "nothing")


def test_storing_pygs_graph_names_what_it_leaves_out(tmp_path):
    data = Data(torch.ones(3, 2), torch.tensor([[0], [1]]), y=torch.rand(3), pos=torch.ones(3, 3))
    with pytest.warns(UserWarning, match="leaves out pos, y$"):
        covey.pyg.write_graph(tmp_path / "g", data)
