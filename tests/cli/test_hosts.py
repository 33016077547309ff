"""Three hosts in network namespaces, of which one is killed or cut off."""

import os
import shutil
import signal
import subprocess
from collections import Counter

import pytest
from driver import (
    MODEL,
    Running,
    covey,
    events,
    is_alive,
    last_weights,
    refused,
    train,
    wait_until,
)
from hosts import hosts, ip
from processes import children, send

FLAGS = ["--steps", 900, "--checkpoint-every", 20]


@pytest.fixture(scope="module")
def reference(graph, tmp_path_factory):
    run = tmp_path_factory.mktemp("reference")
    train(graph, run, *FLAGS)
    return last_weights(run)


@pytest.fixture
def cluster():
    if (
        os.geteuid()
        or not shutil.which("ip")
        or subprocess.run(["unshare", "-n", "true"]).returncode
    ):
        pytest.skip("hosts in network namespaces need root and iproute2")
    with hosts(3) as made:
        yield made


@pytest.fixture
def start(cluster, graph, memory_path):
    def starting(*flags, env=()):
        words = ["train", "sage", graph, *MODEL, *FLAGS, "--timeout", 3, *flags]
        return Running(memory_path, *words, before=[*cluster.launcher(), *env])

    return starting


def spread(group):
    return list(Counter(worker["host"] for worker in group["workers"]).values())


def test_all_of_a_hosts_processes_are_killed(cluster, start, memory_path, reference):
    with start("-n", 4, "--hostfile", cluster.hostfile([1, 2, 1])) as running:
        running.wait_for("checkpoint", 40)
        for pid in cluster.processes(1):
            send(pid, signal.SIGKILL)
        running.finish()
    assert spread(events(memory_path, "start")[0]) == [1, 2, 1] and events(memory_path, "recover")
    assert last_weights(memory_path) == reference


def test_a_cut_off_host_is_dropped_and_a_resize_takes_it_back(
    cluster, start, memory_path, reference
):
    with start("-n", 4, "--hostfile", cluster.hostfile([1, 1, 2])) as running:
        running.wait_for("checkpoint", 40)
        stranded = running.pids()[2:]
        ip(f"-n {cluster.names[2]} link set eth0 down")
        running.wait_for("host_lost")
        ip(f"-n {cluster.names[2]} link set eth0 up")
        covey("resize", memory_path, 3)
        assert not any(map(is_alive, stranded))
        assert "the host 10.0.0.3 does not answer" in running.finish()
    restarts = [event for event in events(memory_path, "recover") if event["how"] == "restart"]
    assert list(map(spread, restarts)) == [[1, 1], [1, 1, 1]]
    assert last_weights(memory_path) == reference


def test_slurms_hosts_are_used_as_far_as_they_answer(start, memory_path):
    """The fourth does not exist."""
    slurm = ["SLURM_JOB_NODELIST=10.0.0.[1-2,4]", "SLURM_TASKS_PER_NODE=2,1(x2)"]
    with start("-n", 4, "--min-workers", 4, env=slurm) as running:
        assert "left have 3 of the 4 workers that --min-workers" in running.finish(code=1)
    with start("-n", 4, "--steps", 5, env=slurm) as running:
        running.finish()
    assert spread(events(memory_path, "start")[0]) == [2, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# none\n", "names no host"),
        ("a slots=2\nb slots=none\n", 'hosts:2: the slots are "none"'),
        ("a 2\n", "write NAME slots=N"),
        ("-oProxyCommand=x\n", "not a host's name"),
    ],
)
def test_a_bad_hostfile_is_refused(tmp_path, text, message):
    (tmp_path / "hosts").write_text(text)
    assert message in refused("run", "--hostfile", tmp_path / "hosts", "true")


@pytest.mark.parametrize(
    ("text", "slurm", "placed"),
    [
        ("\ufeff# ours\r\na slots = 2\r\n\r\nb:3 # MPICH\r\nc\tmax_slots=9\r\n", {}, "a=2 b=3 c=2"),
        ("a\nb\na\nc\n", {}, "a=2 b=3 c=2"),
        ("a slots=2\nb slots=2\n", {}, "a=4 b=3"),
        (
            "",
            {"JOB_NODELIST": "r[1-2]n[09-10],x", "TASKS_PER_NODE": "2(x2),1(x3)"},
            "r1n09=2 r1n10=2 r2n09=1 r2n10=1 x=1",
        ),
    ],
)
def test_workers_are_dealt_to_the_hosts(tmp_path, text, slurm, placed):
    """This mpirun only shows the file that it is given, and stops the launcher."""
    mpirun = tmp_path / "mpirun"
    mpirun.write_text('#!/bin/sh\ncat "$4"\nkill $PPID\nsleep 60\n')
    mpirun.chmod(0o755)
    (tmp_path / "hosts").write_text(text)
    env = os.environ | {f"SLURM_{name}": value for name, value in slurm.items()}
    flags = ["-n", 7, "--out", tmp_path / "run", *["--hostfile", tmp_path / "hosts"] * bool(text)]
    shown = covey("run", *flags, "true", env=env | {"COVEY_MPIRUN": str(mpirun)}, code=75).stdout
    assert shown.replace(" slots", "").split() == placed.split()


def test_a_worker_that_outlives_its_launcher_writes_nothing(graph, memory_path):
    def contents():
        return {path: path.is_file() and path.read_bytes() for path in memory_path.rglob("*")}

    with Running(memory_path, "train", "sage", graph, *MODEL, *FLAGS) as running:
        running.wait_for("checkpoint", 40)
        (worker,), (keeper,) = running.pids(), children(running.process.pid)
        for pid in [keeper, worker]:
            os.kill(pid, signal.SIGSTOP)
    try:
        train(graph, memory_path, *FLAGS, "--steps", events(memory_path)[-1]["step"] + 50)
        before = contents()
        os.kill(worker, signal.SIGCONT)
        wait_until(lambda: not is_alive(worker))
        after = contents()
    finally:
        os.kill(keeper, signal.SIGKILL)
    assert after == before
