"""The command on several hosts: in a job of Slurm's, and over ssh with a hostfile."""

import json
import os
import subprocess
import sys

import pytest
import real_slurm
import real_ssh
from driver import HAS_ULFM, MODEL, events, model, wait_until
from launch import SCRIPTS
from machines import SYSTEM_PATH

from bench.support.hosts import ip

JOBS = {"slurm": real_slurm.Job, "ssh": real_ssh.Job}

# Says what it was given, and stays until the test has looked at the processes.
REPORT = """
import json, os, pathlib, socket, sys, time
folder = pathlib.Path(sys.argv[1])
draft = folder / socket.gethostname()
draft.write_text(json.dumps({"cwd": os.getcwd(), "env": dict(os.environ)}))
draft.rename(draft.with_suffix(".json"))
while not (folder / "go").exists():
    time.sleep(0.01)
"""


@pytest.fixture(params=JOBS)
def kind(request):
    return request.param


@pytest.fixture
def cluster(request, kind):
    return request.getfixturevalue(kind)


@pytest.fixture
def submit(kind, cluster, command):
    """Asks for one worker on each host."""

    def submitting(verb, *words, **options):
        return JOBS[kind](cluster, command, verb, "-n", len(cluster.hosts), *words, **options)

    return submitting


def training(graph, run, steps):
    return [graph, *MODEL, "--checkpoint-every", 20, "--steps", steps, "--out", run]


def model_of_one_worker(command, graph, run, steps):
    words = [command, "train", "sage", *training(graph, run, steps)]
    subprocess.run(list(map(str, words)), check=True, timeout=200)
    return model(run)


def wait_during(job, condition):
    def has_come():
        assert job.is_running(), f"the job ended too soon: {job.finish()}"
        return condition()

    wait_until(has_come, 120)


def test_a_worker_on_another_host_is_killed(cluster, submit, command, graph, memory_path):
    run, steps = memory_path / "run", 900
    job = submit("train sage", *training(graph, run, steps))
    wait_during(job, lambda: events(run, "checkpoint"))
    workers = events(run, "start")[0]["workers"]
    assert [worker["host"] for worker in workers] == [host.name for host in cluster.hosts]
    cluster.hosts[-1].run("sh", "-c", f"kill -9 {workers[-1]['pid']}")
    said = job.finish() + "".join(log.read_text() for log in run.glob("workers.log"))
    recovery = events(run, "recover")[0]
    assert recovery["how"] == ("in_place" if HAS_ULFM else "restart"), said
    assert model(run) == model_of_one_worker(command, graph, memory_path / "alone", steps)


def test_the_torch_engine_replaces_a_worker_on_its_host_or_else_on_a_free_one(
    kind, cluster, command, memory_path
):
    run, script = memory_path / "run", [sys.executable, SCRIPTS / "healing.py", memory_path]
    flags = ["--engine", "torch", "-n", 2, "--timeout", 5, "--out", run]
    env = {"PYTHONPATH": os.environ["PYTHONPATH"]}
    job = JOBS[kind](cluster, command, "run", *flags, *script, 0, env=env)
    names = [host.name for host in cluster.hosts]

    def group_after(changes):
        wait_during(job, lambda: len(events(run, "start", "recover")) > changes)
        return events(run, "start", "recover")[changes]["workers"]

    first, second = group_after(0)
    cluster.hosts[1].run("sh", "-c", f"kill -9 {second['pid']}")
    assert [worker["host"] for worker in group_after(2)] == names[:2]
    ip(f"-n {cluster.network.names[1]} link set eth0 down")
    wait_during(job, lambda: events(run, "host_lost"))
    ip(f"-n {cluster.network.names[1]} link set eth0 up")
    # Slurm's cluster has a third host. The other has two, and so takes its second back.
    survivor, newcomer = group_after(4)
    assert (survivor, newcomer["host"]) == (first, names[-1])
    (memory_path / "enough").touch()
    said = job.finish()
    (memory_path / "enough").unlink()
    calm = subprocess.check_output([*script, str(events(run, "done")[0]["step"])], text=True)
    assert calm in said


def files_with(marker, folder):
    found = set()
    for path in folder.rglob("*"):
        try:
            if marker.encode() in path.read_bytes():
                found.add(path)
        except OSError:  # a folder, or a file that has been renamed since
            continue
    return found


def test_workers_have_the_users_environment_and_it_shows_nowhere(
    cluster, submit, memory_path, tmp_path
):
    programs, work, run = tmp_path / "bin", memory_path / "work here", memory_path / "run"
    programs.mkdir()
    work.mkdir()
    (programs / "report").write_text(f"#!{sys.executable}{REPORT}")
    (programs / "report").chmod(0o755)
    marker = "k7q2x9"
    env = {
        "PATH": f"{programs}:{SYSTEM_PATH}:/{marker}/bin",
        "PYTHONPATH": f"/{marker}/python",
        "TOKEN": f"two  {marker} 'single' \"double\" $HOME `id` \\ ;\nsecond={marker}",
    }
    leaks = set()

    def look():
        leaks.update(line for line in cluster.command_lines() if marker in line)
        leaks.update(files_with(marker, run))

    def have_reported():
        look()
        return len(list(memory_path.glob("*.json"))) == len(cluster.hosts)

    job = submit("run", "--out", run, "--", "report", memory_path, env=env, cwd=work)
    wait_during(job, have_reported)
    look()
    (memory_path / "go").touch()
    assert marker not in job.finish()
    look()
    assert not leaks
    for host in cluster.hosts:
        report = json.loads((memory_path / f"{host.name}.json").read_text())
        assert report["cwd"] == str(work)
        assert {name: report["env"].get(name) for name in env} == env


def test_the_check_passes(kind, cluster, command):
    JOBS[kind](cluster, command, "check").finish(code=0)


def test_a_signal_to_the_batch_script_saves_the_run(slurm, command, graph, memory_path):
    run = memory_path / "run"

    def submit(steps):
        return real_slurm.Job(slurm, command, "train sage", "-n", 3, *training(graph, run, steps))

    job = submit(10**7)
    wait_during(job, lambda: events(run, "checkpoint"))
    slurm.head.run("scancel", "--signal=TERM", "--batch", job.id)
    job.finish(code=75)
    reached = max(event["step"] for event in events(run))
    submit(reached + 40).finish()
    assert events(run, "start")[-1]["step"] == reached
    assert model(run) == model_of_one_worker(command, graph, memory_path / "alone", reached + 40)
