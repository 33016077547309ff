"""A graph and flags for each kind of layer and each task."""

import numpy as np
from graphs import SMALL, features, labelled, papers, rated, ratings

X = features(600)


def plain(folder):
    return labelled(folder, X, X[:, :3].argmax(1))


def quantities(folder):
    return labelled(folder, X, 100 * X[:, 0] + X[:, 1])


def label_sets(folder):
    cells = ["|".join(np.array(list("abcd"))[row]) or "[]" for row in X > 0.5]
    return labelled(folder, X, cells, "--label-kind", "multi")


def movies(folder):
    return rated(folder, ratings())


CASES = {
    "gat": ("gat", plain, "--metric auc --class-weights balanced"),
    "quantities": ("sage", quantities, ""),
    "label-sets": ("gcn", label_sets, "--class-weights balanced"),
    "typed": ("sage", papers, "--metric macro_f1 --precision bf16"),
    "typed-gat": ("gat", papers, "--task link --target writes --embedding 8"),
    "lightgcn": ("lightgcn", movies, "--metric recall_at_5"),
    "ranking": ("gcn", movies, "--metric mrr --split cutoff"),
}


def command(case, folder):
    kind, make, flags = CASES[case]
    return ["train", kind, make(folder), *SMALL, *flags.split()]
