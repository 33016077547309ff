"""Whether any process's memory grows over 100,000 steps on two workers, with checkpoints."""

import subprocess
import time
from pathlib import Path

from bench.support.common import COVEY, covey, fresh, print_table, read_events
from bench.support.processes import descendants

STEPS = 100_000


def resident_megabytes(launcher: int) -> float:
    """Of the launcher, mpirun, the keepers and the workers together."""
    sizes = (Path(f"/proc/{pid}/statm").read_text() for pid in [launcher, *descendants(launcher)])
    return sum(int(size.split()[1]) for size in sizes) * 4096 / 1e6


def measure(words: str) -> list[str]:
    run, found = fresh("run"), []
    flags = f"train {words} --steps {2 * STEPS} -n 2 --checkpoint-every 100 --out {run}".split()
    with subprocess.Popen([COVEY, *flags], stderr=subprocess.DEVNULL) as launcher:
        for step in [STEPS // 10, STEPS // 2, STEPS]:
            while not any(event.get("step", 0) >= step for event in read_events(run)[-9:]):
                assert launcher.poll() is None
                time.sleep(0.2)
            found.append(f"{resident_megabytes(launcher.pid):.1f}")
        launcher.terminate()
    return found


def main() -> None:
    graph, rows = fresh("small"), fresh("rows.csv")
    covey(
        "generate",
        "graph",
        *["--nodes", "3001", "--edges", "30000", "--features", "19", "--classes", "5"],
        "--out",
        graph,
    )
    covey("generate", "table", "--rows", 50_000, "--features", 20, "--out", rows)
    cases = {
        "sage": f"sage {graph} --fanout 4,3 --hidden 16 --batch 32",
        "sage --embedding 8": f"sage {graph} --fanout 3 --hidden 8 --batch 16 --embedding 8",
        "linear": f"linear {rows} --batch 512",
        "linear --mix 2": f"linear {rows} --batch 512 --mix 2",
    }
    table = [[f"`{name}`", *measure(words)] for name, words in cases.items()]
    print_table(["Trainer", "MB at step 10,000", "50,000", "100,000"], table)


if __name__ == "__main__":
    main()
