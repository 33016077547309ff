"""The C tests named test_cuda_*, on the real plug-in. ctest runs them on its stand-in."""

import shutil
import subprocess

import pytest
from driver import BUILD, COVEY

pytestmark = pytest.mark.real_gpu

# Each line has a program, and the sizes of the groups that it runs in.
LISTED = [line.split() for line in (BUILD / "cuda_tests.txt").read_text().splitlines()]
RUNS = [(name, int(workers)) for name, *sizes in LISTED for workers in [1, *sizes]]


def passes(*command):
    words = list(map(str, command))
    done = subprocess.run(words, capture_output=True, text=True, errors="replace", timeout=280)
    assert done.returncode == 0, (done.stdout + done.stderr)[-8000:]
    return done.stdout


@pytest.mark.parametrize(("name", "workers"), RUNS)
def test_program_passes(name, workers):
    launcher = [COVEY, "run", "-n", workers, "--timeout", 240, "--"] if workers > 1 else []
    passes(*launcher, BUILD / name)


@pytest.mark.parametrize("tool", ["memcheck", "initcheck"])
@pytest.mark.parametrize("name", [name for name, *_ in LISTED])
def test_sanitizer_finds_nothing(name, tool):
    """A test may ask for too much memory on purpose, so a failed call alone is no finding."""
    sanitizer = shutil.which("compute-sanitizer")
    assert sanitizer, "put the CUDA toolkit's compute-sanitizer on PATH"
    flags = ["--tool", tool, "--error-exitcode", 9, "--print-limit", 5, "--report-api-errors", "no"]
    assert "ERROR SUMMARY: 0 errors" in passes(sanitizer, *flags, BUILD / name)
