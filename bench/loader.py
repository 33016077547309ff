"""Whole batches of workload G in Python, beside PyG's tuned NeighborLoader on pyg-lib."""

import os

from common import one_core, print_table, run_peer, workload_g


def main() -> None:
    graph, rows = workload_g(), []
    for cores in [len(os.sched_getaffinity(0)), 1]:
        if cores == 1:
            one_core()
        found = run_peer("pyg", "peer_pyg_loader.py", graph, cores, threads=cores)
        best = max(rate for name, rate in found.items() if name.startswith("PyG"))
        rows += [[str(cores), name, f"{r:.1f}", f"{r / best:.1f}"] for name, r in found.items()]
    print_table(["Cores", "Loader", "Batches a second", "Against PyG's best"], rows)


if __name__ == "__main__":
    main()
