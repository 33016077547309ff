"""Bytes that 4 workers exchange on PubMed, by partitioning and cache size."""

import json

from bench.support.common import covey, data, fresh, print_table

FLAGS = "--fanout 10,10 --hidden 64 --batch 1024 --epochs 5 -n 4"
CACHES = [0, 4, 256]


def main() -> None:
    folder = data("pubmed-planetoid")
    source = fresh("pubmed")
    # Without the node table the split is 60/20/20, so that the seeds differ from step to step.
    covey(
        "import",
        "--edges",
        folder / "edges.csv",
        "--features",
        folder / "features.svm.gz",
        "--undirected",
        "--out",
        source,
    )
    rows = []
    for method in ["hash", "stream", "metis"]:
        graph = fresh("parted")
        report = covey("partition", source, "--parts", 8, "--method", method, "--out", graph)
        found = []
        for cache in CACHES:
            run = fresh("run")
            covey("train", "sage", graph, *FLAGS.split(), "--cache", cache, "--out", run)
            events = map(json.loads, (run / "events.jsonl").read_text().splitlines())
            found.append(next(event for event in events if event["event"] == "traffic"))
        sizes = [event["bytes_per_step"] for event in found] + [found[0]["bytes_per_validation"]]
        cut = report.split("(")[1].split(")")[0]
        rows.append([method, cut, *(f"{size / 1e6:.1f}" for size in sizes)])
    caches = [f"MB a step, `--cache {cache}`" for cache in CACHES]
    print_table(["Method", "Edge cut", *caches, "MB a validation"], rows)


if __name__ == "__main__":
    main()
