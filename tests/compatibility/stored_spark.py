"""Stores what Spark saves."""

import pickle

import numpy as np
import xgboost
from cluster import frame_of, start_spark
from stored_boosting import PARAMS
from stored_data import X, Y
from xgboost.collective import Config

import covey.spark
import covey.xgboost


def probabilities(model, frame):
    return [row.probability[1] for row in model.transform(frame).orderBy("row").collect()]


def store_spark(folder, work):
    with start_spark("local[1]") as spark:
        frame = frame_of(spark, X, Y)
        model = covey.spark.BoostClassifier(maxIter=3, maxDepth=2).fit(frame)
        model.save(str(folder / "spark-model"))
        np.savetxt(folder / "spark-probabilities.txt", probabilities(model, frame), "%.9g")
        pairs = covey.spark.prepare(frame, covey.xgboost.zero_state(PARAMS), workers=1).collect()
        (folder / "spark-pairs.pickle").write_bytes(pickle.dumps(pairs, 4))

        estimator = covey.spark.SparkXGBClassifier(
            n_estimators=2,
            max_depth=2,
            xgb_model=xgboost.Booster(model_file=folder / "earlier.json"),
            callbacks=[xgboost.callback.EvaluationMonitor(period=7)],
            coll_cfg=Config(retry=4),
        )
        estimator.save(str(folder / "sparkxgb-estimator"))
        model = estimator.fit(frame)
        model.save(str(folder / "sparkxgb-model"))
        np.savetxt(folder / "sparkxgb-probabilities.txt", probabilities(model, frame), "%.9g")
