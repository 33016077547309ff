"""What checkpoints cost in 1,500 rounds of boosting, and how soon a resumed run goes on."""

import numpy as np

from bench.support.common import covey, fresh, print_table, run_peer

WAYS = {
    "Covey": "Covey",
    "TrainingCheckPoint": "XGBoost, `TrainingCheckPoint`",
    "Reloading": "XGBoost, saved and reloaded",
}


def overheads(seconds: dict[str, list[float]]) -> list[list[str]]:
    """Holds each way against the first, which has no checkpoints.

    Equal boosters differ in speed with where their memory lies. So a way's own pace is taken from
    the last 4 tenths of each interval, when the checkpoint before is long written. A slowdown that
    lasted would hide in that pace, and so the pace is compared between the run's thirds."""
    plain = np.array(next(iter(seconds.values())))
    trees = np.arange(len(plain))
    rows = []
    for name, listed in seconds.items():
        key, every = name.split()
        way = WAYS[key]
        times, interval = np.array(listed), int(every)
        if not interval:
            rows.append([way.split(",")[0], "never", f"{times.sum():.1f}", "", ""])
            continue
        # The list starts with the 10th tree, and ends with taking the model.
        quiet = ((trees + 10) % interval >= 0.6 * interval) & (trees < trees[-1])
        thirds = trees * 3 // len(trees)
        pace, first, last = (
            times[chosen].sum() / plain[chosen].sum()
            for chosen in [quiet, quiet & (thirds == 0), quiet & (thirds == 2)]
        )
        overhead = 100 * (times.sum() / (pace * plain.sum()) - 1)
        rows.append([way, every, f"{times.sum():.1f}", f"{overhead:.1f}", f"{last / first:.2f}"])
    return rows


def main() -> None:
    folder = fresh("boost")
    covey("generate", "table", "--rows", 300_000, "--features", 28, "--out", folder / "rows.npy")
    ours, stock, resumed = (
        run_peer("xgboost", "xgboost", part, folder / "rows.npy", folder, threads=None)
        for part in ["covey", "stock", "resume"]
    )
    header = ["Way", "Every", "Seconds", "Overhead, %", "Pace of the last third against the first"]
    print_table(header, overheads(ours) + overheads(stock))
    times = np.array(
        [[resumed[f"{side} {what}"] for what in ["matrix", "tree"]] for side in ["stock", "covey"]]
    )
    before, after = np.column_stack([times, times.sum(axis=1)])
    rows = [
        ["reloading the model", *(f"{seconds:.3f}" for seconds in before)],
        ["Covey", *(f"{seconds:.3f}" for seconds in after)],
        ["Ratio", *(f"{ratio:.1f}" for ratio in before / after)],
    ]
    print_table(["Resumed by", "Matrix, s", "From there to the first tree, s", "In all, s"], rows)


if __name__ == "__main__":
    main()
