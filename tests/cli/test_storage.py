"""Full disks, read-only folders, damaged files and absurd sizes."""

import gzip
import os
import random
import re
import resource
import shutil
import signal
import subprocess

import pytest
from driver import COVEY, MODEL, Running, covey, events, refused

TRAINERS = ["sage", "linear", "boost"]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    sizes = ["--nodes", 600, "--edges", 4000, "--features", 5, "--classes", 3, "--parts", 2]
    covey("generate", "graph", *sizes, "--out", folder / "graph")
    covey("generate", "table", "--rows", 600, "--features", 5, "--out", folder / "rows.csv")
    return folder


def command(inputs, trainer, steps, every=2):
    source = inputs / ("graph" if trainer == "sage" else "rows.csv")
    own = {
        "sage": [*MODEL, "--embedding", 4, "--steps"],
        "linear": ["--steps"],
        "boost": ["--rounds"],
    }
    return [
        "train",
        trainer,
        source,
        *own[trainer],
        steps,
        "--checkpoint-every",
        every,
        "--threads",
        1,
    ]


def attempt(*words):
    return subprocess.run([COVEY, *map(str, words)], capture_output=True, text=True, timeout=100)


def model_of(run):
    return next(run.glob("model.*")).read_bytes()


def damages(folder, draw):
    """Each file with a flipped bit, and cut short."""
    for path in sorted(folder.rglob("*")):
        if path.is_file() and (content := path.read_bytes()):
            at = draw.choice([i for i, byte in enumerate(content) if byte not in b" \n"])
            flipped = bytes([content[at] ^ 1 << draw.randrange(8)])
            yield path.relative_to(folder), content[:at] + flipped + content[at + 1 :]
            yield path.relative_to(folder), content[:at]


@pytest.mark.parametrize("trainer", TRAINERS)
def test_damage_to_any_file_of_a_run_gives_no_wrong_model(inputs, memory_path, trainer):
    sound, whole, run = (memory_path / name for name in ["sound", "whole", "run"])
    for steps in [2, 4, 6]:
        covey(*command(inputs, trainer, steps), "--out", sound)
    longer = command(inputs, trainer, 9)
    covey(*longer, "--out", whole)
    for name, content in damages(sound, random.Random(0)):
        shutil.rmtree(run, ignore_errors=True)
        shutil.copytree(sound, run)
        (run / name).write_bytes(content)
        assert attempt("status", run).returncode == 0
        if name.stem == "model":
            assert re.search(f"{name}: (damaged|truncated)", refused("predict", run, longer[2]))
        done = attempt(*longer, "--out", run)
        if name.name in ["settings.json", "metrics.json"] and done.returncode:
            assert done.returncode == 2 and name.name in done.stderr
            (run / name).unlink()
            done = attempt(*longer, "--out", run)
        assert done.returncode == 0 and model_of(run) == model_of(whole), (name, done.stderr)
        resumed_at = int([0, *re.findall(r"resuming from step (\d+)", done.stderr)][-1])
        assert resumed_at == 6 or name.name in done.stderr, (name, done.stderr)
        # A piece also belongs to the checkpoints after its own.
        assert resumed_at >= 4 or name.name.startswith("piece-"), name


def test_damage_to_any_file_of_a_graph_gives_no_wrong_model(inputs, memory_path):
    shutil.copytree(inputs, memory_path / "inputs")
    words, graph = command(memory_path / "inputs", "sage", 2), memory_path / "inputs" / "graph"
    covey(*words, "--out", memory_path / "whole")
    refusals = 0
    for number, (name, content) in enumerate(damages(inputs / "graph", random.Random(0))):
        (graph / name).write_bytes(content)
        done = attempt(*words, "--out", memory_path / str(number))
        shutil.copy(inputs / "graph" / name, graph / name)
        if done.returncode:
            assert done.returncode == 2 and str(name) in done.stderr and "damaged" in done.stderr
        else:
            assert model_of(memory_path / str(number)) == model_of(memory_path / "whole")
        refusals += done.returncode > 0
    assert refusals > 20


class Disk:
    """A real file system of 4 MiB."""

    def __init__(self, path):
        self.path = path

    def fill(self):
        with (
            open(self.path / "filler", "ab", buffering=0) as file,
            pytest.raises(OSError, match="No space"),
        ):
            while True:
                file.write(bytes(4096))

    def lock(self):
        subprocess.run(["mount", "-o", "remount,ro", self.path], check=True)


@pytest.fixture
def disk(tmp_path):
    mount = ["mount", "-t", "tmpfs", "-o", "size=4m", "small", tmp_path]
    if os.geteuid() or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    yield Disk(tmp_path)
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


