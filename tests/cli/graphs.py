"""Small seeded graphs with something to learn."""

import csv

import numpy as np
from driver import covey, rows_of

SPLITS = ["train", "train", "train", "val", "test"]
SMALL = ["--fanout", "4,4", "--hidden", 16, "--batch", 200, "--lr", 0.02]


def write(path, header, rows):
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([header.split(","), *rows])
    return path


def labelled(folder, x, labels, *flags, edges=None, splits=None):
    """Imports nodes with these features and labels, and by default with random directed edges."""
    folder.mkdir(exist_ok=True)
    if edges is None:
        edges = np.random.default_rng(1).integers(len(x), size=(3 * len(x), 2))
    splits = np.resize(SPLITS, len(x)) if splits is None else splits
    header = ",".join(["id", *(f"x{k}" for k in range(x.shape[1])), "label", "split"])
    nodes = [(i, *x[i], labels[i], splits[i]) for i in range(len(x))]
    files = ["--nodes", write(folder / "nodes.csv", header, nodes)]
    files += ["--edges", write(folder / "edges.csv", "src,dst", edges)]
    covey("import", *files, *flags, "--out", folder / "graph")
    return folder / "graph"


def features(nodes, width=4):
    return np.random.default_rng(0).normal(size=(nodes, width)).round(3)


def ratings(genres=4, users=120, movies=60, each=10):
    """Rows of user, movie and time, in which each user keeps to one genre."""
    random = np.random.default_rng(2)
    return [
        (f"u{user}", f"m{movie}", int(random.integers(1000)))
        for user in range(users)
        for movie in random.choice(range(user % genres, movies, genres), each, replace=False)
    ]


def rated(folder, rows, *flags, header="user,movie,timestamp"):
    folder.mkdir(exist_ok=True)
    edges = ["--edges", write(folder / "ratings.csv", header, rows)]
    covey("import", *edges, "--edge-type", "user:rates:movie", *flags, "--out", folder / "graph")
    return folder / "graph"


def papers(folder, *flags, columns=(0, 1)):
    """A paper's topic is that of its authors, who have no features. Its own features are noise."""
    folder.mkdir(exist_ok=True)
    random = np.random.default_rng(3)
    x = features(400, 2) * [1, 1e5]
    nodes = [(i, *x[i, list(columns)], f"t{i % 3}", SPLITS[i % 5]) for i in range(400)]
    header = ",".join(["id", *(f"x{k}" for k in columns), "topic", "split"])
    writes = [(f"a{3 * random.integers(10) + i % 3}", i) for i in range(400) for _ in range(2)]
    cites = np.random.default_rng(4).integers(400, size=(600, 2))
    files = ["--edges", write(folder / "writes.csv", "src,dst", writes)]
    files += ["--edge-type", "author:writes:paper"]
    files += ["--edges", write(folder / "cites.csv", "src,dst", cites)]
    files += ["--edge-type", "paper:cites:paper"]
    files += ["--nodes", write(folder / "papers.csv", header, nodes), "--node-type", "paper"]
    covey("import", *files, "--label-column", "topic", *flags, "--out", folder / "graph")
    return folder / "graph"


def predicted(run, graph, *flags):
    return rows_of(covey("predict", run, graph, *flags))


def numbers(rows, prefix):
    return np.array([[float(row[name]) for name in row if name.startswith(prefix)] for row in rows])
