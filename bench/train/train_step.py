"""A training step on workload G and one core, beside tuned DGL."""

import statistics

from bench.support.common import G_NODES, limits, one_core, print_table, run_peer, workload_g
from bench.support.steps import mean_sizes, step_seconds

STEPS = 20
ROUNDS = 5
PEERS = {"DGL, tuned, OpenBLAS preloaded": True, "DGL, tuned, MKL": False}


def compare(precision: str, ways: dict[str, int]) -> None:
    """`ways` has the number of slices for each of Covey's rows."""
    graph = workload_g()
    one_core()
    runs: dict[str, list[float]] = {name: [] for name in [*PEERS, *ways]}
    # The sides take turns, so that a slow spell of the machine falls on both.
    for _ in range(ROUNDS):
        for name, openblas in PEERS.items():
            runs[name].append(run_peer("dgl", "dgl_step", "sage", graph, STEPS, openblas=openblas))
        for name, slices in ways.items():
            flags = f"--batch 1024 --threads 1 --slices {slices} --precision {precision}"
            runs[name].append(step_seconds(graph, flags, STEPS))
    best_peer = min(statistics.median(runs[name]) for name in PEERS)
    rates, rows = limits(), []
    for name, seconds in runs.items():
        median, limit = statistics.median(seconds), ["", ""]
        if name in ways:
            slices = ways[name]
            flops = slices * mean_sizes(graph, G_NODES, 1024 // slices).flops()
            limit = [f"{flops / 1e9:.1f}", f"{1000 * flops / rates[precision]:.0f}"]
        spread = f"{1000 * min(seconds):.0f} to {1000 * max(seconds):.0f}"
        rows.append([name, f"{1000 * median:.0f}", spread, f"{best_peer / median:.2f}", *limit])
    header = ["Trainer", "ms a step", "Range", "Speed against the faster DGL", "GFLOP", "Limit, ms"]
    print_table(header, rows)


if __name__ == "__main__":
    compare("fp32", {"Covey, `--slices 1`": 1, "Covey, 8 slices (the default)": 8})
