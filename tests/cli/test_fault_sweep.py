"""One fault at each point of a short run, and the outcome is that of the run without it.

`make test-faults` takes every point, and `make test` an even sample of them.
"""

import itertools
import json
import os
import re
import shutil
import signal
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import pytest
from driver import BUILD, HAS_ULFM, covey, events, last_embeddings, last_weights, metrics, model
from planned import Plan

IS_WHOLE = os.environ.get("COVEY_TEST_FAULTS") == "1"
WORKERS = ["0", "1", "2"]
SPARE_RUNS = 200
# The launcher says these when it has had to end a wait, which no fault here should cause.
WATCHDOG = "no progress|did not recover in place|no answer in"


class Program:
    """`stride` thins the sample, so that the programs cost about the same."""

    def __init__(self, inputs):
        self.inputs = inputs

    def words(self, out, flags):
        short = ["-n", len(WORKERS), "--threads", 1, "--checkpoint-every", 2]
        return [*self.command(), *short, *flags, "--out", out]

    def result(self, out, done):
        """What a success must have left."""
        assert json.loads(done.stdout) == metrics(out)
        assert metrics(out)["samples"] == self.samples
        return model(out), metrics(out) | {"seconds_per_step": 0}

    def last_state(self, out):
        return last_weights(out)


class Sage(Program):
    stride, samples = 17, 2 * 72

    def command(self):
        sizes = ["--embedding", 8, "--fanout", "2,2", "--hidden", 8, "--batch", 40]
        return ["train", "sage", self.inputs / "graph", *sizes, "--epochs", 2]

    def last_state(self, out):
        return last_weights(out), last_embeddings(out)


class Linear(Program):
    stride, samples = 5, 2 * 120

    def command(self):
        return ["train", "linear", self.inputs / "rows.csv", "--batch", 50, "--epochs", 2]

    def last_state(self, out):
        return model(out)


class Counter(Program):
    stride = 3

    def words(self, out, flags):
        return ["run", "-n", len(WORKERS), *flags, "--out", out, BUILD / "count_samples", "short"]

    def result(self, out, done):
        assert set(done.stdout.splitlines()) == {"2 2"}

    def last_state(self, out):
        return json.loads(max((out / "checkpoints").glob("*.json")).read_text())["data"]


class Sweep(NamedTuple):
    action: str
    kinds: list[str]
    victims: list[str] = WORKERS
    flags: tuple[str, ...] = ()
    given: tuple[str, ...] = ()  # faults that every run has
    resumes: bool = False  # from the folder of a command that was killed half way
    thinning: int = 1


TALK = ["message", "agreement", "agreed"]
SWEEPS = {
    "a worker dies": Sweep("kill", TALK),
    "a worker dies and all restart": Sweep(
        "kill", TALK, flags=("--recovery", "restart"), thinning=4
    ),
    "a wait times out": Sweep("fail", TALK, thinning=4),
    "a second worker dies": Sweep(
        "kill", [*TALK, "regroup"], ["0", "2"], given=("kill:1:agreement:4",), thinning=3
    ),
    "a worker dies as another leaves": Sweep(
        "kill", TALK, ["0", "2"], given=("term:1:agreed:3",), thinning=6
    ),
    "a file operation fails": Sweep("fail", ["file"], [*WORKERS, "launcher"], thinning=2),
    "a process dies at a file": Sweep("kill", ["file"], [*WORKERS, "launcher"], thinning=2),
    "a file fails in a resume": Sweep("fail", ["file"], resumes=True, thinning=4),
    "a stop is asked for": Sweep("term", ["file"], ["launcher"], thinning=4),
}


@pytest.fixture(scope="module", params=[Sage, Linear, Counter])
def program(request):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
        inputs = Path(name)
        sizes = ["--nodes", 120, "--edges", 600, "--features", 4, "--classes", 3, "--parts", 3]
        covey("generate", "graph", *sizes, "--out", inputs / "graph")
        covey("generate", "table", "--rows", 120, "--features", 4, "--out", inputs / "rows.csv")
        made = request.param(inputs)
        # The reference has the real MPI, and nothing preloaded.
        done = covey(*made.words(inputs / "calm", ()))
        made.expected = made.result(inputs / "calm", done), made.last_state(inputs / "calm")
        Plan(inputs / "trace", "kill:launcher:append:3").run(
            *made.words(inputs / "half", ()), code=-signal.SIGKILL
        )
        yield made


