"""What pip installs."""

import os
import subprocess
import sys

from driver import ROOT, data, metrics

USES = """
import importlib.util, covey
assert importlib.util.find_spec("torch") is None
assert importlib.metadata.version("covey") == covey.__version__
state = covey.State(step=covey.init().workers)
state.sync()
print(state.step)
"""


def test_a_wheel_gives_the_command_and_the_package(tmp_path):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    env["PATH"] += f":{ROOT / '.env' / 'bin'}"

    def call(*words):
        done = subprocess.run(words, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    # Optimising would only make the test longer.
    debug = "--config-settings=cmake.build-type=Debug"
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", debug, ROOT)
    call(sys.executable, "-m", "venv", "--without-pip", "venv")
    python, command = tmp_path / "venv/bin/python", tmp_path / "venv/bin/covey"
    call(sys.executable, "-m", "pip", "--python", python, "install", *tmp_path.glob("*.whl"))
    assert (next(tmp_path.glob("venv/lib/*/site-packages/covey")) / "py.typed").exists()
    uses = f"import importlib.metadata\n{USES}"
    assert call(command, "run", "-n", "2", "--", python, "-c", uses).split() == ["2", "2"]
    cora = data("cora-planetoid")
    files = ["--edges", cora / "edges.csv", "--nodes", cora / "nodes.csv"]
    call(
        command, "import", *files, "--features", cora / "features.svm", "--undirected", "--out", "g"
    )
    call(command, "train", "sage", "g", "-n", "2", "--epochs", "10", "--lr", "0.01", "--out", "run")
    assert metrics(tmp_path / "run")["test_accuracy"] > 0.7
