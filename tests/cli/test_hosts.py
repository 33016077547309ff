"""Three hosts in network namespaces, of which one is killed or cut off."""

import os
import signal
import subprocess
from collections import Counter

import pytest
from driver import (
    COVEY,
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

from bench.support.hosts import ip
from bench.support.processes import children, descendants, send, words_of

FLAGS = ["--steps", 900, "--checkpoint-every", 20]


@pytest.fixture(scope="module")
def reference(graph, tmp_path_factory):
    run = tmp_path_factory.mktemp("reference")
    train(graph, run, *FLAGS)
    return last_weights(run)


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
    with start("-n", 4, "--no-replace", "--hostfile", cluster.hostfile([1, 1, 2])) as running:
        running.wait_for("checkpoint", 40)
        stranded = running.pids()[2:]
        ip(f"-n {cluster.names[2]} link set eth0 down")
        running.wait_for("host_lost")
        ip(f"-n {cluster.names[2]} link set eth0 up")
        covey("resize", memory_path, 3)
        assert not any(map(is_alive, stranded))
        assert "the host 10.0.0.3 does not answer" in running.finish()
    groups = [(event["how"], spread(event)) for event in events(memory_path, "recover")]
    assert groups[-2:] == [("restart", [1, 1]), ("join", [1, 1, 1])]
    assert last_weights(memory_path) == reference


@pytest.mark.parametrize("scheduler", ["Slurm", "PBS", "LSF"])
def test_a_schedulers_hosts_are_used_as_far_as_they_answer(start, memory_path, tmp_path, scheduler):
    """The fourth does not exist."""
    (tmp_path / "nodes").write_text("10.0.0.1\n10.0.0.1\n10.0.0.2\n10.0.0.4\n")
    env = {
        "Slurm": ["SLURM_JOB_NODELIST=10.0.0.[1-2,4]", "SLURM_TASKS_PER_NODE=2,1(x2)"],
        "PBS": [f"PBS_NODEFILE={tmp_path}/nodes", "PBS_JOBID=7.a", "PBS_ENVIRONMENT=PBS_BATCH"],
        "LSF": ["LSB_MCPU_HOSTS=10.0.0.1 2 10.0.0.2 1 10.0.0.4 1 ", "LSB_JOBID=7"],
    }[scheduler]
    with start("-n", 4, "--min-workers", 4, env=env) as running:
        assert "left have 3 of the 4 workers that --min-workers" in running.finish(code=1)
    with start("-n", 4, "--steps", 5, env=env) as running:
        running.finish()
    assert spread(events(memory_path, "start")[0]) == [2, 1]


SHOW = 'env -0 > "seen-$(hostname)"; until test -e go; do sleep 0.01; done'


def test_other_hosts_get_the_users_environment_and_nobody_else_does(cluster, tmp_path):
    here = tmp_path / "a, b"
    here.mkdir()
    own = {"TOKEN": "s3cret 'a\"\n;$x,y=z", "EMPTY": "", "PATH": f"/s3cret:{os.environ['PATH']}"}
    hosts_own = {"SSH_AUTH_SOCK": "/absent", "HOSTNAME": "first"}
    words = [COVEY, "run", "-n", "2", "--hostfile", cluster.hostfile([1, 1]), "--out", "run"]
    options = {"cwd": here, "env": os.environ | own | hosts_own, "umask": 0o027}
    with subprocess.Popen([*cluster.launcher(), *words, "sh", "-c", SHOW], **options) as process:
        try:
            wait_until(lambda: len(list(here.glob("seen-*"))) == 2)
            lines = [words_of(pid) for pid in [*descendants(process.pid), *cluster.processes(1)]]
            files = [path.read_bytes() for path in here.glob("run/**/*") if path.is_file()]
        finally:
            (here / "go").touch()
    assert process.returncode == 0 and files and "s3cret" not in f"{lines}{files}"
    theirs = here / f"seen-{cluster.names[1]}"
    seen = dict(entry.partition("=")[::2] for entry in theirs.read_text().split("\0"))
    assert {name: seen[name] for name in own} == own and not set(hosts_own) & set(seen)
    assert theirs.stat().st_mode & 0o777 == 0o640


def test_a_working_folder_that_a_host_lacks_is_a_warning(cluster, tmp_path):
    (tmp_path / "local" / "here").mkdir(parents=True)
    cluster.prepare(1, f"mount -t tmpfs empty {tmp_path}/local")
    words = [COVEY, "run", "-n", "2", "--hostfile", cluster.hostfile([1, 1])]
    words = [*cluster.launcher(), *words, "--out", tmp_path / "run", "true"]
    done = subprocess.run(words, cwd=tmp_path / "local" / "here", capture_output=True, text=True)
    assert done.returncode == 0
    assert f"{cluster.names[1]} cannot enter the working folder" in done.stderr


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
    ("text", "variables", "placed"),
    [
        ("\ufeff# ours\r\na slots = 2\r\n\r\nb:3 # MPICH\r\nc\tmax_slots=9\r\n", {}, "a=2 b=3 c=2"),
        ("a\nb\na\nc\n", {}, "a=2 b=3 c=2"),
        ("a slots=2\nb slots=2\n", {}, "a=4 b=3"),
        (
            "",
            {"SLURM_JOB_NODELIST": "r[1-2]n[09-10],x", "SLURM_TASKS_PER_NODE": "2(x2),1(x3)"},
            "r1n09=2 r1n10=2 r2n09=1 r2n10=1 x=1",
        ),
        ("a\na\nb\nc\nc\nc\nc\nc\n", {"PBS_NODEFILE": "hosts"}, "a=2 b=1 c=4"),
        ("a\nb\nb\nb\nb\nb\nb\n", {"LSB_DJOB_HOSTFILE": "hosts"}, "a=1 b=6"),
        ("", {"LSB_MCPU_HOSTS": "a 1 b 4 a 2 "}, "a=3 b=4"),
    ],
)
def test_workers_are_dealt_to_the_hosts(tmp_path, text, variables, placed):
    """This mpirun only shows the file that it is given, and stops the launcher."""
    mpirun = tmp_path / "mpirun"
    mpirun.write_text('#!/bin/sh\ncat "$4"\nkill $PPID\nsleep 60\n')
    mpirun.chmod(0o755)
    (tmp_path / "hosts").write_text(text)
    env = os.environ | variables | {"COVEY_MPIRUN": str(mpirun)}
    flags = ["-n", 7, "--out", tmp_path / "run", *["--hostfile", "hosts"] * (not variables)]
    shown = covey("run", *flags, "true", env=env, cwd=tmp_path, code=75).stdout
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
