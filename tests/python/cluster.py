"""A real Spark with two executors, on loopback."""

import os
import sys

from pyspark.sql import SparkSession


def start_spark(master="local-cluster[2,1,1024]", **settings):
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", SPARK_LOCAL_HOSTNAME="127.0.0.1")
    os.environ["PYSPARK_PYTHON"] = sys.executable
    # A short-lived JVM gains nothing from its second compiler.
    quick = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
    defaults = {
        "spark.driver.extraJavaOptions": quick,
        "spark.executor.extraJavaOptions": quick,
        "spark.log.level": "OFF",
        "spark.sql.shuffle.partitions": 2,
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
    }
    return SparkSession.builder.master(master).config(map=defaults | settings).getOrCreate()


def frame_of(spark, x, y, **columns):
    import pyarrow

    features = pyarrow.FixedSizeListArray.from_arrays(x.reshape(-1), x.shape[1])
    lists = features.cast(pyarrow.list_(features.type.value_type))
    columns |= {"features": lists, "label": y, "row": range(len(y))}
    return spark.createDataFrame(pyarrow.table(columns))
