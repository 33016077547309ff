"""A site's settings and limits, odd paths, and what a run asks of its hosts."""

import os
import random
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from driver import (
    COVEY,
    MODEL,
    Running,
    covey,
    events,
    is_alive,
    model,
    needs_root,
    needs_ulfm,
    refused,
    train,
    wait_until,
)

from bench.cli.folder_operations import count_operations
from bench.support.processes import descendants, send

STEPS = ["--steps", 400]
ENDLESS = [*MODEL, "--steps", 10**8, "--checkpoint-every", 10**8]
# The last two let Open MPI take UCX on a host without the hardware for it.
UCX = {"pml": "ucx", "pml_ucx_tls": "any", "pml_ucx_devices": "any"}
ON_LOOPBACK = ["unshare", "-n", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


@needs_ulfm
@needs_root
@pytest.mark.parametrize("place", ["variables", "a file", "MPI's own choice"])
def test_the_sites_transport_is_kept_and_recovers_by_restart(graph, memory_path, place):
    run, flags = memory_path / "run", ["-n", 2, "--checkpoint-every", 20]
    site = [f"OMPI_MCA_{name}={value}" for name, value in UCX.items()]
    if place == "a file":
        (memory_path / ".openmpi").mkdir()
        lines = "".join(f"{name} = {value}\n" for name, value in UCX.items())
        (memory_path / ".openmpi" / "mca-params.conf").write_text(f"# ours\n{lines}")
        site = [f"HOME={memory_path}"]
    elif place == "MPI's own choice":
        (memory_path / "hosts").write_text("localhost slots=2\n")
        site, flags = site[1:], [*flags, "--hostfile", memory_path / "hosts"]
    before = [*ON_LOOPBACK, "env", *site]
    with Running(run, "train", "sage", graph, *MODEL, *STEPS, *flags, before=before) as running:
        running.wait_for("step")
        victim = running.pids()[1]
        assert b"OMPI_MCA_pml=ob1" not in Path(f"/proc/{victim}/environ").read_bytes()
        os.kill(victim, signal.SIGKILL)
        assert running.finish().count("(pml ucx) cannot recover in place") == 1
    assert [event["how"] for event in events(run, "recover")] == ["restart"]
    assert model(run) == train(graph, memory_path / "calm", *STEPS)


@pytest.mark.parametrize("command", ["train", "run"])
@pytest.mark.parametrize("recovery", ["auto", "restart"])
def test_the_commands_own_message_says_why_mpi_did_not_start(graph, tmp_path, command, recovery):
    flags = ["-n", 2, "--recovery", recovery, "--out", tmp_path]
    words = ["train", "sage", graph, *flags]
    if command == "run":
        words = ["run", *flags, sys.executable, "-c", "import covey; covey.init()"]
    env = os.environ | {"OMPI_MCA_pml": "misspelt"}
    with subprocess.Popen([COVEY, *map(str, words)], env=env, stderr=subprocess.PIPE) as process:
        own = next(line for line in process.stderr if line.startswith(b"covey: "))
        process.terminate()
        process.communicate()
    assert b"MPI failed to start" in own and b"Component: misspelt" in own


@pytest.mark.parametrize("place", range(3))
def test_what_mpi_prints_at_every_abort_does_not_crowd_out_the_cause(tmp_path, place):
    """This mpirun only prints, as processes that fail side by side do."""
    lines = ["-" * 74, "Component: misspelt", "-" * 74]
    lines[place:place] = [
        line
        for pid in range(9)
        for line in [
            "*** An error occurred in MPI_Init_thread",
            f"[host:{pid}] Delaying for 1 seconds before aborting",
            f"[host:{pid}] Local abort before MPI_INIT completed{', and so on' * 15}",
        ]
    ]
    (tmp_path / "said").write_text("\n".join(lines))
    mpirun = tmp_path / "mpirun"
    mpirun.write_text("#!/bin/sh\ncat said >&2\nexit 1\n")
    mpirun.chmod(0o755)
    env = os.environ | {"COVEY_MPIRUN": str(mpirun)}
    done = covey("run", "-n", 2, "--recovery", "restart", "true", env=env, cwd=tmp_path, code=1)
    assert 'it said "Component: misspelt"' in done.stderr.splitlines()[-1]


@pytest.mark.parametrize(("limits", "code"), [((16, 16), 1), ((16, 4096), 0)])
def test_a_low_limit_on_open_files_is_raised_or_named(graph, tmp_path, limits, code):
    def lower():
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)

    words = ["train", "sage", graph, *MODEL, "--steps", 2, "-n", 2, "--out", tmp_path]
    last = covey(*words, code=code, preexec_fn=lower).stderr.splitlines()[-1]
    assert ("open files" in last) == bool(code)


