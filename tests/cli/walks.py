"""Follows a page of docs/start as a reader would, and checks what it says will happen."""

import contextlib
import csv
import os
import re
import signal
import subprocess

from driver import ROOT, events, metrics

WALKS = ["pytorch", "graph", "table"]


def blocks(text, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", text)


def run_shell(script, folder, env, timeout):
    """A line that fails may leave a run in the background, so the shell's own group is ended."""
    log = folder / "shell.log"
    words = ["bash", "-e", "-o", "pipefail", "-c", script]
    with log.open("w") as file:
        shell = subprocess.Popen(
            words, cwd=folder, env=env, stdout=file, stderr=file, start_new_session=True
        )
    try:
        with contextlib.suppress(subprocess.TimeoutExpired):
            shell.wait(timeout)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    assert shell.wait() == 0, log.read_text()
    return log.read_text()


def follow(name, folder, env, *, install, timeout=250):
    """Without `install`, the first block of commands is left out, and `env` must have Covey."""
    text = (ROOT / "docs/start" / f"{name}.md").read_text()
    files = re.findall(r"(?s)Save this as `([\w.]+)`:\n\n```python\n(.*?)```", text)
    assert len(files) == len(blocks(text, "python"))
    for file, code in files:
        (folder / file).write_text(code)
    installing, *rest = blocks(text, "sh")
    assert "pip install covey-*.whl" in installing
    output = run_shell("".join([installing] * install + rest), folder, env, timeout)
    assert "The same bytes" in output.splitlines(), output
    assert events(folder / "run", "recover"), "the kill came too late to matter"
    CHECKS[name](folder, output)


def check_pytorch(folder, output):
    assert output.splitlines()[-1] == "[1, 0]"


def check_graph(folder, output):
    with (folder / "clubs.csv").open() as file:
        labels = {row["id"]: row["label"] for row in csv.DictReader(file)}
    clubs = ["chess", "choir", "rowing"]
    right = [labels[f"p{person}"] == clubs[person % 3] for person in range(0, 5000, 10)]
    assert len(labels) == 5000 and sum(right) > 0.8 * len(right)


def check_table(folder, output):
    assert metrics(folder / "run")["test_accuracy"] > 0.75
    assert output.splitlines()[-6].startswith("id,label,probability")
    assert (folder / "run/importances.csv").exists()


CHECKS = {"pytorch": check_pytorch, "graph": check_graph, "table": check_table}
