"""On MPI, a new group takes over from one that has lost workers, or is to have another size."""

import os
import signal
import time
from itertools import pairwise

import pytest
from driver import (
    BUILD,
    HAS_ULFM,
    MODEL,
    Running,
    covey,
    events,
    needs_ulfm,
    refused,
    wait_until,
)
from planned import Plan

WAITER = [BUILD / "count_samples", "wait"]


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    path = tmp_path_factory.mktemp("rows") / "rows.csv"
    covey("generate", "table", "--rows", 2000, "--features", 6, "--out", path)
    return path


@pytest.fixture
def sure_mpi(tmp_path):
    """Words that give a command the stand-in for MPI, whose recovery never fails."""
    return [
        "env",
        *(f"{name}={value}" for name, value in Plan(tmp_path / "trace").variables.items()),
    ]


def assert_nothing_was_trained_twice(found):
    steps = [event["step"] for event in found if event["event"] in ("step", "stop", "recover")]
    assert steps == sorted(steps)


@pytest.mark.parametrize("trainer", ["sage", "linear", "boost"])
def test_a_trainer_regrows_after_a_kill_and_after_a_notice(graph, rows, memory_path, trainer):
    words, length = {
        "sage": (["sage", graph, *MODEL, "--embedding", 8], "--steps"),
        "linear": (["linear", rows, "--batch", 100], "--steps"),
        "boost": (["boost", rows, "--param", "max_depth=2"], "--rounds"),
    }[trainer]
    run, calm = memory_path / "run", memory_path / "calm"
    with Running(run, "train", *words, length, 10**6, "-n", 3) as running:
        running.wait_for_workers(3)
        running.strike(0, signal.SIGKILL, 3)
        known = len(events(run))
        running.strike(1, signal.SIGTERM, 3)
        running.process.terminate()
        running.finish(code=75)
    later = events(run)[known:]
    # Open MPI's own recovery fails now and then, and a table then goes back to its checkpoint.
    if "fault" not in [event["event"] for event in later]:
        assert_nothing_was_trained_twice(later)
        in_place = HAS_ULFM and trainer != "boost"
        hows = [event["how"] for event in later if "how" in event]
        assert hows == (["leave", "join"] if in_place else ["restart"])
    steps = events(run, "stop")[-1]["step"] + 3
    for out in [run, calm]:
        covey("train", *words, length, steps, "--out", out)
    assert next(run.glob("model.[sju]*")).read_bytes() == next(calm.glob("model.*")).read_bytes()


@needs_ulfm
def test_no_replace_stays_small_until_a_resize(tmp_path, sure_mpi):
    with Running(
        tmp_path, "run", "-n", 3, "--no-replace", program=WAITER, before=sure_mpi
    ) as running:
        running.wait_for_workers(3)
        os.kill(running.pids()[1], signal.SIGTERM)
        running.wait_for_groups(2)
        time.sleep(1)
        assert running.hows() == ["leave"]
        for workers in [3, 1]:
            assert covey("resize", tmp_path, workers).stdout.startswith(f"{workers} worker")
        assert running.hows() == ["leave", "join", "leave"]
        os.kill(running.wait_for_workers(1)[0], signal.SIGTERM)
        running.finish(code=75)
    assert_nothing_was_trained_twice(events(tmp_path))


@needs_ulfm
def test_new_workers_that_keep_dying_come_at_growing_intervals(tmp_path, sure_mpi):
    """Each start of a later group leaves the time, and kills itself."""
    starts = tmp_path / "starts"
    dies = f'test "$RANK" != 0 || date +%s.%N >>{starts}; kill -SEGV $$'
    script = f'test -z "$COVEY_SUCCESSOR" || {{ {dies}; }}; exec "$@"'
    program = ["sh", "-c", script, "sh", *WAITER]
    with Running(tmp_path / "run", "run", "-n", 2, program=program, before=sure_mpi) as running:
        running.wait_for_workers(2)
        os.kill(running.pids()[1], signal.SIGTERM)
        running.wait_for_groups(2)
        wait_until(lambda: starts.exists() and len(starts.read_text().split()) >= 4)
        running.wait_for("step", running.events("step")[-1]["step"] + 1)
        assert running.hows() == ["leave"]
        pauses = [b - a for a, b in pairwise(map(float, starts.read_text().split()))]
        assert all(pause >= 0.25 * 2**number for number, pause in enumerate(pauses))
        # A resize is not given up so easily: the present workers stop first.
        assert covey("resize", tmp_path / "run", 3).stdout.startswith("3 workers")
        assert running.hows() == ["leave", "restart"]


