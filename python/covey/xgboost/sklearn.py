"""XGBoost's scikit-learn estimators, whose `fit` has checkpoints. All else in them is XGBoost's."""

import warnings
from collections.abc import Sequence
from typing import Any, Self

import xgboost
import xgboost.sklearn

from covey._arrays import INT32_MAX, integer
from covey._errors import ArgumentError
from covey._group import Group
from covey.xgboost._callbacks import Watching
from covey.xgboost._checkpoints import Folder
from covey.xgboost._engine import training_group
from covey.xgboost._fit_folders import shared_folder
from covey.xgboost._fit_inputs import (
    Fields,
    as_objective,
    count_classes,
    evaluation_fields,
    part_metrics,
    with_queries,
)
from covey.xgboost._manners import as_in_xgboost
from covey.xgboost._run import Run, Saving, make_learner, make_task

_CHECKPOINTS = ("checkpoint_dir", "checkpoint_every", "checkpoint_seconds")


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(xgboost.sklearn, name)


class XGBModel(xgboost.sklearn.XGBModel):  # type: ignore[misc]
    """XGBoost's estimator, with the three checkpoint arguments of `covey.xgboost.train`.

    Each fit gets a folder of its own inside `checkpoint_dir`, so clones may share that. The same
    fit in a later start of the program resumes there.
    """

    def __init__(
        self,
        *,
        checkpoint_dir: Folder = None,
        checkpoint_every: int = 0,
        checkpoint_seconds: float = 30,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.checkpoint_dir = checkpoint_dir
        self.checkpoint_every = checkpoint_every
        self.checkpoint_seconds = checkpoint_seconds

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return dict(super().get_params(deep)) | {name: getattr(self, name) for name in _CHECKPOINTS}

    def get_xgb_params(self) -> dict[str, Any]:
        return {n: value for n, value in super().get_xgb_params().items() if n not in _CHECKPOINTS}

    def _objective_params(self, group: Group, y: Any) -> dict[str, Any]:
        """A function's predictions are transformed as those of the objective named here."""
        return {"objective": "reg:squarederror"} if callable(self.objective) else {}

    def _matrix(self, fields: Fields) -> Any:
        """It is never a QuantileDMatrix, whose bins would depend on the worker's own rows."""
        return xgboost.DMatrix(
            **fields,
            missing=self.missing,
            enable_categorical=self.enable_categorical,
            feature_types=self.feature_types,
            nthread=self.n_jobs,
        )

    def _column_weights(self, given: Any) -> Any:
        if given is None:
            return self.feature_weights
        warnings.warn("give feature_weights to the constructor", UserWarning, stacklevel=5)
        if self.feature_weights is not None:
            raise ArgumentError("both the constructor and fit were given feature_weights")
        return given

    def _boost(
        self,
        fields: Fields,
        evaluations: list[Fields],
        verbose: bool | int | None,
        xgb_model: Any,
        feature_weights: Any,
    ) -> Self:
        group = training_group()
        rounds = integer("n_estimators", self.get_num_boosting_rounds(), 0, INT32_MAX)
        params = self.get_xgb_params() | self._objective_params(group, fields["label"])
        params["eval_metric"], metric = part_metrics(self.eval_metric, "qid" in fields)
        objective = as_objective(self.objective) if callable(self.objective) else None
        if isinstance(xgb_model, xgboost.sklearn.XGBModel):
            xgb_model = xgb_model.get_booster()

        with xgboost.config_context(verbosity=self.verbosity):
            train = self._matrix(
                fields | {"feature_weights": self._column_weights(feature_weights)}
            )
            evals = [
                (
                    train if all(one[n] is fields[n] for n in one) else self._matrix(one),
                    f"validation_{i}",
                )
                for i, one in enumerate(evaluations)
            ]
            task = make_task(params, train, evals, objective, metric, xgb_model)
            watching = Watching(self.callbacks, verbose, self.early_stopping_rounds, None)
            run = Run(group, [make_learner(group, task, rounds)], watching, rounds)
            folder = shared_folder(self.checkpoint_dir)
            run.train(Saving(folder, self.checkpoint_every, self.checkpoint_seconds), "fit")
            self._Booster = run.booster()
        if objective is None:
            self.objective: Any = params["objective"]
        if run.callbacks.history:
            self.evals_result_ = dict(run.callbacks.history)
        return self

    @as_in_xgboost
    def fit(
        self,
        X: Any,
        y: Any,
        *,
        sample_weight: Any = None,
        base_margin: Any = None,
        eval_set: Sequence[tuple[Any, Any]] | None = None,
        verbose: bool | int | None = True,
        xgb_model: Any = None,
        sample_weight_eval_set: Sequence[Any] | None = None,
        base_margin_eval_set: Sequence[Any] | None = None,
        feature_weights: Any = None,
    ) -> Self:
        """As XGBoost's. On several workers this is collective, and each gives its own rows."""
        fields = {"data": X, "label": y, "weight": sample_weight, "base_margin": base_margin}
        evaluations = evaluation_fields(
            eval_set, weight=sample_weight_eval_set, base_margin=base_margin_eval_set
        )
        return self._boost(fields, evaluations, verbose, xgb_model, feature_weights)


# XGBoost's class comes first in each of these, since its get_params follows the first base.


class XGBRegressor(xgboost.sklearn.XGBRegressor, XGBModel):  # type: ignore[misc]
    """XGBoost's regressor, with the checkpoints of `XGBModel`."""


class XGBClassifier(xgboost.sklearn.XGBClassifier, XGBModel):  # type: ignore[misc]
    """XGBoost's classifier, with the checkpoints of `XGBModel`."""

    fit = XGBModel.fit

    def _objective_params(self, group: Group, y: Any) -> dict[str, Any]:
        self.n_classes_ = count_classes(group, y)
        if self.n_classes_ <= 2:
            return {"objective": "binary:logistic"} if callable(self.objective) else {}
        objective = "multi:softmax" if self.objective == "multi:softmax" else "multi:softprob"
        return {"objective": objective, "num_class": self.n_classes_}


class XGBRanker(xgboost.sklearn.XGBRanker, XGBModel):  # type: ignore[misc]
    """XGBoost's ranker, with the checkpoints of `XGBModel`."""

    def _matrix(self, fields: Fields) -> Any:
        return super()._matrix(with_queries(fields))

    @as_in_xgboost
    def fit(
        self,
        X: Any,
        y: Any,
        *,
        group: Any = None,
        qid: Any = None,
        sample_weight: Any = None,
        base_margin: Any = None,
        eval_set: Sequence[tuple[Any, Any]] | None = None,
        eval_group: Sequence[Any] | None = None,
        eval_qid: Sequence[Any] | None = None,
        verbose: bool | int | None = True,
        xgb_model: Any = None,
        sample_weight_eval_set: Sequence[Any] | None = None,
        base_margin_eval_set: Sequence[Any] | None = None,
        feature_weights: Any = None,
    ) -> Self:
        """As XGBoost's. On several workers this is collective, and each gives whole queries."""
        fields = {"data": X, "label": y, "weight": sample_weight, "base_margin": base_margin}
        evaluations = evaluation_fields(
            eval_set,
            weight=sample_weight_eval_set,
            base_margin=base_margin_eval_set,
            group=eval_group,
            qid=eval_qid,
        )
        fields |= {"group": group, "qid": qid}
        return self._boost(fields, evaluations, verbose, xgb_model, feature_weights)


class XGBRFRegressor(xgboost.sklearn.XGBRFRegressor, XGBRegressor):  # type: ignore[misc]
    """XGBoost's random forest for quantities. It is a single round, with one checkpoint."""


class XGBRFClassifier(xgboost.sklearn.XGBRFClassifier, XGBClassifier):  # type: ignore[misc]
    """XGBoost's random forest for classes. It is a single round, with one checkpoint."""
