"""Boosting on Spark: chained steps with checkpoints, and estimators. See docs/how-to/spark.md."""

from covey.spark._chain import collect_state, prepare, train_next_steps
from covey.spark._estimators import BoostClassifier, BoostRanker, BoostRegressor
from covey.spark._matrix import Matrix
from covey.spark._models import BoostClassifierModel, BoostRankerModel, BoostRegressorModel
from covey.spark._pipelines import Pipeline as Pipeline
from covey.spark._pipelines import PipelineModel as PipelineModel
from covey.spark._xgb_estimators import SparkXGBClassifier, SparkXGBRanker, SparkXGBRegressor
from covey.spark._xgb_models import (
    SparkXGBClassifierModel,
    SparkXGBRankerModel,
    SparkXGBRegressorModel,
)

# Without the two pipeline classes, which would hide Spark's own after `import *`.
__all__ = [
    "BoostClassifier",
    "BoostClassifierModel",
    "BoostRanker",
    "BoostRankerModel",
    "BoostRegressor",
    "BoostRegressorModel",
    "Matrix",
    "SparkXGBClassifier",
    "SparkXGBClassifierModel",
    "SparkXGBRanker",
    "SparkXGBRankerModel",
    "SparkXGBRegressor",
    "SparkXGBRegressorModel",
    "collect_state",
    "prepare",
    "train_next_steps",
]
