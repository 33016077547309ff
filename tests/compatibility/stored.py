"""What the stored fixtures are made from. As a program, it stores a new set in the given folder.

A set is stored once, when a format gets a new version, and is never changed afterwards.
"""

import pickle
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
import xgboost
from cluster import frame_of, start_spark
from driver import covey as command
from driver import metrics

import covey
import covey.spark
import covey.torch
import covey.xgboost

SAGE = "--fanout 3,2 --hidden 4 --batch 16 --lr 0.01"
# The words after `covey train`. Each run is stored at 6 steps, and trained on to 9.
RUNS = {
    "nodes": f"sage graph {SAGE} --embedding 2 --steps",
    "links": f"sage graph {SAGE} --task link --steps",
    "linear": "linear rows.csv --batch 16 --steps",
    "boost": "boost rows.csv --valid rows.csv --param max_depth=2 --rounds",
}
PARAMS = {"objective": "binary:logistic", "max_depth": 2}

NODES = 40
NUMBERS = np.arange(NODES)
X = (np.sin(np.outer(NUMBERS, [1, 2.3, 5.1])).round(2)).astype(np.float32)
Y = (X[:, 0] + X[:, 1] > 0).astype(int)
SOURCES = np.tile(NUMBERS, 3)
TARGETS = np.concatenate([(NUMBERS + step) % NODES for step in [1, 7, 16]])
RATED = ("user", "rates", "film")


def train(folder, run, steps):
    words = [*RUNS[run].split(), steps, "--threads", 1, "--checkpoint-every", 3]
    return command("train", *words, "--out", run, cwd=folder)


def predict(folder, run):
    return command("predict", run, RUNS[run].split()[1], cwd=folder).stdout


def python_state(folder):
    torch.manual_seed(0)
    model = torch.nn.ModuleDict(
        {"linear": torch.nn.Linear(3, 1), "rows": covey.torch.Embedding(NODES, 3, lr=0.1)}
    )
    optimizer = torch.optim.Adam(model["linear"].parameters())
    values = {"array": np.zeros(3), "nested": {}, "sampler": covey.BatchSampler(NODES, 16)}
    return covey.State(folder=folder, model=model, optimizer=optimizer, **values)


def python_step(state):
    """Returns the loss."""
    ids = torch.from_numpy(next(iter(state.sampler.indices())))
    state.optimizer.zero_grad()
    loss = state.model["linear"](state.model["rows"](ids)).square().sum()
    loss.backward()
    state.optimizer.step()
    state.model["rows"].step()
    state.commit()
    return loss.item()


def store_graphs(folder, work):
    edges = "".join(
        f"n{source},n{target}\n" for source, target in zip(SOURCES, TARGETS, strict=True)
    )
    (work / "edges.csv").write_text(f"source,target\n{edges}")
    (work / "nodes.csv").write_text("id,label\n" + "".join(f"n{i},{'ab'[Y[i]]}\n" for i in NUMBERS))
    np.save(work / "features.npy", X)
    files = "--edges edges.csv --nodes nodes.csv --features features.npy --undirected --parts 2"
    command("import", *files.split(), "--out", folder / "graph", cwd=work)
    count = np.arange(len(SOURCES))
    covey.write_graph(
        folder / "typed-graph",
        {"user": covey.Nodes(NODES, times=NUMBERS), "film": covey.Nodes(NODES, X)},
        {RATED: covey.Edges(SOURCES, TARGETS, count[:, None] / 2, count, count % 2, True)},
        parts=1,
    )


def store_runs(folder, work):
    cells = [
        f"{a:.2f},{b:.2f},{'xyz'[i % 3]},{['no', 'yes'][Y[i]]}\n" for i, (a, b, _) in enumerate(X)
    ]
    (folder / "rows.csv").write_text("a,b,kind,label\n" + "".join(cells).replace("0.84,", ",", 1))
    for run in RUNS:
        train(folder, run, 6)
        (folder / f"{run}-6.csv").write_text(predict(folder, run))
    shutil.copytree(folder, work / "later")
    for run in RUNS:
        train(work / "later", run, 9)
        (folder / f"{run}-9.csv").write_text(predict(work / "later", run))
        (folder / f"{run}-loss.txt").write_text(f"{metrics(work / 'later' / run)['train_loss']}\n")


def store_python(folder, work):
    @covey.run
    def first(state):
        state.array[:] = [1, 2, 3]
        state.nested = {"text": "é", "tuple": (1, 2.5, None), "set": {b"x"}}
        for _ in range(2):
            python_step(state)

    first(python_state(folder / "python"))
    shutil.copytree(folder / "python", work / "python")
    losses = covey.run(lambda state: [python_step(state) for _ in range(3)])
    np.savetxt(folder / "python-losses.txt", losses(python_state(work / "python")))

    rows = xgboost.DMatrix(X, Y)
    booster = covey.xgboost.train(PARAMS, rows, 3, checkpoint_dir=folder / "xgboost")
    np.savetxt(folder / "xgboost-margins.txt", booster.predict(rows, output_margin=True))
    state = covey.xgboost.next_steps(rows, covey.xgboost.zero_state(PARAMS), 3)
    (folder / "state.pickle").write_bytes(pickle.dumps(state, 4))


def store_spark(folder):
    with start_spark("local[1]") as spark:
        frame = frame_of(spark, X, Y)
        model = covey.spark.BoostClassifier(maxIter=3, maxDepth=2).fit(frame)
        model.save(str(folder / "spark-model"))
        found = model.transform(frame).orderBy("row").collect()
        np.savetxt(folder / "spark-probabilities.txt", [row.probability[1] for row in found])
        pairs = covey.spark.prepare(frame, covey.xgboost.zero_state(PARAMS), workers=1).collect()
        (folder / "spark-pairs.pickle").write_bytes(pickle.dumps(pairs, 4))


def main(folder):
    folder.mkdir()
    with tempfile.TemporaryDirectory() as work:
        for store in [store_graphs, store_runs, store_python]:
            store(folder, Path(work))
    store_spark(folder)
    for pattern in ["events.jsonl", "launch.json", "workers.log", "metrics.json", ".*"]:
        for path in folder.rglob(pattern):
            path.unlink()


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
