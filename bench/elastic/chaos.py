"""Random faults in real runs, each of which must end with the unbroken run's model.

A trial's number and the seed fix its trainer, transport, workers and faults; the instants at which
those strike also depend on the machine. A trial whose run ends before its faults is run again.
"""

import argparse
import json
import os
import random
import shutil
import signal
import statistics
import subprocess
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench.support.common import COVEY, covey, fresh, print_table, read_events
from bench.support.processes import children, descendants, send, words_of, workers_of

HANG_SECONDS = 120
LINGER_SECONDS = 0.5
TRANSPORTS = {"shared memory": {}, "TCP": {"OMPI_MCA_btl": "self,tcp"}}
SAGE = "sage GRAPH --fanout 5,4 --hidden 24 --batch 500 --lr 0.01"
LINEAR = "linear ROWS --test ROWS --batch 200 --steps 12000 --checkpoint-every 300"
TRAINERS = {
    "sage": f"{SAGE} --steps 600 --checkpoint-every 15",
    "sage --embedding": f"{SAGE} --embedding 8 --steps 400 --checkpoint-every 10",
    "linear --mix all": LINEAR,
    "linear --mix 2": f"{LINEAR} --mix 2",
    "boost": "boost ROWS --param colsample_bytree=0.7 --rounds 200 --checkpoint-every 5",
}


class Missed(Exception):
    """The run ended before the fault."""


@dataclass
class Trial:
    command: list[str]
    env: dict[str, str]
    folder: Path
    draw: random.Random
    steps: int
    workers: int
    killed_at: float = 0
    deadline: float = field(default_factory=lambda: time.monotonic() + HANG_SECONDS)

    def launch(self) -> None:
        words = [
            *self.command,
            "-n",
            str(self.workers),
            "--timeout",
            "2",
            "--out",
            str(self.folder),
        ]
        with self.folder.with_suffix(".log").open("a") as log:
            self.launcher = subprocess.Popen(words, env=self.env, stdout=log, stderr=log)

    def until(self, condition: Callable[[], Any], pause: float = 0.005) -> Any:
        while not (value := condition()):
            if self.launcher.poll() is not None:
                raise Missed
            if time.monotonic() > self.deadline:
                raise subprocess.TimeoutExpired(self.command, HANG_SECONDS)
            time.sleep(pause)
        return value

    def await_step(self, known: int, step: int) -> None:
        """Of a group that came up after so many events."""

        def is_there() -> bool:
            events = read_events(self.folder)[known:]
            groups = [i for i, event in enumerate(events) if "workers" in event]
            later = events[groups[0] :] if groups else []
            return any(event["event"] == "step" and event["step"] >= step for event in later)

        self.until(is_there)
        time.sleep(self.draw.uniform(0, 0.02))

    def hit(self, number: int, victims: Callable[[], list[int]] | None = None) -> None:
        found = self.until(victims or (lambda: workers_of(self.launcher.pid)))
        self.killed_at = time.time()
        if not send(self.draw.choice(found), number):
            raise Missed

    def kill(self) -> None:
        self.hit(signal.SIGKILL)

    def kill_in_recovery(self) -> None:
        """In the milliseconds of a recovery in place, or as a restart's workers come up."""
        before = set(workers_of(self.launcher.pid))
        self.kill()
        time.sleep(self.draw.uniform(0, 0.015))
        if "boost" not in self.command and "restart" not in self.command and len(before) > 2:
            return self.kill()
        for pid in before.intersection(workers_of(self.launcher.pid)):
            send(pid, signal.SIGKILL)
        self.until(lambda: set(workers_of(self.launcher.pid)) - before)
        time.sleep(self.draw.uniform(0, 0.3))
        return self.kill()

    def kill_in_checkpoint(self) -> None:
        """Worker 0, which writes every manifest, while a file is half written."""
        group = [event for event in read_events(self.folder) if "workers" in event][-1]
        leader = [group["workers"][0]["pid"]]
        victims = [pid for pid in workers_of(self.launcher.pid) if pid in leader]
        self.until(lambda: any(self.folder.glob("checkpoints/*.partial-*")), pause=0)
        self.hit(signal.SIGKILL, lambda: victims)

    def sigstop(self) -> None:
        self.hit(signal.SIGSTOP)

    def kill_mpirun(self) -> None:
        self.hit(signal.SIGKILL, lambda: children(self.launcher.pid)[:1])

    def _end_launcher(self, number: int, code: int) -> None:
        others = descendants(self.launcher.pid)
        self.launcher.send_signal(number)
        if self.launcher.wait(HANG_SECONDS) == 0:
            raise Missed
        assert self.launcher.returncode == code, (
            f"the launcher ended with {self.launcher.returncode}"
        )
        ended_at = time.time()
        while any(map(words_of, others)):
            assert time.time() < ended_at + HANG_SECONDS, "a process outlived its launcher"
            time.sleep(0.01)
        last = read_events(self.folder)[-1]
        assert last["time"] < ended_at + LINGER_SECONDS, "the workers trained on"
        self.workers = self.draw.randint(1, 4)
        self.launch()

    def kill_launcher(self) -> None:
        self._end_launcher(signal.SIGKILL, -signal.SIGKILL)

    def sigterm(self) -> None:
        self._end_launcher(signal.SIGTERM, 75)

    def resize(self) -> None:
        before = read_events(self.folder)
        present = len([event for event in before if "workers" in event][-1]["workers"])
        self.workers = self.draw.choice([count for count in range(1, 6) if count != present])
        words = [str(COVEY), "resize", str(self.folder), str(self.workers)]
        done = subprocess.run(words, capture_output=True, text=True, timeout=HANG_SECONDS)
        if "the run ended before" in done.stderr or "no run is live" in done.stderr:
            raise Missed
        assert done.returncode == 0, done.stderr
        workers, *_, step = done.stdout.split()
        later = read_events(self.folder)[len(before) :]
        stops = [event["step"] for event in later if event["event"] == "stop"]
        assert int(workers) == self.workers, "the resize gave another count"
        # The fault before it may have taken the workers down meanwhile.
        assert stops == [int(step)] or "fault" in [e["event"] for e in later], (
            "the resize lost steps"
        )


