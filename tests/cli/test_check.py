"""`covey check`."""

import os
import resource
import shutil
import subprocess

import pytest
from driver import BUILD, COVEY, HAS_ULFM, covey

DRIVER = """
#include <stdio.h>
int cuInit(unsigned flags) { return 0; }
int cuDeviceGetCount(int *count) { *count = 2; return 0; }
int cuDeviceGet(int *device, int number) { *device = 7 + number; return 0; }
int cuDeviceGetName(char *name, int bytes, int device) { sprintf(name, "M%d", device); return 0; }
"""


def findings(output):
    return {line[:15].strip(): line[15:] for line in output.splitlines()}


def test_it_says_what_it_finds_and_leaves_no_files(tmp_path):
    """The driver is a mock with two GPUs."""
    compile_it = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libcuda.so.1"]
    subprocess.run(compile_it, input=DRIVER, text=True, check=True)
    env = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
    shown = covey("check", "-n", 3, "--out", tmp_path / "new" / "runs", env=env).stdout
    found = findings(shown)
    assert shown.endswith("All is well.\n") and "FAILED" not in shown
    assert found["GPUs"] == "M7, M8" and found["XGBoost"].startswith("3.")
    assert ("in place" in found["transport"]) == HAS_ULFM
    assert "on 3 workers; a killed one was recovered" in found["training"]
    assert os.listdir(tmp_path) == ["libcuda.so.1"]


@pytest.mark.parametrize(
    ("variables", "line", "words"),
    [
        ({"COVEY_MPIRUN": "/absent/mpirun"}, "MPI", "set COVEY_MPIRUN"),
        ({"COVEY_XGBOOST": "/absent/x.so"}, "XGBoost", "COVEY_XGBOOST"),
        ({"OMPI_MCA_pml": "misspelt"}, "transport", "misspelt"),
        ({"TMPDIR": "/absent"}, "run folder", "--out"),
    ],
)
def test_a_failure_names_its_remedy(variables, line, words):
    found = findings(covey("check", env=os.environ | variables, code=1).stdout)
    assert found[line].startswith("FAILED") and words in found[line]
    assert "training" not in found


def test_a_low_limit_is_a_failure():
    def lower():
        resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40))

    assert "ulimit -n" in findings(covey("check", code=1, preexec_fn=lower).stdout)["limits"]


def test_hosts_that_are_sound_pass(cluster, tmp_path):
    words = [*cluster.launcher(), COVEY, "check", "--hostfile", cluster.hostfile([1, 1, 1])]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stdout + done.stderr
    found = findings(done.stdout)
    assert all("the same build" in found[f"10.0.0.{number}"] for number in [1, 2, 3])
    assert "on 3 workers" in found["training"] and not os.listdir(tmp_path)


def test_each_hosts_own_fault_is_named(cluster, tmp_path):
    """The second host has another build, the third no run folder, and the fourth does not exist."""
    own, runs = tmp_path / "installed", tmp_path / "runs"
    own.mkdir()
    runs.mkdir()
    for path in [COVEY, *BUILD.glob("libcovey_*.so")]:
        shutil.copy(path, own)
    shutil.copy(COVEY, tmp_path / "other")
    with open(tmp_path / "other", "ab") as other:
        other.write(b"\0")
    cluster.prepare(1, f"mount --bind {tmp_path}/other {own}/covey")
    cluster.prepare(2, f"mount -t tmpfs empty {runs}")
    words = [own / "covey", "check", "--hostfile", cluster.hostfile([1] * 4), "--out", runs]
    done = subprocess.run([*cluster.launcher(), *words], capture_output=True, text=True)
    found = findings(done.stdout)
    assert done.returncode == 1 and "the same build" in found["10.0.0.1"]
    assert "install the same one there" in found["10.0.0.2"]
    assert "cannot see the run folder" in found["10.0.0.3"] and "--out" in found["10.0.0.3"]
    assert "without a password" in found["10.0.0.4"]
