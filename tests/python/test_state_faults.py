"""The state in real workers: its memory, the generators, and commits that outlast their workers."""

import contextlib
import json
import socket
import subprocess
import time

import pytest
import torch
from driver import events, needs_ulfm
from launch import SCRIPTS, command, launch
from planned import Plan


def test_commits_checkpoints_and_restores_need_one_copy_or_none(memory_path):
    def measure(keep_copy):
        words = [SCRIPTS / "state_memory.py", memory_path, keep_copy]
        return map(float, launch("alone", 1, memory_path, *words).split())

    first, peak, _ = measure(1)
    assert first == 0 and peak < 1.3
    first, peak, end = measure(0)
    assert first == 4 and peak < 1.3 and end < 0.2


STALLS = """
import fcntl, os, sys, numpy, covey
covey.init(timeout=0.4)
os.makedirs(f"{sys.argv[1]}/checkpoints")
lock = os.open(f"{sys.argv[1]}/checkpoints", os.O_RDONLY)
fcntl.flock(lock, fcntl.LOCK_EX)
state = covey.State(folder=sys.argv[1], checkpoint_every=1, table=numpy.zeros(1 << 19))
state.sync()
for _ in range(3):
    state.table += 1
    state.commit()
os.close(lock)
while not any(name.endswith(".json") for name in os.listdir(f"{sys.argv[1]}/checkpoints")):
    pass
again = covey.State(folder=sys.argv[1], table=None)
again.sync()
state.restore()
print(*numpy.unique(again.table), *numpy.unique(state.table))
"""


def test_a_writer_that_stalls_keeps_its_bytes_and_commits_go_on(memory_path):
    assert launch("alone", 1, memory_path, "-c", STALLS, memory_path) == "1.0 3.0\n"


def draws(folder, workers, steps, *failing):
    folder.mkdir(exist_ok=True)
    words = [SCRIPTS / "state_draws.py", folder, steps, *failing]
    launch("covey", workers, folder, *words, code=len(failing))
    ranks = failing or range(workers)
    return [json.loads((folder / f"draws-{rank}").read_text()) for rank in ranks]


def test_each_worker_resumes_its_own_draws_and_a_value_that_differs_is_named(tmp_path):
    whole = draws(tmp_path / "whole", 2, 5)
    (warning,) = events(tmp_path / "whole" / "run", "warning")
    assert warning["message"].startswith("state.own['table'] differs between workers 0 and 1")
    draws(tmp_path / "cut", 2, 3, 1)
    assert draws(tmp_path / "cut", 2, 4) == [{"4": own["4"]} for own in whole]
    shared, own = zip(*(one["5"] for one in draws(tmp_path / "cut", 4, 5)), strict=True)
    assert set(shared) == {whole[0]["5"][0]}
    assert len(set(own)) == 4


def test_one_workers_checkpoint_leaves_streams_equal_only_if_the_program_does(tmp_path):
    draws(tmp_path, 1, 1)
    shared, own = zip(*(one["2"] for one in draws(tmp_path, 2, 2)), strict=True)
    assert (len(set(shared)), len(set(own))) == (1, 2)


def kills(launcher, workers, folder, *words, **env):
    launch(launcher, workers, folder, SCRIPTS / "state_kills.py", folder, *words, **env)
    notes = list(map(json.loads, (folder / "notes").read_text().splitlines()))
    return torch.load(folder / "result.pt"), notes


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OMP_NUM_THREADS", "1")
        yield kills("alone", 1, tmp_path_factory.mktemp("unbroken"), 1)[0]


@needs_ulfm
def test_without_a_copy_a_kill_in_any_part_of_a_step_loses_nothing(tmp_path, unbroken):
    stand_in = Plan(tmp_path / "trace").variables
    result, notes = kills(
        "covey", 5, tmp_path, 0, "backward", "average", "step", "commit", **stand_in
    )
    torch.testing.assert_close(result, unbroken, rtol=0, atol=0)
    assert [one["how"] for one in events(tmp_path / "run", "recover")] == 4 * ["in_place"]
    assert sorted({note["entered"] for note in notes}) == [0, 1, 4, 6, 8]
    assert len({(note["pid"], note["local_rank"]) for note in notes}) == 5


def test_without_a_copy_a_survivor_saves_the_step_that_it_is_in(tmp_path, unbroken):
    result, notes = kills("torchrun with a restart", 2, tmp_path, 0, "average")
    torch.testing.assert_close(result, unbroken, rtol=0, atol=0)
    assert [note["entered"] for note in notes] == [0, 0, 2, 2]


def test_without_a_copy_a_loss_after_the_step_and_before_the_commit_restarts(tmp_path, unbroken):
    result, _ = kills("covey", 2, tmp_path, 0, "collective")
    torch.testing.assert_close(result, unbroken, rtol=0, atol=0)
    assert [one["how"] for one in events(tmp_path / "run", "recover")] == ["restart"]


@contextlib.contextmanager
def torchrun(workers, folder, flags, *faults):
    words = [*flags, SCRIPTS / "state_torchrun.py", folder, *faults]
    process = subprocess.Popen(command("torchrun", workers, folder, *words))
    try:
        yield process
    finally:
        process.terminate()
        process.wait(60)


def test_under_torchrun_a_survivor_saves_the_commit_wherever_it_is(tmp_path):
    with torchrun(2, tmp_path, ["--max-restarts", 4], "loader", "ddp", "stuck", "abort") as process:
        assert process.wait(250) == 0
    assert (tmp_path / "entered").read_text().split() == ["0", "3", "6", "9", "12"]


def test_a_node_that_joins_torchrun_as_worker_0_gets_the_latest_commit(tmp_path, monkeypatch):
    # torchrun itself hangs otherwise, since the first node keeps its own address for worker 0's.
    monkeypatch.setenv("TORCH_DISABLE_SHARE_RDZV_TCP_STORE", "1")
    with socket.create_server(("127.0.0.1", 0)) as free:
        endpoint = f"127.0.0.1:{free.getsockname()[1]}"

    def node(address, is_host):
        """Nodes are ranked by their addresses, and each has a folder of its own."""
        settings = f"last_call_timeout=1,keep_alive_interval=1,keep_alive_max_attempt=60,{is_host=}"
        flags = ["--nnodes", "1:2", "--rdzv-endpoint", endpoint, "--rdzv-conf", settings]
        return torchrun(1, tmp_path, [*flags, "--rdzv-id", "a", "--local-addr", address], "join")

    with node("127.0.0.2", 1) as first:
        while not (tmp_path / "latest").exists():
            assert first.poll() is None
            time.sleep(0.05)
        with node("127.0.0.1", 0) as second:
            assert (first.wait(200), second.wait(200)) == (0, 0)
    assert (tmp_path / "entered").read_text().split() == ["0", (tmp_path / "latest").read_text()]
    assert len(list(tmp_path.rglob("events.jsonl"))) == 2
