"""Test accuracy on the Planetoid splits of Cora and PubMed, over 5 seeds."""

import json
import statistics

from common import PLANETOID_FLAGS, covey, fresh, planetoid, print_table


def main() -> None:
    rows = []
    for name in ["cora", "pubmed"]:
        train = ["train", "sage", planetoid(name), *PLANETOID_FLAGS.split(), "--epochs", 50]
        scores = [
            100 * json.loads(covey(*train, "--seed", seed, "--out", fresh("run")))["test_accuracy"]
            for seed in range(5)
        ]
        rows.append(
            [name, f"{statistics.mean(scores):.1f}", f"{min(scores):.1f} to {max(scores):.1f}"]
        )
    print_table(["Graph", "Mean, %", "Range, %"], rows)


if __name__ == "__main__":
    main()
