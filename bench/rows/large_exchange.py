"""Pulls and pushes 2.4 GiB each way between two workers, and checks every value."""

import resource
import sys
import time

import numpy as np

from bench.support.common import covey, print_table
from bench.support.row_calls import Exchanger, Group

ROWS = 1_260_000
WIDTH = 1024
BLOCK = 10_000


def work() -> None:
    group = Group()
    exchanger = Exchanger(group, ROWS)
    columns = np.arange(WIDTH, dtype=np.float32)
    own = np.arange(group.rank, ROWS, 2)
    shard = own.astype(np.float32)[:, None] + columns
    # All of the other worker's rows, so that every one travels.
    ids = np.random.default_rng(group.rank).permutation(np.arange(1 - group.rank, ROWS, 2))
    rows = np.ones_like(shard)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    began = time.perf_counter()
    exchanger.pull(shard, ids, rows)
    pulled = time.perf_counter()
    extra = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024 / 1e6
    arrived, values = exchanger.push(ids, rows)
    seconds = group.slowest([pulled - began, time.perf_counter() - pulled])
    assert np.array_equal(np.sort(arrived), own)
    for names, result in [(ids, rows), (arrived, values)]:
        for at in range(0, len(names), BLOCK):
            assert np.array_equal(result[at : at + BLOCK], names[at : at + BLOCK, None] + columns)
    if group.rank == 0:
        figures = [rows.nbytes / 2**30, *seconds, extra]
        header = ["GiB each way", "Pull, s", "Push, s", "Pull's workspace, MB"]
        print_table(header, [[f"{figure:.1f}" for figure in figures]])
    group.finish()


if __name__ == "__main__":
    if sys.argv[1:]:
        work()
    else:
        print(covey("run", "-n", 2, "--", sys.executable, "-m", __spec__.name, "worker"), end="")
