"""Each test gets a cluster of its own. Once they are asked for, a missing program is a failure."""

import os
import shutil

import pytest

pytest.register_assert_rewrite("machines", "real_slurm", "real_ssh")

from driver import COVEY  # noqa: E402
from machines import SYSTEM_PATH  # noqa: E402
from real_slurm import slurm_cluster  # noqa: E402
from real_ssh import ssh_cluster  # noqa: E402

PACKAGES = {"ip": "iproute2", "munged": "munge", "slurmctld": "slurm-wlm", "sshd": "openssh-server"}


@pytest.fixture(scope="session", autouse=True)
def is_asked_for():
    if os.environ.get("COVEY_TEST_CLUSTER") != "1":
        pytest.skip("these start a real Slurm and sshd; run `make test-cluster` as root")
    assert os.geteuid() == 0, "making namespaces needs root"
    for program, package in PACKAGES.items():
        assert shutil.which(program, path=SYSTEM_PATH), f"{program} is missing; install {package}"


@pytest.fixture(scope="session")
def command():
    """COVEY_COMMAND names another than this build's, such as an installed wheel's."""
    found = shutil.which(os.environ.get("COVEY_COMMAND") or COVEY)
    assert found, "COVEY_COMMAND names no program"
    return os.path.abspath(found)


@pytest.fixture
def slurm(memory_path):
    with slurm_cluster(memory_path) as made:
        yield made


@pytest.fixture
def ssh(memory_path):
    with ssh_cluster(memory_path) as made:
        yield made
