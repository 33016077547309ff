"""The graph networks' test scores on public graphs, over 5 seeds."""

import json
import statistics
import sys
from pathlib import Path

from bench.support.common import PLANETOID_FLAGS, ROOT, covey, data, fresh, planetoid, print_table

SHARED_FLAGS = "--fanout 10,10 --hidden 64 --dropout 0.5 --batch 1024 --epochs 20"


def without_features(name: str) -> Path:
    edges, nodes = (next(data(name).glob(f"*_{kind}.csv*")) for kind in ["edges", "target"])
    path = fresh(name)
    covey("import", "--edges", edges, "--nodes", nodes, "--undirected", "--out", path)
    return path


def row(name: str, metric: str, scores: list[float]) -> list[str]:
    spread = f"{min(scores):.1f} to {max(scores):.1f}"
    return [name, metric, f"{statistics.mean(scores):.1f}", spread]


def through_pyg(graph: Path) -> list[float]:
    script = [sys.executable, ROOT / "examples" / "python" / "pyg_sage.py", graph, 50]
    return [100 * float(covey("run", "-n", 2, "--", *script, s).split()[-1]) for s in range(5)]


def main() -> None:
    cora, pubmed = planetoid("cora"), planetoid("pubmed")
    embedded = f"{SHARED_FLAGS} --lr 0.01 --embedding 64"
    cases = [
        ("Cora", cora, f"{PLANETOID_FLAGS} --epochs 50", "accuracy"),
        ("PubMed", pubmed, f"{PLANETOID_FLAGS} --epochs 50", "accuracy"),
        ("Cora, bf16", cora, f"{PLANETOID_FLAGS} --epochs 50 --precision bf16", "accuracy"),
        ("PubMed, bf16", pubmed, f"{PLANETOID_FLAGS} --epochs 50 --precision bf16", "accuracy"),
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
        rows.append(row(name, metric, scores))
    rows.append(row("Cora, PyG's model", "accuracy", through_pyg(cora)))
    print_table(["Graph", "Score", "Mean, %", "Range, %"], rows)


if __name__ == "__main__":
    main()
