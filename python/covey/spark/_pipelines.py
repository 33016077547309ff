"""Spark ML's pipelines, which load `xgboost.spark`'s stages as Covey's.

Spark's own reader imports each stage's class by the name that was saved, so it finds XGBoost's.
"""

import os
from typing import Any

import pyspark.ml
from pyspark.ml.pipeline import PipelineSharedReadWrite
from pyspark.ml.util import DefaultParamsReader, MLReader
from pyspark.sql import DataFrame

from covey.spark import _xgb_estimators, _xgb_models
from covey.spark._xgb_stored import THEIR_MODULE


class Pipeline(pyspark.ml.Pipeline):
    """`pyspark.ml.Pipeline`, whose `load` gives Covey's classes for those of `xgboost.spark`."""

    __module__ = "covey.spark"

    def _fit(self, dataset: DataFrame) -> "PipelineModel":
        return PipelineModel(super()._fit(dataset).stages)

    @classmethod
    def read(cls) -> Any:
        return _Reader(cls, pyspark.ml.Pipeline)


class PipelineModel(pyspark.ml.PipelineModel):
    """`pyspark.ml.PipelineModel`, whose `load` gives Covey's classes for `xgboost.spark`'s."""

    __module__ = "covey.spark"

    @classmethod
    def read(cls) -> Any:
        return _Reader(cls, pyspark.ml.PipelineModel)


class _Reader(MLReader[Any]):
    def __init__(self, kind: type[Any], base: type[Any]) -> None:
        super().__init__()
        self._kind, self._base = kind, base

    def _stage(self, path: str) -> Any:
        context = self.sparkSession.sparkContext
        module, _, name = DefaultParamsReader.loadMetadata(path, context)["class"].rpartition(".")
        if module == THEIR_MODULE:
            home = _xgb_models if name.endswith("Model") else _xgb_estimators
            return getattr(home, name).load(path)
        if module == "pyspark.ml.pipeline":
            return (PipelineModel if name == "PipelineModel" else Pipeline).load(path)
        return DefaultParamsReader.loadParamsInstance(path, context)

    def load(self, path: str) -> Any:
        saved = DefaultParamsReader.loadMetadata(path, self.sparkSession.sparkContext)
        if saved["paramMap"].get("language") != "Python":
            return self._base.load(path)
        uids, folder = saved["paramMap"]["stageUids"], os.path.join(path, "stages")
        stages = [
            self._stage(PipelineSharedReadWrite.getStagePath(uid, place, len(uids), folder))
            for place, uid in enumerate(uids)
        ]
        return self._kind(stages=stages)._resetUid(saved["uid"])
