"""Draws of samples in proportion to their weights."""

import hashlib

import numpy as np
from numpy.typing import ArrayLike

from covey._arrays import Array, checked
from covey._errors import ArgumentError
from covey._native import c

_STEPS = 2**53  # of a float64 between 0 and 1


class Weights:
    def __init__(self, weights: ArrayLike, samples: int) -> None:
        values = checked("weights", weights, np.float64, samples)
        for index in np.flatnonzero(~(np.isfinite(values) & (values >= 0)))[:1]:
            raise ArgumentError(f"weights[{index}] is {values[index]}, and must be 0 or more")
        if not values.any():
            raise ArgumentError("at least one of the weights must be above 0")
        self._sums = np.cumsum(values / values.max())
        self._sums /= self._sums[-1]
        self.checksum = hashlib.blake2b(self._sums.data, digest_size=8).hexdigest()

    def ids(self, seed: int, epoch: int, places: Array) -> Array:
        """Replaces each of an epoch's places by the sample drawn there. The random number for a
        place comes from a permutation, and so depends on nothing but the seed, the epoch and the
        place."""
        c.py_epoch_order(_STEPS, seed, epoch, len(places), places)
        return np.searchsorted(self._sums, places / _STEPS, side="right")
