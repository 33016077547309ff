"""Generated LIBSVM files, whose labels follow a logistic model."""

from pathlib import Path

import numpy as np

from bench.support.stored_graph import Array

BLOCK = 50_000
# How many features each of 14 attributes has, of which a row has one: 123 in all, as a9a has.
ATTRIBUTES = [5, 8, 5, 16, 5, 7, 14, 6, 5, 2, 2, 2, 5, 41]


def zipf(random: np.random.Generator, count: int, shape: tuple[int, ...]) -> Array:
    weights = 1 / np.arange(1, count + 1)
    return random.choice(count, shape, p=weights / weights.sum())


def write(path: Path, rows: int, seed: int, words: int | None = None) -> Path:
    """Rows like a9a's, or with `words` like texts of up to 75 out of that many."""
    width = words or sum(ATTRIBUTES)
    truth = np.random.default_rng(0).standard_normal(width) * (0.35 if words else 0.6)
    pairs = [f" {index + 1}:1" for index in range(width)]
    random = np.random.default_rng(seed)
    with path.open("w") as file:
        for first in range(0, rows, BLOCK):
            count = min(rows - first, BLOCK)
            if words:
                indices = zipf(random, words, (count, 75))
            else:
                columns = [zipf(random, size, (count,)) for size in ATTRIBUTES]
                indices = np.stack(columns, axis=1) + np.cumsum([0, *ATTRIBUTES[:-1]])
            for row, noise in zip(indices.tolist(), random.logistic(size=count), strict=True):
                present = sorted(set(row))
                label = "+1" if truth[present].sum() + noise > 0 else "-1"
                file.write(label + "".join([pairs[index] for index in present]) + "\n")
    return path
