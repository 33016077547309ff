"""same_bytes.py OLD NEW trains with two builds' commands, and fails unless the models are equal.

NEW trains on 1 and on 3 workers, and also resumes a run that OLD began.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

DATA = Path(os.environ.get("COVEY_TEST_DATA", Path(__file__).parents[3] / "shared" / "data"))
SAGE = "--fanout 6,4,3 --hidden 40 --batch 300"
RUNS = [
    f"sage graph {SAGE} --steps",
    f"sage graph {SAGE} --precision bf16 --embedding 9 --steps",
    f"sage graph {SAGE} --task link --negatives 2 --steps",
    f"sage graph {SAGE} --task link --embedding 16 --embedding-optimizer adagrad --steps",
    "linear rows.csv --batch 200 --steps",
    "boost rows.csv --param max_depth=4 --rounds",
]
SPARSE_RUNS = [f"sage cora {SAGE} --steps", f"sage cora {SAGE} --task link --steps"]


def run(command, words, *more):
    done = subprocess.run([command, *words.split(), *map(str, more)], capture_output=True)
    if done.returncode:
        sys.exit(f"{command} {words} {more}: {done.stderr.decode()}")
    return done.stdout


def outcome(command, words, folder, workers):
    run(command, f"train {words} 24 -n {workers} --out {folder}")
    predicted = run(command, f"predict {folder} {words.split()[1]}")
    model = next(Path(folder).glob("model.*")).read_bytes()
    # Earlier builds gave no feature names, and no column for the positive class.
    model = re.sub(rb'"feature_names":\[.*?\]|"covey_checksum":"\w+"', b"", model)
    if b"positive_" in predicted:
        predicted = re.sub(rb"(?m),[^,\n]*$", b"", predicted)
    return model, predicted


def differences(old, new):
    run(old, "generate graph --nodes 4000 --edges 30000 --features 21 --classes 5 --out graph")
    run(old, "generate table --rows 3000 --features 12 --out rows.csv")
    cora = DATA / "cora-planetoid"
    if cora.exists():
        files = ["--edges", cora / "edges.csv", "--nodes", cora / "nodes.csv"]
        run(old, "import --undirected --out cora", *files, "--features", cora / "features.svm")
    else:
        print(f"{cora} is missing, so sparse features are left out")
    for number, words in enumerate(RUNS + SPARSE_RUNS * cora.exists()):
        expected = {count: outcome(old, words, f"old{number}-{count}", count) for count in (1, 3)}
        run(old, f"train {words} 11 -n 3 --out resumed{number}")
        cases = [(f"one{number}", 1), (f"three{number}", 3), (f"resumed{number}", 3)]
        wrong = [at for at, count in cases if outcome(new, words, at, count) != expected[count]]
        print(f"train {words}:", f"differs in {wrong}" if wrong else "the same", flush=True)
        yield from wrong


if __name__ == "__main__":
    commands = [Path(word).resolve() for word in sys.argv[1:]]
    with tempfile.TemporaryDirectory() as work:
        os.chdir(work)
        sys.exit(bool(list(differences(*commands))))
