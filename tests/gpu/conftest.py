"""`make test-gpu` runs these on a GPU, and sets COVEY_TEST_GPU. `make test` runs them on the
plug-in's stand-in for the host, and skips those marked `real_gpu`."""

import os
import subprocess
import sys

import pytest
from driver import BUILD

IS_REAL = bool(os.environ.get("COVEY_TEST_GPU"))
ASK_DRIVER = "import ctypes; exit(ctypes.CDLL('libcuda.so.1').cuInit(0))"


def pytest_configure(config):
    """Without a GPU the run must fail, and not pass by skipping."""
    if not IS_REAL or hasattr(config, "workerinput"):
        return
    if "COVEY_CUDA_PLUGIN" in os.environ:
        raise pytest.UsageError("these tests are for the real plug-in; unset COVEY_CUDA_PLUGIN")
    if subprocess.run([sys.executable, "-c", ASK_DRIVER], capture_output=True).returncode:
        raise pytest.UsageError("NVIDIA's driver is absent, or finds no GPU")


def pytest_runtest_setup(item):
    if not IS_REAL and item.get_closest_marker("real_gpu"):
        pytest.skip("it needs a real GPU; `make test-gpu` runs it")


@pytest.fixture(scope="module", autouse=True)
def plug_in():
    """For this process and those that it starts. A fixture of the session comes too early."""
    with pytest.MonkeyPatch.context() as patch:
        if not IS_REAL:
            patch.setenv("COVEY_CUDA_PLUGIN", str(BUILD / "libcovey_cuda_host.so"))
        yield
