"""Time and peak memory of import and of streaming partitioning, as the edges grow tenfold."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from bench.support.common import COVEY, fresh, print_table, scan_seconds

NODES = 1_000_000
BLOCK = 1_000_000
# A child's peak memory starts from its parent's, so the command is measured from a small process.
MEASURE = (
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
    "used = resource.getrusage(resource.RUSAGE_CHILDREN);"
    "print(used.ru_utime + used.ru_stime, used.ru_maxrss)"
)


def write_edges(path: Path, count: int) -> None:
    """A CSV file of 7-digit ids, drawn by about the power law of workload G."""
    draw = np.random.default_rng(0)
    names = np.char.mod(b"%d,", NODES + draw.permutation(NODES)).astype("S8").view(np.uint64)
    low, high = 0.5**0.25, (NODES + 0.5) ** 0.25
    with path.open("wb") as file:
        file.write(b"src,dst\n")
        for _ in range(count // BLOCK):
            ranks = np.rint(draw.uniform(low, high, (BLOCK, 2)) ** 4).astype(np.int64)
            rows = names[np.clip(ranks, 1, NODES) - 1].view(np.uint8)
            rows[:, -1] = ord("\n")
            file.write(rows.tobytes())


def measure(*words: object) -> list[str]:
    began = time.perf_counter()
    command = [sys.executable, "-S", "-c", MEASURE, str(COVEY), *map(str, words)]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    busy, kilobytes = map(float, output.split())
    return [f"{time.perf_counter() - began:.1f}", f"{busy:.1f}", f"{kilobytes * 1024 / 1e6:.0f}"]


def main() -> None:
    rows = []
    for millions in [20, 200]:
        folder = fresh("scale")
        folder.mkdir()
        write_edges(folder / "edges.csv", millions * 10**6)
        os.sync()
        flags = ["--edges", folder / "edges.csv", "--out", folder / "graph"]
        limit = f"{scan_seconds(folder / 'edges.csv'):.2f}"
        rows.append(["`import`", f"{millions} million", *measure("import", *flags), limit])
        (folder / "edges.csv").unlink()
        flags = [folder / "graph", "--parts", "8", "--method", "stream", "--out", folder / "parted"]
        rows.append(
            [
                "`partition --method stream`",
                f"{millions} million",
                *measure("partition", *flags),
                "",
            ]
        )
        shutil.rmtree(folder)
    rows.sort(key=lambda row: row[0])
    print_table(["Command", "Edges", "Seconds", "CPU seconds", "Peak MB", "Limit, s"], rows)


if __name__ == "__main__":
    main()
