"""The time from `kill -9` of a random worker to the next finished step, on Cora with 4 workers."""

import os
import random
import signal
import statistics
import subprocess
import sys
import time
from pathlib import Path

from bench.support.common import (
    COVEY,
    PLANETOID_FLAGS,
    covey,
    fresh,
    planetoid,
    print_table,
    read_events,
)

FLAGS = [*PLANETOID_FLAGS.split(), "--epochs", "300", "--checkpoint-every", "10"]


def trial(graph: Path, recovery: str, draw: random.Random, model: bytes) -> tuple[str, float]:
    """Returns how the run recovered, and how long that took."""
    run = fresh("run")
    command = [str(COVEY), "train", "sage", str(graph), *FLAGS, "-n", "4", "--recovery", recovery]
    quiet = subprocess.DEVNULL
    with subprocess.Popen([*command, "--out", str(run)], stdout=quiet, stderr=quiet) as launcher:
        while launcher.poll() is None and len(read_events(run)) < 10:
            time.sleep(0.02)
        time.sleep(draw.uniform(0, 0.3))
        victim = draw.choice(read_events(run)[0]["workers"])["pid"]
        killed_at = time.time()
        os.kill(victim, signal.SIGKILL)
    if launcher.returncode != 0 or (run / "model.safetensors").read_bytes() != model:
        sys.exit(f"the run in {run} failed, or ended with another model")
    events = read_events(run)
    last = max(i for i, event in enumerate(events) if event["event"] == "recover")
    step = next(event for event in events[last:] if event["event"] == "step")
    return events[last]["how"], step["time"] - killed_at


def main(trials: int) -> None:
    graph = planetoid("cora")
    reference = fresh("reference")
    covey("train", "sage", graph, *FLAGS, "--out", reference)
    model = (reference / "model.safetensors").read_bytes()
    draw = random.Random(0)
    rows = []
    for recovery, count in [("auto", trials), ("restart", max(trials // 4, 1))]:
        results = [trial(graph, recovery, draw, model) for _ in range(count)]
        for how in sorted({how for how, _ in results}):
            seconds = [value for kind, value in results if kind == how]
            times = [f"{statistics.median(seconds):.3f}", f"{max(seconds):.3f}"]
            rows.append([f"`{recovery}`", f"`{how}`", f"{len(seconds)} of {count}", *times])
    print_table(["`--recovery`", "Recovered by", "Trials", "Median, s", "Slowest, s"], rows)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 40)