def check_failure(fault, done):
    action, who, kind, _ = fault.split(":")
    if (action, kind) == ("fail", "file"):
        assert done.returncode in (1, 2) and "Input/output error" in done.stderr
    elif action == "term":
        assert done.returncode in (75, -signal.SIGTERM)
    else:
        assert who == "launcher" and done.returncode == -signal.SIGKILL


def run_with(program, sweep, folder, *fault):
    """Checks one run, and returns its plan."""
    plan, out = Plan(folder / "trace", *sweep.given, *fault), folder / "run"
    # A second group would pass its points by the clock.
    words = program.words(out, ("--no-replace", *sweep.flags))
    if sweep.resumes:
        shutil.copytree(program.inputs / "half", out, ignore=shutil.ignore_patterns(".control-*"))
    done = plan.attempt(*words)
    try:
        assert not re.search(WATCHDOG, done.stderr)
        if done.returncode:
            assert set(fault) <= plan.fired()
            check_failure(*fault, done)
        else:
            assert program.result(out, done) == program.expected[0]
        if sweep.kinds == ["file"]:
            # Whatever is left must be sound, and lead to the same end.
            done = Plan(folder / "again").run(*words)
            assert "damaged" not in done.stderr
            assert program.result(out, done) == program.expected[0]
        assert program.last_state(out) == program.expected[1]
    except AssertionError as error:
        raise AssertionError(f"after {plan.lines('fired')}:\n{done.stderr}") from error
    return plan


@pytest.mark.parametrize("name", SWEEPS)
def test_every_point(program, name, memory_path):
    sweep = SWEEPS[name]
    if sweep.given and not HAS_ULFM:
        pytest.skip("this MPI cannot recover in place")
    stride = 1 if IS_WHOLE else program.stride * sweep.thinning
    base = run_with(program, sweep, memory_path / "base")
    assert base.fired() == set(sweep.given)

    def fires(who, kind, number):
        fault = f"{sweep.action}:{who}:{kind}:{number}"
        plan = run_with(program, sweep, memory_path / fault.replace(":", "-"), fault)
        has_fired = fault in plan.fired()
        assert has_fired == (len(plan.points(who, kind)) >= number), fault
        shutil.rmtree(plan.trace.parent)
        return has_fired

    lengths = {
        pair: len(base.points(*pair)) for pair in itertools.product(sweep.victims, sweep.kinds)
    }
    assert all(lengths.values())
    points = [(*pair, number + 1) for pair, length in lengths.items() for number in range(length)]
    chosen = sorted({points[0], *points[::-stride]})
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        missed = [
            point
            for point, hit in zip(chosen, pool.map(lambda p: fires(*p), chosen), strict=True)
            if not hit
        ]
    # Workers pass the same points in every run. The launcher also looks at its folder by the clock.
    assert [point for point in missed if point[0] != "launcher"] == []
    assert points[0] not in missed
    for (who, kind), length in lengths.items() if IS_WHOLE else [min(lengths.items())]:
        spare = SPARE_RUNS if who == "launcher" else 1
        assert not all(fires(who, kind, length + 1 + more) for more in range(spare))
    print(f"{type(program).__name__}, {name}: {len(chosen) - len(missed)} faults")


def test_the_sweep_has_every_kind_of_file_operation(program, memory_path):
    """They are caught by the names of the C library's calls, which a build could change."""
    plan = run_with(program, Sweep("fail", ["file"]), memory_path)
    found = {line.split()[0] for who in ["0", "launcher"] for line in plan.points(who, "file")}
    assert found >= {"open", "create", "write", "append", "sync", "rename", "mkdir"}
    assert [event["step"] for event in events(memory_path / "run", "checkpoint")][:2] == [2, 4]
