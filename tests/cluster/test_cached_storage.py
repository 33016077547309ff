"""A shared folder that each host sees through a cache of its own. Unlike NFS's, this cache does not
even ask again when a file is opened."""

import contextlib
import os
import signal
import subprocess

import pytest
from driver import MODEL, events, model, train, wait_until

CACHE = ",".join(f"{kind}_timeout=20" for kind in ["attr", "entry", "negative"])


@contextlib.contextmanager
def cached_view(store, view):
    view.mkdir()
    with subprocess.Popen(["bindfs", "-f", "-o", CACHE, store, view]) as server:
        try:
            wait_until(view.is_mount)
            yield f"mount --bind {view} {store}"
        finally:
            subprocess.run(["umount", "--lazy", view], check=False)
            server.kill()


@pytest.fixture
def launcher(cluster, memory_path):
    """The words that run a command on the first host. The test itself sees no cache."""
    store = memory_path / "store"
    store.mkdir()
    with contextlib.ExitStack() as stack:
        mounts = [stack.enter_context(cached_view(store, memory_path / name)) for name in "abc"]
        for number in [1, 2]:
            cluster.prepare(number, mounts[number])
        yield [*cluster.launcher(), "unshare", "-m", "sh", "-c", f'{mounts[0]}; exec "$@"', "sh"]


def test_a_run_recovers_stops_and_ends_with_a_timeout_shorter_than_the_cache(
    cluster, launcher, command, graph, memory_path
):
    run, hostfile = memory_path / "store" / "run", memory_path / "hosts"
    hostfile.write_text("10.0.0.2 slots=2\n10.0.0.3 slots=1\n")

    def words(steps):
        flags = ["-n", 3, "--hostfile", hostfile, "--timeout", 5, "--steps", steps, "--out", run]
        return list(map(str, [*launcher, command, "train", "sage", graph, *MODEL, *flags]))

    with subprocess.Popen(words(10**8)) as process:
        try:
            wait_until(lambda: len(events(run, "checkpoint")) >= 2)
            assert not events(run, "fault")
            os.kill(events(run, "start")[0]["workers"][0]["pid"], signal.SIGKILL)
            wait_until(lambda: events(run, "recover"))
        finally:
            process.terminate()
    assert process.returncode == 75
    steps = events(run, "stop")[0]["step"] + 10
    subprocess.run(words(steps), check=True, timeout=200)
    assert events(run, "start")[-1]["step"] > 0
    assert model(run) == train(graph, memory_path / "alone", "--steps", steps)
