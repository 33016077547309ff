"""Workers that a script starts, without `exec`."""

import sys

import pytest
from driver import BUILD, HAS_ULFM, covey, events, is_alive
from planned import Plan

COUNT = BUILD / "count_samples"
WRAPPERS = {
    "passes the code on": '"$@"; exit $?',
    "hides it": '"$@" | cat',
    "goes on": '"$@" || sleep 100',
    "is nested": 'sh -c \'setsid -w "$@"; true\' sh "$@"; true',
}


def wrapped(script, *words):
    return ["--", "sh", "-c", script, "sh", *words]


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_killed_worker_recovers_whatever_its_wrapper_does(tmp_path, wrapper, workers):
    program = wrapped(WRAPPERS[wrapper], COUNT, f"after:27:0:{workers}")
    done = Plan(tmp_path / "trace").run("run", "-n", workers, "--out", tmp_path, *program)
    assert set(done.stdout.splitlines()) == {"2 2"} and "no progress" not in done.stderr
    how = "in_place" if workers > 1 and HAS_ULFM else "restart"
    assert [event["how"] for event in events(tmp_path, "recover")] in ([how], [how, "join"])


def test_a_worker_that_is_killed_before_it_uses_covey_is_started_again(tmp_path):
    once = f"test -e {tmp_path}/mark || {{ touch {tmp_path}/mark; kill -9 $$; }}"
    done = covey("run", *wrapped('sh -c "$1"; exit $?', once))
    assert "a worker died (Killed); restarting" in done.stderr


FAILS = "import covey; covey.State(n=0).sync(); raise SystemExit(7)"
ENDS = """
import os, pathlib, time, covey
@covey.run
def train(state):
    pathlib.Path("begun").touch()
    time.sleep(0.5)
train(covey.State(n=0))
"""


def test_a_wrapper_cannot_hide_its_workers_failure():
    done = covey("run", *wrapped('"$@" | cat', sys.executable, "-c", FAILS), code=1)
    assert "a worker exited with code 7" in done.stderr and "restarting" not in done.stderr


def test_a_worker_that_is_through_may_leave_abruptly(tmp_path):
    done = covey(
        "run", *wrapped('"$@"; exit $?', sys.executable, "-c", ENDS + "os._exit(0)"), cwd=tmp_path
    )
    assert done.stderr == ""


def test_a_worker_in_the_background_is_waited_for(tmp_path):
    script = '"$@" & until test -e begun; do sleep 0.01; done'
    covey("run", "--out", "run", *wrapped(script, sys.executable, "-c", ENDS), cwd=tmp_path)
    assert events(tmp_path / "run", "done")


@pytest.mark.parametrize("workers", [1, 2])
def test_a_filter_of_the_output_may_finish(workers):
    script = "exec > >(sleep 0.3; sort -rn); seq 20"
    done = covey("run", "-n", workers, "bash", "-c", script)
    assert sorted(map(int, done.stdout.split())) == sorted([*range(1, 21)] * workers)
    assert done.stderr == ""


def test_what_a_script_leaves_running_is_killed_with_a_warning():
    done = covey("run", "sh", "-c", "sleep 999 & echo $!")
    assert "what it left running was killed" in done.stderr and not is_alive(int(done.stdout))


def test_a_forked_child_may_be_the_worker():
    script = "import multiprocessing as m\ndef work(): import covey; print(covey.init().workers)\n"
    script += "child = m.get_context('fork').Process(target=work); child.start(); child.join()"
    assert covey("run", "-n", 2, sys.executable, "-c", script).stdout.split() == ["2", "2"]
