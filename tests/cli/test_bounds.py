"""Validation's memory grows neither with the classes nor with a hub's degree."""

import subprocess
import sys

import numpy as np
from driver import COVEY, covey
from graphs import features, labelled

# A child's peak starts at its parent's, so the parent has to be small.
MEASURE = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10)"""


def peak_megabytes(graph, *flags):
    words = ["train", "sage", graph, "--fanout", "2,2", "--batch", 32, "--steps", 1, "--threads", 1]
    command = [sys.executable, "-c", MEASURE, COVEY, *words, *flags, "--out", f"{graph}.run"]
    return int(subprocess.check_output(list(map(str, command))))


def test_many_classes(tmp_path):
    """An output for each node and class would take 160 MB."""
    peaks = []
    for classes in [4, 1000]:
        sizes = ["--nodes", 40000, "--edges", 80000, "--features", 8, "--classes", classes]
        covey("generate", "graph", *sizes, "--out", tmp_path / str(classes))
        peaks.append(peak_megabytes(tmp_path / str(classes), "--hidden", 16))
    assert peaks[1] - peaks[0] < 30


def test_a_hub(tmp_path):
    """The rows of its neighbours at the other workers would take 120 MB."""
    ids, peaks = np.arange(20000), []
    for star in [100, len(ids)]:
        edges = np.column_stack([ids, ids - ids % star])
        graph = labelled(tmp_path / str(star), features(len(ids), 1), ids % 2, edges=edges)
        peaks.append(peak_megabytes(graph, "--hidden", 2048, "-n", 4))
    assert peaks[1] - peaks[0] < 30
