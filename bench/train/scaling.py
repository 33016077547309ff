"""A step on workload G with a second thread, and with a second worker."""

import statistics
from collections.abc import Sequence
from pathlib import Path

from bench.support.common import has_bf16, print_table, workload_g
from bench.support.steps import step_seconds, training

ROUNDS = 11
STEPS = 8
WAYS = ["--threads 1", "--threads 2", "--threads 1 -n 2", "--threads 1 -n 2 --cache 0"]


def apart(graph: Path, flags: str) -> float:
    """Two runs of one slice each, side by side, which never wait for each other."""
    flags += " --batch 1024 --slices 1 --threads 1"
    with training(graph, flags) as one, training(graph, f"{flags} --seed 1", "other") as other:
        return statistics.mean(run.step_seconds(STEPS) for run in [one, other])


def speed_up(one: Sequence[float], other: Sequence[float]) -> str:
    """Each ratio is within a turn, which takes out most of the machine's drift."""
    low, middle, high = statistics.quantiles(a / b for a, b in zip(one, other, strict=True))
    return f"{middle:.2f} ({low:.2f} to {high:.2f})"


def main() -> None:
    graph, rows = workload_g(), []
    for precision in ["fp32", "bf16"] if has_bf16() else ["fp32"]:
        flags, turns = f"--precision {precision}", []
        for _ in range(ROUNDS):
            turns.append(
                [
                    step_seconds(graph, f"{flags} --batch 2048 --slices 2 {way}", STEPS)
                    for way in WAYS
                ]
                + [apart(graph, flags)]
            )
        one, *others = zip(*turns, strict=True)
        figures = [speed_up(one, other) for other in others]
        rows.append([precision, f"{1000 * statistics.median(one):.0f}", *figures])
    header = [
        "Precision",
        "One thread, ms",
        "Two threads",
        "Two workers",
        "With `--cache 0`",
        "Limit",
    ]
    print_table(header, rows)


if __name__ == "__main__":
    main()
