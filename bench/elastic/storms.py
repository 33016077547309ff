"""Kills, stops, leaves, joins and resizes at random instants, on both engines.

A trial's run has no set end. After the faults it has to return to its size by itself. Then it is
ended, and its model must be that of one undisturbed worker after as many steps. A trial's number
and the seed fix its program, workers and faults; the instants also depend on the machine.
"""

import argparse
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from bench.support.common import BUILD, COVEY, covey, fresh, print_table, read_events
from bench.support.processes import children, descendants, send, words_of

HANG_SECONDS = 180
STORM_KILLS = 8
SCRIPT = Path(__file__).with_name("storm_worker.py")
SAGE = "sage GRAPH --fanout 3,3 --hidden 16 --batch 200 --lr 0.01"
TRAINERS = {
    "`sage`": SAGE,
    "`sage --embedding`": f"{SAGE} --embedding 8",
    "`linear`": "linear ROWS --batch 200",
    "`boost`": "boost ROWS --param max_depth=3",
}
ON_TORCH, ON_MPI = "PyTorch, `--engine torch`", "PyTorch, `--engine mpi`"
# Fifty trials' programs. PyTorch's take several times as long.
PROGRAMS = [*TRAINERS, ON_TORCH, *list(TRAINERS)[:2]] * 7 + [ON_MPI]
ENV = os.environ | {"PYTHONPATH": str(BUILD / "python"), "GLOO_SOCKET_IFNAME": "lo"}


class Trial:
    def __init__(self, folder: Path, draw: random.Random, words: list[str], program: list[str]):
        self.folder, self.draw, self.run = folder, draw, folder / "run"
        self.own = draw.randint(2, 4 - bool(program))
        self.guests: list[subprocess.Popen[bytes]] = []
        self.deadline = time.monotonic() + HANG_SECONDS
        # Python's exit counts as silence, and on MPI so does the start of a whole new group.
        timeout = "40" if "mpi" in words else "6" if program else "2"
        flags = ["-n", str(self.own), "--timeout", timeout, "--out", str(self.run)]
        self.launcher = self.start(*words, *flags, *program)

    def start(self, *words: str) -> "subprocess.Popen[bytes]":
        with (self.folder / "log").open("a") as log, (self.folder / "out").open("a") as out:
            return subprocess.Popen([COVEY, *words], env=ENV, stdout=out, stderr=log)

    def until(self, condition: Callable[[], Any]) -> Any:
        while not (value := condition()):
            assert self.launcher.poll() is None, "the run ended by itself"
            assert time.monotonic() < self.deadline, "the run hangs, or does not regrow"
            time.sleep(0.03)
        return value

    def workers(self) -> list[int]:
        """Also those that are starting, or wait as spares."""
        found = [pid for one in [self.launcher, *self.guests] for pid in descendants(one.pid)]
        keepers = [pid for pid in found if words_of(pid)[1:2] == ["keeper"]]
        return [pid for keeper in keepers for pid in children(keeper) if words_of(pid)]

    def hit(self, number: int) -> None:
        self.until(lambda: (found := self.workers()) and send(self.draw.choice(found), number))

    def is_whole(self, since: float) -> bool:
        """Whether a group of the wanted size has made a step since then, and still lives."""
        events = [one for one in read_events(self.run) if "workers" in one or "loss" in one]
        pids = [[worker["pid"] for worker in one["workers"]] for one in events if "workers" in one]
        if not pids or "loss" not in events[-1] or events[-1]["time"] < since:
            return False
        return len(pids[-1]) == self.own + len(self.guests) and all(map(words_of, pids[-1]))

    def await_whole(self) -> None:
        since = time.time() + 0.1
        self.until(lambda: self.is_whole(since))

    def kill(self) -> None:
        self.hit(signal.SIGKILL)

    def stop(self) -> None:
        self.hit(signal.SIGSTOP)

    def leave(self) -> None:
        self.hit(signal.SIGTERM)

    def storm(self) -> None:
        for _ in range(STORM_KILLS):
            self.kill()
            time.sleep(1)

    def resize(self) -> None:
        self.part()
        self.own = self.draw.choice([count for count in range(1, 5) if count != self.own])
        words = [str(COVEY), "resize", str(self.run), str(self.own)]
        done = subprocess.run(words, capture_output=True, text=True, timeout=HANG_SECONDS)
        assert done.returncode == 0, done.stderr

    def join(self) -> None:
        self.guests.append(self.start("join", str(self.run)))

    def part(self) -> None:
        """The guests leave."""
        while self.guests:
            self.guests[-1].terminate()
            assert self.guests[-1].wait(HANG_SECONDS) == 0, "covey join failed"
            self.guests.pop()
            self.await_whole()

    def end(self, code: int) -> None:
        others = descendants(self.launcher.pid)
        for process in [self.launcher, *self.guests]:
            assert process.wait(HANG_SECONDS) == code, f"a command ended with {process.returncode}"
        assert not any(map(words_of, others)), "a process outlived its launcher"

    def kill_all(self) -> None:
        for process in [self.launcher, *self.guests]:
            process.kill()
            process.wait()


