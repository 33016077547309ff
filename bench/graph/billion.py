"""Generates, partitions and trains a graph of a billion edges, and one of a tenth of that."""

import contextlib
import os
import re
import shutil
import signal
import statistics
import subprocess
import sys
import time
from itertools import pairwise
from pathlib import Path
from typing import Any

from bench.support.common import COVEY, fresh, print_table, read_events
from bench.support.processes import workers_of
from bench.support.steps import Run
from bench.support.usage import measure

EDGES_A_NODE = 50
STEPS = 300
KILL_AT = 100
TRAINING = f"-n 4 --threads 1 --fanout 15,10,5 --hidden 32 --batch 1024 --steps {STEPS}"


def launch(graph: Path, folder: Path) -> Run:
    words = [str(COVEY), "train", "sage", str(graph), *TRAINING.split(), "--out", str(folder)]
    return Run(folder, subprocess.Popen(words, stdout=subprocess.DEVNULL))


def steps_of(run: Run) -> list[Any]:
    return [event for event in read_events(run.folder) if event["event"] == "step"]


def memory_of(launcher: int, name: str) -> float:
    """The most megabytes that a worker has under this name in its status."""
    sizes = [0.0]
    for pid in workers_of(launcher):
        with contextlib.suppress(OSError):
            status = Path(f"/proc/{pid}/status").read_text()
            sizes += map(float, re.findall(rf"^{name}:\s*(\d+)", status, re.MULTILINE))
    return max(sizes) * 1024 / 1e6


def train_with_a_kill(run: Run) -> dict[str, float]:
    began, killed_at = time.time(), 0.0
    peaks = {(name, late): 0.0 for name in ["RssAnon", "RssFile"] for late in [False, True]}
    while run.launcher.poll() is None:
        step = max((event["step"] for event in steps_of(run)), default=0)
        if not killed_at and step >= KILL_AT:
            killed_at = time.time()
            os.kill(read_events(run.folder)[0]["workers"][1]["pid"], signal.SIGKILL)
        for name in ["RssAnon", "RssFile"]:
            key = name, step == STEPS
            peaks[key] = max(peaks[key], memory_of(run.launcher.pid, name))
        time.sleep(0.2)
    recoveries = [event for event in read_events(run.folder) if event["event"] == "recover"]
    if run.launcher.returncode != 0 or not recoveries:
        sys.exit(f"the run in {run.folder} failed, or did not recover")
    steps = steps_of(run)
    paces = [(b["time"] - a["time"]) / (b["step"] - a["step"]) for a, b in pairwise(steps[:50])]
    goes_on_at = min(step["time"] for step in steps if step["time"] > recoveries[0]["time"])
    return {
        "`train`: to the first step, s": steps[0]["time"] - began,
        "`train`: a step, ms": 1000 * statistics.median(paces),
        "`train`: from the kill to the next step, s": goes_on_at - killed_at,
        "`train`: scoring on all edges, s": time.time() - steps[-1]["time"],
        "`train`: in all, s": time.time() - began,
        "A worker's private memory in the steps, MB": peaks["RssAnon", False],
        "A worker's private memory in the scoring, MB": peaks["RssAnon", True],
        "A worker's mapped files, MB": max(peaks["RssFile", False], peaks["RssFile", True]),
    }


def last_loss(run: Run) -> float:
    """Ends the run there, which spares it the scoring."""
    with run.launcher:
        loss: float = run.await_event("step", STEPS)[-1]["loss"]
        while run.launcher.poll() is None:
            run.launcher.terminate()
            time.sleep(0.05)
    return loss


def figures_of(edges: int) -> dict[str, float]:
    folder = fresh("billion")
    folder.mkdir()
    first, graph = folder / "generated", folder / "graph"
    sizes = f"--nodes {edges // EDGES_A_NODE} --edges {edges} --features 32 --classes 16"
    costs = {"generate": measure(COVEY, "generate", "graph", *sizes.split(), "--out", first)}
    costs["partition"] = measure(
        COVEY, "partition", first, "--parts", 16, "--method", "stream", "--out", graph
    )
    shutil.rmtree(first)
    figures = {"The graph, MB": sum(path.stat().st_size for path in graph.rglob("*.npy")) / 1e6}
    for name, cost in costs.items():
        figures |= {f"`{name}`, s": cost.seconds, f"`{name}`, peak MB": cost.megabytes}
    killed = launch(graph, folder / "killed")
    with killed.launcher:
        figures |= train_with_a_kill(killed)
    if last_loss(launch(graph, folder / "unbroken")) != steps_of(killed)[-1]["loss"]:
        sys.exit(f"the runs in {folder} end with different losses")
    shutil.rmtree(folder)
    return figures


def main(edges: int) -> None:
    small, large = figures_of(edges // 10), figures_of(edges)
    rows = [
        [name, *(f"{x:,.{0 if x > 20 else 1}f}" for x in [low, large[name], large[name] / low])]
        for name, low in small.items()
    ]
    names = [f"{count // 10**6:,} million edges" for count in [edges // 10, edges]]
    print_table(["Measure", *names, "Ratio"], rows)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 10**9)