def test_a_lone_worker_that_leaves_is_replaced(tmp_path):
    with Running(tmp_path, "run", program=WAITER) as running:
        running.wait_for_workers(1)
        running.strike(0, signal.SIGTERM, 1)
    assert events(tmp_path, "recover")[0]["step"] == events(tmp_path, "stop")[0]["step"]


def test_kills_from_outside_are_never_a_reason_to_give_up(tmp_path):
    """The worker says when it has begun, and never makes a step."""
    ready = tmp_path / "ready"
    script = f"i=0; while [ $i -lt 30000 ]; do i=$((i + 1)); done; echo $$ >>{ready}; exec sleep 99"
    with Running(tmp_path / "run", "run", program=["sh", "-c", script]) as running:
        for count in range(1, 7):
            wait_until(lambda n=count: ready.exists() and ready.read_text().count("\n") == n)
            os.kill(int(ready.read_text().split()[-1]), signal.SIGKILL)
        assert running.process.poll() is None


def listing(folder, text):
    """Changes what the script prints, in one step."""
    script = folder / "list hosts"
    if not script.exists():
        script.write_text(f"#!/bin/sh\ncat '{folder}/hosts'\n")
        script.chmod(0o755)
    (folder / "new").write_text(text)
    (folder / "new").replace(folder / "hosts")
    return script


def test_a_discovery_script_adds_and_removes_a_host(cluster, tmp_path):
    script = listing(tmp_path, "10.0.0.1:1\n")
    flags = ["-np", 2, "--min-np", 1, "--max-np", 3, "--host-discovery-script", script]
    with Running(tmp_path / "run", "run", *flags, program=WAITER, before=cluster.launcher()) as run:

        def hosts_after(text, workers):
            listing(tmp_path, text)
            run.wait_for_workers(workers, run.pids() if run.events("start") else [])
            return [worker["host"] for worker in run.events("start", "recover")[-1]["workers"]]

        time.sleep(0.3)
        assert hosts_after("10.0.0.1:1\r\n10.0.0.2\r\n10.0.0.2\r\n", 2)[1] == cluster.names[1]
        assert hosts_after("10.0.0.1:1\n10.0.0.2:1\n10.0.0.3:8\n", 3)[2] == cluster.names[2]
        assert hosts_after("10.0.0.3:1\n", 1) == [cluster.names[2]]
        assert run.hows() == ["join", "leave"]
        listing(tmp_path, "")
        wait_until(lambda: len(run.events("stop")) == 3)
        assert hosts_after("10.0.0.2:1\n", 1) == [cluster.names[1]]
    assert_nothing_was_trained_twice(events(tmp_path / "run"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-np", 3, "-H", "localhost:2"], "-H gives 2 slots for 3 workers"),
        (["-H", "a:0"], '-H: the slots are "0"'),
        (["-H", "a,-oProxyCommand"], '-H: "-oProxyCommand" is not a host\'s name'),
        (["-H", "a", "--hostfile", "b"], "give only one of"),
        (["-np", 2, "--min-np", 3], "--min-np is 3, which is more than -n 2"),
        (["-np", 2, "--max-np", 1], "--max-np is 1, which is less than -n 2"),
        (["--host-discovery-script", "exit 4"], "the discovery script ended with code 4"),
        (["--host-discovery-script", "echo; echo a:b"], ':2: the slots are "b"'),
        (["--host-discovery-script", "yes"], "may print at most 16 MiB"),
    ],
)
def test_bad_hosts_are_refused(tmp_path, flags, message):
    assert message in refused("run", *flags, "--out", tmp_path / "run", "true")
    assert not (tmp_path / "run").exists()


def test_horovodruns_words_start_a_run():
    done = covey("run", "-np", 2, "-H", "localhost:2", "sh", "-c", "echo $RANK $LOCAL_WORLD_SIZE")
    assert sorted(done.stdout.splitlines()) == ["0 2", "1 2"]
    flags = ["--host-discovery-script", "echo localhost", "--elastic-timeout", 0.2]
    assert "room for 1 of the 2 workers" in covey("run", "-np", 2, *flags, "true", code=1).stderr
