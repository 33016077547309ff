"""`train linear`: the optimum, the same bits, mixing, and lost workers."""

import json
import os
import signal

import numpy as np
import pytest
from driver import Running, covey, data, events, metrics, model, needs_ulfm, refused, rows_of
from planned import groups_of, lose_workers
from safetensors import safe_open
from safetensors.numpy import load_file

ROWS = 1009


def linear(file, out, *flags):
    covey("train", "linear", file, "--out", out, *flags)
    return metrics(out)


def write_csv(path, features, labels):
    names = [f"x{i}" for i in range(features.shape[1])]
    lines = [",".join(map(str, [*row, label])) for row, label in zip(features, labels, strict=True)]
    path.write_text("\n".join([",".join([*names, "label"]), *lines, ""]))
    return path


def write_libsvm(path, features, labels):
    pairs = [" ".join(f"{i + 1}:{x}" for i, x in enumerate(row) if x) for row in features]
    path.write_text("".join(f"{label} {text}\n" for label, text in zip(labels, pairs, strict=True)))
    return path


@pytest.fixture(scope="module")
def sparse(tmp_path_factory):
    """Three classes, from 300 features of which a row has about 30."""
    random = np.random.default_rng(0)
    features = (random.random((ROWS, 300)) < 0.1) * random.integers(1, 9, (ROWS, 300)) / 4
    labels = (features[:, :30] @ random.standard_normal((30, 3))).argmax(axis=1)
    return write_libsvm(tmp_path_factory.mktemp("sparse") / "rows.svm", features, labels)


def unscaled_columns():
    """Columns from 1e-6 to 1e9 in size, some far from 0, and what they are once standardised."""
    standard = np.random.default_rng(1).standard_normal((ROWS, 5))
    columns = standard * [1e-6, 1, 3e4, 10, 1e7] + [0, 5, 1e5, 2000, 1.7e9]
    return columns.astype(np.float32), standard


@pytest.mark.parametrize("write", [write_csv, write_libsvm])
def test_least_squares_reaches_the_optimum_on_unscaled_columns(tmp_path, write):
    columns, standard = unscaled_columns()
    noise = np.random.default_rng(2).standard_normal(ROWS)
    labels = 1e6 + 500 * (standard @ [1, -2, 0.5, 3, 1] + noise)
    file = write(tmp_path / "rows", columns, labels)
    scores = linear(file, tmp_path / "run", "--test", file)
    design = np.c_[standard, np.ones(ROWS)]
    best = design @ np.linalg.lstsq(design, labels)[0]
    printed = [
        float(row["prediction"]) for row in rows_of(covey("predict", tmp_path / "run", file))
    ]
    assert np.sqrt(np.mean((printed - best) ** 2)) < 25
    assert scores["test_rmse"] == pytest.approx(np.std(labels - best), rel=1e-3)
    assert scores["train_loss"] == pytest.approx(scores["test_rmse"] ** 2, rel=0.03)


@pytest.mark.parametrize("flags", [[], ["-n", 3, "--mix", 2]], ids=str)
def test_logistic_regression_minimises_the_stated_objective(tmp_path, flags):
    random = np.random.default_rng(3)
    features = (random.random((ROWS, 12)) < np.geomspace(0.01, 0.5, 12)).astype(int)
    labels = (features @ random.standard_normal(12) + random.logistic(size=ROWS) > 0).astype(int)
    file = write_libsvm(tmp_path / "rows", features, labels)
    linear(file, tmp_path / "run", "--weight-decay", 0.01, "--batch", 64, "--steps", 8000, *flags)
    design = np.c_[features, np.ones(ROWS)]
    penalty = np.diag([0.01] * 12 + [0])
    best = np.zeros(13)
    for _ in range(20):
        chances = 1 / (1 + np.exp(-design @ best))
        curvature = design.T * (chances * (1 - chances)) @ design / ROWS + penalty
        best -= np.linalg.solve(curvature, design.T @ (chances - labels) / ROWS + penalty @ best)
    tensors = load_file(tmp_path / "run" / "model.safetensors")
    assert not tensors["center"].any()
    assert [*tensors["weight"][0], *tensors["bias"]] == pytest.approx(best, abs=0.02)


