"""A training step on workload G and one GPU, sampling included, beside PyG on the same GPU."""

import itertools
import json
import math
import statistics
import subprocess
import sys
from pathlib import Path

from bench.support.common import covey, fresh, print_table, read_events, workload_g
from bench.support.steps import MODEL
from bench.support.stored_graph import StoredGraph

ROUNDS = 3
BATCH = 1024
PEER_STEPS = 100
PRECISIONS = ["fp32", "bf16"]
PEERS = {"scatter": "edge lists", "mixed": "a sparse first layer", "sparse": "sparse layers"}
SLICES = {1: "`--slices 1`", 8: "8 slices (the default)"}


def coveys_seconds(graph: Path, precision: str, slices: int) -> list[float]:
    """A round is an epoch, from its first commit to its last, since only a commit waits for the
    GPU. That counts the commits and checkpoints, and leaves out the validations."""
    run, found = fresh("run"), []
    flags = f"{MODEL} --device cuda --batch {BATCH} --slices {slices} --precision {precision}"
    covey("train", "sage", graph, *flags.split(), "--epochs", ROUNDS, "--out", run)
    epoch_steps = math.ceil(len(StoredGraph(graph).common("nodes0.train")) / BATCH)
    commits = [one for one in read_events(run) if one["event"] == "step" and one["step"] > 1]
    for _, events in itertools.groupby(commits, lambda one: (one["step"] - 1) // epoch_steps):
        first, *_, last = events
        found.append((last["time"] - first["time"]) / (last["step"] - first["step"]))
    return found


def peers_seconds(graph: Path) -> dict[str, list[float]]:
    variants = [f"{precision},{way}" for precision in PRECISIONS for way in PEERS]
    words = [sys.executable, "-m", "bench.peers.pyg_gpu", graph, PEER_STEPS, ROUNDS, *variants]
    found: dict[str, list[float]] = json.loads(subprocess.check_output(list(map(str, words))))
    return found


def row(name: str, precision: str, seconds: list[float], best_peer: float) -> list[str]:
    median = statistics.median(seconds)
    spread = f"{1000 * min(seconds):.2f} to {1000 * max(seconds):.2f}"
    return [name, precision, f"{1000 * median:.2f}", spread, f"{best_peer / median:.2f}"]


def main() -> None:
    graph, rows = workload_g(), []
    theirs = peers_seconds(graph)
    for precision in PRECISIONS:
        variants = {f"PyG, {name}": f"{precision},{way}" for way, name in PEERS.items()}
        runs = {name: theirs[variant] for name, variant in variants.items() if variant in theirs}
        best_peer = min(map(statistics.median, runs.values()))
        for slices, name in SLICES.items():
            # A run that fails then leaves the figures so far.
            print(precision, {name: min(runs[name]) for name in runs}, file=sys.stderr)
            runs[f"Covey, {name}"] = coveys_seconds(graph, precision, slices)
        rows += [row(name, precision, seconds, best_peer) for name, seconds in runs.items()]
    print_table(["Trainer", "Precision", "ms a step", "Range", "Speed against PyG's best"], rows)


if __name__ == "__main__":
    main()
