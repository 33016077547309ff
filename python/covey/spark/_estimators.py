"""Spark ML's estimators, over a chain of links."""

from typing import Any, ClassVar

from pyspark.ml import Estimator
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable
from pyspark.sql import DataFrame

from covey._arrays import INT32_MAX, integer
from covey._errors import InputError
from covey._group import signature
from covey.spark._blocks import Blocks, Columns, make_blocks
from covey.spark._chain import collect_state, start, train_next_steps
from covey.spark._models import (
    BoostClassifierModel,
    BoostModel,
    BoostRankerModel,
    BoostRegressorModel,
)
from covey.spark._params import TUNED, BoostParams, ClassifierParams, RankerParams
from covey.spark._saver import settings_of
from covey.xgboost._state import State, zero_state

_MOST_CLASSES = 65536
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
            theirs: self._given(name) for name, (theirs, _) in TUNED.items() if self.isSet(name)
        }
        patience = self.getOrDefault("earlyStoppingRounds")
        return zero_state(self._complete(params, blocks), early_stopping_rounds=patience)

    def _train(self, blocks: Blocks, rounds: int, interval: int) -> State:
        state, folder = self._zero_state(blocks), self._given("checkpointPath")
        if folder is not None:
            run = (settings_of(blocks), sorted(state._params), state._patience, rounds)
            folder = f"{folder.rstrip('/')}/{signature(run):014x}"
        rdd = start(blocks, state, folder)
        while (state := collect_state(rdd, wait=False)).rounds < rounds and not state.has_stopped:
            rdd = train_next_steps(
                rdd, min(interval - state.rounds % interval, rounds - state.rounds)
            )
        return collect_state(rdd)

    def _fit(self, dataset: DataFrame) -> Any:
        rounds = integer("maxIter", self.getMaxIter(), 1, INT32_MAX)
        interval = self.getCheckpointInterval()
        interval = rounds if interval == -1 else integer("checkpointInterval", interval, 1)
        roles = ["weightCol", "groupCol", "validationIndicatorCol", "orderCol", "missing"]
        names = Columns(self.getFeaturesCol(), self.getLabelCol(), *map(self._given, roles))
        blocks = make_blocks(dataset, names, self.getOrDefault("numWorkers"))
        try:
            state = self._train(blocks, rounds, interval)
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
        found = [summary.classes for summary in blocks.summaries]
        if min(found) < 0 or max(found) > _MOST_CLASSES:
            raise InputError(
                f'"{self.getLabelCol()}" must hold class numbers from 0 to {_MOST_CLASSES - 1}, as '
                "StringIndexer makes"
            )
        classes = max(*found, 2)
        is_binary = classes == 2 and "num_class" not in params
        params = {"objective": "binary:logistic" if is_binary else "multi:softprob"} | params
        return (
            {"num_class": classes} | params if params["objective"].startswith("multi:") else params
        )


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
