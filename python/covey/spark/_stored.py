"""The booster in the folder of a model that Spark ML has saved."""

import os
from typing import Any

import xgboost
from pyspark import SparkContext

from covey._errors import InputError, MismatchError
from covey.xgboost._model import for_package

VERSION = 1


def check_version(path: str, metadata: dict[str, Any]) -> None:
    if metadata.get("covey_version", VERSION) > VERSION:
        raise MismatchError(f"{path}: a later Covey saved this model; upgrade to open it")


def save_booster(context: SparkContext, path: str, text: bytes) -> None:
    context.parallelize([text.decode()], 1).saveAsTextFile(os.path.join(path, "model"))


def parse_booster(path: str, text: str) -> Any:
    try:
        return xgboost.Booster(model_file=for_package((text or "?").encode()))
    except xgboost.core.XGBoostError as error:
        raise InputError(f"{path}: damaged: XGBoost cannot read the model") from error


def load_booster(context: SparkContext, path: str) -> Any:
    """`xgboost.spark` cuts the text into lines."""
    return parse_booster(path, "".join(context.textFile(os.path.join(path, "model"), 1).collect()))