def hard_columns(kind):
    random = np.random.default_rng(4)
    columns = random.standard_normal((8000, 10))
    if kind == "correlated":
        columns = columns[:, :1] + 0.05 * random.standard_normal(columns.shape)
        return columns, 20 * (columns[:, 0] - columns[:, 1]) + columns[:, 2]
    if kind == "long tails":
        columns = np.exp(2 * columns)
        return columns, columns[:, 0] - columns[:, 1] + columns[:, 2] / 2 - 1
    return columns, 1.5 * columns[:, 0] - columns[:, 1] - 6.5


@pytest.mark.parametrize("kind", ["correlated", "long tails", "a rare class"])
def test_the_defaults_come_close_to_the_optimum_on_hard_columns(tmp_path, kind):
    columns, logits = hard_columns(kind)
    labels = (logits + np.random.default_rng(5).logistic(size=len(logits)) > 0).astype(int)
    linear(write_csv(tmp_path / "rows.csv", columns, labels), tmp_path / "run")
    design = np.c_[(columns - columns.mean(axis=0)) / columns.std(axis=0), np.ones(len(labels))]
    penalty = np.diag([1.0] * 10 + [0])
    best = np.zeros(11)
    for _ in range(60):
        chances = np.exp(-np.logaddexp(0, -design @ best))
        curvature = design.T * (chances * (1 - chances)) @ design + penalty
        best -= np.linalg.solve(curvature, design.T @ (chances - labels) + penalty @ best) / 2
    tensors = load_file(tmp_path / "run" / "model.safetensors")
    weights = tensors["weight"][0, ::2]

    def objective(outputs, standard):
        return np.logaddexp(0, (1 - 2 * labels) * outputs).sum() + standard @ standard / 2

    outputs = (columns - tensors["center"][::2]) @ weights + tensors["bias"]
    found = objective(outputs, weights * columns.std(axis=0))
    assert found < 1.02 * objective(design @ best, best[:10])


def test_a_signal_between_distant_commits_saves_the_run(sparse, tmp_path):
    flags = ["--steps", 10**9, "--commit-every", 10**9, "-n", 2]
    with Running(tmp_path, "train", "linear", sparse, *flags) as running:
        running.wait_for("step")
        running.process.send_signal(signal.SIGTERM)
        running.finish(code=75)
    assert events(tmp_path, "checkpoint")[-1]["step"] == events(tmp_path, "stop")[0]["step"]


@pytest.mark.parametrize(
    ("loss", "classes"), [("logistic", 2), ("logistic", 4), ("hinge", 2), ("hinge", 4)]
)
def test_classes_are_learned_and_follow_from_the_model_file(tmp_path, loss, classes):
    columns, standard = unscaled_columns()
    names = np.array(["=a", "b c", "d", "é"])[standard[:, :classes].argmax(axis=1)]
    file = write_csv(tmp_path / "rows.csv", columns, names)
    scores = linear(file, tmp_path / "run", "--loss", loss, "--test", file)
    assert scores["test_accuracy"] > 0.95
    with safe_open(tmp_path / "run" / "model.safetensors", "numpy") as stored:
        known = np.array(json.loads(stored.metadata()["data"])["classes"])
        weight, bias, center = map(stored.get_tensor, ["weight", "bias", "center"])
    outputs = (columns - center[::2]).astype(float) @ weight[:, ::2].T + bias
    outputs = np.c_[np.zeros(ROWS), outputs] if classes == 2 else outputs
    printed = rows_of(covey("predict", tmp_path / "run", file, "--raw"))
    assert [row["label"] for row in printed] == list(known[outputs.argmax(axis=1)])
    assert np.mean(known[outputs.argmax(axis=1)] == names) == pytest.approx(scores["test_accuracy"])
    if loss == "logistic":
        chances = 1 / np.exp(outputs - outputs.max(axis=1, keepdims=True)).sum(axis=1)
        assert [float(row["probability"]) for row in printed] == pytest.approx(chances, abs=1e-5)


LONG = ["--epochs", 1000, "--batch", 200, "--checkpoint-every", 100]


@pytest.fixture(scope="module")
def reference(sparse, tmp_path_factory):
    run = tmp_path_factory.mktemp("reference")
    linear(sparse, run, *LONG)
    return run


def test_the_model_is_the_same_on_any_workers_and_when_extended(sparse, reference, tmp_path):
    linear(sparse, tmp_path, *LONG, "--steps", 77, "-n", 3, "--slices", 5)
    linear(sparse, tmp_path, *LONG, "--steps", 1280, "-n", 2)
    scores = linear(sparse, tmp_path, *LONG, "-n", 5)
    assert [event["step"] for event in events(tmp_path, "start")] == [0, 77, 1280]
    assert model(tmp_path) == model(reference)
    assert scores["train_loss"] == metrics(reference)["train_loss"]
    assert not (tmp_path / ".covey-rows").exists()


