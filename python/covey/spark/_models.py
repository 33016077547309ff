"""The estimators' models: predicting, saving and loading."""

import os
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
import pandas
import pyarrow
import scipy.sparse
import xgboost
from pyspark import TaskContext
from pyspark.ml import Model
from pyspark.ml.functions import array_to_vector
from pyspark.ml.util import (
    DefaultParamsReader,
    DefaultParamsWriter,
    MLReadable,
    MLReader,
    MLWritable,
    MLWriter,
)
from pyspark.sql import DataFrame
from pyspark.sql.pandas.functions import pandas_udf

from covey._arrays import Array
from covey._errors import InputError, MismatchError
from covey.spark._params import BoostParams, ClassifierParams, RankerParams
from covey.spark._vectors import decode, features_column
from covey.xgboost._state import History

VERSION = 1
_FEATURES = pyarrow.struct(
    {
        "size": pyarrow.int32(),
        "indices": pyarrow.list_(pyarrow.int32()),
        "values": pyarrow.list_(pyarrow.float32()),
    }
)


def _predict(booster: Any, name: str, batch: Any, missing: float, kind: str) -> Array:
    parts = [pyarrow.array(batch[part.name], part.type, from_pandas=False) for part in _FEATURES]
    rows = decode(name, pyarrow.StructArray.from_arrays(parts, fields=list(_FEATURES)), missing)
    if rows.columns != booster.num_features():
        raise InputError(
            f'"{name}" has {rows.columns} features, and the model {booster.num_features()}'
        )
    matrix, shape = rows.values, (len(rows), rows.columns)
    if rows.starts is not None:
        matrix = scipy.sparse.csr_matrix((rows.values, rows.indices, rows.starts), shape)
    found = booster.inplace_predict(matrix, predict_type=kind)
    return np.asarray(found, np.float64).reshape(len(rows), -1)


class BoostModel(Model, BoostParams, MLReadable[Any], MLWritable):
    _KIND: ClassVar[str] = "value"

    _text: bytes
    history: History  # each round's validation metrics

    def _adopt(self, booster: Any, history: History) -> None:
        self._text, self.history = bytes(booster.save_raw("json")), history

    def booster(self) -> "xgboost.Booster":
        """A new, ordinary one."""
        return xgboost.Booster(model_file=bytearray(self._text))

    @staticmethod
    def _outputs(values: Array) -> dict[str, Any]:
        return {"predictionCol": values[:, 0] if values.shape[1] == 1 else list(values)}

    def _types(self) -> dict[str, str]:
        booster = self.booster()
        width = booster.inplace_predict(scipy.sparse.csr_matrix((1, booster.num_features()))).size
        return {"predictionCol": "double" if width == 1 else "array<double>"}

    def _transform(self, dataset: DataFrame) -> DataFrame:
        name, missing = self.getFeaturesCol(), self.getOrDefault("missing")
        kind, outputs, types = self._KIND, type(self)._outputs, self._types()
        wanted = {role: self._given(role) for role in types if self._given(role)}
        for taken in set(wanted.values()).intersection(dataset.columns):
            raise InputError(f'the DataFrame has a column "{taken}" already')
        text = dataset.sparkSession.sparkContext.broadcast(self._text)

        def predict(batches: Iterator[pandas.DataFrame]) -> Iterator[pandas.DataFrame]:
            task = TaskContext.get()
            threads = {"nthread": task.cpus() if task else 1}
            booster = xgboost.Booster(threads, model_file=bytearray(text.value))
            for batch in batches:
                yield pandas.DataFrame(outputs(_predict(booster, name, batch, missing, kind)))

        declare: Any = pandas_udf
        schema = ", ".join(f"{role} {to}" for role, to in types.items())
        found = declare(predict, schema)(features_column(dataset, name))
        return dataset.withColumns(
            {
                column: found[role] if types[role] == "double" else array_to_vector(found[role])
                for role, column in wanted.items()
            }
        )

    def write(self) -> MLWriter:
        return _Writer(self)

    @classmethod
    def read(cls) -> MLReader[Self]:
        return _Reader(cls)


class BoostClassifierModel(BoostModel, ClassifierParams):
    """Adds the columns of the margins, the probabilities and the class."""

    __module__ = "covey.spark"
    _KIND = "margin"

    @staticmethod
    def _outputs(values: Array) -> dict[str, Any]:
        is_binary = values.shape[1] == 1
        raw = np.hstack([-values, values]) if is_binary else values
        odds = np.exp((raw - raw.max(1, keepdims=True)) / (2 if is_binary else 1))
        return {
            "rawPredictionCol": list(raw),
            "probabilityCol": list(odds / odds.sum(1, keepdims=True)),
            "predictionCol": raw.argmax(1).astype(np.float64),
        }

    def _types(self) -> dict[str, str]:
        vectors = dict.fromkeys(["rawPredictionCol", "probabilityCol"], "array<double>")
        return vectors | {"predictionCol": "double"}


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
        text = spark.sparkContext.parallelize([model._text.decode()], 1)
        text.saveAsTextFile(os.path.join(path, "model"))


class _Reader(MLReader[Any]):
    def __init__(self, kind: type[BoostModel]) -> None:
        super().__init__()
        self._kind = kind

    def load(self, path: str) -> Any:
        context, kind = self.sparkSession.sparkContext, self._kind
        saved = DefaultParamsReader.loadMetadata(path, context)
        if saved["class"] != f"covey.spark.{kind.__name__}":
            raise InputError(f"{path} has a {saved['class']}, and not a {kind.__name__}")
        if saved["covey_version"] > VERSION:
            raise MismatchError(f"{path}: a later Covey saved this model; upgrade to open it")
        model = kind()._resetUid(saved["uid"])
        DefaultParamsReader.getAndSetParams(model, saved)
        text = "".join(context.textFile(os.path.join(path, "model"), 1).collect())
        try:
            model._adopt(
                xgboost.Booster(model_file=bytearray(text or "?", "utf-8")), saved["history"]
            )
        except xgboost.core.XGBoostError as error:
            raise InputError(f"{path}: damaged: XGBoost cannot read the model") from error
        return model
