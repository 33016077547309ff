"""What checkpoints cost in 1,500 rounds of boosting, and how soon a resumed run has its first tree."""

import statistics
import sys

from common import covey, fresh, print_table, run_peer


def overheads(seconds: dict[str, list[float]]) -> list[list[str]]:
    """Each way is held against the same program without checkpoints. Trees are listed from one that ends in a
    checkpoint, so those at 1 to 3 in each interval are the first after it."""
    rows = []
    for name, times in seconds.items():
        way, every = name.split()
        plain = seconds["Covey 0" if way == "Covey" else "TrainingCheckPoint 0"]
        if every == "0":
            rows.append(
                [way if way == "Covey" else "XGBoost", "never", f"{sum(times):.1f}", "", ""]
            )
            continue
        after = [i for i in range(len(times) - 1) if 1 <= (i + 10) % int(every) <= 3]
        growth = statistics.mean(times[i] for i in after) / statistics.mean(plain[i] for i in after)
        figures = [
            f"{sum(times):.1f}",
            f"{100 * (sum(times) / sum(plain) - 1):.1f}",
            f"{growth:.2f}",
        ]
        rows.append([way, every, *figures])
    return rows


def main(parts: list[str]) -> None:
    folder = fresh("boost")
    covey("generate", "table", "--rows", 300_000, "--features", 28, "--out", folder / "rows.npy")
    for part in parts:
        found = run_peer(
            "xgboost", "peer_xgboost.py", part, folder / "rows.npy", folder, threads=None
        )
        if part != "resume":
            header = ["Way", "Every", "Seconds", "Overhead, %", "The next 3 trees, against none"]
            print_table(header, overheads(found))
            continue
        sides = {
            side: [found[f"{side} {what}"] for what in ["matrix", "tree"]]
            for side in ["stock", "covey"]
        }
        rows = [
            [side, *(f"{s:.3f}" for s in [*times, sum(times)])] for side, times in sides.items()
        ]
        print_table(["Resumed by", "Matrix, s", "To the first tree, s", "In all, s"], rows)


if __name__ == "__main__":
    main(sys.argv[1:] or ["covey", "resume", "stock"])
