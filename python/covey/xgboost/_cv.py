"""`xgboost.cv`, with checkpoints."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from importlib.util import find_spec
from typing import Any

import numpy as np

from covey._arrays import INT32_MAX, integer
from covey._errors import ArgumentError
from covey.xgboost._callbacks import Watching
from covey.xgboost._checkpoints import Folder
from covey.xgboost._custom import Metric, Objective
from covey.xgboost._engine import training_group
from covey.xgboost._fit_folders import shared_folder
from covey.xgboost._folds import cut_folds
from covey.xgboost._learner import Learner
from covey.xgboost._manners import as_in_xgboost
from covey.xgboost._params import Params, Settings
from covey.xgboost._run import Run, Saving, make_learner, make_task

Preparation = Callable[[Any, Any, dict[str, Any]], tuple[Any, Any, Mapping[str, Any]]]


class Fold:
    """As in XGBoost, it also has the methods of its booster."""

    def __init__(self, learner: Learner) -> None:
        self.bst, self.watchlist = learner.model, learner.task.evals
        self.dtrain, self.dtest = (matrix for matrix, _ in self.watchlist)

    def __getattr__(self, name: str) -> Any:
        if name == "bst" or name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.bst, name)

    def eval(self, iteration: int, feval: Metric | None, output_margin: bool) -> str:
        return str(self.bst.eval_set(self.watchlist, iteration, feval, output_margin))


class Folds:
    """The model that callbacks get. They set all the folds' boosters, and read the first's."""

    def __init__(self, learners: list[Learner]) -> None:
        self.cvfolds = [Fold(learner) for learner in learners]

    def num_boosted_rounds(self) -> int:
        return int(self.cvfolds[0].bst.num_boosted_rounds())

    def attr(self, key: str) -> Any:
        return self.cvfolds[0].bst.attr(key)

    def set_attr(self, **kwargs: Any) -> None:
        for fold in self.cvfolds:
            fold.bst.set_attr(**kwargs)

    def set_param(self, params: Any, value: Any = None) -> None:
        given = params if isinstance(params, str | Mapping) else list(params)
        for fold in self.cvfolds:
            fold.bst.set_param(given, value)

    def eval(self, iteration: int, feval: Metric | None, output_margin: bool) -> list[str]:
        return [fold.eval(iteration, feval, output_margin) for fold in self.cvfolds]

    @property
    def best_iteration(self) -> int:
        return int(self.cvfolds[0].bst.best_iteration)

    @best_iteration.setter
    def best_iteration(self, iteration: int) -> None:
        self.set_attr(best_iteration=iteration)

    @property
    def best_score(self) -> float:
        return float(self.cvfolds[0].bst.best_score)

    @best_score.setter
    def best_score(self, score: float) -> None:
        self.set_attr(best_score=score)


class _FoldsRun(Run):
    def _make_model(self) -> Any:
        self._folds = Folds(self._learners)
        return self._folds

    def scores(self, epoch: int) -> Iterable[tuple[str, Any]]:
        """The mean and the standard deviation over the folds."""
        found: dict[tuple[int, str], list[float]] = {}
        for learner in self._learners:
            for place, (name, value) in enumerate(learner.scores(epoch)):
                found.setdefault((place, name), []).append(value)
        ordered = sorted(found, key=lambda key: key[0])
        return [(key[1], (np.mean(found[key]), np.std(found[key]))) for key in ordered]

    def _settings(self) -> Settings:
        return tuple(
            (f"{name} of fold {number}", value)
            for number, learner in enumerate(self._learners)
            for name, value in learner.describe()
        )

    def _save(self) -> dict[str, Any]:
        return {"folds": [learner.save() for learner in self._learners]}

    def _restore(self, saved: dict[str, Any]) -> None:
        for learner, own in zip(self._learners, saved["folds"], strict=True):
            learner.restore(own)

    def results(self) -> dict[str, list[float]]:
        """After training. If a callback has stopped it, they end at the best round."""
        best = self._folds.attr("best_iteration") if self._was_stopped else None
        results = {
            f"{evaluation}-{metric}-{statistic}": [pair[place] for pair in pairs]
            for evaluation, metrics in self.callbacks.history.items()
            for metric, pairs in metrics.items()
            for place, statistic in enumerate(["mean", "std"])
        }
        for fold, learner in zip(self._folds.cvfolds, self._learners, strict=True):
            fold.bst = learner.booster()
        self.callbacks.end(self._folds)
        end = None if best is None else int(best) + 1
        return {name: values[:end] for name, values in results.items()}


def _part_metrics(params: Params) -> tuple[dict[str, Any], list[Any]]:
    pairs = list(params.items() if isinstance(params, Mapping) else params)
    metrics = [value for name, value in pairs if name == "eval_metric"]
    return {name: value for name, value in pairs if name != "eval_metric"}, metrics


@as_in_xgboost
def cv(
    params: Params,
    dtrain: Any,
    num_boost_round: int = 10,
    *,
    nfold: int = 3,
    stratified: bool = False,
    folds: Any = None,
    metrics: str | Sequence[str] | Set[str] = (),
    obj: Objective | None = None,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    fpreproc: Preparation | None = None,
    as_pandas: bool = True,
    verbose_eval: bool | int | None = None,
    show_stdv: bool = True,
    seed: int = 0,
    callbacks: Sequence[Any] | None = None,
    shuffle: bool = True,
    custom_metric: Metric | None = None,
    checkpoint_dir: Folder = None,
    checkpoint_every: int = 0,
    checkpoint_seconds: float = 30,
) -> Any:
    """`xgboost.cv`, with checkpoints of all the folds together, from which the same call resumes.

    Each call gets a folder of its own inside `checkpoint_dir`, which is the launcher's by default.
    On several workers this is collective, each gives its own rows, and `folds` count the rows of
    all workers in rank order.
    """
    rounds, group = integer("num_boost_round", num_boost_round, 0, INT32_MAX), training_group()
    shared, own_metrics = _part_metrics(params)
    # A set has another order in each start of the program.
    listed = sorted(metrics) if isinstance(metrics, Set) else metrics
    watched = [("eval_metric", one) for one in ([listed] if listed else own_metrics)]
    watching = Watching(callbacks, verbose_eval, early_stopping_rounds, maximize, show_stdv)
    learners = []
    for train, test in cut_folds(group, dtrain, nfold, stratified, folds, seed, shuffle):
        fold = (train, test, shared) if fpreproc is None else fpreproc(train, test, dict(shared))
        evals = [(fold[0], "train"), (fold[1], "test")]
        task = make_task([*fold[2].items(), *watched], fold[0], evals, obj, custom_metric)
        learners.append(make_learner(group, task, rounds))
    if not learners:
        raise ArgumentError("folds has no fold")
    run = _FoldsRun(group, learners, watching, rounds)
    run.train(Saving(shared_folder(checkpoint_dir), checkpoint_every, checkpoint_seconds), "cv")
    results = run.results()
    if as_pandas and find_spec("pandas"):
        import pandas

        return pandas.DataFrame(results)
    return results