FAULTS: dict[str, tuple[Callable[[Trial], None], float]] = {
    "Kills": (Trial.kill, 8),
    "SIGSTOPs": (Trial.stop, 1.5),
    "Leaves": (Trial.leave, 5),
    "Resizes": (Trial.resize, 4),
    "Storms": (Trial.storm, 0.7),
    "Joins": (Trial.join, 6),
}


class Storms:
    def __init__(self, work: Path, seed: int = 0) -> None:
        self.work, self.seed = work, seed
        self.files = {"GRAPH": str(work / "graph"), "ROWS": str(work / "rows.csv")}
        work.mkdir(parents=True, exist_ok=True)
        sizes = "--nodes 1501 --edges 9000 --features 9 --classes 5"
        covey("generate", "graph", *sizes.split(), "--out", self.files["GRAPH"])
        covey("generate", "table", "--rows", 2003, "--features", 8, "--out", self.files["ROWS"])
        self.counts: dict[str, Counter[str]] = {name: Counter() for name in PROGRAMS}

    def trainers_words(self, name: str, steps: int) -> list[str]:
        words = [self.files.get(word, word) for word in TRAINERS[name].split()]
        length = "--rounds" if name == "`boost`" else "--steps"
        return ["train", *words, "--threads", "1", length, str(steps)]

    def check_trainer(self, name: str, trial: Trial) -> None:
        trial.launcher.terminate()
        trial.end(75)
        reached = max(event.get("step", 0) for event in read_events(trial.run))
        found = []
        for out in [trial.run, trial.folder / "calm"]:
            covey(*self.trainers_words(name, reached + 1), "--out", out)
            metrics = json.loads((out / "metrics.json").read_text())
            # The best epoch may lie before the faults, so the last loss counts too.
            loss = None if name == "`boost`" else metrics["train_loss"]
            found.append((next(out.glob("model.*")).read_bytes(), metrics["samples"], loss))
        assert found[0] == found[1], "the model differs"

    def check_script(self, trial: Trial) -> None:
        (trial.folder / "enough").touch()
        trial.end(0)
        (line,) = set((trial.folder / "out").read_text().splitlines())
        words = [sys.executable, str(SCRIPT), str(trial.folder), line.split()[0]]
        calm = subprocess.check_output(words, env=ENV, text=True)
        assert calm.strip() == line, "the model differs"

    def run(self, number: int) -> None:
        name, draw = PROGRAMS[number % len(PROGRAMS)], random.Random(f"{self.seed}/{number}")
        kinds = [kind for kind in FAULTS if kind != "Joins" or name == ON_TORCH]
        faults = draw.choices(kinds, [FAULTS[kind][1] for kind in kinds], k=draw.randint(1, 3))
        folder = self.work / f"trial-{number}"
        folder.mkdir()
        if name in TRAINERS:
            trial = Trial(folder, draw, self.trainers_words(name, 10**6), [])
        else:
            spares = str(int(name == ON_TORCH and draw.random() < 0.25))
            words = ["run", "--engine", "torch" if name == ON_TORCH else "mpi", "--spares", spares]
            trial = Trial(folder, draw, words, [sys.executable, str(SCRIPT), str(folder), "0"])
        try:
            trial.await_whole()
            for fault in faults:
                # Half come in the moments after the one before, and the others during the regrowth.
                time.sleep(draw.uniform(0, draw.choice([0.03, 0.8])))
                FAULTS[fault][0](trial)
            trial.await_whole()
            if name in TRAINERS:
                self.check_trainer(name, trial)
            else:
                self.check_script(trial)
        except (AssertionError, ValueError, subprocess.SubprocessError) as error:
            log = (folder / "log").read_text()[-3000:]
            raise AssertionError(f"trial {number}, {name}, {faults}: {error}\n{log}") from None
        finally:
            trial.kill_all()
        self.counts[name].update(["Trials", *faults])
        shutil.rmtree(folder)

    def report(self) -> None:
        columns = ["Trials", *FAULTS]
        rows = [[name, *(str(own[key]) for key in columns)] for name, own in self.counts.items()]
        print_table(["Program", *columns], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0, help="the first trial's number")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--at-once", type=int, default=3, help="trials that run side by side")
    flags = parser.parse_args()
    storms = Storms(fresh("storms"), flags.seed)

    def passes(number: int) -> bool:
        try:
            storms.run(number)
        except AssertionError as error:
            print(error, file=sys.stderr)
            return False
        print(f"trial {number} passed", file=sys.stderr)
        return True

    with ThreadPoolExecutor(flags.at_once) as pool:
        passed = list(pool.map(passes, range(flags.first, flags.first + flags.trials)))
    if not all(passed):
        sys.exit(f"{passed.count(False)} of {len(passed)} trials failed")
    storms.report()


if __name__ == "__main__":
    main()
