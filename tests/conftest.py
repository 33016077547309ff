import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("driver", "walks")

from driver import BUILD, covey, needs_root  # noqa: E402

from bench.support.hosts import hosts  # noqa: E402

# The package of this build, here and in the programs that the tests start.
sys.path.insert(0, str(BUILD / "python"))
os.environ["PYTHONPATH"] = str(BUILD / "python")
os.environ["GLOO_SOCKET_IFNAME"] = "lo"
STORED = Path(__file__).parent / "compatibility"


@pytest.fixture
def memory_path():
    """In memory, since a disk that stalls on a checkpoint would let a run end before its fault."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        yield Path(folder)


@pytest.fixture
def cluster():
    """Three hosts in network namespaces."""
    if needs_root.args[0]:
        pytest.skip(needs_root.kwargs["reason"])
    with hosts(3) as made:
        yield made


@pytest.fixture(scope="session")
def graph(tmp_path_factory):
    path = tmp_path_factory.mktemp("generated") / "graph"
    sizes = ["--nodes", 3001, "--edges", 30000, "--features", 19, "--classes", 5]
    covey("generate", "graph", *sizes, "--out", path)
    return path


@pytest.fixture(params=sorted(path.name for path in STORED.glob("version-*")))
def stored_set(request, tmp_path):
    """A copy of each set of files that a release has stored."""
    return shutil.copytree(STORED / request.param, tmp_path / "stored")
