"""Installs Covey as a user would, and checks an installation from outside."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from driver import DATA, MODEL, ROOT, events, last_weights, model, wait_until

# What glibc's own package and the compiler's unwinder put on every Linux machine.
ON_EVERY_MACHINE = re.compile(r"ld-linux|lib(c|dl|gcc_s|m|nss_\w+|pthread|resolv|rt|util)[-.]")
FLAGS = [*MODEL, "--steps", 600, "--checkpoint-every", 20]
# Those of the make and the pytest that run this.
OUTER = ("MAKEFLAGS", "MAKELEVEL", "MFLAGS", "MPI_HOME", "BUILD", "DEPS", "PYTHONPATH")


def call(*words, code=0, **options):
    if "env" not in options:
        options["env"] = {name: value for name, value in os.environ.items() if name not in OUTER}
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr * bool(code)


def copy_checkout(folder):
    """A repository of the files as they are now, with nothing built or installed in it."""
    listed = call("git", "-C", ROOT, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    for name in listed.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in [["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "Copy"]]:
        call(*git, *words)
    return folder


def pip(venv, *words, **options):
    return call(sys.executable, "-m", "pip", "--python", venv / "bin/python", *words, **options)


def new_venv(folder, python=sys.executable):
    call(python, "-m", "venv", "--without-pip", folder)
    return folder


def libraries_of(pid):
    lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
    paths = {Path(line.split(maxsplit=5)[-1]) for line in lines}
    return {path for path in paths if re.search(r"\.so(\.|$)", path.name)}


class Installation:
    """Its programs get a bare environment, so nothing is activated and no conda is on PATH."""

    def __init__(self, prefix):
        self.prefix, self.command = prefix, prefix / "bin" / "covey"
        self.python = prefix / "bin" / "python"
        self.env = {"PATH": "/usr/bin:/bin", "HOME": str(prefix)}

    def covey(self, *words, before=(), code=0, **variables):
        env = self.env | variables
        return call(*before, self.command, *words, code=code, env=env, timeout=200)

    def graph(self, folder):
        """Cora, where the test data is at hand."""
        cora, out = DATA / "cora-planetoid", folder / "graph"
        if cora.exists():
            files = ["--edges", cora / "edges.csv", "--nodes", cora / "nodes.csv"]
            files += ["--features", cora / "features.svm"]
            self.covey("import", *files, "--undirected", "--out", out)
        else:
            sizes = ["--nodes", 3001, "--edges", 30000, "--features", 19, "--classes", 5]
            self.covey("generate", "graph", *sizes, "--out", out)
        return out

    def train(self, graph, run, *flags, **options):
        self.covey("train", "sage", graph, *FLAGS, "--out", run, *flags, **options)
        return model(run), last_weights(run)

    def train_and_kill(self, graph, run):
        """Returns the libraries that the killed worker had loaded."""
        words = [self.command, "train", "sage", graph, *FLAGS, "-n", 3, "--out", run]
        with subprocess.Popen(list(map(str, words)), env=self.env) as process:
            try:
                wait_until(lambda: process.poll() is not None or events(run, "checkpoint"))
                assert process.poll() is None
                victim = events(run, "start")[-1]["workers"][1]["pid"]
                libraries = libraries_of(victim)
                os.kill(victim, signal.SIGKILL)
                assert process.wait(200) == 0
            finally:
                process.kill()
        return libraries

    def check_recovery(self, folder, how):
        """Kills one of 3 workers, and returns its libraries. The model must be one worker's."""
        assert self.covey("check").endswith("All is well.\n")
        graph = self.graph(folder)
        alone = self.train(graph, folder / "alone")
        # This tests Open MPI's own recovery, which fails about once in 50, so it gets a second try.
        for trial in range(2):
            run = folder / f"trial-{trial}"
            libraries = self.train_and_kill(graph, run)
            assert (model(run), last_weights(run)) == alone
            if [event["how"] for event in events(run, "recover")] in ([how], [how, "join"]):
                return libraries
        raise AssertionError(f"no trial's recovery was {how}")

    def check_standing_alone(self, folder):
        libraries = self.check_recovery(folder, "in_place")
        own = {path for path in libraries if path.is_relative_to(self.prefix)}
        assert {"libmpi-covey", "libdnnl-covey"} <= {path.name.split(".")[0] for path in own}
        assert [path for path in libraries - own if not ON_EVERY_MACHINE.match(path.name)] == []

    def check_boosting(self, folder):
        rows, run = folder / "rows.csv", folder / "trees"
        self.covey("generate", "table", "--rows", 400, "--features", 3, "--out", rows)
        self.covey("train", "boost", rows, "-n", 2, "--rounds", 5, "--out", run)
        assert len(self.covey("predict", run, rows).splitlines()) == 401
