"""A driver that trains link after link, until it is killed."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from boosting import PARAMS, arrays
from cluster import frame_of, start_spark

import covey.spark
import covey.xgboost

frame = frame_of(start_spark(sys.argv[2]), *arrays())
state = covey.xgboost.zero_state(PARAMS)
rdd = covey.spark.prepare(frame, state, workers=2, checkpoint_dir=sys.argv[1])
while True:
    rdd = covey.spark.train_next_steps(rdd, 3)
