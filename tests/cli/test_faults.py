"""Real processes are killed, and the model stays the same."""

import contextlib
import os
import random
import signal
import time

import pytest
from driver import (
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

STEPS = 1200
LONG = ["--steps", STEPS, "--checkpoint-every", 20]


@pytest.fixture(scope="module")
def reference(graph, tmp_path_factory):
    run = tmp_path_factory.mktemp("reference")
    train(graph, run, *LONG)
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


def kill_and_finish(start, out, reference, ranks, flags=(), pause=0.0):
    """Returns the recover events."""
    with start(out, "-n", 4, *flags) as running:
        running.wait_for("checkpoint", 40)
        time.sleep(pause)
        pids = running.pids()
        for rank in ranks:
            # The launcher may already have ended the others for a restart.
            with contextlib.suppress(ProcessLookupError):
                os.kill(pids[rank], signal.SIGKILL)
        running.finish()
    assert_same_outcome(out, reference)
    return events(out, "recover")


@needs_ulfm
@pytest.mark.parametrize("ranks", [[0], [2], [0, 3]], ids=str)
def test_recovery_in_place(start, reference, tmp_path, ranks):
    # ULFM itself sometimes fails, and the run then restarts; the model is checked either way.
    draw = random.Random(len(ranks))
    for trial in range(5):
        out = tmp_path / str(trial)
        recoveries = kill_and_finish(start, out, reference, ranks, pause=draw.uniform(0, 0.05))
        if {event["how"] for event in recoveries} == {"in_place"}:
            assert len(recoveries[-1]["workers"]) <= 4 - len(ranks)
            return
    pytest.fail("no trial recovered in place")


@pytest.mark.parametrize("ranks", [[0], [1, 2]], ids=str)
def test_recovery_by_restart(start, reference, tmp_path, ranks):
    recoveries = kill_and_finish(start, tmp_path, reference, ranks, ["--recovery", "restart"])
    assert [(event["how"], len(event["workers"])) for event in recoveries] == [("restart", 4)]
    assert recoveries[0]["step"] >= 40
    following = events(tmp_path, "recover", "step")
    assert following[following.index(recoveries[0]) + 1]["step"] == recoveries[0]["step"] + 1


def test_one_loss_after_another(start, reference, tmp_path):
    with start(tmp_path, "-n", 4) as running:
        for losses in range(3):
            running.wait_for_groups(losses + 1)
            running.wait_for("step", running.events("start", "recover")[-1]["step"] + 5)
            os.kill(running.pids()[0], signal.SIGKILL)
        running.finish()
    assert_same_outcome(tmp_path, reference)
    assert len(events(tmp_path, "recover")) >= 3


def test_a_broken_pipe_kills_no_worker(start, tmp_path):
    """Over TCP, a survivor that writes to a lost worker gets this signal."""
    with start(tmp_path, "-n", 2) as running:
        running.wait_for("step")
        os.kill(running.pids()[0], signal.SIGPIPE)
        running.wait_for("step", running.events("step")[-1]["step"] + 50)
        assert not running.events("recover", "fault")


def test_too_few_survivors_restart(start, reference, tmp_path):
    recoveries = kill_and_finish(start, tmp_path, reference, [1], ["--min-workers", 4])
    assert [(event["how"], len(event["workers"])) for event in recoveries] == [("restart", 4)]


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


def test_a_second_command_on_a_live_run_is_refused(start, graph, tmp_path):
    with start(tmp_path, "--steps", 10**9) as running:
        running.wait_for("step")
        assert "another command is running" in refused("train", "sage", graph, "--out", tmp_path)
        running.wait_for("step", running.events("step")[-1]["step"] + 1)
