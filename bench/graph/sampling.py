"""Sampling on workload G and one core, beside tuned DGL and pyg-lib."""

import sys

from bench.support.common import limits, one_core, print_table, run_peer, workload_g

WITH_IDS = ["Uniform, with edge ids", "One hop, merge, relabel"]


def main(peers: list[str]) -> None:
    graph = workload_g()
    one_core()
    words = limits()["words"] / 1e6
    rows = [
        [
            mode,
            name,
            f"{theirs / 1e6:.2f}",
            f"{ours / 1e6:.1f}",
            f"{ours / theirs:.1f}",
            f"{words / (2 if mode in WITH_IDS else 1):.0f}",
        ]
        for peer in peers
        for mode, name, theirs, ours in run_peer(peer, f"{peer}_sampling", graph)
    ]
    print_table(["Mode", "Peer", "Peer, million edges/s", "Covey", "Ratio", "Limit"], rows)


if __name__ == "__main__":
    main(sys.argv[1:] or ["dgl", "pyg"])
