"""1,500 trees on a Spark of two executors: with checkpoints, beside xgboost.spark without any."""

import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow
from pyspark.sql import SparkSession

from bench.python.spark_session import PATHS, start_spark
from bench.support.common import fresh, print_table

sys.path[:0] = PATHS

from xgboost.spark import SparkXGBClassifier

import covey.spark
import covey.xgboost

ROWS, FEATURES, TREES, INTERVAL, TURNS = 300_000, 28, 1500, 100, 3


def make_rows(spark: SparkSession) -> Any:
    draw = np.random.default_rng(0)
    x = draw.normal(size=(ROWS, FEATURES)).astype(np.float32)
    signal = np.sin(x @ draw.normal(size=(FEATURES, 8)) / 3).sum(1)
    lists = pyarrow.ListArray.from_arrays(np.arange(0, x.size + 1, FEATURES), x.reshape(-1))
    labels = (signal + draw.normal(size=ROWS) > 0).astype(np.float32)
    path = str(fresh("spark-rows"))
    spark.createDataFrame(pyarrow.table({"features": lists, "label": labels})).write.parquet(path)
    return spark.read.parquet(path)


def seconds(work: Callable[..., object], *arguments: Any) -> float:
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def cost_of_a_link(frame: Any) -> float:
    """With all the trees in the state: a link of one round, less a round of a long link."""
    state = covey.xgboost.zero_state({"objective": "binary:logistic", "max_depth": 6, "eta": 0.1})
    rdds = [covey.spark.prepare(frame, state, workers=2)]

    def link(rounds: int) -> None:
        rdds.append(covey.spark.train_next_steps(rdds.pop(), rounds))

    link(TREES - 200)
    round_seconds = seconds(link, 200) / 200
    return statistics.median(seconds(link, 1) for _ in range(21)) - round_seconds


def main(spark: SparkSession) -> None:
    frame = make_rows(spark)

    def theirs(trees: int) -> None:
        options = {"max_depth": 6, "learning_rate": 0.1, "num_workers": 2}
        # It would evaluate the training rows in every round.
        options |= {"disable_default_eval_metric": True, "verbose": False}
        model = SparkXGBClassifier(n_estimators=trees, **options).fit(frame)
        assert model.get_booster().num_boosted_rounds() == trees

    def ours(trees: int, **options: Any) -> None:
        options |= {"maxDepth": 6, "learningRate": 0.1, "numWorkers": 2}
        model = covey.spark.BoostClassifier(maxIter=trees, **options).fit(frame)
        assert model.booster().num_boosted_rounds() == trees

    sides: dict[str, Callable[[int], None]] = {
        "`xgboost.spark`, no checkpoints": theirs,
        "Covey, one link and no checkpoints": lambda trees: ours(trees, checkpointInterval=-1),
        f"Covey, a checkpoint every {INTERVAL}": lambda trees: ours(
            trees, checkpointInterval=INTERVAL, checkpointPath=str(fresh("spark-run"))
        ),
    }
    for side in sides.values():
        side(3)
    turns = []
    for _ in range(TURNS):
        turns.append([seconds(side, TREES) for side in sides.values()])
        print(*(f"{value:.1f}" for value in turns[-1]), file=sys.stderr)
    medians = np.median(turns, axis=0)
    rows = [
        [name, f"{median:.1f}", f"{min(own):.1f} to {max(own):.1f}", f"{median / medians[0]:.2f}"]
        for name, median, own in zip(sides, medians, np.transpose(turns), strict=True)
    ]
    rows.append(["A link's fixed cost", f"{cost_of_a_link(frame):.3f}", "", ""])
    print_table(["Fit", "Seconds", "Range", "Against `xgboost.spark`"], rows)


if __name__ == "__main__":
    with start_spark("local-cluster[2,1,2048]") as session:
        main(session)
