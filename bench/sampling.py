"""Sampling on workload G and one core, beside tuned DGL and pyg-lib."""

import sys

from common import one_core, print_table, run_peer, workload_g


def main(peers: list[str]) -> None:
    graph = workload_g()
    one_core()
    rows = [
        [mode, name, f"{theirs / 1e6:.2f}", f"{ours / 1e6:.1f}", f"{ours / theirs:.1f}"]
        for peer in peers
        for mode, name, theirs, ours in run_peer(peer, f"peer_{peer}_sampling.py", graph)
    ]
    print_table(["Mode", "Peer", "Peer, million edges/s", "Covey", "Ratio"], rows)


if __name__ == "__main__":
    main(sys.argv[1:] or ["dgl", "pyg"])
