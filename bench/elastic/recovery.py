"""What `kill -9` of a random worker costs, on Cora with 4 workers."""

import os
import random
import signal
import statistics
import subprocess
import sys
import time
from itertools import pairwise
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

FLAGS = [*PLANETOID_FLAGS.split(), "--epochs", "600", "--checkpoint-every", "10"]


def trial(
    graph: Path, recovery: str, draw: random.Random, model: bytes
) -> tuple[str, float, float]:
    """Returns how the run recovered, how long that took, and the longest pause from then on."""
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
    groups = [event for event in events if event["event"] == "recover"]
    times = [event["time"] for event in events if event["event"] == "step"]
    if len(groups[-1]["workers"]) != 4 or groups[-1]["time"] > times[-1]:
        sys.exit(f"the run in {run} did not train on 4 workers again")
    goes_on_at = min(at for at in times if at > groups[0]["time"])
    pause = max(after - before for before, after in pairwise(times) if after > killed_at)
    return groups[0]["how"], goes_on_at - killed_at, pause


def main(trials: int) -> None:
    graph = planetoid("cora")
    reference = fresh("reference")
    covey("train", "sage", graph, *FLAGS, "--out", reference)
    model = (reference / "model.safetensors").read_bytes()
    draw = random.Random(0)
    rows = []
    for recovery, count in [("auto", trials), ("restart", max(trials // 4, 1))]:
        results = [trial(graph, recovery, draw, model) for _ in range(count)]
        for how in sorted({result[0] for result in results}):
            _, *columns = zip(*(result for result in results if result[0] == how), strict=True)
            times = [f"{pick(own):.3f}" for own in columns for pick in (statistics.median, max)]
            rows.append([f"`{recovery}`", f"`{how}`", f"{len(columns[0])} of {count}", *times])
    figures = ["Next step, median, s", "Slowest, s", "Longest pause, median, s", "Slowest, s"]
    print_table(["`--recovery`", "Recovered by", "Trials", *figures], rows)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 40)
