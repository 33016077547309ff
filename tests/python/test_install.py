"""Every way to install, on every Python. `make test-install` runs it, and downloads gigabytes.

Each build starts from a copy of the checkout, which is removed before its result is used.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from driver import ROOT
from installed import OUTER, Installation, call, copy_checkout, new_venv, pip
from launch import EXAMPLES, SCRIPTS, figure
from walks import WALKS, follow

pytestmark = [
    pytest.mark.skipif(os.environ.get("COVEY_TEST_INSTALL") != "1", reason="make test-install"),
    pytest.mark.timeout(1800),
]
# Debian's Open MPI stands for a site's own.
SITE = Path("/usr")


@pytest.fixture
def tmp_path():
    """pytest would keep its own, and these are large."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


@pytest.fixture
def checkout(tmp_path):
    return copy_checkout(tmp_path / "checkout")


@pytest.fixture(scope="module")
def wheel():
    with tempfile.TemporaryDirectory() as name:
        checkout = copy_checkout(Path(name) / "checkout")
        call("make", "-C", checkout, "wheel", "DEPS=conda")
        built = shutil.move(next(checkout.glob("build/dist/*.whl")), name)
        shutil.rmtree(checkout)
        yield built


@pytest.fixture
def without_conda(tmp_path):
    """The system's programs, but with a sudo and an apt-get that only leave a mark."""
    folder = tmp_path / "programs"
    folder.mkdir()
    for name in ["sudo", "apt-get"]:
        (folder / name).write_text(f"#!/bin/sh\ntouch {tmp_path}/mark\nexit 1\n")
        (folder / name).chmod(0o755)
    hidden = [*OUTER, "MAMBA_EXE", "CONDA_EXE"]
    env = {name: value for name, value in os.environ.items() if name not in hidden}
    env["PATH"] = f"{folder}:/usr/bin:/bin"
    assert not any(shutil.which(n, path=env["PATH"]) for n in ["micromamba", "mamba", "conda"])
    yield env
    assert not (tmp_path / "mark").exists()


def find_python(version, folder):
    """pyenv's, or else conda-forge's."""
    for python in sorted(Path.home().glob(f".pyenv/versions/{version}.*/bin/python")):
        return python
    conda = shutil.which("micromamba") or shutil.which("mamba") or "conda"
    channel = ["--override-channels", "--channel", "conda-forge"]
    call(conda, "create", "--yes", "--prefix", folder, *channel, f"python={version}")
    return folder / "bin/python"


def from_git(checkout, *flags, **options):
    venv = new_venv(checkout.with_name("venv"))
    pip(venv, "install", *flags, f"git+file://{checkout}", **options)
    shutil.rmtree(checkout)
    return Installation(venv)


def check_sites_mpi(installation, folder):
    libraries = installation.check_recovery(folder, "restart")
    assert [path.is_relative_to(SITE) for path in libraries if "libmpi." in path.name] == [True]
    installation.check_boosting(folder)


@pytest.mark.parametrize("version", ["3.11", "3.12", "3.13"])
def test_every_extra_works_with_pypis_packages(wheel, version, tmp_path, memory_path):
    venv = new_venv(tmp_path / "venv", find_python(version, tmp_path / "python"))
    pip(venv, "install", "--no-compile", f"{wheel}[torch,xgboost,spark,lightning,transformers]")
    installed = Installation(venv)
    installed.check_standing_alone(memory_path)

    def on_two(name, *words):
        return installed.covey(
            "run", "-n", 2, "--out", tmp_path / name, "--", installed.python, *words
        )

    for order in [["covey", "xgboost", "torch"], ["torch", "xgboost", "covey"]]:
        assert on_two(order[0], SCRIPTS / "side_by_side.py", *order).split() == ["400", "400"]
    assert on_two("categories", SCRIPTS / "boost_categories.py").split() == 2 * ["4", "0.0"]
    assert figure(on_two("elastic", EXAMPLES / "elastic_training.py")) > 0.95
    for script in ["lightning_fit", "transformers_train"]:
        (folder := tmp_path / f"{script}-files").mkdir()
        on_two(script, SCRIPTS.parent / "frameworks" / f"{script}.py", folder)
        assert (folder / "result.json").exists()
    spark = {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "127.0.0.1"}
    spark["PYSPARK_SUBMIT_ARGS"] = "--master local[2] --conf spark.ui.enabled=false pyspark-shell"
    spark |= {"PYSPARK_PYTHON": str(installed.python), "PATH": os.environ["PATH"]}
    words = [installed.python, EXAMPLES / "spark_pipeline.py", tmp_path / "spark"]
    assert figure(call(*words, env=installed.env | spark, cwd=tmp_path)) > 0.95
    # This comes last, because it may take PyTorch back from its newest version.
    pip(venv, "install", "--no-compile", f"{wheel}[pyg]")
    assert figure(on_two("pyg", EXAMPLES / "pyg_sage.py", memory_path / "graph", 10)) > 0.6


