"""`Averager(mix=K, every=N)` on real workers, of which one is killed or told to leave."""

import os
import signal

import pytest
from driver import events, needs_ulfm
from launch import SCRIPTS, launch

longer = pytest.mark.skipif("COVEY_TEST_FAULTS" not in os.environ, reason="make test-faults")


def train(launcher, workers, folder, victim, step, number=signal.SIGKILL, code=0, **env):
    words = [SCRIPTS / "local_steps.py", folder, victim, step, int(number)]
    output = launch(launcher, workers, folder, *words, code=code, **env)
    return {tuple(line.split()) for line in output.splitlines()}


@pytest.mark.parametrize(
    ("launcher", "victim", "workers", "left"),
    [
        pytest.param("covey --no-replace", 0, 2, 1, marks=needs_ulfm),
        pytest.param("covey --no-replace", 0, 3, 2, marks=[needs_ulfm, longer]),
        pytest.param("covey --recovery restart", 0, 3, 3, marks=longer),
        pytest.param("covey --engine torch --no-replace", 0, 3, 2, marks=longer),
        pytest.param("covey --engine torch --min-np 3", 1, 3, 3, marks=longer),
        pytest.param("torchrun with a restart", 2, 3, 3, marks=longer),
    ],
)
def test_a_kill_costs_two_periods_at_most_and_each_sample_counts_once(
    tmp_path, launcher, victim, workers, left
):
    assert train(launcher, workers, tmp_path, victim, 26) == {("60", str(left), "2.0")}
    (log,) = tmp_path.rglob("events.jsonl")
    # The victim had sent the steps up to 24, and the others may have received them.
    assert events(log.parent, "recover")[0]["step"] in (20, 24)


@longer
@needs_ulfm
def test_a_worker_leaves_on_notice(tmp_path):
    assert train("covey --no-replace", 3, tmp_path, 1, 26, signal.SIGTERM) == {("60", "2", "2.0")}
    assert [event["how"] for event in events(tmp_path / "run", "recover")] == ["leave"]


@longer
def test_a_run_resumes_on_more_workers_and_ends_with_its_last_step_saved(tmp_path):
    train("alone", 1, tmp_path, 0, 26, signal.SIGTERM, 75, COVEY_RUN_FOLDER=str(tmp_path / "run"))
    for workers in [3, 1]:
        assert train("covey", workers, tmp_path, 0, 26) == {("60", str(workers), "2.0")}
    assert [event["step"] for event in events(tmp_path / "run", "start")] == [0, 28, 60]
