"""Time and peak memory of import and of streaming partitioning, as the edges grow tenfold."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from bench.support.common import COVEY, PEERS, ROOT, fresh, print_table
from bench.support.usage import Cost, measure

RELEASE = "6e8aaa350fd92430c9f8362ea43feacb5de35b5e"
NODES = 1_000_000
BLOCK = 1_000_000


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


def released_command() -> Path:
    folder = PEERS / "first-release"
    if not (folder / "build" / "covey").exists():
        folder.mkdir(parents=True, exist_ok=True)
        archive = subprocess.check_output(["git", "-C", ROOT, "archive", RELEASE])
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        subprocess.run(["make", "-C", folder], stdout=sys.stderr, check=True)
    return folder / "build" / "covey"


def best_import(command: Path, edges: Path, *flags: str, tries: int = 3) -> Cost:
    costs, graph = [], edges.with_name("graph")
    for _ in range(tries):
        shutil.rmtree(graph, ignore_errors=True)
        costs.append(measure(command, "import", "--edges", edges, *flags, "--out", graph))
    return min(costs)


def other_forms(edges: Path) -> dict[str, Cost]:
    table, path = pyarrow.csv.read_csv(edges), edges.with_suffix(".parquet")
    pyarrow.parquet.write_table(table, path)
    costs = {"`import` from Parquet": best_import(COVEY, path)}
    values = pa.array(np.random.default_rng(1).integers(0, 10**9, len(table)))
    table = table.append_column("timestamp", values).append_column("weight", values)
    pyarrow.parquet.write_table(table, path)
    name = "`import` from Parquet, undirected, with times and weights"
    return costs | {name: best_import(COVEY, path, "--undirected", tries=1)}


def main() -> None:
    rows, release = [], released_command()
    for millions in [20, 200]:
        folder = fresh("scale")
        folder.mkdir()
        edges, costs = folder / "edges.csv", {}
        write_edges(edges, millions * 10**6)
        if millions == 20:
            costs["`import`, first release"] = before = best_import(release, edges)
            costs |= other_forms(edges)
        costs["`import`"] = best_import(COVEY, edges, tries=3 if millions == 20 else 1)
        edges.unlink()
        flags = [folder / "graph", "--parts", "8", "--method", "stream", "--out", folder / "parted"]
        costs["`partition --method stream`"] = measure(COVEY, "partition", *flags)
        for name, cost in costs.items():
            ratio = before.seconds / 20 / (cost.seconds / millions)
            is_alike = name.startswith("`import`") and "times" not in name
            figures = [f"{cost.seconds:.1f}", f"{ratio:.2f}" * is_alike, f"{cost.busy:.1f}"]
            sizes = [f"{cost.megabytes:.0f}", f"{cost.disk / millions / 1e6:.1f}"]
            rows.append([name, f"{millions} million", *figures, *sizes])
        shutil.rmtree(folder)
    rows.sort(key=lambda row: row[0])
    speeds = ["Seconds", "Edges a second, to the release's", "CPU seconds"]
    print_table(["Command", "Edges", *speeds, "Peak MB", "Temporary bytes a row"], rows)


if __name__ == "__main__":
    main()
