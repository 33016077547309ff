"""The estimators' models: predicting, saving and loading."""

from typing import Any, Self

import xgboost
from pyspark.ml import Model
from pyspark.ml.util import (
    DefaultParamsReader,
    DefaultParamsWriter,
    MLReadable,
    MLReader,
    MLWritable,
    MLWriter,
)
from pyspark.sql import DataFrame

from covey._errors import InputError
from covey.spark._params import BoostParams, ClassifierParams, RankerParams, given
from covey.spark._predicting import Predictor
from covey.spark._stored import VERSION, check_version, load_booster, save_booster
from covey.xgboost._model import for_package
from covey.xgboost._state import History

_OUTPUTS = ["rawPredictionCol", "probabilityCol", "predictionCol"]


class BoostModel(Model, BoostParams, MLReadable[Any], MLWritable):
    _text: bytes
    history: History  # each round's validation metrics

    def _adopt(self, booster: Any, history: History) -> None:
        self._text, self.history = bytes(booster.save_raw("json")), history

    def booster(self) -> "xgboost.Booster":
        """A new, ordinary one."""
        return xgboost.Booster(model_file=for_package(self._text))

    def _transform(self, dataset: DataFrame) -> DataFrame:
        names = {role: given(self, role) for role in _OUTPUTS}
        for taken in set(names.values()).intersection(dataset.columns):
            raise InputError(f'the DataFrame has a column "{taken}" already')
        classifies = isinstance(self, ClassifierParams)
        predictor = Predictor(self.getFeaturesCol(), self.getOrDefault("missing"), classifies)
        return predictor.add_columns(dataset, self.booster(), names)

    def write(self) -> MLWriter:
        return _Writer(self)

    @classmethod
    def read(cls) -> MLReader[Self]:
        return _Reader(cls)


class BoostClassifierModel(BoostModel, ClassifierParams):
    """Adds the columns of the margins, the probabilities and the class."""

    __module__ = "covey.spark"


class BoostRegressorModel(BoostModel):
    """Adds a column of predictions, which are vectors if the model has several outputs."""

    __module__ = "covey.spark"


class BoostRankerModel(BoostModel, RankerParams):
    """Adds a column of scores, of which the highest comes first."""

    __module__ = "covey.spark"


class _Writer(MLWriter):
    def __init__(self, model: BoostModel) -> None:
        super().__init__()
        self._model = model

    def saveImpl(self, path: str) -> None:
        model, spark = self._model, self.sparkSession
        own = {"covey_version": VERSION, "history": model.history}
        DefaultParamsWriter.saveMetadata(model, path, spark.sparkContext, own)
        save_booster(spark.sparkContext, path, model._text)


class _Reader(MLReader[Any]):
    def __init__(self, kind: type[BoostModel]) -> None:
        super().__init__()
        self._kind = kind

    def load(self, path: str) -> Any:
        context, kind = self.sparkSession.sparkContext, self._kind
        saved = DefaultParamsReader.loadMetadata(path, context)
        if saved["class"] != f"covey.spark.{kind.__name__}":
            raise InputError(f"{path} has a {saved['class']}, and not a {kind.__name__}")
        check_version(path, saved)
        model = kind()._resetUid(saved["uid"])
        DefaultParamsReader.getAndSetParams(model, saved)
        model._adopt(load_booster(context, path), saved["history"])
        return model
