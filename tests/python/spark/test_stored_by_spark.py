"""The part of tests/compatibility that needs Spark."""

import pickle

import numpy as np
import pytest
from cluster import frame_of
from stored import X, Y

from covey.spark import BoostClassifierModel, collect_state, train_next_steps


def test_a_saved_model_predicts(spark, stored_set):
    model = BoostClassifierModel.load(str(stored_set / "spark-model"))
    found = model.transform(frame_of(spark, X, Y)).orderBy("row").collect()
    expected = np.loadtxt(stored_set / "spark-probabilities.txt")
    assert [row.probability[1] for row in found] == pytest.approx(expected)
    assert model.getMaxDepth() == 2 and not hasattr(model, "setMaxDepth")


def test_pickled_pairs_are_trained_on(spark, stored_set):
    pairs = pickle.loads((stored_set / "spark-pairs.pickle").read_bytes())
    state = collect_state(train_next_steps(spark.sparkContext.parallelize(pairs, 1), 3))
    expected = np.loadtxt(stored_set / "spark-probabilities.txt")
    assert state.booster().inplace_predict(X) == pytest.approx(expected, abs=1e-5)
