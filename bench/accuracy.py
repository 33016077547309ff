"""GraphSAGE's test scores on public graphs, over 5 seeds."""

import json
import statistics
from pathlib import Path

from common import PLANETOID_FLAGS, covey, data, fresh, planetoid, print_table

SHARED_FLAGS = "--fanout 10,10 --hidden 64 --dropout 0.5 --batch 1024 --epochs 20"


def without_features(name: str) -> Path:
    edges, nodes = (next(data(name).glob(f"*_{kind}.csv*")) for kind in ["edges", "target"])
    path = fresh(name)
    covey("import", "--edges", edges, "--nodes", nodes, "--undirected", "--out", path)
    return path


def main() -> None:
    cora = planetoid("cora")
    embedded = f"{SHARED_FLAGS} --lr 0.01 --embedding 64"
    cases = [
        ("Cora", cora, f"{PLANETOID_FLAGS} --epochs 50", "accuracy"),
        ("PubMed", planetoid("pubmed"), f"{PLANETOID_FLAGS} --epochs 50", "accuracy"),
        ("LastFM Asia", without_features("lastfm-asia"), embedded, "accuracy"),
        ("Facebook page-page", without_features("facebook-page-page"), embedded, "accuracy"),
        ("Cora links", cora, f"{SHARED_FLAGS} --lr 0.003 --task link", "auc"),
    ]
    rows = []
    for name, graph, flags, metric in cases:
        train = ["train", "sage", graph, *flags.split()]
        scores = [
            100 * json.loads(covey(*train, "--seed", seed, "--out", fresh("run")))[f"test_{metric}"]
            for seed in range(5)
        ]
        spread = f"{min(scores):.1f} to {max(scores):.1f}"
        rows.append([name, metric, f"{statistics.mean(scores):.1f}", spread])
    print_table(["Graph", "Score", "Mean, %", "Range, %"], rows)


if __name__ == "__main__":
    main()
