"""Adaptive summation (Maleki et al., "Scaling Distributed Training with Adaptive Summation").

Two tensors a and b become (1 - a.b / 2a.a) a + (1 - a.b / 2b.b) b: their sum if they are
orthogonal, and their mean if they are parallel. More workers are combined along a binary tree.
"""

from collections.abc import Callable

import numpy as np
from torch import Tensor

from covey._arrays import Array
from covey.horovod._reductions import pairs

_LEAST_SQUARE = np.finfo(np.float64).tiny ** 0.5


def fold(rows: Tensor, sizes: list[int], add_up: Callable[[Array], Array]) -> Tensor:
    """`rows` has each worker's values in some of the columns. `sizes` says how many of those belong
    to each tensor, and `add_up` adds an array over the workers, which have the other columns."""
    rows = rows.double()
    parts = [row.split(sizes) for row in rows]
    for level in pairs(len(rows)):
        couples = [one for a, b in level for one in zip(parts[a], parts[b], strict=True)]
        products = add_up(
            np.array([[float(a @ b), float(a @ a), float(b @ b)] for a, b in couples])
        )
        for (a, b), (inner, *squares) in zip(couples, products.tolist(), strict=True):
            weights = [1 - inner / (2 * one) if one >= _LEAST_SQUARE else 1 for one in squares]
            a.mul_(weights[0]).add_(b, alpha=weights[1])
    return rows[0]
