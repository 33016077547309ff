"""The workers' peak memory with a large table, from the start until the model is written."""

import contextlib
import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

from bench.support.common import COVEY, covey, fresh, print_table

NODES = 2_000_000
WIDTH = 64
TABLE_BYTES = NODES * 4 * (4 * WIDTH + 1)  # values, Adam's two moments, the best epoch's, a stamp
FLAGS = f"--embedding {WIDTH} --fanout 10,10 --hidden 16 --steps 150 --checkpoint-every 50 -n 4"


def peak_bytes(graph: Path, kill: bool) -> int:
    run = fresh("run")
    command = [str(COVEY), "train", "sage", str(graph), *FLAGS.split(), "--out", str(run)]
    peak = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            time.sleep(0.01)
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                events = list(map(json.loads, (run / "events.jsonl").read_text().split("\n")[:-1]))
                groups = [event for event in events if "workers" in event]
                for worker in groups[-1]["workers"] if groups else []:
                    found = re.search(
                        r"VmHWM:\s*(\d+)", Path(f"/proc/{worker['pid']}/status").read_text()
                    )
                    peak = max(peak, 1024 * int(found[1]) if found else 0)
                if kill and any(event["step"] >= 75 for event in events):
                    os.kill(groups[-1]["workers"][1]["pid"], signal.SIGKILL)
                    kill = False
    assert process.returncode == 0 and all(group.get("how") != "restart" for group in groups)
    return peak


def main() -> None:
    graph = fresh("sparse")
    sizes = f"--nodes {NODES} --edges {10 * NODES} --features 1 --classes 4"
    covey("generate", "graph", *sizes.split(), "--out", graph)
    rows = []
    for name, workers in [("4 workers", 4), ("one of them lost", 3)]:
        peak = peak_bytes(graph, workers == 3)
        share = TABLE_BYTES / workers
        rows.append([name, f"{share / 1e6:.0f}", f"{peak / 1e6:.0f}", f"{peak / share:.1f}"])
    print_table(["Run", "A worker's share, MB", "Peak, MB", "Ratio"], rows)


if __name__ == "__main__":
    main()
