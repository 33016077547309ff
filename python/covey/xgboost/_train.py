"""`xgboost.train`, with checkpoints."""

from collections.abc import MutableMapping, Sequence
from typing import Any

import xgboost

from covey._arrays import INT32_MAX, integer
from covey._state import default_folder
from covey.xgboost._callbacks import Callbacks, Watching
from covey.xgboost._checkpoints import Folder
from covey.xgboost._custom import Metric, Objective
from covey.xgboost._engine import training_group
from covey.xgboost._features import Evals
from covey.xgboost._manners import as_in_xgboost
from covey.xgboost._params import Params
from covey.xgboost._run import Run, Saving, make_learner, make_task

_Callbacks = Callbacks  # covey.spark imports it from here


@as_in_xgboost
def train(
    params: Params,
    dtrain: Any,
    num_boost_round: int = 10,
    evals: Evals | None = None,
    *,
    obj: Objective | None = None,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    evals_result: MutableMapping[str, Any] | None = None,
    verbose_eval: bool | int | None = True,
    xgb_model: Any = None,
    callbacks: Sequence[Any] | None = None,
    custom_metric: Metric | None = None,
    checkpoint_dir: Folder = None,
    checkpoint_every: int = 0,
    checkpoint_seconds: float = 30,
) -> "xgboost.Booster":
    """`xgboost.train`, with checkpoints in the background, from which the same call resumes.

    They go to `checkpoint_dir` every `checkpoint_seconds`, or else every `checkpoint_every` rounds,
    and at the end. The folder is the launcher's by default, and without a launcher there is none.
    `num_boost_round` is the run's total, so a larger one extends it. On several workers this is
    collective, and each gives its own rows.
    """
    rounds, group = integer("num_boost_round", num_boost_round, 0, INT32_MAX), training_group()
    task = make_task(params, dtrain, evals, obj, custom_metric, xgb_model)
    watching = Watching(callbacks, verbose_eval, early_stopping_rounds, maximize)
    run = Run(group, [make_learner(group, task, rounds)], watching, rounds)
    folder = default_folder() if checkpoint_dir is None else checkpoint_dir
    run.train(Saving(folder, checkpoint_every, checkpoint_seconds))
    booster = run.booster()
    if evals_result is not None:
        evals_result.update(run.callbacks.history)
    return booster
