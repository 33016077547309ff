"""The examples for Lightning and Transformers: their steps against the stock ones, and their bits.

The second downloads distilgpt2.
"""

import itertools
import os
import re
import statistics
import subprocess
import sys
from typing import NamedTuple

from bench.support.common import COVEY, PYTHONPATH, ROOT, TUNED_MALLOC, fresh, print_table

ROUNDS = 3
LINES, WORDS = 80, 48


class Outcome(NamedTuple):
    seconds: float  # the median step's
    checksum: str


def lines_of_text() -> str:
    """Overlapping passages of the licence."""
    words = (ROOT / "LICENSE").read_text().split()
    starts = (i * (len(words) - WORDS) // LINES for i in range(LINES))
    path = fresh("framework-lines.txt")
    path.write_text("".join(" ".join(words[i : i + WORDS]) + "\n" for i in starts))
    return str(path)


def measure(example: list[str], way: str, workers: int = 1) -> Outcome:
    folder = fresh("framework-step")
    folder.mkdir()
    env = os.environ | {"PYTHONPATH": PYTHONPATH, "GLIBC_TUNABLES": TUNED_MALLOC}
    env["OMP_NUM_THREADS"] = "1"
    launcher = [] if way == "stock" else [COVEY, "run", "-n", workers, "--out", "run", "--"]
    script = [ROOT / "examples" / "python" / example[0], *example[1:]]
    words = [*launcher, sys.executable, "-m", "bench.peers.framework_step", folder, way, *script]
    done = subprocess.run(
        list(map(str, words)), cwd=folder, env=env, capture_output=True, text=True
    )
    if done.returncode != 0 or (way == "kill" and not (folder / "killed").exists()):
        sys.exit(f"{example[0]} failed, or ended before its kill:\n{done.stderr}")
    times = [0, 0] if way == "kill" else map(float, (folder / "times").read_text().split())
    seconds = statistics.median(b - a for a, b in itertools.pairwise(times))
    fresh("framework-step")  # its checkpoints take gigabytes
    print(example[0], way, workers, f"{seconds:.3f}", file=sys.stderr)
    return Outcome(seconds, re.findall(r"checksum (\w+)", done.stdout)[-1])


def row(name: str, example: list[str]) -> list[str]:
    pairs = [(measure(example, "stock"), measure(example, "covey")) for _ in range(ROUNDS)]
    stock, own = (statistics.median(one.seconds for one in way) for way in zip(*pairs, strict=True))
    two, killed = measure(example, "covey", 2), measure(example, "kill", 3)
    checksums = {two.checksum, killed.checksum, *(one.checksum for _, one in pairs)}
    if len(checksums) > 1:
        sys.exit(f"the checksums of {example[0]} differ")
    ratios = [f"{seconds / stock:.2f}" for seconds in (own, two.seconds)]
    return [name, f"{1000 * stock:.0f}", *ratios, f"`{killed.checksum}`"]


def main() -> None:
    rows = [
        row("Lightning, a convolutional network", ["lightning_script.py"]),
        row("Transformers, distilgpt2", ["transformers_trainer.py", lines_of_text()]),
    ]
    print_table(["Example", "Stock step, ms", "1 worker, to that", "2 workers", "Checksum"], rows)


if __name__ == "__main__":
    main()
