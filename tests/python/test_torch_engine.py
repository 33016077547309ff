"""`covey run --engine torch`: workers come and go, and the others keep their processes."""

import contextlib
import os
import signal
import subprocess
import sys

import pytest
from driver import BUILD, COVEY, Running, covey, is_alive, refused, wait_until
from installed import libraries_of
from launch import SCRIPTS

from bench.support.processes import children, descendants, send, words_of

KILLS = 20 if os.environ.get("COVEY_TEST_FAULTS") == "1" else 1


@pytest.fixture(autouse=True)
def ask_no_name_server(monkeypatch):
    """PyTorch looks up the name of each store that it connects to. A dropped query would hold a
    recovery up for 5 seconds, in which a newcomer can overtake it."""
    monkeypatch.setenv("RES_OPTIONS", "attempts:0")


@contextlib.contextmanager
def healing(folder, *flags, options=(), before=()):
    """At its end, the run has to give what one undisturbed worker gives in as many steps."""
    script = [sys.executable, SCRIPTS / "healing.py", folder]
    words = ["run", "--engine", "torch", *flags]
    program = [*script, 0, *options]
    with Running(
        folder / "run", *words, program=program, before=before, stdout=subprocess.PIPE
    ) as running:
        yield running
        (folder / "enough").touch()
        running.messages = running.finish()
    (folder / "enough").unlink()
    table = [option for option in options if option == "table"]
    calm = subprocess.check_output([*script, running.output.split()[0], *table], text=True)
    assert running.output == calm
    assert not list((folder / "run").glob(".control-*"))


