"""Stores the command's runs, with what this release makes of them."""

import re
import shutil

from driver import covey as command
from driver import metrics

SAGE = "--fanout 3,2 --hidden 4 --batch 16 --lr 0.01"
CHOOSING = "--metric auc --class-weights balanced --early-stopping 9"
RANKING = "--fanout 3 --embedding 3 --batch 16 --lr 0.01"
QUERIES = "sales.csv --label-column count --group-column town --feature-columns income,price"
SALES = "sales.csv --label-column price --label-kind quantity --split-column split --keep-na"
# The words after `covey train`. Each run is stored at 6 steps, and trained on to 9. An entry that
# a set has must stay as it is.
RUNS = {
    "nodes": f"sage graph {SAGE} --embedding 2 --steps",
    "links": f"sage graph {SAGE} --task link --steps",
    "linear": "linear rows.csv --batch 16 --steps",
    "boost": "boost rows.csv --valid rows.csv --param max_depth=2 --rounds",
    "columns": f"sage column-graph {SAGE} {CHOOSING} --steps",
    "split-links": f"sage column-graph {SAGE} --task link --steps",
    "gcn": f"gcn column-graph {SAGE} --steps",
    "gat": f"gat graph {SAGE} --heads 2 --steps",
    "quantity": f"sage quantity-graph {SAGE} --steps",
    "multi": f"sage multi-graph {SAGE} --steps",
    "typed": f"sage rated-graph {SAGE} --embedding 2 --steps",
    "typed-gat": f"gat rated-graph {SAGE} --heads 2 --embedding 2 --steps",
    "lightgcn": f"lightgcn rated-graph {RANKING} --steps",
    "ranking-gcn": f"gcn rated-graph {RANKING} --task link --metric mrr --steps",
    "sparse": "linear rows.svm --batch 16 --steps",
    "sales": f"linear {SALES} --weight-column count --batch 16 --steps",
    "mix": "linear rows.csv --batch 16 --mix 2 -n 2 --steps",
    "mix-every": "linear rows.csv --batch 16 --mix 2 --mix-every 2 -n 2 --steps",
    "adagrad": f"gcn graph {RANKING} --task link --metric mrr --embedding-optimizer adagrad "
    "-n 2 --steps",
    "sgd": f"lightgcn graph {RANKING} --embedding-optimizer sgd --steps",
    "queries": f"boost {QUERIES} --param max_depth=2 -n 2 --rounds",
}


def train(folder, run, steps):
    words = [*RUNS[run].split(), steps, "--threads", 1, "--checkpoint-every", 3]
    return command("train", *words, "--out", run, cwd=folder)


def predict(folder, run):
    data = RUNS[run].split()[1]
    flags = ["--probabilities"] if data == "multi-graph" else []
    return command("predict", run, data, *flags, cwd=folder).stdout


def store_log(folder, work):
    """One run keeps the files that name its host, under another name."""
    (folder / "log").mkdir()
    for name in ["events.jsonl", "launch.json", "metrics.json"]:
        text = (folder / "linear" / name).read_text()
        (folder / "log" / name).write_text(re.sub(r'"host": "[^"]*"', '"host": "example"', text))


def store_runs(folder, work):
    for run in RUNS:
        train(folder, run, 6)
        (folder / f"{run}-6.csv").write_text(predict(folder, run))
    shutil.copytree(folder, work / "later")
    for run in RUNS:
        train(work / "later", run, 9)
        (folder / f"{run}-9.csv").write_text(predict(work / "later", run))
        (folder / f"{run}-loss.txt").write_text(f"{metrics(work / 'later' / run)['train_loss']}\n")
