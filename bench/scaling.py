"""A step on workload G with a second thread, and with a second worker."""

import json
import statistics
from pathlib import Path

from common import covey, fresh, print_table, workload_g

ROUNDS = 3
MODEL = "--fanout 15,10,5 --hidden 256 --dropout 0 --batch 2048 --slices 2 --steps 20"
WAYS = {
    "one thread": "--threads 1",
    "two threads": "--threads 2",
    "two workers": "--threads 1 -n 2",
}


def step_seconds(graph: Path, flags: str) -> float:
    metrics = covey("train", "sage", graph, *f"{MODEL} {flags}".split(), "--out", fresh("run"))
    return float(json.loads(metrics)["seconds_per_step"])


def main() -> None:
    graph, rows = workload_g(), []
    for precision in ["fp32", "bf16"]:
        turns = [
            [step_seconds(graph, f"{flags} --precision {precision}") for flags in WAYS.values()]
            for _ in range(ROUNDS)
        ]
        medians = [statistics.median(own) for own in zip(*turns, strict=True)]
        for way, median in zip(WAYS, medians, strict=True):
            rows.append([precision, way, f"{1000 * median:.0f}", f"{medians[0] / median:.2f}"])
    print_table(["Precision", "On", "ms per step", "Speed"], rows)


if __name__ == "__main__":
    main()
