"""Horovod scripts whose workers are killed, or leave calls unanswered."""

import os
from collections import Counter

import pytest
from driver import HAS_ULFM, events
from launch import SCRIPTS, launch, started

longer = pytest.mark.skipif("COVEY_TEST_FAULTS" not in os.environ, reason="make test-faults")
RESTARTING = pytest.param("torchrun with a restart", marks=longer)


@pytest.mark.parametrize(
    "launcher", [*["covey"] * HAS_ULFM, "covey --engine torch --no-replace", RESTARTING]
)
def test_a_kill_with_calls_in_flight_repeats_no_committed_sample(tmp_path, launcher):
    launch(launcher, 3, tmp_path, SCRIPTS / "horovod_ids.py", tmp_path)
    logs = {path.stem: list(map(int, path.read_text().split())) for path in tmp_path.glob("*.ids")}
    victims = logs.pop((tmp_path / "killed").read_text())
    others = Counter(one for ids in logs.values() for one in ids)
    assert len(set(victims)) == 40
    assert not set(victims) & set(others)
    assert set(victims) | set(others) == set(range(300))
    # Only the padding of the tail is served twice.
    assert others.total() - len(others) < 3
    if launcher.startswith("covey"):
        assert len(list(tmp_path.glob("reset-*"))) == 2


@longer
@pytest.mark.parametrize("engine", [*["mpi"] * HAS_ULFM, "torch"])
def test_a_replacement_gets_the_process_sets_and_a_state_of_the_programs_own(tmp_path, engine):
    launch(f"covey --engine {engine}", 3, tmp_path, SCRIPTS / "horovod_regrows.py", tmp_path)
    assert len(events(tmp_path / "run", "recover")[-1]["workers"]) == 3


@longer
@pytest.mark.parametrize("launcher", ["covey", "covey --engine torch", "torchrun"])
def test_a_call_that_nobody_answers_does_not_hold_up_the_end(tmp_path, launcher):
    assert launch(launcher, 2, tmp_path, SCRIPTS / "horovod_alone.py", 0, 0) == ""


@longer
@pytest.mark.parametrize("launcher", ["covey", "covey --engine torch", "torchrun"])
def test_a_wait_for_such_a_call_has_a_deadline(tmp_path, launcher):
    with started(launcher, 2, tmp_path, SCRIPTS / "horovod_alone.py", 10, 200) as process:
        assert "10 seconds for the others to make its allreduce.alone" in process.stdout.readline()
