"""Four fits in a row, with a kill in the second. Usage: boost_fits.py FOLDER"""

import os
import signal
import sys
from pathlib import Path

import numpy as np

import covey.xgboost as xgb

killed = Path(sys.argv[1], "killed")


class Kill(xgb.callback.TrainingCallback):
    def after_iteration(self, model, epoch, evals_log):
        if fit == 1 and epoch == 2 and not killed.exists():
            killed.touch()
            os.kill(os.getpid(), signal.SIGKILL)


values = np.random.default_rng(0).random((50, 3))
for fit in range(4):
    xgb.train({"max_depth": 1 + fit}, xgb.DMatrix(values, values[:, 0]), 4, callbacks=[Kill()])
