"""A real Spark with two executors, on loopback."""

import os
import sys

from pyspark.sql import SparkSession


def start_spark(master="local-cluster[2,1,1024]", **settings):
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", SPARK_LOCAL_HOSTNAME="127.0.0.1")
    os.environ["PYSPARK_PYTHON"] = sys.executable
    # A short-lived JVM gains nothing from its second compiler.
    quick = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
    paths = [os.path.dirname(__file__), os.environ.get("PYTHONPATH")]
    defaults = {
        "spark.driver.extraJavaOptions": quick,
        "spark.executor.extraJavaOptions": quick,
        "spark.executorEnv.PYTHONPATH": os.pathsep.join(filter(None, paths)),
        "spark.python.daemon.module": "warm_daemon",
        "spark.log.level": "OFF",
        "spark.sql.execution.arrow.pyspark.enabled": True,
        "spark.sql.shuffle.partitions": 2,
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
    }
    return SparkSession.builder.master(master).config(map=defaults | settings).getOrCreate()


def frame_of(spark, x, y, **columns):
    import pandas

    columns |= {"features": list(x), "label": y, "row": range(len(y))}
    return spark.createDataFrame(pandas.DataFrame(columns))
