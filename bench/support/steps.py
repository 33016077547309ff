"""The main job: a graph network's steps on workload G, timed from a run's events."""

import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from bench.support.common import COVEY, fresh, read_events
from bench.support.graph_calls import Sampler
from bench.support.timing import FANOUTS
from covey._arrays import view

FEATURES, HIDDEN, CLASSES = 100, 256, 47
MODEL = f"--fanout {','.join(map(str, FANOUTS))} --hidden {HIDDEN} --dropout 0"
WARM_UP = 3


class Run:
    def __init__(self, folder: Path, launcher: "subprocess.Popen[bytes]") -> None:
        self.folder, self.launcher = folder, launcher

    def await_event(self, name: str, step: int = 0) -> list[Any]:
        """Returns the events of that name, once one has reached the step."""
        while True:
            has_ended = self.launcher.poll() is not None
            found = [event for event in read_events(self.folder) if event["event"] == name]
            if found and found[-1]["step"] >= step:
                return found
            assert not has_ended, f"the run in {self.folder} ended early"
            time.sleep(0.3)

    def step_seconds(self, steps: int) -> float:
        events = self.await_event("step", WARM_UP + steps)[WARM_UP - 1 : WARM_UP + steps]
        return float(
            statistics.median(
                (b["time"] - a["time"]) / (b["step"] - a["step"]) for a, b in pairwise(events)
            )
        )


@contextmanager
def training(graph: Path, flags: str, name: str = "run", kind: str = "sage") -> Iterator[Run]:
    """The run is cut off at the end of the block, which spares it an evaluation."""
    folder, quiet = fresh(name), subprocess.DEVNULL
    words = [COVEY, "train", kind, graph, *f"{MODEL} {flags}".split(), "--out", folder]
    with subprocess.Popen(list(map(str, words)), stdout=quiet, stderr=quiet) as launcher:
        try:
            yield Run(folder, launcher)
        finally:
            while launcher.poll() is None:
                launcher.terminate()
                time.sleep(0.05)


def step_seconds(graph: Path, flags: str, steps: int = 20, kind: str = "sage") -> float:
    with training(graph, flags, kind=kind) as run:
        return run.step_seconds(steps)


@dataclass
class Sizes:
    """Of one slice's sample."""

    nodes: list[float]  # the seeds, and those that each hop adds
    edges: float

    def rows(self, layer: int) -> float:
        return sum(self.nodes[: len(FANOUTS) - layer])

    def flops(self) -> float:
        """Of the products, counted as dense. The features get no gradient."""
        shapes = [(FEATURES, HIDDEN, 2), (HIDDEN, HIDDEN, 3), (HIDDEN, CLASSES, 3)]
        return sum(self.rows(at) * 4 * a * b * times for at, (a, b, times) in enumerate(shapes))


def mean_sizes(graph: Path, nodes: int, seeds: int) -> Sizes:
    sampler, draw, found = Sampler(graph, [FANOUTS]), np.random.default_rng(0), []
    for _ in range(100):
        sampler.sample(draw.integers(nodes, size=seeds))
        found.append([*view(sampler.nodes().hop_counts, len(FANOUTS) + 1), sampler.edges().count])
    *counts, edges = np.mean(found, axis=0).tolist()
    return Sizes(counts, edges)
