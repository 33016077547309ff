"""Stores a graph of each kind, and the tables."""

import numpy as np
from driver import covey as command
from stored_data import NODES, NUMBERS, SOURCES, TARGETS, X, Y

import covey

RATED = ("user", "rates", "film")
SPLITS = ["train", "train", "val", "train", "test"]
# The columns of people.csv. The trainers scale the incomes, and the first age is missing.
PEOPLE = {
    "id": [f"n{i}" for i in NUMBERS],
    "income": 30000 + (X[:, 0] * 9000).round().astype(int),
    "age": ["", *NUMBERS[1:] % 7],
    "town": [["Ayr", "Bern", "Cádiz"][i % 3] for i in NUMBERS],
    "split": [SPLITS[i % 5] for i in NUMBERS],
    "label": ["ab"[label] for label in Y],
    "price": 500 + (X[:, 1] * 100).round() / 2,
    "tags": [["p", "q", "p|r", "q|r"][i % 4] for i in NUMBERS],
}
COLUMNS = "--nodes people.csv --feature-columns income,age,town"
# The words after `covey import`.
IMPORTS = {
    "graph": "--edges edges.csv --nodes nodes.csv --features features.npy --parts 2",
    "column-graph": f"--edges split-edges.csv {COLUMNS}",
    "quantity-graph": f"--edges edges.csv {COLUMNS} --label-column price --label-kind quantity",
    "multi-graph": f"--edges edges.csv {COLUMNS} --label-column tags --label-kind multi",
    "rated-graph": f"--edges split-edges.csv --edge-type {':'.join(RATED)} {COLUMNS} "
    "--node-type film",
}


def write_table(path, **columns):
    rows = [columns, *zip(*columns.values(), strict=True)]
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))


def store_tables(folder, work):
    cells = [
        f"{a:.2f},{b:.2f},{'xyz'[i % 3]},{['no', 'yes'][Y[i]]}\n" for i, (a, b, _) in enumerate(X)
    ]
    (folder / "rows.csv").write_text("a,b,kind,label\n" + "".join(cells).replace("0.84,", ",", 1))
    lines = [f"{Y[i]} 1:{a:.2f} {2 + i % 3}:{b:.2f}\n" for i, (a, b, _) in enumerate(X)]
    (folder / "rows.svm").write_text("".join(lines))
    towns = [town.replace("Ayr", "NA") for town in PEOPLE["town"]]
    columns = {name: PEOPLE[name] for name in ["id", "income", "split", "price"]}
    write_table(folder / "sales.csv", **columns, town=towns, count=1 + NUMBERS % 2)


def store_graphs(folder, work):
    ends = {"source": [f"n{i}" for i in SOURCES], "target": [f"n{i}" for i in TARGETS]}
    count = np.arange(len(SOURCES))
    write_table(work / "edges.csv", **ends)
    write_table(work / "split-edges.csv", **ends, split=[SPLITS[i // 3 % 5] for i in count])
    write_table(work / "nodes.csv", id=PEOPLE["id"], label=PEOPLE["label"])
    write_table(work / "people.csv", **PEOPLE)
    np.save(work / "features.npy", X)
    for name, words in IMPORTS.items():
        parts = [] if "--parts" in words else ["--parts", 1]
        command("import", *words.split(), *parts, "--undirected", "--out", folder / name, cwd=work)
    covey.write_graph(
        folder / "typed-graph",
        {"user": covey.Nodes(NODES, times=NUMBERS), "film": covey.Nodes(NODES, X)},
        {RATED: covey.Edges(SOURCES, TARGETS, count[:, None] / 2, count, count % 2, True)},
        parts=1,
    )
