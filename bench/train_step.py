"""A training step on workload G and one core, beside tuned DGL."""

import json
import statistics
from pathlib import Path

from common import covey, fresh, one_core, print_table, run_peer, workload_g

STEPS = 20
ROUNDS = 3


def covey_step(graph: Path, slices: int, precision: str = "fp32") -> float:
    flags = f"--fanout 15,10,5 --hidden 256 --dropout 0 --batch 1024 --threads 1 --steps {STEPS}"
    flags += f" --precision {precision}"
    metrics = covey(
        "train", "sage", graph, *flags.split(), "--slices", slices, "--out", fresh("run")
    )
    return float(json.loads(metrics)["seconds_per_step"])


def main() -> None:
    graph = workload_g()
    one_core()
    peer = "DGL, tuned, OpenBLAS preloaded"
    runs: dict[str, list[float]] = {}
    # The sides take turns, so that a slow spell of the machine falls on both.
    for _ in range(ROUNDS):
        seconds = {
            peer: run_peer("dgl", "peer_dgl_step.py", graph, STEPS, openblas=True),
            "DGL, tuned, MKL": run_peer("dgl", "peer_dgl_step.py", graph, STEPS),
            "Covey, `--slices 1`": covey_step(graph, 1),
            "Covey, 8 slices (the default)": covey_step(graph, 8),
            "Covey, `--slices 1`, bf16": covey_step(graph, 1, "bf16"),
            "Covey, 8 slices, bf16": covey_step(graph, 8, "bf16"),
        }
        for name, value in seconds.items():
            runs.setdefault(name, []).append(value)
    medians = {name: statistics.median(values) for name, values in runs.items()}
    best_peer = min(value for name, value in medians.items() if name.startswith("DGL"))
    rows = [[name, f"{1000 * s:.0f}", f"{best_peer / s:.2f}"] for name, s in medians.items()]
    print_table(["Trainer", "ms per step", "Speed against the faster DGL"], rows)


if __name__ == "__main__":
    main()
