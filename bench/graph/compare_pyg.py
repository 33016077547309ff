"""Checks Covey against PyG with pyg-lib: the sampler on real graphs, and the loaders and the four
operations on seeded random calls. Usage: compare_pyg [CALLS] [FIRST SEED]"""

import sys

from bench.support.common import print_table, run_peer


def main(calls: int = 400, first: int = 0) -> None:
    samples = run_peer("pyg", "pyg_compare")
    rows = [[name, str(edges), "equal" if equal else "DIFFERENT"] for name, edges, equal in samples]
    print_table(["Case", "Edges", "Result"], rows)
    found = run_peer("pyg", "pyg_random", calls, first)
    rows = [[name, str(count), str(len(faults))] for name, count, faults in found]
    print_table(["Random calls of", "Calls", "Differences"], rows)
    faults = [f"{name}, {fault}" for name, _, own in found for fault in own]
    print(*faults, sep="\n")
    sys.exit(0 if all(equal and edges for _, edges, equal in samples) and not faults else 1)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
