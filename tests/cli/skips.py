"""A pytest plug-in. With COVEY_TEST_STRICT=1, as under .ci/run, any skip but these fails."""

import os
import re

import pytest

EXPECTED = [
    # There is no GPU.
    "it needs a real GPU",
    "there are too few GPUs",
    "NCCL needs a GPU for each worker",
    "a libxgboost.so with CUDA",
    # The real data is not part of the repository.
    "point COVEY_TEST_DATA at the test data",
    # Debian has none.
    "this build has no DuckDB",
    # These have targets of their own.
    "make test-install",
    "make test-cluster",
    "make test-faults",
    # test_launchers.py runs these again on three workers.
    "it takes several workers",
]
EXPECTED_WITHOUT_ROOT = ["needs? root", "needs strace"]


def fail_if_unexpected(report):
    if not report.skipped or os.environ.get("COVEY_TEST_STRICT") != "1":
        return report
    reason = report.longrepr[-1]
    expected = EXPECTED + (EXPECTED_WITHOUT_ROOT if os.geteuid() else [])
    if not re.search("|".join(expected), reason):
        report.outcome = "failed"
        report.longrepr = (
            f"an unexpected skip ({reason}); tests/cli/skips.py lists the expected ones"
        )
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    report = yield
    return report if hasattr(report, "wasxfail") else fail_if_unexpected(report)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return fail_if_unexpected((yield))
