"""Fine-tunes distilgpt2 on a stream, with several worker counts and faults, and compares the bits.

It runs examples/python/finetune_gpt2.py, which downloads the model. An argument names another.
"""

import gzip
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from bench.support.common import COVEY, PYTHONPATH, ROOT, fresh, print_table, read_events

EXAMPLE = ROOT / "examples" / "python" / "finetune_gpt2.py"
FLAGS = ["--batch", "8", "--lanes", "4", "--tokens", "32"]
FAULT_AFTER_STEP = 2
STOPPED = 75

Fault = Callable[[subprocess.Popen[str], Path], None]


def write_shards() -> list[Path]:
    """Forty lines of the licence, in shards of unequal size: plain, gzipped and empty."""
    lines = [line.strip() + "\n" for line in (ROOT / "LICENSE").read_text().splitlines()]
    lines = [line for line in lines if len(line) > 30]
    folder = fresh("gpt2-shards")
    folder.mkdir()
    (folder / "0.txt").write_text("".join(lines[:22]))
    (folder / "1.txt.gz").write_bytes(gzip.compress("".join(lines[22:36]).encode(), mtime=0))
    (folder / "2.txt").write_text("")
    (folder / "3.txt").write_text("".join(lines[36:40]))
    return sorted(folder.iterdir())


def log_folder(run: Path) -> Path:
    return next(run.rglob("events.jsonl")).parent


def kill_worker(_: subprocess.Popen[str], run: Path) -> None:
    os.kill(read_events(log_folder(run))[0]["workers"][-1]["pid"], signal.SIGKILL)


def stop(launcher: subprocess.Popen[str], _: Path) -> None:
    launcher.terminate()


def resize(_: subprocess.Popen[str], run: Path) -> None:
    subprocess.run([COVEY, "resize", run, "3"], check=True, stdout=sys.stderr)


class Case(NamedTuple):
    launcher: str
    workers: list[int]  # of each start
    history: str = "none"
    fault: Fault | None = None  # in the first start


CASES = [
    Case("covey run", [1]),
    Case("covey run", [2]),
    Case("covey run", [3]),
    Case("covey run", [5]),
    Case("covey run", [2], "resized to 3", resize),
    Case("covey run", [3], "`kill -9` of a worker", kill_worker),
    Case("covey run", [2, 1], "stopped and resumed", stop),
    Case("torchrun", [2], "`kill -9` of a worker", kill_worker),
]


def command(launcher: str, workers: int, run: Path) -> list[str]:
    if launcher == "covey run":
        return [str(COVEY), "run", "-n", str(workers), "--out", str(run), "--", sys.executable]
    words = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", str(workers)]
    words += ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0"]
    return [*words, "--local-addr", "127.0.0.1", "--log-dir", str(run), "--max-restarts", "1"]


def start(words: list[str], run: Path, fault: Fault | None) -> list[str]:
    """Returns the lines that the example prints."""
    env = os.environ | {"PYTHONPATH": PYTHONPATH}
    messages, lines = run.with_suffix(".log"), []
    code = STOPPED if fault is stop else 0
    with (
        messages.open("w") as log,
        subprocess.Popen(words, env=env, stdout=subprocess.PIPE, stderr=log, text=True) as launcher,
    ):
        for line in launcher.stdout or []:
            lines.append(line.strip())
            if fault and f"step {FAULT_AFTER_STEP} " in line:
                fault(launcher, run)
                fault = None
    if launcher.returncode != code or fault:
        sys.exit(f"the run exited with {launcher.returncode}, or before its fault; see {messages}")
    return lines


def measure(case: Case, arguments: list[str]) -> list[str]:
    run, began = fresh("gpt2-run"), time.monotonic()
    lines = []
    for number, workers in enumerate(case.workers):
        words = [*command(case.launcher, workers, run), str(EXAMPLE), *arguments]
        lines += start(words, run, case.fault if number == 0 else None)
    seconds = time.monotonic() - began
    events = read_events(log_folder(run))
    if case.fault is kill_worker and not any(event["event"] == "recover" for event in events):
        sys.exit(f"the run in {run} ended before the kill reached it")
    if case.fault is resize and not any(len(event.get("workers", [])) == 3 for event in events):
        sys.exit(f"the run in {run} ended before the resize reached it")
    fresh("gpt2-run")  # its checkpoints take gigabytes
    steps = [line.split()[-3] for line in lines if " loss " in line][-1]
    workers_text = ", then ".join(map(str, case.workers))
    checksum = f"`{lines[-1].split()[-1]}`"
    return [f"`{case.launcher}`", workers_text, case.history, steps, f"{seconds:.0f}", checksum]


def main(model: list[str]) -> None:
    arguments = [*map(str, write_shards()), *FLAGS, *(["--model", *model] if model else [])]
    rows = []
    for case in CASES:
        rows.append(measure(case, arguments))
        print(*rows[-1], sep="  ", file=sys.stderr)
    print_table(["Launcher", "Workers", "Fault", "Steps", "Whole run, s", "Checksum"], rows)
    if len({row[-1] for row in rows}) > 1:
        sys.exit("the checksums differ")


if __name__ == "__main__":
    main(sys.argv[1:2])
