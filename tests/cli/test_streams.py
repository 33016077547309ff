"""Standard streams that are slow, stalled, full or closed."""

import contextlib
import json
import os
import random
import subprocess
import sys
import time

import pytest
from driver import COVEY, MODEL, covey, events, model, train, wait_until

PRINT = "import sys\nfor n in range({}): sys.stdout.write(f'{{n:099}}\\n')"


@contextlib.contextmanager
def started(*words, **streams):
    with subprocess.Popen([COVEY, *map(str, words)], **streams) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def full_pipe():
    """Its end for writing."""
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(writing, bytes(4096))
    os.set_blocking(writing, True)
    yield writing
    os.close(reading)
    os.close(writing)


def outcome(run):
    path = run / "launch.json"
    return json.loads(path.read_text()).get("outcome") if path.exists() else None


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("is_blocking", [True, False])
def test_a_reader_that_starts_after_the_run_gets_every_line(tmp_path, workers, is_blocking):
    reading, writing = os.pipe()
    os.set_blocking(writing, is_blocking)
    words = ["run", "-n", workers, "--out", tmp_path, sys.executable, "-c", PRINT.format(5000)]
    with started(*words, stdout=writing) as process, open(reading) as pipe:
        os.close(writing)
        wait_until(lambda: outcome(tmp_path) == "done")
        assert process.poll() is None
        assert sorted(map(int, pipe)) == sorted([*range(5000)] * workers)
        assert process.wait() == 0


def test_any_bytes_arrive_unchanged_and_lines_stay_whole(tmp_path):
    draw = random.Random(0)
    lines = [draw.randbytes(draw.choice([9, 300, 9000])).replace(b"\n", b"") for _ in range(300)]
    (tmp_path / "text").write_bytes(b"".join(line + b"\n" for line in lines))
    words = [COVEY, "run", "-n", "3", "sh", "-c", "cat text; cat text >&2"]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, check=True)
    for stream in [done.stdout, done.stderr]:
        assert sorted(stream.split(b"\n")[:-1]) == sorted(3 * lines)


def test_an_unfinished_line_shows_while_its_worker_runs():
    with started("run", "-n", 2, "sh", "-c", "printf 5; sleep 999", stdout=subprocess.PIPE) as job:
        assert job.stdout.read(2) == b"55"


@pytest.mark.parametrize("workers", [1, 2])
def test_a_worker_that_waits_for_the_reader_has_not_hung(tmp_path, workers):
    """It prints more than the launcher holds for it."""
    script = "import covey\nfor n in range(400): covey.init().barrier(); print('x' * 10**5)"
    words = ["run", "-n", workers, "--timeout", 2, "--out", tmp_path, sys.executable, "-c", script]
    with started(*words, stdout=subprocess.PIPE) as process:
        assert process.stdout.read(1) == b"x"
        time.sleep(4)
        assert outcome(tmp_path) is None
        assert process.stdout.read().count(b"\n") == 400 * workers and process.wait() == 0
    assert not events(tmp_path, "fault")


def test_a_stalled_reader_holds_up_neither_training_nor_a_stop(graph, memory_path, full_pipe):
    words = ["train", "sage", graph, *MODEL, "--steps", 10**8, "-n", 2, "--out", memory_path]
    with started(*words, stdout=full_pipe, stderr=full_pipe) as process:
        wait_until(lambda: len(events(memory_path, "step")) > 5)
        process.terminate()
        assert process.wait(60) == 75
    assert events(memory_path, "checkpoint")[-1]["step"] == events(memory_path, "stop")[0]["step"]


def test_output_that_a_stop_cuts_short_is_no_success(tmp_path, full_pipe):
    with started("run", "--out", tmp_path, "echo", "unread", stdout=full_pipe) as process:
        wait_until(lambda: outcome(tmp_path) == "done")
        process.terminate()
        assert process.wait(60) == 75


def test_output_that_cannot_be_written_is_no_success():
    with open("/dev/full", "w") as full:
        words = [COVEY, "run", "-n", "2", "echo", "lost"]
        done = subprocess.run(words, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1 and "standard output: No space left" in done.stderr


def test_joined_streams_keep_their_order():
    script = "for n in 1 3 5; do echo $n; echo $((n + 1)) >/dev/stderr; done"
    words = [COVEY, "run", "sh", "-c", script]
    assert (
        subprocess.check_output(words, stderr=subprocess.STDOUT).split() == b"1 2 3 4 5 6".split()
    )


@pytest.mark.parametrize(("closing", "code"), [("<&- 2>&-", 0), (">&-", 1), ("<&- >&- 2>&-", 1)])
def test_no_file_takes_the_place_of_a_closed_stream(graph, memory_path, closing, code):
    run = memory_path / "run"
    words = [COVEY, "train", "sage", graph, *MODEL, "--steps", 5, "-n", 2, "--out", run]
    shell = ["sh", "-c", f'exec "$@" {closing}', "sh", *map(str, words)]
    assert subprocess.run(shell, capture_output=True).returncode == code
    assert model(run) == train(graph, memory_path / "open", "--steps", 5)
    assert (run / ".lock").read_bytes() == b"" and "done" in covey("status", run).stdout


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("printed", ["50%%", r"done\n\0", r"done\n"])
@pytest.mark.parametrize("is_joined", [False, True])
def test_the_commands_own_message_starts_a_line(workers, printed, is_joined):
    script = f"printf '{printed}' {'' if is_joined else '>&2'}; exit 1"
    words = [COVEY, "run", "-n", str(workers), "sh", "-c", script]
    errors = subprocess.STDOUT if is_joined else subprocess.PIPE
    done = subprocess.run(words, stdout=subprocess.PIPE, stderr=errors)
    text = done.stdout if is_joined else done.stderr
    assert text.count(b"\ncovey: ") == text.count(b"covey: ") > 0
    assert b"\n\ncovey: " not in text