def test_the_model_is_the_same_on_any_threads(sparse, tmp_path):
    for threads in [1, 3]:
        linear(
            sparse, tmp_path / str(threads), "--batch", ROWS, "--steps", 70, "--threads", threads
        )
    assert model(tmp_path / "1") == model(tmp_path / "3")


def kill_one(file, out, *flags):
    with Running(out, "train", "linear", file, *flags) as running:
        running.wait_for("checkpoint", 100)
        os.kill(running.pids()[0], signal.SIGKILL)
        running.finish()
    recovery = events(out, "recover")[0]
    following = events(out, "recover", "step")
    assert following[following.index(recovery) + 1]["step"] == recovery["step"] + 1


@pytest.mark.parametrize("recovery", ["auto", "restart"])
def test_a_kill_leaves_the_model_the_same(sparse, reference, memory_path, recovery):
    kill_one(sparse, memory_path, *LONG, "-n", 4, "--recovery", recovery)
    assert model(memory_path) == model(reference)
    assert metrics(memory_path)["samples"] == 1000 * ROWS


@needs_ulfm
@pytest.mark.parametrize("mix", [[2], [3, "--mix-overlap"], [2, "--mix-hosts"]], ids=str)
def test_mixing_goes_on_after_a_kill_and_counts_each_row_once(sparse, reference, memory_path, mix):
    words = ["train", "linear", sparse, *LONG, "-n", 4, "--mix", *mix]
    assert groups_of(lose_workers(memory_path, {5: [0]}, *words)) == [("in_place", 3)]
    scores = metrics(memory_path / "run")
    assert scores["samples"] == 1000 * ROWS
    assert scores["train_loss"] == pytest.approx(metrics(reference)["train_loss"], rel=0.1)


def test_workers_without_rows_are_fine(tmp_path):
    (tmp_path / "two").write_text("1 1:1\n-1 2:1\n")
    for mix in ["all", 2]:
        flags = ["-n", 5, "--mix", mix, "--test", tmp_path / "two", "--epochs", 100]
        scores = linear(tmp_path / "two", tmp_path / str(mix), *flags)
        assert (scores["samples"], scores["test_accuracy"]) == (200, 1)


def test_other_data_or_settings_are_refused(sparse, tmp_path):
    start = ["train", "linear", sparse, "--out", tmp_path / "run"]
    assert "group size from 2" in refused(*start, "--mix", 1)
    assert "need a group size" in refused(*start, "--mix-hosts")
    covey(*start, "--steps", 5)
    assert "--mix was all and is now 2" in refused(*start, "--mix", 2)
    assert "--loss was logistic and is now hinge" in refused(*start, "--loss", "hinge")
    (tmp_path / "other").write_text(sparse.read_text() + "0 1:1\n")
    assert "fingerprint" in refused("train", "linear", tmp_path / "other", *start[3:])
    assert not (tmp_path / "run" / ".covey-rows").exists()


def test_a_rate_that_diverges_fails_with_advice(sparse, tmp_path):
    done = covey("train", "linear", sparse, "--lr", 1e30, "-n", 2, "--out", tmp_path, code=1)
    assert "lower --lr" in done.stderr
    assert not (tmp_path / "model.safetensors").exists()


@pytest.mark.parametrize(("workers", "more"), [(1, []), (4, []), (7, []), (4, ["--mix-every", 16])])
def test_accuracy_on_a9a_with_mixing(tmp_path, workers, more):
    flags = ["--test", data("a9a/a9a.t.gz"), "--mix", 2, *more, "-n", workers]
    scores = linear(data("a9a/a9a.gz"), tmp_path, *flags)
    assert scores["test_accuracy"] >= 0.848
    assert scores["samples"] == 8 * 32561


def test_accuracy_on_a9a_after_a_kill(memory_path):
    flags = ["--test", data("a9a/a9a.t.gz"), "--mix", 2, "-n", 4, "--checkpoint-every", 100]
    kill_one(data("a9a/a9a.gz"), memory_path, *flags, "--epochs", 100)
    assert metrics(memory_path)["test_accuracy"] >= 0.848
    assert metrics(memory_path)["samples"] == 100 * 32561
