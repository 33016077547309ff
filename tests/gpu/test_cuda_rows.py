"""Rows on a GPU under the launchers: the package's tests on a real one, and lost workers."""

import os

import pytest
from driver import BUILD, covey, events, needs_ulfm
from launch import launch
from planned import Plan

# NCCL lets workers share a GPU if it takes them for different hosts.
SCRIPT = """
import os, sys, covey, pytest, torch
if torch.cuda.device_count() < covey.init(timeout=40).workers:
    os.environ["NCCL_HOSTID"] = str(os.getpid())
words = ["--tb=short", "-p", "no:cacheprovider", "tests/python/group/test_gpu_rows.py"]
sys.exit(pytest.main(words + ["-x"] * (covey.init().workers > 1)))
"""


@pytest.mark.real_gpu
@pytest.mark.parametrize(
    ("launcher", "workers", "transport"),
    [
        ("alone", 1, ""),
        ("covey", 2, ""),
        ("covey", 3, "nccl"),
        ("torchrun", 1, ""),
        ("torchrun", 3, ""),
        ("torchrun", 2, "nccl"),
    ],
)
def test_the_packages_tests_pass(tmp_path, launcher, workers, transport):
    script = tmp_path / "tests.py"
    script.write_text(SCRIPT)
    env = {"COVEY_GPU_TRANSPORT": transport, "NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"}
    output = launch(launcher, workers, tmp_path, script, **env)
    assert output.count(" passed") == workers
    assert "needs a real GPU" not in output


@pytest.mark.real_gpu
def test_sanitizer_finds_nothing_in_an_exchange_between_workers():
    """Some kernels run only in a group of several."""
    flags = ["--error-exitcode", 9, "--print-limit", 5, "--report-api-errors", "no"]
    program = ["compute-sanitizer", *flags, BUILD / "test_cuda_exchange", "--without-nccl"]
    assert covey("run", "-n", 2, "--", *program).stdout.count("ERROR SUMMARY: 0 errors") == 2


@needs_ulfm
@pytest.mark.parametrize("story", ["pinned between between", "nccl sending forming sent"])
def test_a_table_keeps_its_bits_when_workers_are_killed(tmp_path, story):
    """A GPU machine has only the real MPI, whose own recovery fails now and then, so it gets more
    tries. A wait for a lost worker would end in a restart too, but every time."""
    is_real = bool(os.environ.get("COVEY_TEST_GPU"))
    env = os.environ if is_real else Plan(tmp_path / "trace").env
    losses = len(story.split()) - 1
    for attempt in range(3 if is_real else 1):
        run = tmp_path / str(attempt)
        program = [BUILD / "test_cuda_recovery", *story.split()]
        flags = ["-n", losses + 2, "--no-replace", "--out", run]
        done = covey("run", *flags, "--", *program, env=env)
        assert "the same bits" in done.stdout
        if [event["how"] for event in events(run, "recover")] == ["in_place"] * losses:
            assert done.stdout.count("the same bits on 2 workers") == 2
            return
    pytest.fail(done.stderr)
