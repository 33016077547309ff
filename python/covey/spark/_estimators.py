"""Spark ML's estimators, over a chain of links."""

from typing import Any, ClassVar

from pyspark.ml import Estimator
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable
from pyspark.sql import DataFrame

from covey._arrays import INT32_MAX, integer
from covey.spark._blocks import Blocks, Columns, make_blocks
from covey.spark._chain import check_patience
from covey.spark._fitting import link_length, own_saver, train_links, with_classes
from covey.spark._models import (
    BoostClassifierModel,
    BoostModel,
    BoostRankerModel,
    BoostRegressorModel,
)
from covey.spark._params import TUNED, BoostParams, ClassifierParams, RankerParams, given
from covey.spark._task import Recipe
from covey.xgboost._state import State, zero_state

_ALIASES = {
    "learning_rate": "eta",
    "min_split_loss": "gamma",
    "random_state": "seed",
    "reg_alpha": "alpha",
    "reg_lambda": "lambda",
}


class _BoostEstimator(
    Estimator[Any], BoostParams, DefaultParamsReadable[Any], DefaultParamsWritable
):
    _MODEL: ClassVar[type[BoostModel]]
    _OBJECTIVE: ClassVar[str]

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self.setParams(**params)

    def _complete(self, params: dict[str, Any], blocks: Blocks) -> dict[str, Any]:
        return {"objective": self._OBJECTIVE} | params

    def _zero_state(self, blocks: Blocks) -> State:
        own = self.getOrDefault("xgboostParams")
        params = {_ALIASES.get(name, name): value for name, value in own.items()}
        params |= {
            theirs: given(self, name) for name, (theirs, _) in TUNED.items() if self.isSet(name)
        }
        patience = self.getOrDefault("earlyStoppingRounds")
        return zero_state(self._complete(params, blocks), early_stopping_rounds=patience)

    def _fit(self, dataset: DataFrame) -> Any:
        rounds = integer("maxIter", self.getMaxIter(), 1, INT32_MAX)
        length = link_length("checkpointInterval", self.getCheckpointInterval(), rounds)
        roles = ["weightCol", "groupCol", "validationIndicatorCol", "orderCol", "missing"]
        others = [given(self, role) for role in roles]
        names = Columns(self.getFeaturesCol(), self.getLabelCol(), *others)
        blocks = make_blocks(dataset, names, self.getOrDefault("numWorkers"))
        try:
            state = self._zero_state(blocks)
            check_patience(blocks, state)
            path = given(self, "checkpointPath")
            saver = path and own_saver(path, blocks, state, Recipe(), rounds)
            state = saver.resumed if saver else state
            state = train_links(blocks, state, Recipe(), rounds, length, saver)
        finally:
            blocks.rdd.unpersist()
        model = self._MODEL()
        model._adopt(state.booster(), state.history)
        return self._copyValues(model._resetUid(self.uid))


class BoostClassifier(_BoostEstimator, ClassifierParams):
    """Boosted trees for labels 0, 1 and so on. It takes its parameters by keyword, and
    `explainParams` lists them."""

    __module__ = "covey.spark"
    _MODEL = BoostClassifierModel

    def _complete(self, params: dict[str, Any], blocks: Blocks) -> dict[str, Any]:
        return with_classes(params, blocks, self.getLabelCol())


class BoostRegressor(_BoostEstimator):
    """Boosted trees for quantities."""

    __module__ = "covey.spark"
    _MODEL = BoostRegressorModel
    _OBJECTIVE = "reg:squarederror"


class BoostRanker(_BoostEstimator, RankerParams):
    """Boosted trees that order the rows of each value of `groupCol` by their labels."""

    __module__ = "covey.spark"
    _MODEL = BoostRankerModel
    _OBJECTIVE = "rank:ndcg"