@pytest.mark.parametrize("name", WALKS)
def test_a_walk_works_from_the_wheel(wheel, name, tmp_path):
    """The walk makes its own environment, and has only a Python and the system's programs."""
    shutil.copy(wheel, tmp_path)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/python3").symlink_to(Path(sys.executable).resolve())
    env = {name: value for name, value in os.environ.items() if name not in OUTER}
    env["PATH"] = f"{tmp_path / 'bin'}:/usr/bin:/bin"
    follow(name, tmp_path, env, install=True, timeout=1500)


def test_the_wheels_cuda_plug_in_finds_the_extras_libraries(wheel, tmp_path):
    venv = new_venv(tmp_path / "venv")
    pip(venv, "install", "--no-compile", f"{wheel}[cuda]")
    (plug_in,) = venv.glob("lib/*/site-packages/covey/lib/libcovey_cuda.so")
    call(venv / "bin/python", "-c", f"import ctypes; ctypes.CDLL('{plug_in}').covey_gpu_runtime")
    assert b"/.cuda/" not in plug_in.read_bytes()
    search = re.search(r"runpath: \[(.*)\]", call("readelf", "--dynamic", plug_in))[1]
    folders = [Path(one.replace("$ORIGIN", str(plug_in.parent))) for one in search.split(":")]
    for name in ["libcublas.so.13", "libnccl.so.2"]:
        assert any((folder / name).exists() for folder in folders), name


def test_pip_builds_from_a_git_url(checkout, memory_path):
    installed = from_git(checkout)
    has_toolkit = subprocess.call([ROOT / "scripts/setup.sh", "nvcc"]) == 0
    assert any(installed.prefix.rglob("libcovey_cuda.so")) == has_toolkit
    installed.check_standing_alone(memory_path)
    installed.check_boosting(memory_path)


def test_pip_builds_from_the_sdist(checkout, tmp_path, memory_path):
    venv = new_venv(tmp_path / "venv")
    pip(venv, "install", "build")
    call(venv / "bin/python", "-m", "build", "--sdist", "--outdir", tmp_path, checkout)
    shutil.rmtree(checkout)
    pip(venv, "install", *tmp_path.glob("*.tar.gz"))
    Installation(venv).check_standing_alone(memory_path)


def test_pip_builds_with_the_system_packages(checkout, without_conda, memory_path):
    check_sites_mpi(from_git(checkout, env=without_conda), memory_path)


def test_with_neither_pip_gives_the_line_to_run(checkout, without_conda, tmp_path):
    hide = f"--config-settings=cmake.define.CMAKE_IGNORE_PREFIX_PATH={SITE};/"
    words = ["install", hide, f"git+file://{checkout}"]
    message = pip(new_venv(tmp_path / "venv"), *words, env=without_conda, code=1)
    (line,) = [line.strip() for line in message.splitlines() if "apt-get" in line]
    assert line.startswith("sudo apt-get install")
    assert f"\n{line}\n" in (ROOT / "docs/how-to/install.md").read_text().replace("\\\n    ", "")


def test_pip_builds_against_a_sites_mpi(checkout, memory_path):
    installed = from_git(checkout, f"--config-settings=cmake.define.MPI_HOME={SITE}")
    check_sites_mpi(installed, memory_path)


@pytest.mark.parametrize("choice", [f"MPI_HOME={SITE}", "DEPS=system"])
def test_make_installs_with_a_sites_mpi(checkout, tmp_path, memory_path, choice):
    call("make", "-C", checkout, "install", choice, f"PREFIX={tmp_path / 'prefix'}")
    shutil.rmtree(checkout)
    check_sites_mpi(Installation(tmp_path / "prefix"), memory_path)


def test_make_installs_the_cuda_plug_in_as_asked(checkout, tmp_path):
    for choice in ["on", "off"]:
        call("make", "-C", checkout, "install", f"CUDA={choice}", f"PREFIX={tmp_path / choice}")
        assert any((tmp_path / choice).rglob("libcovey_cuda.so")) == (choice == "on")
