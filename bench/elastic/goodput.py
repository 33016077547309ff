"""Goodput while a random worker gets `kill -9` at intervals: Covey, torchft and torchrun.

Four workers train a 10 MB model. A step has 12 slices, each of which sleeps 50 ms in place of an
accelerator. A contender first trains undisturbed, and then through the kills. Its goodput is the
rate at which distinct samples entered its model during the kills, over the same rate before them.

The model itself counts how often each sample has reached it; see bench/support/counting_model.py.
A sample is repeated if its count is over 1. It is lost if its count is 0, though a later sample of
its shard has been counted. The data is one unshuffled epoch, so that the order is known. Work that
was rolled back and done again costs goodput, and is neither lost nor repeated.

Each contender resumes its data as its own manual advises:

- Covey has a BatchSampler in its State.
- torchft has its DistributedSampler in a StatefulDataLoader, whose position each replica saves
  after every step. The loop does not serve a batch again if its step fails or is spent on healing.
  A killed replica is started again at once, and heals from a peer over the process group.
- torchrun has a DistributedSampler. It restarts all workers from a checkpoint, which holds the
  sampler's position and is replaced every third step. It forks the workers, which saves them most
  of their imports.
"""

import argparse
import contextlib
import ctypes
import json
import math
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench.support.common import COVEY, PEERS, PYTHONPATH, ROOT, TUNED_MALLOC, fresh, print_table
from bench.support.counting_model import BATCH, MOST_SAMPLES, SLICE_SECONDS, SLICES, WORKERS, Tally
from bench.support.processes import descendants, send

LABELS = {
    "covey": "`covey run --engine torch`",
    "spare": "`covey run --engine torch --spares 1`",
    "mpi": "`covey run`, on MPI",
    "torchft": "torchft",
    "torchrun": "`torchrun`",
}
COVEY_FLAGS = {"covey": "--engine torch", "spare": "--engine torch --spares 1", "mpi": ""}
TORCHFT_PACKAGES = [
    # Without their dependencies, so that all contenders use the same PyTorch.
    "--no-deps torchft==0.2.0 torchdata==0.11.0",
    # torchft imports a class that OpenTelemetry 1.46 lacks.
    "opentelemetry-sdk==1.39.* opentelemetry-exporter-otlp-proto-http==1.39.*",
]
# Missed heartbeats drop a dead replica. With a join timeout shorter than a step, quorums would also
# leave out a live one, step after step.
LIGHTHOUSE_FLAGS = "--heartbeat_timeout_ms 200 --join_timeout_ms 2000 --quorum_tick_ms 10"
TORCHRUN_FLAGS = "--max-restarts 100000 --monitor-interval 0.01 --master-addr 127.0.0.1"
ENVIRONMENT = {
    "GLIBC_TUNABLES": TUNED_MALLOC,
    "GLOO_SOCKET_IFNAME": "lo",
    "MKL_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "OTEL_SDK_DISABLED": "true",
    "PYTHONPATH": PYTHONPATH,
    "TORCHFT_USE_OTEL": "false",
}
WARM_UP_SECONDS = 3
# A worker is training if it has finished a step this recently.
TRAINING_SECONDS = 1
# Kills are late by up to this much, so that they strike any phase of a step.
JITTER_SECONDS = 0.5
STALL_SECONDS = 120
STOP_SECONDS = 10
POLL_SECONDS = 0.02
PR_SET_CHILD_SUBREAPER = 36


@dataclass
class Result:
    calm_rate: float
    rate: float
    kills: int
    lost: int
    repeated: int


