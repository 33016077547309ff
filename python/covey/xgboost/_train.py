"""`xgboost.train` over the engine."""

import os
from collections.abc import Callable, MutableMapping, Sequence
from typing import Any

import xgboost
from xgboost.callback import EarlyStopping, EvaluationMonitor, TrainingCallback, TrainingCheckPoint

from covey._arrays import INT32_MAX, integer
from covey._errors import ArgumentError, MismatchError, UnsupportedError
from covey._native import c
from covey._state import default_folder
from covey.xgboost._checkpoints import Checkpoints, run_settings
from covey.xgboost._custom import Metric, Objective, custom_round
from covey.xgboost._engine import Engine, training_group
from covey.xgboost._features import Evals, features_of, read_matrices
from covey.xgboost._growing import Growing
from covey.xgboost._model import Prefix
from covey.xgboost._params import Params, as_settings
from covey.xgboost._state import History, State

# XGBoost estimates no base score for an objective that it does not know.
_CUSTOM_BASE_SCORE = ("base_score", "0.5")


class _Callbacks:
    """They count rounds from the run's start, as if it had never stopped."""

    def __init__(self, callbacks: Sequence[Any], engine: Engine, model: Growing) -> None:
        for callback in callbacks:
            if not isinstance(callback, TrainingCallback):
                raise TypeError(f"a callback must be a TrainingCallback, not {callback!r:.60}")
        self._list, self._engine, self._model = list(dict.fromkeys(callbacks)), engine, model
        self.history: History = {}
        self.stopped_by: str | None = None

    def _record(self, epoch: int) -> None:
        names, metrics = self._engine.metrics()
        for name, value in zip(names, metrics[epoch].tolist(), strict=True):
            evaluation, metric = name.split("-", 1)
            self.history.setdefault(evaluation, {}).setdefault(metric, []).append(value)

    def _stops(self, hook: str, epoch: int, asked: list[Any]) -> bool:
        calls = (one for one in asked if getattr(one, hook)(self._model, epoch, self.history))
        self.stopped_by = next((type(one).__qualname__ for one in calls), None)
        group, stops = self._engine.group, self.stopped_by is not None
        return bool(group._match(hook, count=stops).any()) if group.workers > 1 else stops

    def begin(self, stopped_by: str | None) -> bool:
        """Returns whether the run stays stopped. Only early stopping sees all past rounds again,
        since any other callback may have effects. One that stopped the run is asked once more, as
        its reason may have passed."""
        done = self._engine.rounds
        for callback in self._list:
            if callback.before_training(model=self._model) is not self._model:
                raise UnsupportedError("before_training must return the model that it was given")
            if isinstance(callback, EarlyStopping):
                callback.starting_round -= done
                callback.stopping_history, callback.best_scores = {}, {}
            if isinstance(callback, TrainingCheckPoint) and done:
                callback._start -= done
                callback._epoch = (done - 1) % max(callback._iterations, 1) + 1
        stoppers, stops = [one for one in self._list if isinstance(one, EarlyStopping)], False
        for epoch in range(done):
            self._record(epoch)
            stops = any(one.after_iteration(self._model, epoch, self.history) for one in stoppers)
        others = [one for one in self._list if one not in stoppers]
        asked = [one for one in others if type(one).__qualname__ == stopped_by]
        return stops or self._stops("after_iteration", done - 1, asked)

    def around(self, grow: Callable[[], None]) -> bool:
        """Returns whether to stop."""
        epoch = self._engine.rounds
        if self._stops("before_iteration", epoch, self._list):
            return True
        grow()
        self._record(epoch)
        return self._stops("after_iteration", epoch, self._list)

    def end(self) -> Any:
        model = self._model._whole()
        for callback in self._list:
            model = callback.after_training(model=model)
            if not isinstance(model, xgboost.Booster):
                raise ArgumentError("after_training must return the model")
        return model


def _run(
    engine: Engine,
    saver: Checkpoints,
    model: Growing,
    callbacks: _Callbacks,
    rounds: int,
    grow: Callable[[], None],
) -> None:
    try:
        model._attributes = saver.callbacks.get("attributes", model._attributes)
        stops = callbacks.begin(saver.callbacks.get("stopped_by"))
        while engine.rounds < rounds and not stops:
            before = engine.rounds
            stops = callbacks.around(grow)
            if engine.rounds > before:
                saver.commit({"attributes": model.attributes(), "stopped_by": callbacks.stopped_by})
            engine.warn()
        engine.disconnect()
    except BaseException as failure:
        engine.disconnect(has_failed=True)
        saver.abandon(failure)
        raise
    saver.finish()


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
    checkpoint_dir: str | os.PathLike[str] | None = None,
    checkpoint_every: int = 0,
    checkpoint_seconds: float = 30,
) -> "xgboost.Booster":
    """`xgboost.train`, with checkpoints in the background, from which the same call resumes.

    They go to `checkpoint_dir` every `checkpoint_seconds`, or else every `checkpoint_every` rounds,
    and at the end. The folder is the launcher's by default, and without a launcher there is none.
    `num_boost_round` is the run's total, so a larger one extends it. On several workers this is
    collective, and each gives its own rows.
    """
    rounds = integer("num_boost_round", num_boost_round, 0, INT32_MAX)
    pairs, prefix = list(evals or []), None if xgb_model is None else Prefix(xgb_model)
    features = features_of("the training matrix", dtrain)
    features = prefix.features if prefix and prefix.features["types"] else features
    rows, evaluations = read_matrices(dtrain, pairs, features, needs_labels=obj is None)
    settings = as_settings(params, features["names"])
    settings = settings if obj is None else (_CUSTOM_BASE_SCORE, *settings)
    if prefix:
        settings = prefix.complete(settings)
        for own, matrix in {rows: dtrain, **{evaluations[n]: m for m, n in pairs}}.items():
            own.base_margins = prefix.booster.predict(matrix, output_margin=True)

    engine = Engine(training_group(), State(settings, 0))
    engine.group._match("train", rounds, features, list(evaluations))
    engine.set_matrices(rows, evaluations)
    model, listed = Growing(engine, features, prefix), list(callbacks or [])
    if verbose_eval and engine.group.rank == 0:
        listed.append(EvaluationMonitor(period=int(verbose_eval)))
    if early_stopping_rounds:
        listed.append(EarlyStopping(rounds=early_stopping_rounds, maximize=maximize))
    hooks = _Callbacks(listed, engine, model)

    content, *contents = map(c.py_matrix_content, engine.matrices)
    custom = [name for name, given in [("obj", obj), ("custom_metric", custom_metric)] if given]
    run = run_settings(content, dict(zip(evaluations, contents, strict=True)), *custom)
    folder = default_folder() if checkpoint_dir is None else checkpoint_dir
    saver = Checkpoints(engine, folder, run, checkpoint_every, checkpoint_seconds)
    if engine.rounds > rounds:
        raise MismatchError(
            f"{folder} has {engine.rounds} rounds, and num_boost_round is {rounds}; a run can be "
            "extended but not shortened, so use a new folder"
        )

    def grow() -> None:
        if custom:
            custom_round(engine, dtrain, pairs, obj, custom_metric)
        else:
            engine.grow(1)

    _run(engine, saver, model, hooks, rounds, grow)
    engine.warn()
    booster = hooks.end()
    if evals_result is not None:
        evals_result.update(hooks.history)
    return booster
