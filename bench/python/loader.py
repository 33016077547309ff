"""Whole batches of workload G in Python, beside PyG's tuned NeighborLoader on pyg-lib."""

import os

from bench.support.common import G_NODES, limits, one_core, print_table, run_peer, workload_g
from bench.support.steps import FEATURES, mean_sizes


def main() -> None:
    graph = workload_g()
    rows: list[list[str]] = []
    sizes, rates = mean_sizes(graph, G_NODES, 1024), limits()
    least = 4 * FEATURES * sum(sizes.nodes) / rates["rows"] + 2 * sizes.edges / rates["words"]
    for cores in [len(os.sched_getaffinity(0)), 1]:
        if cores == 1:
            one_core()
        found = run_peer("pyg", "pyg_loader", graph, cores, threads=cores)
        best = max(rate for name, rate in found.items() if name.startswith("PyG"))
        ours = [
            f"{r:.1f} ({r / best:.1f})" for name, r in found.items() if name.startswith("Covey")
        ]
        rows.insert(0, [str(cores), f"{best:.1f}", *ours, f"{cores / least:.0f}"])
    header = [
        "Cores",
        "PyG, batches a second",
        "Covey, from a `Data` (ratio)",
        "From a stored graph",
    ]
    print_table([*header, "Limit"], rows)


if __name__ == "__main__":
    main()
