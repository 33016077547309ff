"""What a table's commit and checkpoint cost on two workers, by its rows and the rows changed."""

import math
import os
import sys
import time
from pathlib import Path

import numpy as np

from bench.support.common import covey, fresh, limits, print_table
from bench.support.row_calls import Group, Table, create
from covey._native import c
from covey._structs import StateOptions

WIDTH = 32
COMMITS = 31


def measure(group: Group, table: Table, state: int, rows: int, changed: int) -> list[str]:
    random = np.random.default_rng(changed)
    gradients = np.ones((changed // 2, WIDTH), dtype=np.float32)
    seconds = []
    for commit in range(COMMITS):
        if commit == COMMITS - 1:
            c.state_checkpoint(state)
        ids = random.choice(rows, changed, replace=False)
        table.update(ids[group.rank :: 2].copy(), gradients, 0.01)
        group.barrier()
        began = time.perf_counter()
        c.state_commit(state, math.nan)
        seconds.append(time.perf_counter() - began)
    c.state_checkpoint(state)
    folder = Path(os.environ["COVEY_RUN_FOLDER"]) / "checkpoints"
    pieces = folder.glob(f"piece-{c.state_step(state):012}-*")
    written = sum(piece.stat().st_size for piece in pieces)
    median = float(np.median(group.slowest(seconds)))
    return [f"{rows:,}", f"{changed:,}", f"{1000 * median:.2f}", f"{written / 1e6:.1f}"]


def work(rows: int) -> None:
    group = Group()
    table = Table(group, rows, WIDTH, "adam")
    options = StateOptions(checkpoint_every=10**9)
    state = create(c.state_create, group.handle, options)
    c.state_add_table(state, b"table", table.handle)
    c.state_sync(state)
    for changed in [1000, 10_000, 100_000]:
        row = measure(group, table, state, rows, changed)
        if group.rank == 0:
            print(*row)
    c.state_destroy(state)
    group.finish()


def main() -> None:
    lines = []
    for rows in [10**6, 10**7]:
        launch = ["run", "-n", 2, "--out", fresh("run"), "--", sys.executable]
        lines += covey(*launch, "-m", __spec__.name, rows).splitlines()
    header = ["Rows", "Changed", "Commit, ms", "Checkpoint after one commit, MB", "Limit, ms"]
    # A worker reads its half of the changed rows, and writes the other half into its copy.
    row_seconds = 3 * 4 * WIDTH / limits()["rows"]
    table = [line.split() for line in lines]
    print_table(
        header,
        [[*row, f"{1000 * row_seconds * int(row[1].replace(',', '')):.2f}"] for row in table],
    )


if __name__ == "__main__":
    if sys.argv[1:]:
        work(int(sys.argv[1]))
    else:
        main()