class Job:
    """A contender's processes, and the tallies that its workers have written so far."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.tallies: list[Tally] = []
        self._processes: list[subprocess.Popen[bytes]] = []
        self._restarts: dict[subprocess.Popen[bytes], Callable[[], None]] = {}
        self._bytes_read = 0
        folder.mkdir()
        (folder / "tallies.jsonl").touch()

    def start(self, command: list[str], path: str = PYTHONPATH, restart: bool = False) -> None:
        env = os.environ | ENVIRONMENT | {"PYTHONPATH": path}
        with (self.folder / "log").open("a") as log:
            process = subprocess.Popen(command, env=env, stdout=log, stderr=log)
        self._processes.append(process)
        if restart:
            self._restarts[process] = lambda: self.start(command, path, restart)

    def poll(self) -> None:
        time.sleep(POLL_SECONDS)
        for process in [process for process in self._processes if process.poll() is not None]:
            self._processes.remove(process)
            if process not in self._restarts:
                sys.exit(f"a process ended with {process.returncode}; see {self.folder / 'log'}")
            self._restarts.pop(process)()
        with (self.folder / "tallies.jsonl").open("rb") as file:
            file.seek(self._bytes_read)
            for line in file.read().split(b"\n")[:-1]:
                self.tallies.append(Tally(**json.loads(line)))
                self._bytes_read += len(line) + 1

    def wait(self, is_done: Callable[[], object], what: str) -> None:
        deadline = time.monotonic() + STALL_SECONDS
        while not is_done():
            if time.monotonic() > deadline:
                sys.exit(f"waited {STALL_SECONDS} s for {what}; see {self.folder / 'log'}")
            self.poll()

    def run_until(self, moment: float) -> None:
        while time.monotonic() < moment:
            self.poll()

    def first_tally_after(self, moment: float) -> Tally:
        self.run_until(moment)
        self.wait(lambda: self.tallies[-1].time >= moment, "a step")
        return next(tally for tally in self.tallies if tally.time >= moment)

    def training(self) -> list[int]:
        """The process ids of the workers that are training, in order of rank."""
        since = time.monotonic() - TRAINING_SECONDS
        ranks = {tally.pid: tally.rank for tally in self.tallies[-100:] if tally.time > since}
        return sorted(ranks.keys() & descendants(os.getpid()), key=ranks.__getitem__)

    def kill_one(self, draw: float, deadline: float) -> bool:
        """Returns False if no worker trains before the deadline. `draw` is from 0 to 1."""
        while time.monotonic() < deadline:
            workers = self.training()
            if workers and send(workers[int(draw * len(workers))], signal.SIGKILL):
                return True
            self.poll()
        return False

    def stop(self) -> None:
        for process in self._processes:
            process.terminate()
        for process in self._processes:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(STOP_SECONDS)
        while left := descendants(os.getpid()):
            for pid in left:
                send(pid, signal.SIGKILL)
            os.wait()


def adopt_orphans() -> None:
    """A process whose parent dies then stays a descendant of this one, and `stop` finds it."""
    if ctypes.CDLL(None, use_errno=True).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0:
        raise OSError(ctypes.get_errno(), "cannot adopt orphaned processes")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def torchft_folder() -> Path:
    folder = PEERS / f"torchft-{sys.implementation.cache_tag}"
    if not folder.exists():
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        print(f"Installing from PyPI into {folder}: torchft and torchdata", file=sys.stderr)
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--target", str(partial)]
        install += ["--root-user-action", "ignore"]
        for packages in TORCHFT_PACKAGES:
            subprocess.run([*install, *packages.split()], stdout=sys.stderr, check=True)
        partial.rename(folder)
    return folder


def start_covey(job: Job, arguments: list[str], flags: str) -> None:
    launcher = [str(COVEY), "run", *flags.split(), "-n", str(WORKERS)]
    worker = [sys.executable, "-m", "bench.elastic.goodput_worker", *arguments]
    job.start([*launcher, "--out", str(job.folder / "run"), "--", *worker])


def start_torchft(job: Job, arguments: list[str]) -> None:
    path = os.pathsep.join([PYTHONPATH, str(torchft_folder())])
    address = f"127.0.0.1:{free_port()}"
    lighthouse = torchft_folder() / "bin" / "torchft_lighthouse"
    flags = ["--bind", address, "--min_replicas", str(WORKERS // 2), *LIGHTHOUSE_FLAGS.split()]
    job.start([sys.executable, str(lighthouse), *flags], path)
    worker = [sys.executable, "-m", "bench.peers.goodput_torchft", *arguments]
    for replica in range(WORKERS):
        job.start([*worker, str(replica), f"http://{address}"], path, restart=True)


def start_torchrun(job: Job, arguments: list[str]) -> None:
    launcher = [sys.executable, "-m", "torch.distributed.run", *TORCHRUN_FLAGS.split()]
    launcher += ["--nproc-per-node", str(WORKERS), "--master-port", str(free_port())]
    launcher += ["--local-addr", "127.0.0.1", "--log-dir", str(job.folder / "run")]
    # Workers that are forked from the launcher need not import PyTorch again.
    launcher += ["--start-method", "fork", "--run-path"]
    job.start([*launcher, str(ROOT / "bench" / "peers" / "goodput_torchrun.py"), *arguments])


def samples_for(options: argparse.Namespace) -> int:
    """More than the fastest possible run can train, with a minute for slow workers to start."""
    seconds: float = WARM_UP_SECONDS + options.calm + options.duration + 60
    return BATCH * math.ceil(seconds / (SLICE_SECONDS * SLICES / WORKERS))


def rate_between(first: Tally, last: Tally) -> float:
    return (last.distinct - first.distinct) / (last.time - first.time)


def train_through_kills(job: Job, options: argparse.Namespace) -> Result:
    job.wait(lambda: len(job.training()) >= WORKERS, "all workers to train")
    calm = job.first_tally_after(time.monotonic() + WARM_UP_SECONDS)
    first = job.first_tally_after(calm.time + options.calm)
    if first.distinct - calm.distinct != (first.step - calm.step) * BATCH:
        print("some undisturbed steps lacked a worker, so goodput is overstated", file=sys.stderr)
    end = first.time + options.duration
    draw = random.Random(options.seed)
    kills = 0
    for number in range(math.ceil(options.duration / options.interval)):
        due = first.time + number * options.interval
        job.run_until(due + draw.uniform(0, min(JITTER_SECONDS, options.interval / 2)))
        kills += job.kill_one(draw.random(), min(due + options.interval, end))
    last = job.first_tally_after(end)
    return Result(
        calm_rate=rate_between(calm, first),
        rate=rate_between(first, last),
        kills=kills,
        lost=last.lost - first.lost,
        repeated=last.repeated - first.repeated,
    )


def check_exactly_once(job: Job) -> None:
    """Every worker's model, after every step, must hold just what the sampler has passed."""
    for tally in job.tallies:
        if tally.lost or tally.repeated or tally.distinct != tally.step * BATCH:
            sys.exit(f"Covey lost or repeated samples in {job.folder}: {tally}")


