"""Kills itself once in a fit and once in `cv`, and checks that both end as unbroken runs do."""

import os
import signal
import sys
import time
from pathlib import Path

import numpy as np

import covey.xgboost as xgb

folder = Path(sys.argv[1])
x = np.random.default_rng(0).normal(size=(300, 4))
y = (x[:, 0] * x[:, 1] > 0).astype(int)
PARAMS = {"max_depth": 2, "subsample": 0.6, "colsample_bytree": 0.8, "n_jobs": 1}
grown = {"fit": 0, "cv": 0}


class Killer(xgb.callback.TrainingCallback):
    def __init__(self, kind):
        self.kind = kind

    def after_iteration(self, model, epoch, evals_log):
        grown[self.kind] += 1
        if not (folder / self.kind).exists():
            time.sleep(0.01 * epoch)  # checkpoints are written in the background
            if list(folder.glob(f"run/{self.kind}-*/checkpoints/step-*.json")):
                (folder / self.kind).touch()
                os.kill(os.getpid(), signal.SIGKILL)


def fit(**options):
    model = xgb.XGBClassifier(n_estimators=40, **PARAMS, **options)
    model.fit(x[:200], y[:200], eval_set=[(x[200:], y[200:])], verbose=False)
    return model.get_booster().save_raw(), model.evals_result()


def folds(**options):
    return xgb.cv(PARAMS, xgb.DMatrix(x, y), 40, as_pandas=False, **options)


model = fit(callbacks=[Killer("fit")], checkpoint_every=2)
table = folds(callbacks=[Killer("cv")], checkpoint_every=2)
assert model == fit(checkpoint_dir=folder / "unbroken")
assert table == folds(checkpoint_dir=folder / "unbroken")
print(*grown.values())
