"""Starts Python programs under each launcher."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

from driver import COVEY, ROOT

SCRIPTS = Path(__file__).parent / "scripts"
EXAMPLES = ROOT / "examples" / "python"


def command(launcher, workers, folder, *words):
    if launcher == "alone":
        start = [sys.executable]
    elif launcher.startswith("covey"):
        flags = ["-n", workers, "--out", folder / "run", *launcher.split()[1:]]
        start = [COVEY, "run", *flags, "--", sys.executable]
    else:
        start = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", workers]
        start += ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0"]
        start += ["--local-addr", "127.0.0.1", "--log-dir", folder / "logs"]
        start += ["--max-restarts", int(launcher == "torchrun with a restart")]
    return [*map(str, start), *map(str, words)]


@contextlib.contextmanager
def started(launcher, workers, folder, *words, **env):
    """Both launchers end their workers on SIGTERM."""
    process = subprocess.Popen(
        command(launcher, workers, folder, *words),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        cwd=ROOT,
        env=os.environ | env,
    )
    try:
        yield process
    finally:
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(40)
        process.kill()


def launch(*arguments, code=0, **env):
    with started(*arguments, **env) as process:
        output, messages = process.communicate(timeout=250)
    assert process.returncode == code, output + messages
    return output


def figure(output):
    """The number that a program prints last."""
    return float(output.split()[-1])
