"""The rounds of `train`, `cv` and the estimators, with their callbacks and checkpoints."""

import math
import time
from collections.abc import Iterable
from typing import Any, NamedTuple

import xgboost

from covey._errors import ArgumentError, MismatchError, UnsupportedError
from covey._group import Group
from covey.xgboost._callbacks import Callbacks, Watching
from covey.xgboost._checkpoints import Folder, RunFolder
from covey.xgboost._custom import Metric, Objective
from covey.xgboost._engine_learner import EngineLearner
from covey.xgboost._features import Evals
from covey.xgboost._fit_folders import claim_folder, fingerprints
from covey.xgboost._learner import Learner, Task
from covey.xgboost._params import Params, Settings
from covey.xgboost._start import Start
from covey.xgboost._stock_learner import StockLearner, beyond_engine

# A whole model is committed when training has taken this many times as long as its last commit.
_WORK_PER_COMMIT = 20


class Saving(NamedTuple):
    folder: Folder
    every: int
    seconds: float


def make_task(
    params: Params | None,
    dtrain: Any,
    evals: Evals | None,
    objective: Objective | None,
    metric: Metric | None,
    xgb_model: Any = None,
) -> Task:
    pairs = [(matrix, name) for matrix, name in evals or []]
    for matrix, name in pairs:
        if not isinstance(matrix, xgboost.DMatrix):
            raise TypeError(f"evals must have xgboost.DMatrix objects, not {type(matrix).__name__}")
        if not isinstance(name, str):
            raise TypeError(f"an evaluation's name must be text, not {name!r:.60}")
        if "-" in name:
            raise ArgumentError(f"an evaluation needs a name without dashes, unlike {name!r:.60}")
        is_binned = isinstance(matrix, xgboost.QuantileDMatrix) and matrix is not dtrain
        if is_binned and (matrix.ref is None or matrix.ref() is not dtrain):
            raise ArgumentError(
                f'"{name}" is a QuantileDMatrix, so it needs the training matrix as its reference'
            )
    for what, function in [("obj", objective), ("custom_metric", metric)]:
        if function is not None and not callable(function):
            raise TypeError(f"{what} must be a function; a built-in one goes by name in params")
    return Task(Start(params, dtrain, xgb_model), dtrain, pairs, objective, metric)


def make_learner(group: Group, task: Task, rounds: int) -> Learner:
    """Collective."""
    group._match("train", rounds)
    lack = beyond_engine(task, group.workers == 1)
    if lack is None:
        return EngineLearner(group, task, needs_labels=task.objective is None and rounds > 0)
    if group.workers > 1:
        raise UnsupportedError(f"{lack} works on one worker only, and there are {group.workers}")
    return StockLearner(task)


class Run:
    """One learner's. A subclass may have several, which grow in step and share each checkpoint."""

    def __init__(
        self, group: Group, learners: list[Learner], watching: Watching, rounds: int
    ) -> None:
        self.group, self._learners, self._watching = group, learners, watching
        self._total, self._first = rounds, learners[0]
        self._engines = [one.engine for one in learners if one.engine]
        self.callbacks = Callbacks(watching.all(group.rank), self, self._make_model())
        self._was_stopped = False  # by a callback, after a round
        self._next_commit = 0.0

    @property
    def rounds(self) -> int:
        return self._first.rounds

    def scores(self, epoch: int) -> Iterable[tuple[str, Any]]:
        return self._first.scores(epoch)

    def _make_model(self) -> Any:
        """For the callbacks."""
        return self._first.model

    def _settings(self) -> Settings:
        return self._first.describe()

    def _save(self) -> dict[str, Any]:
        return self._first.save()

    def _restore(self, saved: dict[str, Any]) -> None:
        self._first.restore(saved)

    def _commit(self, folder: RunFolder, saving: Saving, is_last: bool) -> None:
        """Engines commit each round. A whole model takes longer as it grows, so it commits less
        often, unless a checkpoint is due by the count."""
        done, began = self.rounds, time.monotonic()
        if len(self._engines) < len(self._learners):
            is_due = is_last or began >= self._next_commit
            is_due |= saving.every > 0 and done % saving.every == 0
            can_resume = all(one.can_resume for one in self._learners)
            if not (is_due and can_resume and saving.folder is not None):
                return
        scores = self._first.scores(done - 1)
        saved = self._save() | {"stopped_by": self.callbacks.stopped_by}
        folder.commit_rounds(done, scores[0][1] if scores else math.nan, saved)
        self._next_commit = began + (time.monotonic() - began) * _WORK_PER_COMMIT

    def _grow(self, folder: RunFolder, saving: Saving, stopped_by: str | None) -> None:
        self._was_stopped = self.callbacks.begin(stopped_by)
        while self.rounds < self._total and not self._was_stopped:
            if self.callbacks.before_round():
                break
            for learner in self._learners:
                learner.grow()
            self._was_stopped = self.callbacks.after_round()
            self._commit(folder, saving, self._was_stopped or self.rounds == self._total)

    def _train(self, saving: Saving, settings: Settings) -> None:
        folder = RunFolder(
            self.group, self._engines, saving.folder, settings, saving.every, saving.seconds
        )
        saved = folder.read(self._restore)
        if self.rounds > self._total:
            raise MismatchError(
                f"{saving.folder} has {self.rounds} rounds, and num_boost_round is "
                f"{self._total}; a run can be extended but not shortened, so use a new folder"
            )
        try:
            self._grow(folder, saving, saved.get("stopped_by"))
            for engine in self._engines:
                engine.disconnect()
        except BaseException as failure:
            for engine in self._engines:
                engine.disconnect(has_failed=True)
            self.callbacks.forget()
            folder.abandon(failure)
            raise
        folder.finish()
        for engine in self._engines:
            engine.warn()

    def train(self, saving: Saving, kind: str | None = None) -> None:
        """Collective: grows the rounds that the folder lacks. With a `kind`, the folder is one that
        many runs share, and this one gets a part of its own, whose name begins so."""
        settings = () if saving.folder is None else self._settings()
        if kind is None or saving.folder is None:
            self._train(saving, settings)
            return
        key, variant = fingerprints(self._learners, self._watching, self._total, settings)
        with claim_folder(self.group, saving.folder, kind, key, variant) as own:
            self._train(saving._replace(folder=own), settings)

    def booster(self) -> Any:
        """After training: the model as the callbacks leave it, without XGBoost's caches."""
        booster = self.callbacks.end(self._first.booster())
        return booster if self._engines and self.rounds else booster.reset()
