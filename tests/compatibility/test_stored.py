"""What a release has stored opens whole, and is trained on as that release would have."""

import csv
import pickle

import numpy as np
import pytest
import stored
import torch
import xgboost
from driver import events, metrics
from stored import NODES, NUMBERS, PARAMS, RATED, RUNS, SOURCES, TARGETS, X, Y

import covey
import covey.xgboost
from covey.pyg import NeighborLoader


def cells(text, width=None):
    def parsed(cell):
        try:
            return float(cell)
        except ValueError:
            return cell

    return [parsed(cell) for row in csv.reader(text.splitlines()) for cell in row[:width]]


def assert_predicts(folder, run, steps):
    """Other processors round otherwise, and later releases may add columns at the end."""
    text = (folder / f"{run}-{steps}.csv").read_text()
    expected, width = cells(text), text.partition("\n")[0].count(",") + 1
    assert len(expected) > NODES
    assert cells(stored.predict(folder, run), width) == pytest.approx(expected, abs=2e-4)


@pytest.mark.parametrize("run", RUNS)
def test_a_model_predicts_and_its_checkpoint_is_trained_on(stored_set, run):
    assert_predicts(stored_set, run, 6)
    next((stored_set / run).glob("model.*")).unlink()
    assert "warning" not in stored.train(stored_set, run, 9).stderr
    assert events(stored_set / run, "start")[0]["step"] == 6
    if run == "boost":
        # Another XGBoost may grow other trees.
        before = cells((stored_set / "boost-6.csv").read_text(), 3)
        assert cells(stored.predict(stored_set, run), 3) != before
    else:
        assert_predicts(stored_set, run, 9)
        # The best epoch may be an earlier one, so this is what shows the last weights.
        loss = float((stored_set / f"{run}-loss.txt").read_text())
        assert metrics(stored_set / run)["train_loss"] == pytest.approx(loss, rel=1e-4)


def test_an_imported_graph_has_all_its_content(stored_set):
    graph = covey.Graph(stored_set / "graph")
    (batch,) = NeighborLoader(graph, [-1], batch_size=NODES)
    assert graph.node_names(NUMBERS) == [f"n{i}" for i in NUMBERS]
    assert np.array_equal(batch.x, X)
    assert [graph.classes()[label] for label in batch.y] == ["ab"[label] for label in Y]
    pairs = {*zip(SOURCES, TARGETS, strict=True), *zip(TARGETS, SOURCES, strict=True)}
    assert sorted(map(tuple, batch.edge_index.T.tolist())) == sorted(pairs)
    splits = np.concatenate([graph.split(name) for name in ["train", "val", "test"]])
    assert sorted(splits) == list(NUMBERS)


@pytest.mark.parametrize("mode", ["all", "weighted", "temporal"])
def test_a_typed_graph_has_its_features_weights_and_times(stored_set, mode):
    graph, ids = covey.Graph(stored_set / "typed-graph"), np.arange(len(SOURCES))
    options, kept = {
        "all": ({}, ids),
        "weighted": ({"weight_attr": "weight"}, ids[1::2]),
        "temporal": ({"time_attr": "time", "input_time": torch.full((NODES,), 50)}, ids[:51]),
    }[mode]
    (batch,) = NeighborLoader(graph, [9], ("film", None), batch_size=NODES, **options)
    edges = batch[RATED]
    assert sorted(edges.e_id.tolist()) == list(kept)
    assert np.array_equal(edges.edge_attr[:, 0], edges.e_id / 2)
    assert np.array_equal(batch["user"].n_id[edges.edge_index[0]], SOURCES[edges.e_id])
    assert np.array_equal(batch["film"].x[edges.edge_index[1]], X[TARGETS[edges.e_id]])
    assert ("film", "rev_rates", "user") in graph.edge_types


def test_a_python_state_is_trained_on(stored_set):
    state = stored.python_state(stored_set / "python")
    losses = covey.run(lambda state: [stored.python_step(state) for _ in range(3)])(state)
    assert losses == pytest.approx(np.loadtxt(stored_set / "python-losses.txt"), rel=1e-4)
    assert state.array.tolist() == [1, 2, 3]
    assert state.nested == {"text": "é", "tuple": (1, 2.5, None), "set": {b"x"}}


@pytest.mark.filterwarnings("error")
def test_boosting_goes_on_from_a_folder_and_from_a_pickle(stored_set):
    rows, state = xgboost.DMatrix(X, Y), pickle.loads((stored_set / "state.pickle").read_bytes())
    resumed = covey.xgboost.train(PARAMS, rows, 5, checkpoint_dir=stored_set / "xgboost")
    assert events(stored_set / "xgboost", "start")[0]["step"] == 3
    for booster in [resumed, covey.xgboost.next_steps(rows, state, 2).booster()]:
        assert booster.num_boosted_rounds() == 5
        margins = booster[:3].predict(rows, output_margin=True)
        assert margins == pytest.approx(np.loadtxt(stored_set / "xgboost-margins.txt"), abs=1e-5)
