"""The time, memory and temporary disk that a command takes."""

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from bench.support.processes import descendants

# A child's peak memory starts from its parent's, so the command is measured from a small process.
MEASURE = (
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
    "used = resource.getrusage(resource.RUSAGE_CHILDREN);"
    "print(used.ru_utime + used.ru_stime, used.ru_maxrss)"
)


class Cost(NamedTuple):
    seconds: float
    busy: float
    megabytes: float
    disk: int


def temporary_bytes(parent: int) -> int:
    total = 0
    for pid in descendants(parent):
        with contextlib.suppress(OSError):
            files = [path.stat() for path in Path(f"/proc/{pid}/fd").iterdir()]
            total += sum(512 * file.st_blocks for file in files if file.st_nlink == 0)
    return total


def measure(command: Path, *words: object) -> Cost:
    os.sync()
    began, disk = time.perf_counter(), 0
    line = [sys.executable, "-S", "-c", MEASURE, str(command), *map(str, words)]
    with subprocess.Popen(line, stdout=subprocess.PIPE) as process:
        while process.poll() is None:
            disk = max(disk, temporary_bytes(process.pid))
            time.sleep(0.05)
        seconds = time.perf_counter() - began
        if process.returncode != 0:
            sys.exit(f"{command} {words[0]} failed")
        busy, kilobytes = map(float, process.communicate()[0].split())
    return Cost(seconds, busy, kilobytes * 1024 / 1e6, disk)
