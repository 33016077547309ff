"""PySpark's daemon, from which each Python process of an executor is forked, with the imports done.

Spark's own path to PySpark is an archive of sources, which every process would compile again.
"""

import sys

sys.path[:] = [path for path in sys.path if not path.endswith((".zip", ".jar"))]

import pyspark.daemon  # noqa: E402
import pyspark.worker  # noqa: E402

import covey.spark  # noqa: E402, F401

if __name__ == "__main__":
    pyspark.daemon.manager()
