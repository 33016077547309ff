"""`train linear --mix K --mix-every N`. `make test-faults` puts a kill at every message."""

import os

import numpy as np
import pytest
from driver import covey, events, last_weights, metrics, model, needs_ulfm, refused
from planned import Plan, groups_of

ROWS = 240
EVERY = 4
RATE = 1e-3
STRIDE = 1 if os.environ.get("COVEY_TEST_FAULTS") == "1" else 23


@pytest.fixture(scope="module")
def words(tmp_path_factory):
    """Each row has a feature of its own, whose weight then tells how often it was trained on."""
    path = tmp_path_factory.mktemp("rows") / "rows.svm"
    path.write_text("".join(f"{row % 2} {row + 1}:1\n" for row in range(ROWS)))
    descent = ["--loss", "hinge", "--lr", RATE, "--weight-decay", 0, "--batch", 12, "--epochs", 1]
    return ["train", "linear", path, *descent, "--threads", 1, "--mix", 2, "--mix-every", EVERY]


def assert_each_row_counts_once(run, worker_counts):
    """Adagrad's first step on one of W workers moves their mean by the rate over the root of W. The
    outer optimiser makes that 1.2 times as much, of which 0.3 times its momentum is yet to come."""
    weights, momentum = (
        np.frombuffer(last_weights(run, name), np.float32)[:ROWS]
        for name in ["parameters", "outer momentum"]
    )
    moved = abs(weights + 0.3 * momentum) / (1.2 * RATE)
    assert np.isclose(moved[:, None], np.power(worker_counts, -0.5), rtol=0.03).any(axis=1).all()
    assert metrics(run)["samples"] == ROWS
    assert metrics(run)["train_loss"] == pytest.approx(1, abs=0.01)


def test_commits_need_no_agreement_and_runs_repeat(words, memory_path):
    agreements = []
    for name, flags in {
        "short": ["--steps", 9],
        "long": [],
        "again": ["--checkpoint-every", 3],
    }.items():
        plan = Plan(memory_path / f"{name} trace")
        plan.run(*words, "-n", 3, *flags, "--out", memory_path / name)
        agreements.append(len(plan.points(1, "agreement")))
    assert agreements[0] == agreements[1]
    assert model(memory_path / "long") == model(memory_path / "again")
    assert_each_row_counts_once(memory_path / "long", [3])


def test_a_run_resumes_on_other_workers(words, memory_path):
    for workers, steps in [(3, 6), (1, 13), (5, 20)]:
        Plan(memory_path / str(steps)).run(
            *words, "-n", workers, "--steps", steps, "--out", memory_path / "run"
        )
    assert [event["step"] for event in events(memory_path / "run", "start")] == [0, 6, 13]
    assert_each_row_counts_once(memory_path / "run", [3, 1, 5])


@needs_ulfm
@pytest.mark.parametrize("recovery", ["auto", "restart"])
@pytest.mark.parametrize("victim", [0, 3])
def test_each_row_counts_once_after_a_kill_at_any_message(words, memory_path, victim, recovery):
    words = [*words, "-n", 4, "--no-replace", "--recovery", recovery, "--checkpoint-every", 4]
    calm = Plan(memory_path / "trace")
    calm.run(*words, "--out", memory_path / "calm")
    for point in range(len(calm.points(victim, "message")) - victim, 0, -STRIDE):
        run = memory_path / str(point)
        plan = Plan(memory_path / f"trace {point}", f"kill:{victim}:message:{point}")
        assert "no progress" not in plan.run(*words, "--out", run).stderr
        assert_each_row_counts_once(run, [4, 3])


@needs_ulfm
def test_a_worker_leaves_on_notice(words, memory_path):
    calm = Plan(memory_path / "calm trace")
    calm.run(*words, "-n", 3, "--steps", 2 * EVERY, "--out", memory_path / "calm")
    plan = Plan(memory_path / "trace", f"term:1:message:{len(calm.points(1, 'message'))}")
    plan.run(*words, "-n", 3, "--no-replace", "--out", memory_path / "run")
    assert groups_of(events(memory_path / "run", "recover")) == [("leave", 2)]
    assert_each_row_counts_once(memory_path / "run", [3, 2])


def test_flags_that_do_not_fit_are_refused(words, tmp_path):
    start = [*words[:3], "--out", tmp_path]
    assert "need a group size" in refused(*start, "--mix-every", 4)
    start += ["--mix", 2, "--mix-every"]
    assert "--mix-every" in refused(*start, 0)
    assert "leave out --mix-overlap" in refused(*start, 4, "--mix-overlap")
    assert "leave out --commit-every" in refused(*start, 4, "--commit-every", 8)
    assert "these 199 steps are shared fewer than 50" in covey(*start, 4, "--steps", 199).stderr
    assert "warning" not in covey(*start, 4, "--steps", 200).stderr
    assert "--mix-every was 4 and is now 8" in refused(*start, 8)
