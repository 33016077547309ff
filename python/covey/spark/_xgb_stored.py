"""Saves and loads estimators and models in `xgboost.spark`'s layout."""

import base64
import dataclasses
import os
import pickle
import warnings
from typing import Any, Self

from pyspark import cloudpickle
from pyspark.ml import Model
from pyspark.ml.util import (
    DefaultParamsReader,
    DefaultParamsWriter,
    MLReadable,
    MLReader,
    MLWritable,
    MLWriter,
)
from xgboost.collective import Config

from covey.spark._params import given
from covey.spark._stored import VERSION, check_version, load_booster, parse_booster, save_booster
from covey.spark._xgb_params import plain

THEIR_MODULE = "xgboost.spark.estimator"
_NOT_JSON = ("callbacks", "coll_cfg", "xgb_model")
_EARLIER_MODEL = "init_booster.json"  # a folder of Parquet files, despite its name


class Stored(MLReadable[Any], MLWritable):
    def write(self) -> MLWriter:
        return _Writer(self)

    @classmethod
    def read(cls) -> MLReader[Self]:
        return _Reader(cls)


class _Writer(MLWriter):
    def __init__(self, stage: Any) -> None:
        super().__init__()
        self._stage = stage

    def saveImpl(self, path: str) -> None:
        stage, spark = self._stage, self.sparkSession
        more: dict[str, Any] = {"covey_version": VERSION}
        if (callbacks := given(stage, "callbacks")) is not None:
            pickled = cloudpickle.dumps(callbacks)  # type: ignore[no-untyped-call]
            more["serialized_callbacks"] = base64.b64encode(pickled).decode()
        if (config := given(stage, "coll_cfg")) is not None:
            more["coll_cfg"] = {key: one for key, one in vars(config).items() if not callable(one)}
        if (earlier := given(stage, "xgb_model")) is not None:
            more["init_booster"] = _EARLIER_MODEL
            rows = spark.createDataFrame([[earlier.save_raw("json").decode()]], ["init_booster"])
            rows.coalesce(1).write.parquet(os.path.join(path, _EARLIER_MODEL))
        values = {p.name: plain(v) for p, v in stage._paramMap.items() if p.name not in _NOT_JSON}
        DefaultParamsWriter.saveMetadata(stage, path, spark.sparkContext, more, values)
        if isinstance(stage, Model):
            save_booster(spark.sparkContext, path, self._stage.get_booster().save_raw("json"))


class _Reader(MLReader[Any]):
    def __init__(self, kind: type[Any]) -> None:
        super().__init__()
        self._kind = kind

    def load(self, path: str) -> Any:
        spark, kind = self.sparkSession, self._kind
        saved = DefaultParamsReader.loadMetadata(path, spark.sparkContext)
        own = f"{kind.__module__}.{kind.__name__}"
        if saved["class"] not in (own, f"{THEIR_MODULE}.{kind.__name__}"):
            # This raises Spark's own error for a wrong class.
            DefaultParamsReader.loadMetadata(path, spark.sparkContext, own)
        check_version(path, saved)
        stage = kind()._resetUid(saved["uid"])
        # Older releases of XGBoost had parameters that are gone, such as use_gpu.
        stage._setDefault(**{n: v for n, v in saved["defaultParamMap"].items() if stage._has(n)})
        stage._set(**{n: v for n, v in saved["paramMap"].items() if stage._has(n)})
        if "serialized_callbacks" in saved:
            try:
                stage._set(callbacks=pickle.loads(base64.b64decode(saved["serialized_callbacks"])))
            except Exception as error:
                text = f"{path}: the callbacks cannot be loaded, so set them again: {error!r}"
                warnings.warn(text, RuntimeWarning, stacklevel=3)
        if "coll_cfg" in saved:
            known = {field.name for field in dataclasses.fields(Config)} & saved["coll_cfg"].keys()
            stage.set_coll_cfg(Config(**{name: saved["coll_cfg"][name] for name in known}))
        if "init_booster" in saved:
            (row,) = spark.read.parquet(os.path.join(path, saved["init_booster"])).collect()
            stage._set(xgb_model=parse_booster(path, row.init_booster))
        if issubclass(kind, Model):
            stage._booster = load_booster(spark.sparkContext, path)
        return stage
