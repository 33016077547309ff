"""Classes, quantities and sets of labels, and the metrics that choose an epoch."""

import numpy as np
import pytest
from driver import covey, events, metrics, model, refused
from graphs import SMALL, SPLITS, features, labelled, numbers, predicted

NODES = 1000
X = features(NODES)
IS_TEST = np.resize(SPLITS, NODES) == "test"
RARE = (X[:, 0] + np.random.default_rng(5).normal(size=NODES) / 2 > 1.9).astype(int)


def train(graph, out, *flags):
    covey("train", "sage", graph, *SMALL, "--epochs", 25, "--out", out, *flags)
    return metrics(out)


def auc(scores, truth):
    gaps = scores[truth][:, None] - scores[~truth]
    return (gaps > 0).mean() + (gaps == 0).mean() / 2


def f1(claimed, truth):
    return 2 * (claimed & truth).sum() / (claimed.sum() + truth.sum())


@pytest.mark.parametrize(("center", "scale"), [(3, 1), (2e6, 5e4), (0, 1e-6)])
def test_quantities_are_learned_at_any_scale(tmp_path, center, scale):
    truth = center + scale * (2 * X[:, 0] - X[:, 1] + 1e-4 * np.arange(NODES))
    graph = labelled(tmp_path, X, truth)
    found = train(graph, tmp_path / "run", "--dropout", 0)
    answers = numbers(predicted(tmp_path / "run", graph), "prediction")[:, 0]
    assert found["test_rmse"] < truth.std() / 4
    error = np.sqrt(np.mean((answers - truth)[IS_TEST] ** 2))
    assert found["test_rmse"] == pytest.approx(error, rel=1e-3)
    scores = [event["val_rmse"] for event in events(tmp_path / "run", "validation")]
    assert found["best_epoch"] == np.argmin(scores)


@pytest.mark.parametrize("metric", ["auc", "macro_f1", "accuracy"])
def test_several_labels_a_node(tmp_path, metric):
    truth = X[:, :3] > [0, 0.5, 1]
    cells = ["|".join(np.array(list("abc"))[row]) or "[]" for row in truth]
    graph = labelled(tmp_path, X, cells, "--label-kind", "multi")
    found = train(graph, tmp_path / "run", "--metric", metric)
    rows = predicted(tmp_path / "run", graph, "--probabilities")
    chances, truth = numbers(rows, "probability_")[IS_TEST], truth[IS_TEST]
    claimed = np.array([[name in row["labels"].split("|") for name in "abc"] for row in rows])
    assert (claimed[IS_TEST] == (chances > 0.5)).all()
    expected = {
        "auc": np.mean([auc(*pair) for pair in zip(chances.T, truth.T, strict=True)]),
        "macro_f1": np.mean([f1(*pair) for pair in zip(chances.T > 0.5, truth.T, strict=True)]),
        "accuracy": ((chances > 0.5) == truth).mean(),
    }
    assert found[f"test_{metric}"] == pytest.approx(expected[metric], abs=1e-4)
    assert found["test_macro_f1"] == pytest.approx(expected["macro_f1"])
    assert found[f"test_{metric}"] > 0.6


@pytest.mark.parametrize("classes", [4, 90])
def test_the_metrics_of_classes_are_those_of_the_answers(tmp_path, classes):
    truth = np.argsort(np.argsort(X[:, 0])) * classes // NODES
    graph = labelled(tmp_path, X, truth, "--label-kind", "class")
    for metric in ["auc", "macro_f1"]:
        found = train(graph, tmp_path / metric, "--metric", metric)
        chances = numbers(predicted(tmp_path / metric, graph, "--probabilities"), "probability_")
        chances, right = chances[IS_TEST], truth[IS_TEST]
        best = chances.argmax(1)
        if metric == "auc":
            expected = [auc(chances[:, k], right == k) for k in set(right)]
        else:
            expected = [f1(best == k, right == k) for k in {*right, *best}]
        assert found[f"test_{metric}"] == pytest.approx(np.mean(expected), abs=1e-3)
        assert found["test_accuracy"] == pytest.approx((best == right).mean())


def test_a_rare_class_is_judged_by_auc_and_found_with_balanced_weights(tmp_path):
    graph = labelled(tmp_path, X, RARE)
    found = train(graph, tmp_path / "plain")
    assert found["test_auc"] > 0.8 and found["best_epoch"] > 0 and "test_accuracy" in found
    train(graph, tmp_path / "balanced", "--class-weights", "balanced")
    recalls = [
        np.mean([row["label"] == "1" for row in predicted(tmp_path / run, graph)], where=RARE == 1)
        for run in ["plain", "balanced"]
    ]
    assert recalls[1] > max(recalls[0] + 0.2, 0.7)


def test_a_run_keeps_the_metric_that_it_began_with(tmp_path):
    graph = labelled(tmp_path, X, RARE)
    train(graph, tmp_path / "whole", "--metric", "accuracy")
    train(graph, tmp_path / "run", "--metric", "accuracy", "--epochs", 2)
    assert "test_auc" not in train(graph, tmp_path / "run", "-n", 2)
    assert model(tmp_path / "run") == model(tmp_path / "whole")
    again = ["train", "sage", graph, *SMALL, "--out", tmp_path / "run"]
    assert "--metric" in refused(*again, "--metric", "auc")


def test_early_stopping_ends_the_run_and_more_patience_continues_it(tmp_path):
    graph = labelled(tmp_path, X, np.random.default_rng(6).integers(3, size=NODES))
    flags = ["--epochs", 200, "--early-stopping"]
    found = train(graph, tmp_path / "run", *flags, 2)
    assert found["steps"] == 3 * (found["best_epoch"] + 3)
    assert train(graph, tmp_path / "run", *flags, 2, "-n", 2)["steps"] == found["steps"]
    longer = train(graph, tmp_path / "run", *flags, 9)
    assert longer["steps"] == 3 * (longer["best_epoch"] + 10)
    train(graph, tmp_path / "whole", *flags, 9)
    assert model(tmp_path / "run") == model(tmp_path / "whole")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--metric rmse", "the labels are classes"),
        ("--metric recall_at_0", "recall_at_K"),
        ("--metric mrr --task node", "needs --task link"),
        ("--metric macro_f1 --task link", "links take --metric auc"),
        ("--class-weights balanced --task link", "labels of nodes"),
        ("--split time", "needs --task link"),
        ("--split time --task link", "no times"),
        ("--split column --task link", "no splits"),
        ("--target paper", "those are node"),
        ("--heads 2", "train gat"),
    ],
)
def test_flags_that_do_not_fit_are_refused(graph, tmp_path, flags, cause):
    assert cause in refused("train", "sage", graph, *flags.split(), "--out", tmp_path / "run")
    assert not (tmp_path / "run").exists()
