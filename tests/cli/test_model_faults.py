"""Every kind of layer and every task ends with the same bytes through a kill."""

import os
import signal

import pytest
from driver import Running, covey, metrics, model
from variety import CASES, command


def outcome(run):
    return model(run), metrics(run) | {"seconds_per_step": 0}


@pytest.mark.parametrize("case", CASES)
def test_three_workers_with_a_kill_give_the_bytes_of_one(memory_path, case):
    words = command(case, memory_path)
    with Running(memory_path / "three", *words, "-n", 3, "--no-replace", "--steps", 10**6) as run:
        run.wait_for("validation")
        os.kill(run.pids()[1], signal.SIGKILL)
        run.wait_for_groups(2)
        run.wait_for("validation", run.events("recover")[0]["step"] + 1)
        run.process.terminate()
        run.finish(75)
        steps = ["--steps", run.events("stop")[-1]["step"] + 7]
    covey(*words, *steps, "-n", 3, "--out", memory_path / "three")
    covey(*words, *steps, "--out", memory_path / "one")
    assert outcome(memory_path / "three") == outcome(memory_path / "one")