@pytest.mark.parametrize("seed", range(3))
def test_any_legal_path_works(graph, memory_path, seed):
    draw = random.Random(seed)
    letters = [bytes([byte]) for byte in b" ,:;=%$*?[]{}()<>|&#'\"\\`~-.\n\t\xff\xe9"]

    def odd():
        return os.fsdecode(b"".join(draw.sample(letters, len(letters))))

    here = memory_path / odd()
    here.mkdir()
    own_graph = shutil.copytree(graph, here / odd())
    hosts = here / odd()
    hosts.write_text("localhost slots=2\n")
    run = here.joinpath(*[odd().ljust(255, "x") for _ in range(7 * seed)], odd())
    flags = ["-n", 2, "--hostfile", hosts] if seed != 1 else ["-n", 2]
    words = ["train", "sage", own_graph, *MODEL, "--embedding", 4, "--steps", 5, *flags]
    env = os.environ | {"TMPDIR": str(here)}
    done = covey(*words, "--out", run, cwd=here, env=env, errors="replace")
    assert "warning: the checkpoint" not in done.stderr and events(run, "checkpoint")
    assert model(run) == train(graph, memory_path / "plain", "--embedding", 4, "--steps", 5)
    assert "done" in covey("status", run, errors="replace").stdout


def test_the_longest_names_work_and_a_longer_path_is_refused(graph, tmp_path):
    name = tmp_path / ("n" * 251)
    covey("generate", "table", "--rows", 9, "--features", 2, "--out", f"{name}.csv")
    covey("partition", graph, "--parts", 2, "--method", "hash", "--out", f"{name}.new")
    deep = tmp_path.joinpath(*["d" * 99] * ((4000 - len(str(tmp_path))) // 100))
    assert "at most 3900 bytes" in refused("train", "sage", graph, "--out", deep)
    assert len(os.listdir(tmp_path)) == 2


@needs_root
@pytest.mark.parametrize("victims", ["a worker", "the launcher", "all", "all as they start"])
def test_a_killed_run_leaves_no_shared_memory(graph, tmp_path, victims):
    """The run has a /dev/shm and System V segments of its own, which a shell outlives."""
    left = tmp_path / "left"
    script = f"""mount -t tmpfs own /dev/shm; "$@" 2>/dev/null; until test -e {left}; do sleep 0.01
        done; (ls -A /dev/shm; tail -n +2 /proc/sysvipc/shm) > {left}"""
    before = ["unshare", "-mi", "sh", "-c", script, "sh"]
    with Running(tmp_path / "run", "train", "sage", graph, *ENDLESS, "-n", 3, before=before) as job:
        if victims == "all as they start":
            wait_until(lambda: len(descendants(job.process.pid)) >= 8)
        else:
            job.wait_for("step")
        launcher, *others = descendants(job.process.pid)
        if victims == "a worker":
            os.kill(job.pids()[0], signal.SIGKILL)
            job.wait_for_groups(2)
            os.kill(launcher, signal.SIGTERM)
        else:
            for number in [signal.SIGSTOP, signal.SIGKILL]:
                for pid in [launcher] if victims == "the launcher" else [*others[::-1], launcher]:
                    send(pid, number)
        wait_until(lambda: not any(map(is_alive, [launcher, *others])))
        left.touch()
        job.finish()
    assert left.read_text() == ""


@needs_root
@pytest.mark.skipif(not shutil.which("strace"), reason="counting system calls needs strace")
def test_workers_leave_the_run_folder_alone_between_checkpoints(graph, memory_path, tmp_path):
    with Running(memory_path, "train", "sage", graph, *ENDLESS, "-n", 2) as running:
        running.wait_for("step", 5)
        step = running.events("step")[-1]["step"]
        counts = count_operations(running.process.pid, memory_path, 2, tmp_path)
        assert running.events("step")[-1]["step"] > step
    assert counts.pop("launcher") > 0
    assert counts == {"mpirun": 0, "keeper": 0, "worker": 0}


@needs_root
def test_a_host_with_little_system_v_memory_still_trains(graph, tmp_path):
    before = ["unshare", "-i", "sh", "-c", 'echo 99999 >/proc/sys/kernel/shmmax; exec "$@"', "sh"]
    with Running(tmp_path, "train", "sage", graph, "--steps", 1, "-n", 2, before=before) as running:
        assert "restarting" not in running.finish()


def test_one_worker_needs_no_allocation():
    env = os.environ | {"PBS_NODEFILE": "/absent"}
    covey("run", "true", env=env)
    assert "PBS_NODEFILE: /absent" in covey("run", "-n", 2, "true", env=env, code=2).stderr
