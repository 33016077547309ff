"""`train boost --device cuda`. On a GPU it needs COVEY_XGBOOST to name an XGBoost with CUDA."""

import os
import re
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from driver import BUILD, CACHE, Running, covey, events, metrics, refused, rows_of

CUDA = ["--device", "cuda"]
SAMPLING = ["subsample=0.7", "colsample_bynode=0.8"]


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """It has a text column and missing values."""
    draw = np.random.default_rng(0)
    x, kinds = draw.normal(size=(4000, 5)).round(3), draw.integers(6, size=4000)
    labels = x[:, 0] * x[:, 1] + kinds % 2 + 0.3 * draw.normal(size=4000) > 0.5
    lines = [
        ",".join([*("" if value > 2 else str(value) for value in row), f"k{kind}", str(int(label))])
        for row, kind, label in zip(x, kinds, labels, strict=True)
    ]
    path = tmp_path_factory.mktemp("table") / "rows.csv"
    path.write_text("\n".join(["a,b,c,d,e,kind,label", *lines, ""]))
    return path


def words(table, rounds, *params):
    flags = [word for param in params for word in ["--param", param]]
    return ["train", "boost", table, "--rounds", rounds, "--threads", 1, *flags]


def boost(out, *flags):
    covey(*flags, "--out", out)
    return (out / "model.json").read_bytes()


@pytest.fixture
def cpu_library(monkeypatch):
    path = Path(re.search("^xgboost_LIBRARY:FILEPATH=(.*)", CACHE, re.MULTILINE)[1])
    if not path.exists():
        pytest.skip("this build's own XGBoost is absent")
    monkeypatch.setenv("COVEY_XGBOOST", str(path))
    monkeypatch.setenv("COVEY_CUDA_PLUGIN", str(BUILD / "libcovey_cuda_host.so"))
    return path


@pytest.fixture
def mock(cpu_library, tmp_path, monkeypatch):
    source = Path(__file__).with_name("xgboost_with_cuda.c")
    flags = ["-D_GNU_SOURCE", "-shared", "-fPIC", f"-Wl,--no-as-needed,-rpath,{cpu_library.parent}"]
    subprocess.run(["cc", *flags, source, cpu_library, "-o", tmp_path / "mock.so"], check=True)
    monkeypatch.setenv("COVEY_XGBOOST", str(tmp_path / "mock.so"))


def test_an_xgboost_without_cuda_is_refused_up_front(cpu_library, table, tmp_path):
    message = refused(*words(table, 2), *CUDA, "--out", tmp_path / "run")
    assert f"{cpu_library} was built without CUDA" in message and not (tmp_path / "run").exists()


def test_xgboost_may_not_fall_back_to_the_cpu(mock, table, tmp_path):
    assert "XGBoost cannot use cuda:0" in refused(*words(table, 2), *CUDA, "--out", tmp_path / "a")


def test_workers_may_not_share_a_gpu(mock, table, tmp_path):
    message = refused(*words(table, 2), *CUDA, "-n", 2, "--out", tmp_path / "run")
    assert "2 workers would share GPU 0" in message


@pytest.mark.parametrize("params", [[], ["rate_drop=0.1"]])
def test_the_rounds_get_the_device_and_a_run_may_change_it(
    mock, table, tmp_path, monkeypatch, params
):
    expected = boost(tmp_path / "cpu", *words(table, 7, *params))
    monkeypatch.setenv("MOCK_LOG", str(tmp_path / "log"))
    boost(tmp_path / "run", *words(table, 2, *params), *CUDA)
    boost(tmp_path / "run", *words(table, 4, *params))
    assert boost(tmp_path / "run", *words(table, 7, *params), *CUDA) == expected
    assert (tmp_path / "log").read_text().split().count("cuda:0") == 2 + 3


@pytest.fixture
def cuda_library():
    if "COVEY_XGBOOST" not in os.environ:
        pytest.skip("set COVEY_XGBOOST to a libxgboost.so with CUDA")


@pytest.mark.real_gpu
@pytest.mark.parametrize("params", [[], ["tree_method=approx"], ["objective=reg:absoluteerror"]])
def test_the_gpu_learns_what_the_cpu_does(cuda_library, table, tmp_path, params):
    flags = [*words(table, 30, *params), "--valid", table, "--test", table]
    assert boost(tmp_path / "gpu", *flags, *CUDA) != boost(tmp_path / "cpu", *flags)
    losses = [metrics(tmp_path / name)["train_loss"] for name in ["gpu", "cpu"]]
    assert losses[0] == pytest.approx(losses[1], rel=0.1)
    assert len(rows_of(covey("predict", tmp_path / "gpu", table))) == 4000


@pytest.mark.real_gpu
@pytest.mark.parametrize("params", [[], SAMPLING, ["rate_drop=0.1"]])
def test_an_extended_run_has_the_trees_of_an_unbroken_one(cuda_library, table, tmp_path, params):
    expected = boost(tmp_path / "unbroken", *words(table, 12, *params), *CUDA)
    boost(tmp_path / "run", *words(table, 5, *params), *CUDA)
    assert boost(tmp_path / "run", *words(table, 12, *params), *CUDA) == expected


@pytest.mark.real_gpu
def test_a_killed_run_has_the_trees_of_an_unbroken_one(cuda_library, table, memory_path):
    flags = [*words(table, 100, "max_depth=3", *SAMPLING), *CUDA, "--checkpoint-every", 5]
    with Running(memory_path / "run", *flags) as run:
        run.wait_for("checkpoint")
        os.kill(run.pids()[0], signal.SIGKILL)
        run.finish()
    assert 0 < events(memory_path / "run", "recover")[0]["step"] < 100
    assert (memory_path / "run/model.json").read_bytes() == boost(memory_path / "calm", *flags)


@pytest.mark.real_gpu
def test_a_run_moves_between_cpu_and_gpu(cuda_library, table, tmp_path):
    losses = []
    for rounds, flags in [(4, []), (8, CUDA), (12, [])]:
        boost(tmp_path, *words(table, rounds), *flags)
        losses.append(metrics(tmp_path)["train_loss"])
    assert losses[0] > losses[1] > losses[2] and not events(tmp_path, "warning")