@pytest.mark.parametrize("trainer", TRAINERS)
def test_a_full_disk_costs_no_checkpoint(inputs, disk, memory_path, trainer):
    run = disk.path / "run"
    covey(*command(inputs, trainer, 4), "--out", run)
    first = model_of(run)
    disk.fill()
    longer = command(inputs, trainer, 9)
    assert "No space left on device" in covey(*longer, "--out", run, code=1).stderr
    assert model_of(run) == first
    (disk.path / "filler").unlink()
    covey(*longer, "--out", run)
    covey(*longer, "--out", memory_path)
    assert events(run, "start")[-1]["step"] == 4 and model_of(run) == model_of(memory_path)


@pytest.mark.parametrize("workers", [1, 2])
def test_a_disk_that_fills_during_a_run(inputs, disk, workers):
    run = disk.path / "run"
    with Running(run, *command(inputs, "sage", 1500, 50), "-n", workers) as running:
        running.wait_for("checkpoint", 100)
        # What pruning frees is taken too.
        while running.process.poll() is None:
            disk.fill()
        messages = running.finish(code=1)
    assert "the disk is full" in messages and "No space left on device" in messages.splitlines()[-1]
    (disk.path / "filler").unlink()
    saved = int(max(run.glob("checkpoints/*.json")).stem[5:])
    assert "damaged" not in covey(*command(inputs, "sage", saved + 1), "--out", run).stderr
    assert events(run, "start")[-1]["step"] == saved >= 100


def test_a_disk_that_has_room_again_is_not_blamed_for_a_lost_worker(inputs, disk):
    run = disk.path / "run"
    with Running(run, *command(inputs, "sage", 10**8, 10**8)) as running:
        running.wait_for("step")
        disk.fill()
        assert any("the disk is full" in line for line in running.process.stderr)
        (disk.path / "filler").unlink()
        os.kill(running.pids()[0], signal.SIGKILL)
        assert any("restarting" in line for line in running.process.stderr)


def test_a_read_only_folder_can_be_read_and_refuses_the_rest(inputs, disk):
    run, words = disk.path / "run", command(inputs, "linear", 4)
    covey(*words, "--out", run)
    disk.lock()
    sizes = ["--nodes", 9, "--edges", 20, "--features", 1, "--classes", 2]
    for writing in [
        [*words, "--out", run],
        [*words, "--out", disk.path / "new"],
        ["report", run],
        ["generate", "graph", *sizes, "--out", disk.path / "graph"],
        [
            "partition",
            inputs / "graph",
            "--parts",
            3,
            "--method",
            "hash",
            "--out",
            disk.path / "graph",
        ],
    ]:
        assert "Read-only file system" in covey(*writing, code=1).stderr
    assert "done" in covey("status", run).stdout
    assert len(covey("predict", run, words[2]).stdout.splitlines()) == 601


def array_header(shape):
    text = f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}".ljust(117) + "\n"
    return b"\x93NUMPY\x01\x00\x76\x00" + text.encode() + bytes(64)


ABSURD = {
    "an index": (lambda: b"1 1:1\n0 2000000000:1\n", "2000000000"),
    "a longer index": (lambda: b"1 1:1\n0 99999999999999999999:1\n", "9999"),
    "rows": (lambda: array_header((10**12, 4)), "1000000000000"),
    "columns": (lambda: array_header((2, 10**11)), "100000000000"),
    "both": (lambda: array_header((2**40, 2**40)), "input"),
    "a line": (lambda: gzip.compress(b"1" * 2**24) * 200, "16"),
    "fields": (lambda: gzip.compress(b"1," * 2**23) * 200, "16"),
    "a quote": (
        lambda: gzip.compress(b'a,b\n1,"') + gzip.compress(b"1,2\n" * 2**22) * 200,
        "never closes",
    ),
}


@pytest.mark.parametrize("case", ABSURD)
def test_an_absurd_size_is_refused_within_a_gigabyte(tmp_path, case):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9))

    (content, word), path, edges = ABSURD[case], tmp_path / "input", tmp_path / "edges"
    path.write_bytes(content())
    edges.write_text("0,1\n")
    readers = [["train", "linear"], ["train", "boost", "--rounds", 1]]
    for reader in [*readers, ["import", "--edges", edges, "--features"]]:
        message = covey(*reader, path, "--out", tmp_path / "out", code=2, preexec_fn=cap).stderr
        assert str(path) in message and word in message.replace(str(tmp_path), "")
