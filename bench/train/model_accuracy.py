"""Test scores over 3 seeds on a typed graph, of GAT and GCN, of regression and of recommending."""

import json
import statistics
from pathlib import Path

import numpy as np

from bench.support.common import PLANETOID_FLAGS, covey, data, fresh, planetoid, print_table
from bench.support.stored_graph import Array

SHARED_FLAGS = "--fanout 10,10 --hidden 64 --dropout 0.5 --lr 0.01 --batch 1024"
TOP, RANK = 20, 32
UNRATED, TRAIN, VAL, TEST = range(4)


def imported(name: str, *words: object) -> Path:
    path = fresh(name)
    covey("import", *words, "--out", path)
    return path


def acm() -> Path:
    folder = data("acm")
    authors = ["--edges", folder / "paper_author.csv", "--edge-type", "paper:by:author"]
    subjects = ["--edges", folder / "paper_subject.csv", "--edge-type", "paper:about:subject"]
    papers = ["--nodes", folder / "papers.csv", "--node-type", "paper", "--label-column", "label"]
    papers += ["--features", folder / "papers.svm.gz"]
    return imported("acm", *authors, *subjects, *papers, "--undirected")


def chameleon() -> Path:
    folder = data("chameleon")
    files = ["--edges", folder / "edges.csv", "--nodes", folder / "nodes.csv"]
    return imported("chameleon", *files, "--features", folder / "features.svm", "--undirected")


def scores(kind: str, graph: Path, flags: str, metric: str, digits: int) -> list[str]:
    """The mean and the range."""
    train = ["train", kind, graph, *flags.split()]
    found = [
        json.loads(covey(*train, "--seed", seed, "--out", fresh("run")))[f"test_{metric}"]
        for seed in range(3)
    ]
    mean, least, most = (f"{take(found):.{digits}f}" for take in (statistics.mean, min, max))
    return [mean, f"{least} to {most}"]


def predict_nodes() -> None:
    cora, cora_flags = planetoid("cora"), f"{PLANETOID_FLAGS} --epochs 50"
    acm_flags = f"{SHARED_FLAGS} --epochs 20 --embedding 64 --target paper"
    cases = [
        ("ACM, typed", "sage", acm(), acm_flags, "accuracy", "0.935"),
        ("Cora", "gat", cora, f"{cora_flags} --heads 4", "accuracy", "0.803"),
        ("Cora", "gcn", cora, cora_flags, "accuracy", "0.807"),
        ("chameleon", "sage", chameleon(), f"{SHARED_FLAGS} --epochs 50", "rmse", "1.187"),
    ]
    rows = [
        [name, f"`{kind}`", metric, *scores(kind, graph, flags, metric, 3), reference]
        for name, kind, graph, flags, metric, reference in cases
    ]
    print_table(["Graph", "Model", "Score", "Mean", "Range", "PyG"], rows)


def split_by_time(ratings: Path) -> Array:
    """The split of each pair of user and film. Ratings of the same time are in order of film."""
    table = np.loadtxt(ratings, delimiter=",", skiprows=1)
    users, films = (np.unique(table[:, column], return_inverse=True)[1] for column in (0, 1))
    order = np.lexsort((films, table[:, 3], users))
    users, films = users[order], films[order]
    counts = np.bincount(users)
    earlier = np.arange(len(users)) - (np.cumsum(counts) - counts)[users]
    tenths = 10 * earlier // counts[users]
    splits = np.full((len(counts), films.max() + 1), UNRATED)
    splits[users, films] = np.select([tenths < 8, tenths < 9], [TRAIN, VAL], TEST)
    return splits


def recall(splits: Array, preferences: Array) -> float:
    unseen = np.where(np.isin(splits, [TRAIN, VAL]), -np.inf, preferences)
    best = np.argsort(-unseen, kind="stable")[:, :TOP]
    hits, wanted = np.take_along_axis(splits == TEST, best, 1).sum(1), (splits == TEST).sum(1)
    return float(np.mean(hits[wanted > 0] / wanted[wanted > 0]))


def baselines(splits: Array) -> list[str]:
    """Truncated SVD, and the most popular targets."""
    rated = (splits == TRAIN).astype(np.float32)
    left = np.linalg.eigh(rated @ rated.T)[1][:, -RANK:]
    return [f"{recall(splits, found):.4f}" for found in [left @ (left.T @ rated), rated.sum(0)]]


def split_at_random(edges: Path) -> tuple[Path, Array]:
    """The links as sources and targets of two types, with a column of splits."""
    table = np.unique(np.loadtxt(edges, int, delimiter=",", skiprows=1), axis=0)
    sources, targets = (np.unique(ends, return_inverse=True)[1] for ends in table.T)
    drawn = np.random.default_rng(0).choice([TRAIN, VAL, TEST], len(table), p=[0.8, 0.1, 0.1])
    splits = np.full((sources.max() + 1, targets.max() + 1), UNRATED, np.int8)
    splits[sources, targets] = drawn
    words = np.array(["", "train", "val", "test"])[drawn]
    path = fresh("links").with_suffix(".csv")
    rows = np.column_stack([sources, targets, words])
    np.savetxt(path, rows, "%s", ",", header="src,dst,split", comments="")
    return path, splits


def recommend(name: str, edges: Path, splits: Array) -> list[str]:
    target, metric = "user:rates:movie", f"recall_at_{TOP}"
    graph = imported("interactions", "--edges", edges, "--edge-type", target)
    flags = f"--task link --target {target} --metric {metric}"
    found = (scores(kind, graph, flags, metric, 4) for kind in ["lightgcn", "sage"])
    return [name, *(f"{mean} ({spread})" for mean, spread in found), *baselines(splits)]


def main() -> None:
    predict_nodes()
    ratings = data("ml-latest-small") / "ratings.csv.gz"
    rows = [
        recommend("MovieLens", ratings, split_by_time(ratings)),
        recommend("chameleon", *split_at_random(data("chameleon") / "edges.csv")),
        recommend("LastFM Asia", *split_at_random(data("lastfm-asia") / "lastfm_asia_edges.csv")),
    ]
    print_table(["Links", "`lightgcn`", "`sage`", f"SVD of rank {RANK}", "Most popular"], rows)


if __name__ == "__main__":
    main()
