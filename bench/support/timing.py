"""Times samplers against each other."""

import statistics
import time
from collections.abc import Callable

import numpy as np

from bench.support.stored_graph import Array

FANOUTS = [15, 10, 5]
WARM_UP = 2


def seed_batches(nodes: int, count: int) -> list[Array]:
    order = np.random.default_rng(0).permutation(nodes)
    return [order[i * 1024 : (i + 1) * 1024].copy() for i in range(WARM_UP + count)]


def rates(batches: list[Array], sides: dict[str, Callable[[Array], int]]) -> dict[str, float]:
    """Median edges a second. Each side samples a batch and returns its edge count.

    The sides take turns in runs of all the batches: often enough that a slow spell of the machine
    falls on all, and seldom enough that none finds the caches as another left them.
    """
    measured: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(3):
        for name, sample in sides.items():
            for index, seeds in enumerate(batches):
                began = time.perf_counter()
                edges = sample(seeds)
                if index >= WARM_UP:
                    measured[name].append(edges / (time.perf_counter() - began))
    return {name: statistics.median(values) for name, values in measured.items()}
