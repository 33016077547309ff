"""The data from which the stored sets are made, and which sets have what."""

from pathlib import Path

import numpy as np
import pytest

NODES = 40
NUMBERS = np.arange(NODES)
X = (np.sin(np.outer(NUMBERS, [1, 2.3, 5.1])).round(2)).astype(np.float32)
Y = (X[:, 0] + X[:, 1] > 0).astype(int)
SOURCES = np.tile(NUMBERS, 3)
TARGETS = np.concatenate([(NUMBERS + step) % NODES for step in [1, 7, 16]])


def in_each_set(*names):
    """Runs a test for each `name`, with each `stored_set` that has a file or folder of that name.

    Earlier sets lack some. One that no set has is tested with the last set, and so fails.
    """
    sets = sorted(Path(__file__).parent.glob("version-*"))
    cases = [
        (one.name, name)
        for name in names
        for one in [one for one in sets if (one / name).exists()] or sets[-1:]
    ]
    return pytest.mark.parametrize(("stored_set", "name"), cases, indirect=["stored_set"])
