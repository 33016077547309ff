"""Features that are mostly zeros are sent and multiplied without them."""

import os
import signal

import numpy as np
import pytest
from driver import MODEL, Running, covey, events, last_weights, metrics, rows_of, train

NODES, WORDS, STEPS = 1500, 400, 400


@pytest.fixture(scope="module")
def words(tmp_path_factory):
    """Some texts are empty, and some far too long for the cache's slots."""
    folder, draw = tmp_path_factory.mktemp("words"), np.random.default_rng(0)
    labels = draw.integers(2, size=NODES)
    shares = draw.choice([0, 0.04, 0.7], (NODES, 1), p=[0.02, 0.95, 0.03])
    odds = shares * np.where(np.arange(WORDS) % 2 == labels[:, None], 1.7, 0.3)
    np.save(folder / "features.npy", (draw.random(odds.shape) < odds).astype(np.float32))
    np.savetxt(folder / "edges.csv", draw.integers(NODES, size=(4 * NODES, 2)), "%d", ",")
    nodes = "".join(f"{node},{label}\n" for node, label in enumerate(labels))
    (folder / "nodes.csv").write_text(f"id,label\n{nodes}")
    files = "--edges edges.csv --nodes nodes.csv --features features.npy --undirected --out graph"
    covey("import", *files.split(), cwd=folder)
    return folder / "graph"


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_any_workers_and_cache_give_one_model_and_send_no_zeros(words, tmp_path, precision):
    flags = ["--steps", 12, "--precision", precision]
    one = train(words, tmp_path / "one", *flags)
    assert train(words, tmp_path / "cached", *flags, "-n", 2, "--threads", 2) == one
    assert train(words, tmp_path / "plain", *flags, "-n", 2, "--cache", 0) == one
    assert metrics(tmp_path / "one")["test_accuracy"] > 0.85
    train(words, tmp_path / "dense", *flags, "-n", 2, "--cache", 0, "--embedding", 1)
    cached, plain, dense = (
        events(tmp_path / run, "traffic")[0]["bytes_per_step"]
        for run in ["cached", "plain", "dense"]
    )
    assert cached < plain < dense / 2


def test_predictions_are_those_of_validation(words, tmp_path):
    train(words, tmp_path, "--steps", 12)
    labels = np.loadtxt(words.with_name("nodes.csv"), int, delimiter=",", skiprows=1)[:, 1]
    rows = rows_of(covey("predict", tmp_path, words))
    right = [int(rows[n]["label"]) == labels[n] for n in np.load(words / "common/nodes0.test.npy")]
    assert np.mean(right) == pytest.approx(metrics(tmp_path)["test_accuracy"])


def test_a_lost_workers_rows_are_taken_over(words, memory_path):
    flags = ["--steps", STEPS, "--checkpoint-every", 10]
    train(words, memory_path / "whole", *flags)
    with Running(memory_path / "run", "train", "sage", words, *MODEL, *flags, "-n", 3) as running:
        running.wait_for("checkpoint", 10)
        os.kill(running.pids()[0], signal.SIGKILL)
        running.finish()
    assert events(memory_path / "run", "recover")
    assert last_weights(memory_path / "run") == last_weights(memory_path / "whole")
