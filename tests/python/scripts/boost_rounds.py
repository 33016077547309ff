"""Boosts with a custom objective and metric, between fits and folds of other kinds. The last worker
has no rows, and one kills itself."""

import json
import os
import signal
import sys
from pathlib import Path

import numpy as np
import xgboost

import covey.xgboost

folder, group = Path(sys.argv[1]), covey.init()
x = np.random.default_rng(0).normal(size=(600, 4))
mine = [*np.array_split(x, max(group.workers - 1, 1)), x[:0]][group.rank]
rows = xgboost.DMatrix(mine, mine[:, 0] * mine[:, 1])


class Killer(xgboost.callback.TrainingCallback):
    def after_iteration(self, model, epoch, evals_log):
        saved = list(folder.glob("run/checkpoints/*.json"))
        if group.rank == 1 and saved and not (folder / "killed").exists():
            (folder / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)


# Each worker lacks a class. The launcher's restart finds this fit finished.
classes = (mine[:, 0] > 0).astype(int) + (
    group.rank if group.workers > 1 else np.arange(600) >= 300
)
others = [covey.xgboost.XGBClassifier(n_estimators=3).fit(mine, classes).predict_proba(x).tolist()]

history = {}
model = covey.xgboost.train(
    {"max_depth": 3},
    rows,
    150,
    [(rows, "train")],
    obj=lambda margins, matrix: (margins - matrix.get_label(), np.ones_like(margins)),
    custom_metric=lambda margins, _: ("rows", len(margins)),
    callbacks=[Killer()],
    evals_result=history,
    verbose_eval=False,
    checkpoint_every=2,
)
assert history["train"]["rows"] == [600 / group.workers] * 150

lower = np.exp(mine[:, 0])
for params, fields in [
    ({}, {"label": mine[:, :2]}),
    ({"objective": "survival:aft"}, {"label_lower_bound": lower, "label_upper_bound": 2 * lower}),
]:
    results = covey.xgboost.cv(params, xgboost.DMatrix(mine, **fields), 3, as_pandas=False)
    others.append(np.round(list(results.values()), 5).tolist())
if group.rank == 0:
    (folder / f"others-{group.workers}.json").write_text(json.dumps(others))
    model.save_model(folder / f"{group.workers}.json")
