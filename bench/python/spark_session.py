"""A Spark on loopback whose driver and executors have both covey.spark and xgboost.spark."""

import os
import sys
from typing import Any

from pyspark.sql import SparkSession

from bench.support.common import BUILD, ROOT

PATHS = [str(ROOT), str(BUILD / "python")]


def start_spark(master: str, **more: Any) -> SparkSession:
    """xgboost.spark's tracker listens on spark.driver.host."""
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", SPARK_LOCAL_HOSTNAME="127.0.0.1")
    paths = filter(None, [*PATHS, os.environ.get("PYTHONPATH")])
    os.environ.update(PYSPARK_PYTHON=sys.executable, PYTHONPATH=os.pathsep.join(paths))
    settings: dict[str, Any] = {
        "spark.driver.host": "127.0.0.1",
        "spark.log.level": "OFF",
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
    }
    return SparkSession.builder.master(master).config(map=settings | more).getOrCreate()
