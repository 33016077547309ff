"""XGBoost's callbacks, in a run that may have resumed."""

import copy
import weakref
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol

from xgboost import Booster
from xgboost.callback import EarlyStopping, EvaluationMonitor, TrainingCallback, TrainingCheckPoint

from covey._errors import ArgumentError, UnsupportedError
from covey._group import Group

_RECORD = ["best_scores", "current_rounds", "maximize", "stopping_history"]  # of an EarlyStopping


class Watching(NamedTuple):
    """The arguments that stand for callbacks."""

    callbacks: Sequence[Any] | None
    verbose_eval: bool | int | None
    early_stopping_rounds: int | None
    maximize: bool | None
    show_stdv: bool = False

    def all(self, rank: int) -> list[Any]:
        listed = [] if self.callbacks is None else list(self.callbacks)
        if self.verbose_eval and rank == 0:
            period = int(self.verbose_eval)
            listed.append(EvaluationMonitor(period=period, show_stdv=self.show_stdv))
        if self.early_stopping_rounds:
            listed.append(EarlyStopping(rounds=self.early_stopping_rounds, maximize=self.maximize))
        return listed


class Progress(Protocol):
    """The run that callbacks watch."""

    group: Group

    @property
    def rounds(self) -> int: ...

    def scores(self, epoch: int) -> Iterable[tuple[str, Any]]: ...


class Callbacks:
    """They count rounds from the run's start, as if it had never stopped."""

    def __init__(self, callbacks: Sequence[Any], run: Progress, model: Any) -> None:
        for callback in callbacks:
            if not isinstance(callback, TrainingCallback):
                raise TypeError(f"a callback must be a TrainingCallback, not {callback!r:.60}")
        # The run may own this object, and a circle would keep its matrices in memory.
        self._list, self._run, self._model = (
            list(dict.fromkeys(callbacks)),
            weakref.proxy(run),
            model,
        )
        self._stoppers = [one for one in self._list if isinstance(one, EarlyStopping)]
        self._seen_before = [
            {name: copy.deepcopy(vars(one).get(name)) for name in _RECORD} for one in self._stoppers
        ]
        self.history: dict[str, dict[str, list[Any]]] = OrderedDict()
        self.stopped_by: str | None = None

    def forget(self) -> None:
        """After a failure: early stopping forgets this run's rounds, as it will see them again."""
        for stopper, record in zip(self._stoppers, self._seen_before, strict=True):
            vars(stopper).update(record)

    def _record(self, epoch: int) -> None:
        for name, value in self._run.scores(epoch):
            evaluation, metric = name.split("-", 1)
            self.history.setdefault(evaluation, OrderedDict()).setdefault(metric, []).append(value)

    def _stops(self, hook: str, epoch: int, asked: list[Any]) -> bool:
        calls = (one for one in asked if getattr(one, hook)(self._model, epoch, self.history))
        self.stopped_by = next((type(one).__qualname__ for one in calls), None)
        group, stops = self._run.group, self.stopped_by is not None
        return bool(group._match(hook, count=stops).any()) if group.workers > 1 else stops

    def begin(self, stopped_by: str | None) -> bool:
        """Returns whether the run stays stopped. Only early stopping sees all past rounds again,
        since any other callback may have effects. One that stopped the run is asked once more, as
        its reason may have passed."""
        done = self._run.rounds
        for callback in self._list:
            if callback.before_training(model=self._model) is not self._model:
                raise UnsupportedError("before_training must return the model that it was given")
            if isinstance(callback, EarlyStopping):
                callback.starting_round -= done
                # With xgb_model, it keeps what it has seen of that model's rounds.
                if callback.starting_round == 0:
                    callback.stopping_history, callback.best_scores = {}, {}
            if isinstance(callback, TrainingCheckPoint) and done:
                callback._start -= done
                callback._epoch = (done - 1) % max(callback._iterations, 1) + 1
        stops = False
        for epoch in range(done):
            self._record(epoch)
            calls = (
                one.after_iteration(self._model, epoch, self.history) for one in self._stoppers
            )
            stops = any(calls)
        others = [one for one in self._list if one not in self._stoppers]
        asked = [one for one in others if type(one).__qualname__ == stopped_by]
        return stops or self._stops("after_iteration", done - 1, asked)

    def before_round(self) -> bool:
        """Returns whether to stop, as does the next."""
        return self._stops("before_iteration", self._run.rounds, self._list)

    def after_round(self) -> bool:
        epoch = self._run.rounds - 1
        self._record(epoch)
        return self._stops("after_iteration", epoch, self._list)

    def end(self, model: Any = None) -> Any:
        """Returns the finished `model` as the callbacks leave it. The default is all of the one
        that they have been given so far."""
        model = self._model._whole() if model is None else model
        kind = Booster if isinstance(model, Booster) else type(model)
        for callback in self._list:
            model = callback.after_training(model=model)
            if not isinstance(model, kind):
                raise ArgumentError("after_training must return the model")
        return model
