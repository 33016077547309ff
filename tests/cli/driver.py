"""Runs the command, and reads what it writes."""

import csv
import io
import json
import os
import shutil
import struct
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("COVEY_BUILD", "build")
COVEY = BUILD / "covey"
DATA = Path(os.environ.get("COVEY_TEST_DATA", ROOT.parent / "shared" / "data"))
CACHE = (BUILD / "CMakeCache.txt").read_text()
HAS_ULFM = "COVEY_HAVE_ULFM:INTERNAL=1" in CACHE
needs_ulfm = pytest.mark.skipif(not HAS_ULFM, reason="this MPI cannot recover in place")
needs_parquet = pytest.mark.skipif(
    "duckdb_LIBRARY-NOTFOUND" in CACHE, reason="this build has no DuckDB"
)
needs_root = pytest.mark.skipif(
    bool(os.geteuid() or not shutil.which("ip") or subprocess.call(["unshare", "-n", "true"])),
    reason="namespaces need root and iproute2",
)

# 4 steps an epoch on the `graph` fixture, the last one short.
MODEL = ["--fanout", "5,4", "--hidden", 24, "--batch", 500, "--lr", 0.01, "--seed", 3]


def covey(*words, code=0, **options):
    command = [COVEY, *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200, **options)
    assert done.returncode == code, done.stderr
    return done


def refused(*words):
    """Returns the message of a command that must exit 2."""
    done = covey(*words, code=2)
    assert done.stdout == ""
    return done.stderr


def rows_of(done):
    return list(csv.DictReader(io.StringIO(done.stdout)))


def train(graph, out, *flags):
    covey("train", "sage", graph, *MODEL, "--out", out, *flags)
    return model(out)


def model(run):
    return (run / "model.safetensors").read_bytes()


def last_weights(run, name="parameters"):
    """From the newest checkpoint; the model holds those of the best epoch."""
    path = max((run / "checkpoints").glob("*.json"))
    manifest = json.loads(path.read_text())
    rest = path.with_name(f"{path.stem}-{manifest['data']}.data").read_bytes()
    for item in manifest["items"]:
        if item["name"] == name:
            return rest[: item["bytes"]]
        rest = rest[item["bytes"] :]
    raise AssertionError(f"the checkpoint has no {name}")


def last_embeddings(run):
    """The newest checkpoint's records by row, for --embedding 8, per docs/reference/formats.md."""
    manifest = json.loads(max((run / "checkpoints").glob("*.json")).read_text())
    records = {}
    for segment in manifest["pieces"]["embeddings"]["layers"]:
        for checksum in segment["files"]:
            path = run / "checkpoints" / f"piece-{segment['step']:012}-{checksum}.data"
            records |= dict(struct.iter_unpack(f"<q{4 * (4 * 8 + 1)}s", path.read_bytes()))
    return records


def metrics(run):
    return json.loads((run / "metrics.json").read_text())


def events(run, *names):
    path = run / "events.jsonl"
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [event for event in map(json.loads, lines) if not names or event["event"] in names]


def data(name):
    if not (DATA / name).exists():
        pytest.skip(f"{DATA / name} is absent; point COVEY_TEST_DATA at the test data")
    return DATA / name


def wait_until(condition, seconds=60, pause=0.003):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)
    return value


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


class Running:
    """A command in the background, which does not outlive its `with` block."""

    def __init__(self, out, *words, program=(), before=(), stdout=subprocess.DEVNULL):
        self.out = out
        self.known = len(events(out))
        self.process = subprocess.Popen(
            [*before, COVEY, *map(str, words), "--out", out, *map(str, program)],
            stdout=stdout,
            stderr=subprocess.PIPE,
            text=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.process.kill()
        self.process.wait()
        self.process.stderr.close()

    def events(self, *names):
        return [event for event in events(self.out)[self.known :] if event["event"] in names]

    def wait_for(self, name, step=0):
        def arrived():
            assert self.process.poll() is None, self.process.stderr.read()
            return any(event["step"] >= step for event in self.events(name))

        wait_until(arrived)

    def wait_for_groups(self, count):
        wait_until(lambda: len(self.events("start", "recover")) >= count)

    def pids(self):
        return [worker["pid"] for worker in self.events("start", "recover")[-1]["workers"]]

    def wait_for_workers(self, count, without=()):
        """Until a group of so many, with none of those process ids, has made a step."""

        def is_there():
            assert self.process.poll() is None, self.process.stderr.read()
            found = self.events("start", "recover", "step")
            groups = [event for event in found if "workers" in event]
            pids = [worker["pid"] for group in groups[-1:] for worker in group["workers"]]
            is_wanted = len(pids) == count and not set(pids) & set(without)
            return pids if is_wanted and found[-1]["event"] == "step" else None

        return wait_until(is_there, pause=0.02)

    def strike(self, rank, number, workers):
        """Signals a worker, and returns the process ids once there are so many without it."""
        victim = self.pids()[rank]
        os.kill(victim, number)
        return self.wait_for_workers(workers, [victim])

    def hows(self):
        return [event["how"] for event in self.events("recover")]

    def finish(self, code=0):
        self.output, messages = self.process.communicate(timeout=200)
        assert self.process.returncode == code, messages
        return messages