@contextlib.contextmanager
def joined(run, *flags, before=()):
    words = [*before, COVEY, "join", run, *flags]
    with subprocess.Popen(list(map(str, words)), stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def scripts_of(running):
    found = [pid for keeper in children(running.process.pid) for pid in children(keeper)]
    return {pid for pid in found if "".join(words_of(pid)[1:2]).endswith("healing.py")}


def spare_beside(running, workers):
    """Waits until it has loaded PyTorch, by when it has looked for "bad newcomers"."""
    (spare,) = wait_until(lambda: scripts_of(running) - set(workers))
    wait_until(lambda: any("libtorch" in path.name for path in libraries_of(spare)))
    return spare


def test_workers_are_killed_leave_hang_and_join(tmp_path):
    with healing(tmp_path, "-n", 3, "--timeout", 4, options=["table"]) as running:
        second = running.wait_for_workers(3)
        for rank in [number % 3 for number in reversed(range(KILLS))]:
            first, second = second, running.strike(rank, signal.SIGKILL, 3)
            assert second[:2] == first[:rank] + first[rank + 1 :]
        assert running.hows() == ["in_place", "join"] * KILLS

        with joined(tmp_path / "run") as guest:
            assert running.wait_for_workers(4)[:3] == second
            assert covey("resize", tmp_path / "run", 3).stdout.startswith("3 workers")
            assert running.wait_for_workers(3)[:2] == first[1:]
            guest.terminate()
            assert guest.wait(20) == 0
        assert running.wait_for_workers(2) == first[1:]
        assert running.hows()[2 * KILLS :] == ["join", "leave", "leave"]

        (tmp_path / f"hang {first[1]}").touch()
        assert running.wait_for_workers(2, [first[1]])[0] == first[2]
        assert not is_alive(first[1])
        assert not running.events("checkpoint", "fault")
    assert "made no progress in 4 seconds" in running.messages


def test_a_spare_steps_in_and_bad_newcomers_stall_nobody(tmp_path):
    flags = ["-n", 2, "--spares", 1, "--timeout", 4]
    with healing(tmp_path, *flags, options=["own collectives", "loader"]) as running:
        first = running.wait_for_workers(2)
        spare = spare_beside(running, first)
        # The next spare starts as soon as this one steps in, and has to be a bad one.
        (tmp_path / "bad newcomers").touch()
        assert running.strike(0, signal.SIGSTOP, 2) == [first[1], spare]
        # As when its machine shuts down. The loader's death may come before the next commit.
        for pid in [spare, *wait_until(lambda: descendants(spare))]:
            send(pid, signal.SIGTERM)
        assert running.wait_for_workers(1) == [first[1]]
        wait_until(lambda: len(list(tmp_path.glob("tried *"))) >= 3)
    assert "exited with code 3; the others train on" in running.messages


def test_an_early_exit_with_0_is_no_success_and_a_stop_while_short_saves(tmp_path):
    program = [sys.executable, SCRIPTS / "healing.py", tmp_path, 0, "exit on a notice"]
    flags = ["--engine", "torch", "-n", 2, "--min-np", 2]
    with Running(tmp_path / "run", "run", *flags, program=program) as running:
        victim = running.wait_for_workers(2)[1]
        (tmp_path / "bad newcomers").touch()
        os.kill(victim, signal.SIGTERM)
        wait_until(lambda: list(tmp_path.glob("tried *")))
        running.process.terminate()
        assert "waiting until there are 2 workers" in running.finish(code=75)
    assert running.events("checkpoint")[-1]["step"] == running.events("step")[-1]["step"] > 0


def test_a_discovery_script_adds_and_removes_a_host(cluster, tmp_path, monkeypatch):
    monkeypatch.delenv("GLOO_SOCKET_IFNAME")
    script, listed = tmp_path / "list hosts", tmp_path / "hosts"
    script.write_text(f"#!/bin/sh\ncat {listed}\n")
    script.chmod(0o755)
    listed.write_text("10.0.0.2:1\n")
    flags = ["-np", 1, "--max-np", 2, "--host-discovery-script", script]
    with healing(tmp_path, *flags, before=cluster.launcher()) as running:
        (far,) = running.wait_for_workers(1)
        listed.write_text("10.0.0.2:1\n10.0.0.1:4\n")
        near = running.wait_for_workers(2)[1]
        hosts = [worker["host"] for worker in running.events("recover")[-1]["workers"]]
        assert running.pids()[0] == far and hosts[0] == cluster.names[1] != hosts[1]
        listed.write_text("10.0.0.1\n")
        assert running.wait_for_workers(1) == [near]
        on_third = ["ip", "netns", "exec", cluster.names[2]]
        with joined(tmp_path / "run", before=on_third) as guest:
            running.wait_for_workers(2)
            assert running.hows() == ["join", "leave", "join"]
            (tmp_path / "enough").touch()
            assert guest.wait(60) == 0


@pytest.mark.parametrize("engine", ["mpi", "torch"])
def test_ddp_trains_as_under_torchrun(tmp_path, engine):
    """One worker is killed at step 2, which costs a restart and no commit."""
    program = [sys.executable, SCRIPTS / "ddp.py", tmp_path]
    done = covey("run", "--engine", engine, "-n", 2, "--out", tmp_path / "run", *program)
    assert sorted(done.stdout.splitlines()) == ["0 of 2: -6.0", "1 of 2: -6.0"]
    assert "restarted at step 2 with 2 workers" in done.stderr


def test_what_the_engine_cannot_do_is_refused(tmp_path):
    assert "--spares needs --engine torch" in refused("run", "--spares", 1, "true")
    assert "no run is live there" in refused("join", tmp_path)
    with Running(tmp_path, "run", program=[BUILD / "count_samples", "wait"]) as running:
        running.wait_for("step")
        assert "only a run with --engine torch can be joined" in refused("join", tmp_path)


def test_a_program_without_covey_gets_its_place_and_fails_as_a_whole():
    words = ["run", "--engine", "torch", "-n", 2, "sh", "-c"]
    done = covey(*words, "echo $RANK $LOCAL_RANK $WORLD_SIZE $MASTER_ADDR")
    assert sorted(done.stdout.splitlines()) == ["0 0 2 127.0.0.1", "1 1 2 127.0.0.1"]
    assert "a worker exited with code 7" in covey(*words, "exit $((7 * RANK))", code=1).stderr
    assert "giving up after 5 starts" in covey(*words, "kill -SEGV $$", code=1).stderr


def test_an_error_after_a_lost_keeper_is_no_fault_of_the_programs(tmp_path):
    """At the first start, worker 1 loses its keeper, and worker 0 fails for lack of it."""
    first = f'test "$RANK" = 1 && kill -9 $PPID; sleep 0.5; touch {tmp_path}/mark; exit 1'
    script = f"test -e {tmp_path}/mark || {{ {first}; }}"
    done = covey("run", "--engine", "torch", "-n", 2, "sh", "-c", script)
    assert done.stderr.count("restarting") == 1


@pytest.mark.skipif(KILLS == 1, reason="it waits for 20 seconds; make test-faults runs it")
def test_a_newcomer_that_hangs_is_dropped(tmp_path):
    with healing(tmp_path, "-n", 2, "--timeout", 4) as running:
        first = running.wait_for_workers(2)
        os.kill(first[1], signal.SIGKILL)
        (hung,) = wait_until(lambda: scripts_of(running) - set(first))
        os.kill(hung, signal.SIGSTOP)
        assert running.wait_for_workers(2, [first[1], hung])[0] == first[0]


@pytest.mark.skipif(KILLS == 1, reason="it starts 7 processes; make test-faults runs it")
def test_a_lone_survivor_does_not_save_its_part_of_a_table(tmp_path):
    with healing(tmp_path, "-n", 3, options=["table"]) as running:
        first = running.wait_for_workers(3)
        for number in [signal.SIGSTOP, signal.SIGKILL]:
            for pid in first[1:]:
                os.kill(pid, number)
        running.wait_for_workers(3, first)
    assert "lost together with their copy" in running.messages


@pytest.mark.parametrize("carrier", ["covey", "torch"][: 1 + (KILLS > 1)])
def test_a_kill_in_the_middle_of_a_message_stalls_nobody(tmp_path, carrier):
    """Gloo would wait for the rest until the run's timeout, which is longer than a test waits."""
    program = [sys.executable, SCRIPTS / "long_messages.py", carrier]
    with Running(tmp_path, "run", "--engine", "torch", "-n", 2, program=program) as running:
        for _ in range(min(KILLS, 4)):
            survivor, victim = running.wait_for_workers(2)
            step = running.events("step")[-1]["step"]
            os.kill(victim, signal.SIGKILL)
            later = running.wait_for_workers(2, [victim])
            assert later[0] == survivor or carrier == "torch"
            assert running.events("recover")[-1]["step"] >= step


def test_check_host_updates_heeds_a_resize_and_a_stop(tmp_path):
    program = [sys.executable, SCRIPTS / "seldom_commits.py"]
    words = ["run", "--engine", "torch", "-n", 2]
    with Running(tmp_path, *words, program=program, stdout=subprocess.PIPE) as running:
        running.wait_for_workers(2)
        assert covey("resize", tmp_path, 1, "--timeout", 30).stdout.startswith("1 worker")
        running.wait_for_workers(1)
        running.process.terminate()
        assert "stopped with a checkpoint" in running.finish(code=75)
    lines = running.output.splitlines()
    resumed = [line for line in lines if line.startswith("from")][-1].split()[1]
    assert lines.count(f"at {resumed}") == 2 and lines.count("at 1") == 2


@pytest.mark.skipif(KILLS == 1, reason="make test-faults runs it")
def test_a_group_that_takes_the_butterfly_loses_a_worker_and_heals(tmp_path):
    with healing(tmp_path, "-n", 18, options=["table"]) as running:
        first = running.wait_for_workers(18)
        assert running.strike(5, signal.SIGKILL, 18)[:17] == first[:5] + first[6:]
        assert running.hows() == ["in_place", "join"]
