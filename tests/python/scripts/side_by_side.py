"""Imports the modules that are named, in that order, and then uses them all in one process."""

import importlib
import sys

for name in sys.argv[1:]:
    module = importlib.import_module(name)
    if name == "covey":
        group = module.init()

import numpy as np  # noqa: E402
import torch  # noqa: E402
import xgboost  # noqa: E402

import covey.torch  # noqa: E402
import covey.xgboost  # noqa: E402

x = np.random.default_rng(group.rank).normal(size=(500, 4))
y = x[:, 0] > 0
params = {"objective": "binary:logistic"}
theirs = xgboost.train(params, xgboost.DMatrix(x, y), 3)
ours = covey.xgboost.train(params, xgboost.DMatrix(x, y), 3)
for booster in (theirs, ours):
    assert ((booster.predict(xgboost.DMatrix(x)) > 0.5) == y).mean() > 0.95
square = torch.ones(200, 200) @ torch.ones(200, 200)
print(int(group.allreduce(square.numpy())[0, 0]))
