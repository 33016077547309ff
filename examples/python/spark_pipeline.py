"""Boosts trees on Spark. Killed and started again, it goes on from its last checkpoint.

spark-submit --master MASTER spark_pipeline.py CHECKPOINTS
"""

import sys

from pyspark.ml import Pipeline
from pyspark.ml.evaluation import BinaryClassificationEvaluator
from pyspark.ml.feature import VectorAssembler
from pyspark.sql import SparkSession

from covey.spark import SparkXGBClassifier

spark = SparkSession.builder.getOrCreate()
rows = spark.range(20_000).selectExpr("sin(id) AS a", "cos(7 * id) AS b", "id % 5 = 0 AS held")
rows = rows.selectExpr("*", "a * b > 0 AS label")

trees = SparkXGBClassifier(
    num_workers=2,
    n_estimators=60,
    validation_indicator_col="held",
    verbose=False,
    checkpoint_path=sys.argv[1],
    checkpoint_interval=20,
)
assembler = VectorAssembler(inputCols=["a", "b"], outputCol="features")
model = Pipeline(stages=[assembler, trees]).fit(rows)
scored = model.transform(rows.where("held").withColumn("label", rows.label.cast("double")))
print(f"AUC {BinaryClassificationEvaluator().evaluate(scored):.3f}")
