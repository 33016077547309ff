"""What a release has stored opens whole, and is trained on as that release would have.

The parts that need Spark, Lightning or Transformers are with their other tests in tests/python.
"""

import csv
import json
import pickle

import numpy as np
import pytest
import stored_runs
import torch
import xgboost
from driver import covey as command
from driver import events, metrics
from stored_boosting import PARAMS, SEARCHES, TRAININGS, margins
from stored_data import NODES, NUMBERS, SOURCES, TARGETS, X, Y, in_each_set
from stored_graphs import PEOPLE, RATED
from stored_states import NESTED, PROGRAMS, kinds, python_state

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
    found = cells(stored_runs.predict(folder, run), width)
    near = [c if isinstance(c, str) else pytest.approx(c, abs=2e-4, rel=1e-5) for c in expected]
    assert found == near


def first_step(folder):
    return events(folder, "start")[0]["step"]


@in_each_set(*stored_runs.RUNS)
def test_a_model_predicts_and_its_checkpoint_is_trained_on(stored_set, name):
    assert_predicts(stored_set, name, 6)
    next((stored_set / name).glob("model.*")).unlink()
    said = stored_runs.train(stored_set, name, 9).stderr
    assert "warning" not in said.replace("warning: with --mix-every", "")
    assert first_step(stored_set / name) == 6
    if stored_runs.RUNS[name].startswith("boost"):
        # Another XGBoost may grow other trees.
        before = cells((stored_set / f"{name}-6.csv").read_text(), 3)
        assert cells(stored_runs.predict(stored_set, name), 3) != before
    else:
        assert_predicts(stored_set, name, 9)
        # The best epoch may be an earlier one, so this is what shows the last weights.
        loss = float((stored_set / f"{name}-loss.txt").read_text())
        assert metrics(stored_set / name)["train_loss"] == pytest.approx(loss, rel=1e-4)


@in_each_set("log")
def test_a_log_is_read(stored_set, name):
    status = json.loads(command("status", stored_set / name, "--json").stdout)
    assert (status["state"], status["step"], status["worker_counts"]["most"]) == ("done", 6, 1)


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


@in_each_set("column-graph", "quantity-graph", "multi-graph")
def test_a_graph_from_a_table_has_its_columns_labels_and_splits(stored_set, name):
    graph = covey.Graph(stored_set / name)
    (batch,) = NeighborLoader(graph, [-1], batch_size=NODES)
    ages = np.array(PEOPLE["age"][1:])
    towns = np.eye(3)[NUMBERS % 3].T
    features = np.array([PEOPLE["income"], [ages.mean(), *ages], NUMBERS == 0, *towns]).T
    assert batch.x.numpy() == pytest.approx(features)
    # Python has no access to other labels, which the runs' losses check.
    if name == "column-graph":
        assert batch.y.tolist() == Y.tolist()
    for split in ["train", "val", "test"]:
        assert graph.split(split).tolist() == [i for i in NUMBERS if PEOPLE["split"][i] == split]


@in_each_set(*PROGRAMS)
def test_a_python_state_is_trained_on(stored_set, name):
    losses = PROGRAMS[name](stored_set / name, 3)
    assert first_step(stored_set / name) >= 2
    assert losses == pytest.approx(np.loadtxt(stored_set / f"{name}-losses.txt"), rel=1e-4)


def test_a_python_state_has_its_values(stored_set):
    state = python_state(stored_set / "python")
    covey.run(lambda _: None)(state)
    assert state.array.tolist() == [1, 2, 3] and state.nested == NESTED


@in_each_set("draws")
def test_a_python_state_has_the_rarer_kinds_of_values(stored_set, name):
    state = covey.State(folder=stored_set / name, kinds=[])
    assert repr(covey.run(lambda state: state.kinds)(state)) == repr(kinds())


def assert_close(found, path):
    assert found == pytest.approx(np.loadtxt(path), abs=1e-5)


@pytest.mark.filterwarnings("error")
def test_boosting_goes_on_from_a_folder_and_from_a_pickle(stored_set):
    rows, state = xgboost.DMatrix(X, Y), pickle.loads((stored_set / "state.pickle").read_bytes())
    resumed = covey.xgboost.train(PARAMS, rows, 5, checkpoint_dir=stored_set / "xgboost")
    assert first_step(stored_set / "xgboost") == 3
    for booster in [resumed, covey.xgboost.next_steps(rows, state, 2).booster()]:
        assert booster.num_boosted_rounds() == 5
        assert_close(margins(booster[:3]), stored_set / "xgboost-margins.txt")


@pytest.mark.filterwarnings("ignore:.*gblinear", "ignore:DART changes")
@in_each_set(*TRAININGS)
def test_other_boosters_go_on_from_their_folders(stored_set, name):
    folder, train = stored_set / name, TRAININGS[name]
    before = train(folder, 3)
    assert first_step(folder) == 3
    assert_close(margins(before), stored_set / f"{name}-margins.txt")
    after = train(folder, 5)
    assert after.num_boosted_rounds() == before.num_boosted_rounds() + 2
    assert not np.allclose(margins(after), margins(before))


@in_each_set(*SEARCHES)
def test_a_finished_and_an_interrupted_fit_find_their_folders(stored_set, name):
    expected = np.loadtxt(stored_set / f"{name}-scores.txt")
    finished, interrupted = (SEARCHES[name](stored_set / name) for _ in range(2))
    assert [first_step(folder) for folder in sorted((stored_set / name).iterdir())] == [5, 3]
    assert finished == pytest.approx(expected, abs=1e-5)
    # Another XGBoost may grow other trees.
    assert len(interrupted) == 5 and interrupted[:3] == pytest.approx(expected[:3], abs=1e-5)


@in_each_set("estimator.pickle")
def test_a_pickled_estimator_predicts(stored_set, name):
    model = pickle.loads((stored_set / name).read_bytes())
    assert_close(model.predict_proba(X)[:, 1], stored_set / "estimator-probabilities.txt")
    assert model.get_params()["checkpoint_every"] == 3
