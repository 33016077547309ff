"""Local steps against periodic allreduce: the time to a test loss on 8 slow hosts.

A worker program takes STEP_SECONDS PACE TARGET and then trials, each WAY:PERIOD:RATE:STEPS. A way
is mixK, allreduce for Covey's, or mpi for MPI's own. PACE has a digit for each step, and repeats:
that host takes twice as long. A trial prints its name, a step, the test loss after that step, its
seconds and those that a worker spent on exchanges. With a STEP_SECONDS of 0 it prints after every
period, and stops at the target; otherwise it prints at its end.
"""

import math
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bench.support.common import COVEY, PYTHONPATH, fresh, print_table
from bench.support.hosts import Hosts, hosts

HOSTS = 8
STRETCH = 16  # steps for which one host stays the slow one
PACE = "".join(STRETCH * str(host) for host in np.random.default_rng(0).integers(HOSTS, size=64))
MIX = "mix2"
LENGTHS = [0.7, 0.8, 0.88, 0.92, 0.96, 1, 1.04]
NO_TIME = 1e-9  # a step's seconds in a trial that is neither slowed down nor searched
NAMES = {MIX: "`--mix 2 --mix-every`", "allreduce": "Covey's allreduce", "mpi": "MPI's allreduce"}


class Trial(NamedTuple):
    way: str
    period: int
    rate: float
    steps: int

    def __str__(self) -> str:
        return ":".join(map(str, self))


class Point(NamedTuple):
    step: float
    loss: float
    seconds: float
    waited: float


@dataclass
class Race:
    program: Callable[[], list[object]]  # the words before STEP_SECONDS
    weights: int
    step_seconds: float
    megabits: list[int]
    rates: list[float]
    periods: dict[str, list[int]]  # for "allreduce", and then for MIX
    reference: Trial  # whose loss is the target
    most_steps: int
    timed: int  # how many periods of each way are timed on a link: those predicted to be fastest
    has_mpi: bool = False


def launch(
    cluster: Hosts, race: Race, step_seconds: float, target: float, trials: list[Trial]
) -> dict[Trial, list[Point]]:
    start = [COVEY, "run", "-n", HOSTS, "--hostfile", cluster.hostfile([1] * HOSTS)]
    start += ["--recovery", "restart", "--out", fresh("run"), "--"]
    words = [*start, *race.program(), step_seconds, PACE, target, *trials]
    command = [*cluster.launcher(), f"PYTHONPATH={PYTHONPATH}", *map(str, words)]
    lines = [line.split() for line in subprocess.check_output(command, text=True).splitlines()]
    return {
        trial: [Point(*map(float, line[1:])) for line in lines if line[0] == str(trial)]
        for trial in trials
    }


def steps_to(target: float, points: list[Point]) -> float:
    """Where a line through the measurements first meets the target."""
    for before, after in pairwise(points):
        if after.loss <= target < before.loss:
            share = (before.loss - target) / (before.loss - after.loss)
            return before.step + share * (after.step - before.step)
    return points[0].step if points[0].loss <= target else math.inf


def search(cluster: Hosts, race: Race) -> tuple[float, list[Trial]]:
    """Returns the target, and each way and period with its best rate and the steps that it needs.
    These do not depend on the hosts' pace, so nothing is slowed down here."""
    target = launch(cluster, race, NO_TIME, 0, [race.reference])[race.reference][-1].loss
    trials = [
        Trial(way, period, rate, race.most_steps)
        for way, periods in race.periods.items()
        for period in periods
        for rate in race.rates
    ]
    best: dict[tuple[str, int], Trial] = {}
    for trial, points in launch(cluster, race, 0, target, trials).items():
        steps = steps_to(target, points)
        print(f"{trial.way}:{trial.period}:{trial.rate} needs {steps:.0f} steps", file=sys.stderr)
        if steps < best.get(trial[:2], trial).steps:
            best[trial[:2]] = trial._replace(steps=math.ceil(steps))
    return target, list(best.values())


def predict(race: Race, trial: Trial, megabits: int) -> float:
    """The seconds that the steps and the bytes alone take. Mixing sends 7 weights in 8 bytes."""
    bits = 2 * (HOSTS - 1) / HOSTS * race.weights * (64 / 7 if trial.way == MIX else 32)
    clocks, shared_at = np.zeros(HOSTS), 0.0
    for first in range(0, trial.steps, trial.period):
        for step in range(first, min(first + trial.period, trial.steps)):
            clocks += race.step_seconds * (1 + (np.arange(HOSTS) == int(PACE[step % len(PACE)])))
        clocks = np.maximum(clocks, shared_at)
        shared_at = clocks.max() + bits / (megabits * 1e6)
        if trial.way != MIX:
            clocks[:] = shared_at
    return shared_at


def choose(race: Race, tuned: list[Trial], megabits: int) -> list[Trial]:
    ranked = sorted(tuned, key=lambda trial: predict(race, trial, megabits))
    by_way = [[one for one in ranked if one.way == way] for way in race.periods]
    return [one for trials in by_way for one in trials[: race.timed]]


def refine(cluster: Hosts, race: Race, target: float, estimates: list[Trial]) -> list[Trial]:
    """A run that ends within a period may do better or worse than the line between the period's
    ends. So this tries lengths around each estimate, and keeps the shortest that is enough."""
    ends = {one: math.ceil(one.steps / one.period) * one.period for one in estimates}
    tried = [
        one._replace(steps=steps)
        for one, end in ends.items()
        for share in LENGTHS
        if end - one.period < (steps := round(share * one.steps)) < end
    ]
    enough = [one._replace(steps=end) for one, end in ends.items()]
    if tried:
        found = launch(cluster, race, NO_TIME, 0, tried)
        enough += [one for one, points in found.items() if points[-1].loss <= target]
    return [min(one for one in enough if one[:3] == estimate[:3]) for estimate in estimates]


def run(race: Race) -> None:
    rows = []
    with hosts(HOSTS) as cluster:
        target, estimates = search(cluster, race)
        best = {one for megabits in race.megabits for one in choose(race, estimates, megabits)}
        # The estimates are too high for long periods, so none of allreduce's is dropped on them.
        best |= {one for one in estimates if one.way != MIX}
        tuned = refine(cluster, race, target, sorted(best))
        for megabits in race.megabits:
            # A short queue would drop the packets of an allreduce, which sends in bursts.
            cluster.limit(megabits, queue="2s")
            trials = choose(race, tuned, megabits)
            if race.has_mpi:
                trials.insert(0, trials[0]._replace(way="mpi"))
            found = launch(cluster, race, race.step_seconds, 0, trials)
            ends = {trial: points[-1] for trial, points in found.items()}
            baseline = min(end.seconds for trial, end in ends.items() if trial.way != MIX)
            for trial, end in ends.items():
                setting = [f"{megabits} Mbit/s", NAMES[trial.way], *map(str, trial[1:])]
                times = [end.seconds, end.waited, predict(race, trial, megabits)]
                figures = [f"{figure:.2f}" for figure in [*times, baseline / end.seconds]]
                rows.append([*setting, f"{end.loss / target:.3f}", *figures])
    print(f"The target loss is {target:.4f}.", file=sys.stderr)
    header = ["Link", "Way", "Period", "Rate", "Steps", "Loss over target", "Seconds"]
    print_table(
        [*header, "Exchanging, s", "Predicted, s", "Speed against the best allreduce"], rows
    )
