"""Steps and time to a target loss on 8 hosts: mixing, allreduce and periodic averaging."""

import json
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

from bench.support import sparse_rows
from bench.support.common import BUILD, COVEY, ROOT, fresh, print_table, run_peer
from bench.support.hosts import hosts

WORDS = 47_236  # as many as RCV1 has
BATCH = 2048
STEPS = 256
TARGET_STEP = 160
WAYS = {
    "every1": "MPI's allreduce each step",
    "mix2": "`--mix 2`",
    "every4": "MPI's allreduce every 4 steps",
    "every64": "MPI's allreduce every 64 steps",
    "all": "`--mix all`",
}
# The least that a host sends in a step, in models. A sparse gradient's size varies.
SENT = {WAYS["mix2"]: 1, **{WAYS[f"every{n}"]: 2 * 7 / 8 / n for n in [1, 4, 64]}}
LINKS = {"100 Mbit/s": 100, "no limit": None}


def crossing(points: list[list[float]], target: float) -> list[float] | None:
    """The step and the time at which a line through the measurements first meets the target."""
    for before, after in pairwise(points):
        if after[2] <= target:
            share = (before[2] - target) / (before[2] - after[2])
            return [a + share * (b - a) for a, b in zip(before, after, strict=True)]
    return None


def write_rows(folder: Path) -> list[Path]:
    folder.mkdir()
    return [
        sparse_rows.write(folder / name, rows, seed, WORDS)
        for seed, (name, rows) in enumerate([("train", 400_000), ("test", 20_000)], 1)
    ]


def main() -> None:
    folder = fresh("mixing")
    files = write_rows(folder)
    curves: dict[str, dict[str, list[list[float]]]] = {}
    with hosts(8) as cluster:
        for link, megabits in LINKS.items():
            cluster.limit(megabits)
            rows_folder = fresh("mixing-rows")
            rows_folder.mkdir()
            launch = [COVEY, "run", "-n", 8, "--hostfile", cluster.hostfile([1] * 8)]
            launch += ["--recovery", "restart", "--out", fresh("run"), "--"]
            program = [BUILD / "bench_mixing", *files, rows_folder, BATCH, STEPS, *WAYS]
            command = [*cluster.launcher(), *map(str, launch + program)]
            for line in subprocess.check_output(command, text=True).splitlines():
                way, *numbers = line.split()
                curves.setdefault(link, {}).setdefault(WAYS[way], []).append(
                    list(map(float, numbers))
                )

    baseline = WAYS["every1"]
    target = next(loss for step, _, loss in curves["no limit"][baseline] if step == TARGET_STEP)
    rows = []
    for link, by_way in curves.items():
        reached = {way: crossing(points, target) for way, points in by_way.items()}
        for way, point in reached.items():
            first = reached[baseline]
            figures = [f"over {STEPS}", "", ""]
            if point and first:
                figures = [f"{point[0]:.0f}", f"{point[1]:.2f}", f"{first[1] / point[1]:.2f}"]
            rate, limit = LINKS[link], ""
            if point and rate and way in SENT:
                limit = f"{point[0] * SENT[way] * 32 * WORDS / (rate * 1e6):.2f}"
            rows.append([link, way, *figures, limit])
    print(f"The target loss is {target:.4f}.", file=sys.stderr)
    print_table(["Link", "Way", "Steps", "Seconds", "Speed against allreduce", "Limit, s"], rows)
    (folder / "curves.json").write_text(json.dumps({"target": target, "links": curves}))
    run_peer("plot", "plot_mixing", folder / "curves.json", ROOT / "docs/performance/mixing.png")


if __name__ == "__main__":
    main()
