"""A training step of GAT and of typed GraphSAGE on one core, beside tuned DGL and PyG."""

import statistics
from pathlib import Path

import numpy as np

from bench.support.common import G_NODES, fresh, one_core, print_table, run_peer, workload_g
from bench.support.graph_calls import write_graph
from bench.support.steps import CLASSES, FEATURES, step_seconds
from bench.support.stored_graph import Array

STEPS = 5
ROUNDS = 3
PEERS = {
    "DGL, tuned, OpenBLAS preloaded": ("dgl", True),
    "DGL, tuned, MKL": ("dgl", False),
    "PyG, tuned, OpenBLAS preloaded": ("pyg", True),
    "PyG, tuned, MKL": ("pyg", False),
}
WAYS = {"Covey, `--slices 1`": "--slices 1", "Covey, 8 slices (the default)": ""}


def typed_workload() -> Path:
    """Half of G's nodes are papers and half authors. Half of its edges join two papers."""
    draw, count, pairs = np.random.default_rng(0), G_NODES // 2, 5 * G_NODES
    law = np.arange(1, count + 1) ** -0.75
    papers, authors = draw.permutation(count), draw.permutation(count)

    def ends(by_rank: Array) -> Array:
        return draw.choice(by_rank, pairs, p=law / law.sum())

    features = draw.standard_normal((2, count, FEATURES), dtype=np.float32)
    labels = features[0, :, :CLASSES].argmax(1).astype(np.int32)
    nodes = {"count": count, "feature_count": FEATURES}
    edges = {"count": pairs, "target": 0, "undirected": True}
    cites = {"name": b"cites", "source": 0, "sources": ends(papers), "targets": ends(papers)}
    writes = {"name": b"writes", "source": 1, "sources": ends(authors), "targets": ends(papers)}
    paper = {"name": b"paper", "features": features[0], "classes": CLASSES, "labels": labels}
    author = {"name": b"author", "features": features[1]}
    folder = fresh("G-papers")
    write_graph(folder, [nodes | paper, nodes | author], [edges | cites, edges | writes])
    return folder


def compare(graph: Path, peers_model: str, kind: str, flags: str) -> None:
    runs: dict[str, list[float]] = {name: [] for name in [*PEERS, *WAYS]}
    # The sides take turns, so that a slow spell of the machine falls on all.
    for _ in range(ROUNDS):
        for name, (peer, openblas) in PEERS.items():
            words = [peers_model, graph, STEPS]
            runs[name].append(run_peer(peer, f"{peer}_step", *words, openblas=openblas))
        for name, slices in WAYS.items():
            all_flags = f"{flags} --batch 1024 --threads 1 --precision fp32 {slices}"
            runs[name].append(step_seconds(graph, all_flags, STEPS, kind))
    best_peer = min(statistics.median(runs[name]) for name in PEERS)
    rows = []
    for name, seconds in runs.items():
        median = statistics.median(seconds)
        spread = f"{1000 * min(seconds):.0f} to {1000 * max(seconds):.0f}"
        rows.append([name, f"{1000 * median:.0f}", spread, f"{best_peer / median:.2f}"])
    print_table(["Trainer", "ms a step", "Range", "Speed against the fastest peer"], rows)


def main() -> None:
    plain, typed = workload_g(), typed_workload()
    one_core()
    compare(plain, "gat", "gat", "--heads 4")
    compare(typed, "typed_sage", "sage", "--target paper")


if __name__ == "__main__":
    main()
