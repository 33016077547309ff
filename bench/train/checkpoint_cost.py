"""What a checkpoint every second adds to training on workload G, with one core for both."""

import numpy as np

from bench.support.common import one_core, print_table, workload_g
from bench.support.steps import step_seconds, training

FLAGS = "--batch 1024 --threads 1"
STEPS = 580  # which end before the first validation


def main() -> None:
    graph = workload_g()
    one_core()
    every = max(round(1 / step_seconds(graph, FLAGS)), 4)
    with training(graph, f"{FLAGS} --checkpoint-every {every}") as run:
        ends = {e["step"]: e["time"] for e in run.await_event("step", STEPS)}
        saved = {e["step"]: e["time"] for e in run.await_event("checkpoint")}
        size = max(path.stat().st_size for path in run.folder.glob("checkpoints/*.data"))
    # The machine drifts by far more than 1%, so each cycle is held against its own later steps.
    added, cycles, delays = [], [], []
    for step in range(every, STEPS - every, every):
        quiet = (ends[step + every] - ends[step + 2]) / (every - 2)
        cycles.append(ends[step + every] - ends[step])
        added.append(cycles[-1] - every * quiet)
        delays.append(saved[step] - ends[step])
    assert np.median(delays) < 2 * np.median(cycles) / every, "the later steps were not quiet"
    percent = 100 * np.array(added)  # of one second, whatever the interval came to
    figures = [
        f"{np.mean(cycles):.2f}",
        f"{size / 1e6:.1f}",
        f"{1000 * np.median(delays):.0f}",
        f"{percent.mean():.2f}",
        f"{percent.std() / len(added) ** 0.5:.2f}",
    ]
    print_table(
        ["Every, s", "MB", "Durable after, ms", "Added, % of a second", "Standard error"], [figures]
    )


if __name__ == "__main__":
    main()
