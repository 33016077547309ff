"""Real workers under `covey run` and torchrun, some of which are killed."""

import signal
import sys

import pytest
import torch
from driver import events
from launch import SCRIPTS, launch, started

LAUNCHERS = ["covey", "torchrun with a restart"]


@pytest.mark.parametrize("launcher", ["covey", "torchrun"])
def test_the_groups_tests_pass_on_three_workers(tmp_path, launcher):
    words = ["-m", "pytest", "-x", "-p", "no:cacheprovider", "tests/python/group"]
    output = launch(launcher, 3, tmp_path, *words)
    assert output.count(" passed") == 3


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    launch("alone", 1, folder, SCRIPTS / "count_ids.py", folder, -1, 0)
    return torch.load(folder / "result.pt")


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_after_a_kill_each_id_is_committed_once_and_the_model_is_the_same(
    tmp_path, launcher, unbroken
):
    launch(launcher, 3, tmp_path, SCRIPTS / "count_ids.py", tmp_path, 0, 0)
    result = torch.load(tmp_path / "result.pt")
    assert (tmp_path / "killed").exists()
    assert result["seen"].unique().tolist() == [1]
    torch.testing.assert_close(result["model"], unbroken["model"], rtol=0, atol=1e-9)
    (log,) = tmp_path.rglob("events.jsonl")
    recovery = events(log.parent, "recover")[-1]
    assert result["workers"] == len(recovery["workers"])
    # Worker 0 is the one that died, and yet no commit is lost.
    if launcher != "covey" or recovery["how"] == "in_place":
        assert recovery["step"] == 16


def test_mixing_goes_on_after_a_kill(tmp_path, unbroken):
    launch("covey", 3, tmp_path, SCRIPTS / "count_ids.py", tmp_path, 2, 2)
    result = torch.load(tmp_path / "result.pt")
    assert result["seen"].unique().tolist() == [1]
    assert result["error"] < 1.3 * unbroken["error"]


def test_an_embedding_survives_its_owner_with_checkpoints_in_another_folder(tmp_path):
    output = launch("covey", 3, tmp_path, SCRIPTS / "table_steps.py", tmp_path, 1)
    assert output.splitlines()[-1] == "[3.0]"
    assert events(tmp_path / "run", "recover")
    assert list((tmp_path / "own" / "checkpoints").glob("piece-*"))


@pytest.mark.parametrize(
    ("launcher", "number", "code"),
    [("alone", signal.SIGTERM, 75), ("alone", signal.SIGINT, -2), ("covey", signal.SIGINT, 75)],
)
def test_a_signal_ends_the_run_and_loses_no_commit(tmp_path, launcher, number, code):
    words = (launcher, 2, tmp_path, SCRIPTS / "endless.py", tmp_path / "saved")
    with started(*words, sys.maxsize) as process:
        while "going" not in (line := process.stdout.readline()):
            assert line, process.stderr.read()
        process.send_signal(number)
        process.communicate(timeout=60)
        assert process.returncode == code
    assert int(launch(*words, 0).split()[1]) >= 5


WAITS = """
import os, signal, threading, time, covey
group = covey.init()
if group.rank == 1:
    time.sleep(200)
threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
try:
    group.barrier()
except KeyboardInterrupt:
    print("interrupted", flush=True)
    raise SystemExit(3)
"""


def test_ctrl_c_ends_a_wait_for_another_worker(tmp_path):
    assert launch("covey", 2, tmp_path, "-c", WAITS, code=1) == "interrupted\n"
