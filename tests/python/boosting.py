"""Rows and parameters for the tests of covey.xgboost and covey.spark."""

import json

import numpy as np
import xgboost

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