def measure(name: str, options: argparse.Namespace) -> Result:
    job = Job(fresh(f"goodput-{name}"))
    arguments = [str(job.folder), str(samples_for(options))]
    try:
        if name in COVEY_FLAGS:
            start_covey(job, arguments, COVEY_FLAGS[name])
        elif name == "torchft":
            start_torchft(job, arguments)
        else:
            start_torchrun(job, arguments)
        result = train_through_kills(job, options)
    finally:
        job.stop()
    if name in COVEY_FLAGS:
        check_exactly_once(job)
    print(f"{name}: {result}", file=sys.stderr)
    return result


def report(results: dict[str, Result]) -> None:
    best = max((one.rate for name, one in results.items() if name not in COVEY_FLAGS), default=0)
    rows = [
        [
            LABELS[name],
            f"{100 * result.rate / result.calm_rate:.1f}%",
            f"{result.calm_rate:.0f}",
            f"{result.rate:.0f}",
            f"{result.rate / best:.2f}" if best > 0 else "",
            *map(str, [result.kills, result.lost, result.repeated]),
        ]
        for name, result in results.items()
    ]
    rates = ["Samples/s, undisturbed", "Samples/s, with kills", "To the best peer"]
    print_table(["Contender", "Goodput", *rates, "Kills", "Lost", "Repeated"], rows)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    usual = [name for name in LABELS if name != "mpi"]
    parser.add_argument(
        "--contenders", nargs="+", choices=LABELS, default=usual, help="which to run (all but mpi)"
    )
    parser.add_argument("--duration", type=float, default=300, help="seconds of kills (300)")
    parser.add_argument("--interval", type=float, default=15, help="seconds between kills (15)")
    parser.add_argument("--calm", type=float, default=20, help="undisturbed seconds before (20)")
    parser.add_argument("--seed", type=int, default=0, help="of the victims and the instants (0)")
    options = parser.parse_args()
    if not all(
        1 <= value < math.inf for value in (options.duration, options.interval, options.calm)
    ):
        parser.error("--duration, --interval and --calm must be 1 or more")
    if samples_for(options) > MOST_SAMPLES:
        parser.error("the model cannot count the samples of so long a run; lower --duration")
    return options


def main() -> None:
    options = parse_options()
    if "torchft" in options.contenders:
        torchft_folder()
    adopt_orphans()
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    report({name: measure(name, options) for name in options.contenders})


if __name__ == "__main__":
    main()
