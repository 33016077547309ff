"""How often each process of a run touches the run folder in steady training, counted by strace."""

import re
import subprocess
import time
from collections import Counter
from pathlib import Path

from bench.support.common import COVEY, covey, fresh, print_table, read_events
from bench.support.processes import descendants, words_of

SETTLE_SECONDS = 25
COUNT_SECONDS = 20


def role_of(pid: int, launcher: int) -> str:
    command = "".join(words_of(pid)[1:2])
    if pid == launcher:
        return "launcher"
    return (
        "worker" if command.endswith("-worker") else "keeper" if command == "keeper" else "mpirun"
    )


def count_operations(launcher: int, run: Path, seconds: float, traces: Path) -> dict[str, int]:
    """The system calls that name the folder or a file in it, for the busiest process of each role.
    The launcher's names go through its own descriptor of the folder."""
    roles = {pid: role_of(pid, launcher) for pid in [launcher, *descendants(launcher)]}
    follow = ["strace", "-q", "-f", "-y", "-s", "0", "-e", "trace=%file,%desc"]
    tracers = [
        subprocess.Popen([*follow, "-o", traces / str(pid), "-p", str(pid)]) for pid in roles
    ]
    time.sleep(seconds)
    for tracer in tracers:
        assert tracer.poll() is None, "strace could not follow a process"
        tracer.terminate()
        tracer.wait()
    touches = re.compile(f"{re.escape(str(run))}|/proc/self/fd/\\d+/")
    counts: Counter[str] = Counter()
    for pid, role in roles.items():
        lines = (traces / str(pid)).read_text(errors="replace").splitlines()
        found = sum(bool(touches.search(line)) and "resumed>" not in line for line in lines)
        counts[role] = max(counts[role], found)
    return counts


def main() -> None:
    graph, run, traces = fresh("small"), fresh("run"), fresh("traces")
    traces.mkdir()
    sizes = "--nodes 3001 --edges 30000 --features 19 --classes 5"
    covey("generate", "graph", *sizes.split(), "--out", graph)
    flags = f"--fanout 5,5 --hidden 16 --steps {10**9} --checkpoint-every {10**9} -n 2"
    words = [str(COVEY), "train", "sage", str(graph), *flags.split(), "--out", str(run)]
    with subprocess.Popen(words, stderr=subprocess.DEVNULL) as launcher:
        try:
            time.sleep(SETTLE_SECONDS)
            before = len(read_events(run))
            counts = count_operations(launcher.pid, run, COUNT_SECONDS, traces)
            assert len(read_events(run)) > before, "the run was not training"
        finally:
            launcher.terminate()
    rows = [[role, f"{count / COUNT_SECONDS:.1f}"] for role, count in counts.items()]
    print_table(["Process", "Operations a second"], rows)


if __name__ == "__main__":
    main()
