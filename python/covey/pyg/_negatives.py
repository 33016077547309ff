"""Random nodes for the negatives of seed edges."""

from typing import Any

import numpy as np

from covey._arrays import Array, checked
from covey._errors import ArgumentError
from covey._graph import Graph
from covey._native import c
from covey._sampler import Order
from covey._weights import Weights

_STEPS = 2**53  # of a float64 between 0 and 1
_STREAM = 0x6E65676174697665  # keeps these numbers apart from others of the same seed
WEIGHT_NAMES = ["src_weight", "dst_weight"]


def random_fractions(seed: int, epoch: int, numbers: Array) -> Array:
    """From 0 to below 1. Each depends on the seed, the epoch and its number alone."""
    return Order(_STEPS, True, seed ^ _STREAM).ids(epoch, numbers) / _STEPS


def checked_weights(sampling: Any, end: int, count: int) -> Array | None:
    """Those of the sources (end 0) or of the targets (end 1)."""
    name = WEIGHT_NAMES[end]
    if (given := getattr(sampling, name)) is None:
        return None
    weights = checked(name, given, np.float64, count)
    try:
        Weights(weights, count)
    except ArgumentError as error:
        raise ArgumentError(f"{name}: {error}") from None
    return weights


class Negatives:
    """Draws nodes of one type, uniformly or by weight, on the thread that samples the graph."""

    def __init__(self, graph: Graph, number: int, weights: Array | None, is_temporal: bool) -> None:
        self._graph, self._number = graph, number
        self._count = int(graph._nodes[number].count)
        self._is_by_time = is_temporal and graph._nodes[number].has_times
        self._sums = None
        if weights is not None:
            self._sums = Weights(weights[self._nodes(np.arange(self._count))], self._count)._sums

    def _nodes(self, places: Array) -> Array:
        if self._is_by_time:
            c.py_nodes_by_time(self._graph._handle, self._number, len(places), places)
        return places

    def draw(self, fractions: Array, times: Array | None) -> Array:
        """Nodes that exist by the `times`. Where none can be drawn, it gives the earliest."""
        existing = np.full(len(fractions), self._count)
        if self._is_by_time and times is not None:
            existing[:] = times
            c.py_count_existing(self._graph._handle, self._number, len(existing), existing)
        if self._sums is None:
            return self._nodes((fractions * existing).astype(np.int64))
        totals = np.where(existing > 0, self._sums[existing - 1], 0)
        places = np.searchsorted(self._sums, fractions * totals, side="right")
        return self._nodes(np.where(totals > 0, places, 0))
