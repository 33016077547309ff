"""stored.py FOLDER stores a new set: a small file or folder of each kind that Covey writes.

A set is stored once, for a release with new formats, and is never changed afterwards. The modules
named stored_* write its parts, and the tests open the parts with the same functions.
"""

import socket
import sys
import tempfile
from pathlib import Path

from driver import ROOT
from stored_boosting import store_boosting
from stored_graphs import store_graphs, store_tables
from stored_runs import store_log, store_runs
from stored_spark import store_spark
from stored_states import store_states
from stored_trainers import store_trainers

PARTS = [store_tables, store_graphs, store_runs, store_log]
PARTS += [store_states, store_trainers, store_boosting, store_spark]
LEFT_OUT = ["events.jsonl", "launch.json", "workers.log", "metrics.json", "shard-*", ".*"]


def main(folder):
    folder.mkdir()
    with tempfile.TemporaryDirectory() as work:
        for store in PARTS:
            store(folder, Path(work))
    for pattern in LEFT_OUT:
        for path in folder.rglob(pattern):
            if path.parent != folder / "log":
                path.unlink()
    local = [folder, ROOT, sys.prefix, tempfile.gettempdir() + "/", f'"{socket.gethostname()}"']
    for path in filter(Path.is_file, folder.rglob("*")):
        if found := [str(text) for text in local if str(text).encode() in path.read_bytes()]:
            sys.exit(f"{path} has {found[0]}, which belongs to this machine")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
