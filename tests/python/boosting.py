"""Rows and parameters for the tests of covey.xgboost and covey.spark."""

import json

import numpy as np
import pandas
import xgboost

import covey.xgboost

PARAMS = {"objective": "binary:logistic", "max_depth": 3, "subsample": 0.7, "colsample_bytree": 0.8}
DART = PARAMS | {"rate_drop": 0.3}


def arrays(rows=800):
    """Few distinct values, so that stock XGBoost has the same cuts."""
    draw = np.random.default_rng(0)
    x = draw.integers(-8, 9, (rows, 6)).astype(np.float32)
    y = (x[:, 0] * x[:, 1] + 3 * x[:, 2] + draw.normal(0, 9, rows) > 0).astype(np.float32)
    x[draw.random(x.shape) < 0.05] = np.nan
    return x, y


def sample():
    x, y = arrays()
    return xgboost.DMatrix(x[:600], y[:600]), xgboost.DMatrix(x[600:], y[600:])


def trees(booster):
    found = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
    model = found.get("gbtree", found)["model"]
    return model["trees"], model.get("weight_drop", found.get("weight_drop"))


def train(*arguments, **options):
    return covey.xgboost.train(*arguments, **{"verbose_eval": False} | options)


class At(xgboost.callback.TrainingCallback):
    def __init__(self, act):
        self.act = act

    def after_iteration(self, model, epoch, evals_log):
        return self.act(model, epoch, evals_log)


def failing_at(last):
    return At(lambda _, epoch, __: epoch == last and 1 / 0)


def frames():
    x, y = arrays()
    kinds = np.array(["ant", "bee", "cow"])[(np.nan_to_num(x[:, 2]) // 6 + 2).astype(int) % 3]
    table = pandas.DataFrame({"a": x[:, 0], "b": x[:, 1], "kind": kinds})
    parts = [np.arange(600), 600 + np.flatnonzero(kinds[600:] != "ant")]
    typed = [table.iloc[part].astype({"kind": "category"}) for part in parts]
    return [
        xgboost.DMatrix(t, y[p], enable_categorical=True) for t, p in zip(typed, parts, strict=True)
    ]
