"""Attention, typed graphs and the further tasks with `--device cuda`."""

import numpy as np
import pytest
from driver import covey, last_weights, metrics, model
from graphs import SMALL, features, labelled
from variety import CASES, command


def train(words, out, *flags):
    covey(*words, "--steps", 5, "--slices", 3, "--out", out, *flags)
    return np.frombuffer(last_weights(out), np.float32)


@pytest.mark.parametrize("case", CASES)
def test_the_model_is_the_cpus_to_rounding_and_the_same_on_any_workers(memory_path, case):
    words = command(case, memory_path)
    runs = [memory_path / name for name in ["cpu", "one", "three"]]
    train(words, runs[0])
    weights = train(words, runs[1], "--device", "cuda")
    tolerance = 0.05 if "bf16" in words else 1e-3
    assert metrics(runs[1])["train_loss"] == pytest.approx(
        metrics(runs[0])["train_loss"], tolerance
    )
    shared = train(words, runs[2], "--device", "cuda", "--shard-graph", "-n", 3)
    assert shared.tobytes() == weights.tobytes()
    assert metrics(runs[2])["train_loss"] == metrics(runs[1])["train_loss"]


def test_features_are_scaled_as_on_the_cpu(memory_path):
    x = features(600)
    words = ["train", "sage", labelled(memory_path, 1e5 * x + 3e5, x.argmax(1)), *SMALL]
    expected = train(words, memory_path / "cpu")
    assert train(words, memory_path / "gpu", "--device", "cuda") == pytest.approx(
        expected, abs=1e-3
    )


def test_early_stopping_between_two_commits(memory_path):
    labels = np.random.default_rng(0).integers(3, size=600)
    words = [
        "train",
        "gat",
        labelled(memory_path, features(600), labels),
        *SMALL,
        "--device",
        "cuda",
    ]
    words += ["--early-stopping", 2, "--out", memory_path / "run"]
    covey(*words)
    first, found = model(memory_path / "run"), metrics(memory_path / "run")
    assert found["steps"] == 2 * (found["best_epoch"] + 3) and found["steps"] % 16
    covey(*words)
    assert (model(memory_path / "run"), metrics(memory_path / "run")) == (first, found)
