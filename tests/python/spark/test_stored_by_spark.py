"""The part of tests/compatibility that needs Spark."""

import pickle

import numpy as np
import pytest
from cluster import frame_of
from stored_data import X, Y, in_each_set
from stored_spark import probabilities

from covey.spark import (
    BoostClassifierModel,
    SparkXGBClassifier,
    SparkXGBClassifierModel,
    collect_state,
    train_next_steps,
)


def test_a_saved_model_predicts(spark, stored_set):
    model = BoostClassifierModel.load(str(stored_set / "spark-model"))
    expected = np.loadtxt(stored_set / "spark-probabilities.txt")
    assert probabilities(model, frame_of(spark, X, Y)) == pytest.approx(expected)
    assert model.getMaxDepth() == 2 and not hasattr(model, "setMaxDepth")


@in_each_set("sparkxgb-model")
def test_a_saved_sparkxgb_model_predicts_and_its_estimator_fits(spark, stored_set, name):
    frame = frame_of(spark, X, Y)
    model = SparkXGBClassifierModel.load(str(stored_set / name))
    expected = np.loadtxt(stored_set / "sparkxgb-probabilities.txt")
    assert probabilities(model, frame) == pytest.approx(expected)
    estimator = SparkXGBClassifier.load(str(stored_set / "sparkxgb-estimator"))
    assert estimator.getOrDefault("callbacks")[0].period == 7
    assert estimator.getOrDefault("coll_cfg").retry == 4
    booster = estimator.fit(frame).get_booster()
    assert booster.num_boosted_rounds() == 5
    assert booster[:3].inplace_predict(X) == pytest.approx(
        model.get_booster()[:3].inplace_predict(X)
    )


def test_pickled_pairs_are_trained_on(spark, stored_set):
    pairs = pickle.loads((stored_set / "spark-pairs.pickle").read_bytes())
    state = collect_state(train_next_steps(spark.sparkContext.parallelize(pairs, 1), 3))
    expected = np.loadtxt(stored_set / "spark-probabilities.txt")
    assert state.booster().inplace_predict(X) == pytest.approx(expected, abs=1e-5)
