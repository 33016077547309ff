"""Runs the command with faults by plan. tests/faults/plan.h says what a plan is."""

import os
import subprocess
from pathlib import Path

from driver import BUILD, COVEY, events


class Plan:
    """Faults such as "kill:2:message:17", and the trace of the runs that have had them."""

    def __init__(self, trace, *faults, real_mpi=False):
        self.trace, self.faults = Path(trace), faults
        self.trace.mkdir(parents=True)
        libraries = [*os.environ.get("LD_PRELOAD", "").split(), str(BUILD / "libfaults.so")]
        self.variables = {
            "LD_PRELOAD": " ".join(libraries),
            "FAULT_PLAN": " ".join(faults),
            "FAULT_TRACE": str(self.trace),
        } | ({} if real_mpi else {"COVEY_MPIRUN": str(BUILD / "faults_mpirun")})
        self.env = os.environ | self.variables

    def lines(self, name):
        path = self.trace / name
        return [line.rstrip() for line in path.read_text().splitlines()] if path.exists() else []

    def points(self, who, kind):
        """What `who` did at each point of that kind."""
        return self.lines(f"{who}.{kind}")

    def fired(self):
        return {line.split()[0] for line in self.lines("fired")}

    def attempt(self, *words):
        command = [COVEY, *map(str, words)]
        return subprocess.run(command, capture_output=True, text=True, timeout=100, env=self.env)

    def run(self, *words, code=0):
        """All the faults must happen."""
        done = self.attempt(*words)
        assert done.returncode == code, done.stderr
        assert self.fired() == set(self.faults), done.stderr
        return done


def lose_workers(folder, losses, *words):
    """Runs a command with `folder`/run as its --out, and returns its recover events. `losses` has,
    by the number of an agreement, the workers that die just before it. None is replaced."""
    faults = [f"kill:{rank}:agreement:{at}" for at, ranks in losses.items() for rank in ranks]
    Plan(folder / "trace", *faults).run(*words, "--no-replace", "--out", folder / "run")
    return events(folder / "run", "recover")


def groups_of(recoveries):
    return [(event["how"], len(event["workers"])) for event in recoveries]