FAULTS: dict[str, Callable[[Trial], None]] = {
    "`kill -9` of a worker": Trial.kill,
    "`kill -9`, and another during the recovery": Trial.kill_in_recovery,
    "`kill -9` during a checkpoint": Trial.kill_in_checkpoint,
    "SIGSTOP of a worker": Trial.sigstop,
    "`kill -9` of `mpirun`": Trial.kill_mpirun,
    "`kill -9` of the launcher": Trial.kill_launcher,
    "SIGTERM to the launcher": Trial.sigterm,
    "resize": Trial.resize,
}


def outcome(folder: Path) -> tuple[bytes, dict[str, Any]]:
    metrics = json.loads((folder / "metrics.json").read_text())
    return next(folder.glob("model.*")).read_bytes(), metrics


class Chaos:
    def __init__(self, work: Path, seed: int = 0) -> None:
        self.work, self.seed = work, seed
        self.files = {"GRAPH": str(work / "graph"), "ROWS": str(work / "rows.csv")}
        work.mkdir(parents=True, exist_ok=True)
        sizes = "--nodes 3001 --edges 30000 --features 19 --classes 5"
        covey("generate", "graph", *sizes.split(), "--out", self.files["GRAPH"])
        covey("generate", "table", "--rows", 5003, "--features", 12, "--out", self.files["ROWS"])
        self.references: dict[str, tuple[bytes, dict[str, Any]]] = {}
        self.trials: Counter[tuple[str, str]] = Counter()
        self.faults: Counter[str] = Counter()
        self.recoveries: dict[tuple[str, str], list[float]] = defaultdict(list)

    def words(self, trainer: str) -> list[str]:
        return ["train", *(self.files.get(word, word) for word in TRAINERS[trainer].split())]

    def reference(self, trainer: str) -> tuple[bytes, dict[str, Any]]:
        if trainer not in self.references:
            covey(*self.words(trainer), "--out", self.work / trainer)
            self.references[trainer] = outcome(self.work / trainer)
        return self.references[trainer]

    def check(self, trainer: str, folder: Path) -> None:
        (model, metrics), (wanted, theirs) = outcome(folder), self.reference(trainer)
        assert metrics["samples"] == theirs["samples"], "the count of samples differs"
        if "--mix 2" in trainer:
            assert abs(metrics["test_accuracy"] - theirs["test_accuracy"]) < 0.01, "less accurate"
            return
        assert model == wanted, "the model differs"
        # GraphSAGE's best epoch may lie before the fault, and XGBoost's metric follows the workers.
        assert trainer == "boost" or metrics["train_loss"] == theirs["train_loss"], (
            "the loss differs"
        )

    def strike(self, trial: Trial, faults: list[str]) -> tuple[str, float] | None:
        """Returns how and how soon the run went on after a first fault that is a plain kill."""
        known, first_kill = 0, None
        steps = sorted(trial.draw.randrange(1, trial.steps // 2) for _ in faults)
        for fault, step in zip(faults, steps, strict=True):
            trial.await_step(known, step)
            known = len(read_events(trial.folder))
            FAULTS[fault](trial)
            first_kill = first_kill or trial.killed_at
        trial.await_step(known, 0)
        later = [event for event in read_events(trial.folder) if event["time"] > (first_kill or 0)]
        names = [event["event"] for event in later]
        if FAULTS[faults[0]] is not Trial.kill or "recover" not in names:
            return None
        begin = names.index("recover")
        end = names.index("step", begin)
        how = [event["how"] for event in later[begin:end] if event["event"] == "recover"][-1]
        return how, later[end]["time"] - first_kill

    def run(self, number: int) -> None:
        trainer = list(TRAINERS)[number % len(TRAINERS)]
        transport = list(TRANSPORTS)[number // len(TRAINERS) % len(TRANSPORTS)]
        draw = random.Random(f"{self.seed}/{number}")
        faults = draw.choices(list(FAULTS), [4, 2, 2, 1, 1, 1, 1, 2], k=draw.randint(1, 2))
        command = [
            str(COVEY),
            *self.words(trainer),
            "--recovery",
            draw.choice(4 * ["auto"] + ["restart"]),
        ]
        steps, folder = self.reference(trainer)[1]["steps"], self.work / "trial"
        for _ in range(10):
            shutil.rmtree(folder, ignore_errors=True)
            folder.with_suffix(".log").write_text(f"{number}: {trainer}, {transport}, {faults}\n")
            trial = Trial(
                command, os.environ | TRANSPORTS[transport], folder, draw, steps, draw.randint(2, 4)
            )
            trial.launch()
            try:
                try:
                    recovery, has_struck = self.strike(trial, faults), True
                except Missed:
                    has_struck = False
                assert trial.launcher.wait(HANG_SECONDS) == 0, "the run failed"
                self.check(trainer, folder)
            except (AssertionError, subprocess.TimeoutExpired) as error:
                raise AssertionError(f"{error}\n{folder.with_suffix('.log').read_text()}") from None
            finally:
                trial.launcher.kill()
                trial.launcher.wait()
            if has_struck:
                self.trials[trainer, transport] += 1
                self.faults.update(faults)
                if recovery and trainer != "boost":
                    asked = "`auto`" if "auto" in command else "`restart`"
                    self.recoveries[f"{asked}, {transport}", recovery[0]].append(recovery[1])
                elif recovery:
                    self.recoveries["boosting", recovery[0]].append(recovery[1])
                return
        raise AssertionError(f"trial {number} always ended before {faults}")

    def report(self) -> None:
        print_table(["Fault", "Times"], [[name, str(self.faults[name])] for name in FAULTS])
        times = [
            [kind, f"`{how}`", str(len(own)), f"{statistics.median(own):.3f}", f"{max(own):.3f}"]
            for (kind, how), own in sorted(self.recoveries.items())
        ]
        print_table(["`--recovery`", "Recovered by", "Kills", "Median, s", "Slowest, s"], times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=300)
    parser.add_argument("--first", type=int, default=0, help="the first trial's number")
    parser.add_argument("--seed", type=int, default=0)
    flags = parser.parse_args()
    chaos = Chaos(fresh("chaos"), flags.seed)
    for number in range(flags.first, flags.first + flags.trials):
        chaos.run(number)
        print(f"trial {number} passed", file=sys.stderr)
    chaos.report()


if __name__ == "__main__":
    main()
