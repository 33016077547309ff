"""Real processes are killed, and the model stays the same."""

import os
import signal

import pytest
from driver import (
    BUILD,
    MODEL,
    Running,
    events,
    is_alive,
    last_weights,
    metrics,
    model,
    needs_ulfm,
    refused,
    train,
    wait_until,
)
from planned import Plan, groups_of, lose_workers

STEPS = 1200
LONG = ["--steps", STEPS, "--checkpoint-every", 20]
SHORT = ["--steps", 60, "--checkpoint-every", 20]


@pytest.fixture(scope="module")
def reference(graph, tmp_path_factory):
    run = tmp_path_factory.mktemp("reference")
    train(graph, run, *LONG)
    return run


@pytest.fixture(scope="module")
def short_reference(graph, tmp_path_factory):
    run = tmp_path_factory.mktemp("reference")
    train(graph, run, *SHORT)
    return run


@pytest.fixture
def tmp_path(memory_path):
    return memory_path


@pytest.fixture
def start(graph):
    return lambda out, *flags: Running(out, "train", "sage", graph, *MODEL, *LONG, *flags)


def assert_same_outcome(run, reference):
    assert model(run) == model(reference)
    # The best epoch may come before the fault, so the last weights are compared too.
    for name in ["steps", "samples", "train_loss", "test_accuracy"]:
        assert metrics(run)[name] == metrics(reference)[name]
    assert last_weights(run) == last_weights(reference)
    assert events(run)[-1]["event"] == "done"
    groups = events(run, "start", "recover")
    assert not any(is_alive(worker["pid"]) for group in groups for worker in group["workers"])


@pytest.mark.parametrize(("recovery", "rank"), [("auto", 0), ("auto", 2), ("restart", 0)])
def test_a_kill_from_outside_under_the_real_mpi(start, reference, tmp_path, recovery, rank):
    """Open MPI's own recovery fails now and then, so either way of recovering will do."""
    with start(tmp_path, "-n", 4, "--recovery", recovery) as running:
        running.wait_for("checkpoint", 40)
        os.kill(running.pids()[rank], signal.SIGKILL)
        running.finish()
    assert_same_outcome(tmp_path, reference)
    assert events(tmp_path, "recover")[0]["step"] >= 40


@pytest.fixture
def lose(graph, short_reference, tmp_path):
    def run(losses, *flags):
        words = ["train", "sage", graph, *MODEL, *SHORT, "-n", 4, *flags]
        recoveries = lose_workers(tmp_path, losses, *words)
        assert_same_outcome(tmp_path / "run", short_reference)
        return recoveries

    return run


@needs_ulfm
@pytest.mark.parametrize("ranks", [[0], [2], [0, 3]], ids=str)
def test_recovery_in_place(lose, ranks):
    recoveries = lose({46: ranks})
    assert groups_of(recoveries) == [("in_place", 4 - len(ranks))]
    assert recoveries[0]["step"] > 20


@pytest.mark.parametrize("ranks", [[0], [1, 2]], ids=str)
def test_recovery_by_restart(lose, tmp_path, ranks):
    recoveries = lose({46: ranks}, "--recovery", "restart")
    assert groups_of(recoveries) == [("restart", 4)]
    assert recoveries[0]["step"] > 20
    following = events(tmp_path / "run", "recover", "step")
    assert following[following.index(recoveries[0]) + 1]["step"] == recoveries[0]["step"] + 1


@needs_ulfm
def test_one_loss_after_another(lose):
    recoveries = lose({10: [0], 20: [1], 30: [2]})
    assert groups_of(recoveries) == [("in_place", 3), ("in_place", 2), ("in_place", 1)]


def test_a_broken_pipe_kills_no_worker(start, tmp_path):
    """Over TCP, a survivor that writes to a lost worker gets this signal."""
    with start(tmp_path, "-n", 2) as running:
        running.wait_for("step")
        os.kill(running.pids()[0], signal.SIGPIPE)
        running.wait_for("step", running.events("step")[-1]["step"] + 50)
        assert not running.events("recover", "fault")


def test_too_few_survivors_restart(lose):
    assert groups_of(lose({46: [1]}, "--min-workers", 4)) == [("restart", 4)]


@pytest.mark.parametrize(
    ("workers", "number"), [(1, signal.SIGKILL), (1, signal.SIGSTOP), (3, signal.SIGSTOP)]
)
def test_a_lone_or_stopped_worker_is_restarted(start, reference, tmp_path, workers, number):
    with start(tmp_path, "-n", workers, "--timeout", 2) as running:
        running.wait_for("checkpoint", 40)
        os.kill(running.pids()[-1], number)
        messages = running.finish()
    assert ("no progress in 2 seconds" if number == signal.SIGSTOP else "a worker died") in messages
    assert_same_outcome(tmp_path, reference)
    assert events(tmp_path, "recover")[0]["how"] == "restart"


@pytest.mark.parametrize("with_workers", [True, False])
def test_killing_everything_and_running_again(start, graph, reference, tmp_path, with_workers):
    with start(tmp_path, "-n", 3) as running:
        running.wait_for("checkpoint", 40)
        pids = running.pids()
        running.process.send_signal(signal.SIGSTOP)
        for pid in pids if with_workers else []:
            os.kill(pid, signal.SIGSTOP)
        for pid in pids if with_workers else []:
            os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not any(map(is_alive, pids)), seconds=10)
    assert not (tmp_path / "model.safetensors").exists()
    train(graph, tmp_path, *LONG, "-n", 2)
    assert 40 <= events(tmp_path, "start")[-1]["step"] < STEPS
    assert_same_outcome(tmp_path, reference)
    assert not list(tmp_path.glob(".control-*"))


@pytest.mark.parametrize(("workers", "number"), [(1, signal.SIGINT), (3, signal.SIGTERM)])
def test_a_signal_saves_and_exits_75(start, graph, reference, tmp_path, workers, number):
    with start(tmp_path, "-n", workers, "--checkpoint-every", 10**6) as running:
        running.wait_for("step", 10)
        running.process.send_signal(number)
        running.finish(code=75)
    stopped_at = events(tmp_path, "step")[-1]["step"]
    train(graph, tmp_path, *LONG)
    assert events(tmp_path, "start")[-1]["step"] == stopped_at
    assert_same_outcome(tmp_path, reference)


def test_a_signal_between_two_looks_of_the_launcher_still_saves(tmp_path):
    """It comes while the launcher logs the start: after its look for a signal to pass on, and
    before it judges whether a stop is overdue."""
    plan, run = Plan(tmp_path / "trace", "term:launcher:append:1"), tmp_path / "run"
    program = [BUILD / "count_samples", "wait"]
    done = plan.run("run", "-n", 2, "--timeout", 10, "--out", run, *program, code=75)
    assert "stopped with a checkpoint" in done.stderr
    assert events(run)[-1]["event"] == "stop"


def test_a_second_command_on_a_live_run_is_refused(start, graph, tmp_path):
    with start(tmp_path, "--steps", 10**9) as running:
        running.wait_for("step")
        assert "another command is running" in refused("train", "sage", graph, "--out", tmp_path)
        running.wait_for("step", running.events("step")[-1]["step"] + 1)
