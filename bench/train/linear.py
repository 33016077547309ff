"""From a file to a model on one core, beside LIBLINEAR at its quickest for that accuracy."""

import gzip
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from bench.support import sparse_rows
from bench.support.common import (
    COVEY,
    TUNED_MALLOC,
    covey,
    data,
    fresh,
    one_core,
    print_table,
    scan_seconds,
)

# Logistic regression and SVMs, primal and dual, each as shipped and with a loose tolerance.
LIBLINEAR_FLAGS = ["-s 0", "-s 0 -e 0.1", "-s 2", "-s 2 -e 0.1", "-s 7 -e 4", "-s 1 -e 4"]
SLACK = 0.001


def seconds(words: list[object], repeats: int, **env: str) -> float:
    times = []
    for _ in range(repeats):
        fresh("run")
        began = time.perf_counter()
        subprocess.run(list(map(str, words)), env=os.environ | env, check=True, capture_output=True)
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def compare(name: str, train: Path, test: Path, repeats: int, few_epochs: int) -> list[list[str]]:
    peers = []
    model = train.with_name("liblinear.model")
    for flags in LIBLINEAR_FLAGS:
        words: list[object] = ["liblinear-train", "-q", *flags.split(), train, model]
        took = seconds(words, repeats, GLIBC_TUNABLES=TUNED_MALLOC)
        said = subprocess.check_output(["liblinear-predict", test, model, os.devnull], text=True)
        peers.append((took, float(re.findall(r"([\d.]+)%", said)[0]) / 100, flags))
        print(name, *peers[-1], file=sys.stderr)
    rows = []
    for flags in ["", f"--epochs {few_epochs}"]:
        words = ["train", "linear", train, *flags.split(), "--out", fresh("run")]
        took = seconds([COVEY, *words], repeats)
        accuracy = json.loads(covey(*words, "--test", test))["test_accuracy"]
        theirs, reached, their_flags = min(peer for peer in peers if peer[1] >= accuracy - SLACK)
        ours = [f"`{flags}`" if flags else "defaults", f"{100 * accuracy:.2f}", f"{took:.3f}"]
        peer = [f"`{their_flags}`", f"{100 * reached:.2f}", f"{theirs:.3f}"]
        rows.append([name, *ours, *peer, f"{theirs / took:.2f}", f"{scan_seconds(train):.3f}"])
    return rows


def main() -> None:
    if not shutil.which("liblinear-train"):
        sys.exit("this needs LIBLINEAR's commands, which Debian's liblinear-tools has")
    folder = fresh("linear")
    folder.mkdir()
    for name in ["a9a", "a9a.t"]:
        (folder / name).write_bytes(gzip.decompress((data("a9a") / f"{name}.gz").read_bytes()))
    large = sparse_rows.write(folder / "large", 100 * 32_561, 1)
    large_test = sparse_rows.write(folder / "large.t", 200_000, 2)
    os.sync()
    one_core()
    rows = compare("a9a", folder / "a9a", folder / "a9a.t", 9, 2)
    rows += compare("generated", large, large_test, 1, 1)
    print_table(
        ["Data", "Covey", "%", "Seconds", "LIBLINEAR", "%", "Seconds", "Ratio", "Limit, s"], rows
    )


if __name__ == "__main__":
    main()
