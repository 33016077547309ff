"""The estimators inside Spark ML."""

import runpy
import sys

import numpy as np
import pandas
import pyarrow
import pytest
import scipy.sparse
from boosting import arrays
from cluster import frame_of
from driver import events
from launch import EXAMPLES, figure
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.evaluation import RegressionEvaluator
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder

import covey
from covey.spark import BoostClassifier, BoostRanker, BoostRegressor, BoostRegressorModel
from covey.spark._vectors import decode


@pytest.mark.parametrize("missing", [np.nan, 0, 2])
def test_dense_and_sparse_vectors_are_the_same_rows(missing):
    draw = np.random.default_rng(0)
    for _ in range(30):
        table = draw.choice([0, 0, 1, 2, np.nan], draw.integers(1, 5, 2))
        vectors = [
            {"size": len(row), "indices": np.flatnonzero(row), "values": row[row != 0]}
            if draw.random() < 0.5
            else {"values": row}
            for row in [table[0], *table]
        ]
        kinds = {"size": pyarrow.int32(), "indices": pyarrow.list_(pyarrow.int64())}
        kind = pyarrow.struct(kinds | {"values": pyarrow.list_(pyarrow.float64())})
        rows, order = (
            decode("f", pyarrow.array(vectors, kind)[1:], missing),
            draw.permutation(len(table)),
        )
        rows = rows.join([rows.take(part) for part in np.array_split(order, 2)])
        found = rows.values
        if missing == 0:
            found = scipy.sparse.csr_array(
                (found, rows.indices, rows.starts), table.shape
            ).toarray()
            found[found == 0] = np.nan
        np.testing.assert_equal(found, np.where(table == missing, np.nan, table)[order])


@pytest.mark.parametrize("classes", [2, 3])
def test_a_pipeline_classifies_saves_and_loads(spark, tmp_path, classes):
    x, y = arrays()
    x = np.nan_to_num(x) * (np.random.default_rng(0).random(x.shape) < 0.4)
    y = (x[:, 0] > 0) + (x[:, 1] > 0) * (classes - 2)
    columns = {f"x{i}": column for i, column in enumerate(x.T)}
    frame = spark.createDataFrame(pandas.DataFrame(columns | {"the.label": y}))
    trees = BoostClassifier(numWorkers=2, maxIter=9, checkpointInterval=4, missing=0.0)
    stages = [VectorAssembler(inputCols=list(columns), outputCol="features"), trees]
    trees.setLabelCol("the.label")
    model = Pipeline(stages=stages).fit(frame)
    if classes == 3:
        model.save(str(tmp_path / "model"))
        model = PipelineModel.load(str(tmp_path / "model"))
    found, booster = model.transform(frame).collect(), model.stages[1].booster()
    assert booster.num_boosted_rounds() == 9 and [row.prediction for row in found] == y.tolist()
    chances = booster.inplace_predict(x, missing=0).reshape(len(x), -1)
    ours = np.array([row.probability for row in found])
    np.testing.assert_allclose(ours[:, -chances.shape[1] :], chances, atol=1e-6)


def test_a_cross_validator_has_a_folder_for_each_fit(spark, tmp_path):
    frame = frame_of(spark, *arrays())
    BoostRegressor(numWorkers=2, maxIter=10, checkpointPath=str(tmp_path / "runs")).save(
        str(tmp_path / "plan")
    )
    trees = BoostRegressor.load(str(tmp_path / "plan"))
    grid = ParamGridBuilder().addGrid(trees.maxDepth, [1, 5]).build()
    options = {"evaluator": RegressionEvaluator(), "numFolds": 2, "parallelism": 2}
    best = CrossValidator(estimator=trees, estimatorParamMaps=grid, **options).fit(frame).bestModel
    assert type(best) is BoostRegressorModel and best.getMaxDepth() == 5
    assert trees.fit(frame, grid[1]).booster().save_raw() == best.booster().save_raw()
    starts = [[e["step"] for e in events(run, "start")] for run in tmp_path.glob("runs/*")]
    assert sorted(starts) == 4 * [[0]] + [[0, 10]]


def test_a_ranker_keeps_groups_whole_and_stops_early(spark):
    (x, y), queries = arrays(), np.arange(800) % 40
    extras = {"query": queries.astype(str), "weight": np.full(800, 2), "held": queries >= 30}
    frame = frame_of(spark, x, y, **extras)
    trees = BoostRanker(groupCol="query", weightCol="weight", validationIndicatorCol="held")
    trees.setParams(maxIter=90, earlyStoppingRounds=3, xgboostParams={"eval_metric": "ndcg"})
    one, two = (trees.fit(frame, {trees.numWorkers: workers}) for workers in [1, 2])
    history = two.history["validation"]["ndcg"]
    assert history == pytest.approx(one.history["validation"]["ndcg"]) and max(history) > 0.95
    assert two.booster().num_boosted_rounds() == len(history) - 3 == np.argmax(history) + 1
    scores = [row.prediction for row in two.transform(frame).collect()]
    np.testing.assert_allclose(scores, one.booster().inplace_predict(x), atol=1e-6)


def test_mistakes_are_named(spark):
    x, y = arrays()
    with pytest.raises(TypeError, match="xgboostParams"):
        BoostRegressor(max_depth=3)
    with pytest.raises(covey.InputError, match='no column "group"'):
        BoostRanker().fit(frame_of(spark, x, y))
    with pytest.raises(covey.InputError, match="class numbers"):
        BoostClassifier().fit(frame_of(spark, x, 2 * y - 1))


def test_the_example(spark, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path)])
    runpy.run_path(str(EXAMPLES / "spark_pipeline.py"))
    assert figure(capsys.readouterr().out) > 0.99
