"""The estimators of `xgboost.spark`, by its names, over a chain of links."""

import copy
import warnings
from typing import Any, ClassVar, Self

import numpy as np
import xgboost
from pyspark.ml import Estimator
from pyspark.sql import DataFrame
from pyspark.sql.types import BooleanType, FractionalType

from covey._arrays import INT32_MAX, integer
from covey._errors import ArgumentError, UnsupportedError
from covey._group import alone
from covey.spark._blocks import Blocks, Columns, make_blocks
from covey.spark._fitting import link_length, own_saver, train_links, with_classes
from covey.spark._matrix import TRAINING, VALIDATION
from covey.spark._params import given
from covey.spark._steering import Steering
from covey.spark._task import Recipe
from covey.spark._vectors import column_of
from covey.spark._xgb_models import (
    SparkXGBClassifierModel,
    SparkXGBRankerModel,
    SparkXGBRegressorModel,
    TrainingSummary,
    XGBModel,
)
from covey.spark._xgb_params import (
    OF_BOOSTER,
    XGBClassifierParams,
    XGBParams,
    XGBRankerParams,
    XGBRegressorParams,
)
from covey.spark._xgb_stored import Stored
from covey.xgboost._callbacks import Watching
from covey.xgboost._digest import Digest
from covey.xgboost._engine import Engine
from covey.xgboost._features import Features
from covey.xgboost._model import Prefix
from covey.xgboost._params import Settings, as_settings
from covey.xgboost._state import State

# Keywords that `xgboost.spark` hands to `xgboost.train`, and not to the booster.
_OF_TRAIN = ("custom_metric", "maximize", "num_boost_round", "obj", "verbose_eval")


class _XGBEstimator(Estimator[Any], XGBParams, Stored):
    _MODEL: ClassVar[type[XGBModel]]

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self.setParams(**params)

    def setParams(self, **params: Any) -> Self:
        """Takes the constructor's keywords. One that is no parameter goes to XGBoost as it is."""
        return self._take(params)

    def _keyword(self, name: str) -> Any:
        return self.getOrDefault("arbitrary_params_dict").get(name)

    def _check_kind(self) -> None:
        if given(self, "qid_col"):
            raise ArgumentError(f"{type(self).__name__} takes no qid_col; use SparkXGBRanker")

    def _check(self, dataset: DataFrame) -> None:
        self._check_kind()
        for name in ["checkpoint_dir", "checkpointPath"]:
            if self._keyword(name) is not None:
                raise ArgumentError(f"{type(self).__name__} calls {name} checkpoint_path")
        integer("num_workers", given(self, "num_workers"), 1, 65536)
        if not isinstance(earlier := given(self, "xgb_model"), xgboost.Booster | None):
            raise ArgumentError(f"xgb_model must be a Booster, not {type(earlier).__name__}")
        if given(self, "tree_method") == "exact":
            raise ArgumentError("tree_method=exact is not supported for distributed runs; use hist")
        metrics = given(self, "eval_metric")
        for one in [given(self, "objective"), *(metrics if type(metrics) is list else [metrics])]:
            if not isinstance(one, str | None):
                raise ArgumentError(f"objective and eval_metric take names, and not {one!r:.60}")
        if (flags := given(self, "validationIndicatorCol")) is not None:
            if not isinstance(kind := column_of(dataset, flags)[1], BooleanType):
                raise TypeError(
                    f'The validation indicator must be boolean, and "{flags}" is of '
                    f"{kind.simpleString()}; cast it"
                )
        elif given(self, "early_stopping_rounds") is not None:
            raise ArgumentError("early_stopping_rounds needs a validation_indicator_col")
        if given(self, "enable_sparse_data_optim") and (
            given(self, "missing") != 0 or given(self, "features_cols")
        ):
            raise ArgumentError("enable_sparse_data_optim needs missing=0, and one features_col")
        self._check_collective()

    def _check_collective(self) -> None:
        if (config := given(self, "coll_cfg")) is None:
            return
        if config.tracker_host_ip and given(self, "launch_tracker_on_driver") is False:
            raise ArgumentError("coll_cfg's tracker_host_ip needs launch_tracker_on_driver")
        if config.tracker_port or getattr(config, "worker_port", None):
            text = "coll_cfg's ports are not used: the driver and the workers take any free ones"
            warnings.warn(text, RuntimeWarning, stacklevel=4)

    def _features(self, dataset: DataFrame) -> Features:
        """Several columns give their names and types, as a data frame does to XGBoost."""
        columns = given(self, "features_cols")
        kinds = [column_of(dataset, name)[1] for name in columns]
        types = ["float" if isinstance(kind, FractionalType) else "int" for kind in kinds]
        return {
            "names": list(given(self, "feature_names") or columns),
            "types": list(given(self, "feature_types") or types),
            "categories": None,
        }

    def _booster_params(self) -> dict[str, Any]:
        others = self.getOrDefault("arbitrary_params_dict")
        params = {name: given(self, name) for name in OF_BOOSTER} | others
        return {n: value for n, value in params.items() if value is not None and n not in _OF_TRAIN}

    def _complete(self, params: dict[str, Any], blocks: Blocks) -> dict[str, Any]:
        return params

    def _settings(self, blocks: Blocks, features: Features, prefix: Prefix | None) -> Settings:
        settings = as_settings(self._complete(self._booster_params(), blocks), features["names"])
        if self._keyword("obj"):
            # XGBoost estimates no base score for an objective that it does not know.
            settings = (("base_score", "0.5"), *settings)
        return prefix.complete(settings) if prefix else settings

    def _recipe(self, blocks: Blocks, features: Features) -> Recipe:
        weights = given(self, "feature_weights")
        listed = {"names": features["names"], "types": features["types"], "weights": weights}
        for what, values in listed.items():
            if values and len(values) != blocks.columns:
                raise ArgumentError(
                    f"feature_{what} has {len(values)} entries, and the rows have {blocks.columns} "
                    "features"
                )
        return Recipe(
            evaluates_training=True,
            is_categorical=np.array(features["types"]) == "c" if "c" in features["types"] else None,
            feature_weights=np.array(weights, np.float32) if weights else None,
            objective=self._keyword("obj"),
            metric=self._keyword("custom_metric"),
        )

    def _watching(self) -> Watching:
        """With copies of the callbacks, so that fits share no state."""
        return Watching(
            callbacks=copy.deepcopy(given(self, "callbacks")),
            verbose_eval=given(self, "verbose"),
            early_stopping_rounds=given(self, "early_stopping_rounds"),
            maximize=self._keyword("maximize"),
        )

    def _train(
        self, blocks: Blocks, features: Features, prefix: Prefix | None, rounds: int, length: int
    ) -> XGBModel:
        recipe, watching = self._recipe(blocks, features), self._watching()
        state = State(self._settings(blocks, features, prefix), 0, _features=features)
        shaping = [recipe, watching._replace(verbose_eval=None), prefix and prefix.text]
        path = given(self, "checkpoint_path")
        marks = (rounds, given(self, "order_col"), Digest(shaping).text)
        saver = path and own_saver(path, blocks, state, recipe, *marks)
        state = saver.resumed if saver else state
        steering = Steering(state, watching.all(rank=0), prefix, blocks.columns, rounds)
        steering.begin(saver.callbacks if saver else {})
        state = train_links(blocks, state, recipe, rounds, length, saver, steering)
        history = state.history
        summary = TrainingSummary(history.get(TRAINING, {}), history.get(VALIDATION, {}))
        model = self._MODEL(training_summary=summary)
        model._booster = steering.end(state)
        return model

    def _fit(self, dataset: DataFrame) -> Any:
        self._check(dataset)
        rounds = given(self, "n_estimators")
        rounds = integer("n_estimators", 100 if rounds is None else rounds, 0, INT32_MAX)
        length = link_length("checkpoint_interval", given(self, "checkpoint_interval"), rounds)
        features, earlier = self._features(dataset), given(self, "xgb_model")
        settings = as_settings(self._booster_params(), features["names"])
        # This refuses most wrong parameters before any work is done.
        Engine(alone(1), State(settings, 0))
        prefix = None if earlier is None else Prefix(earlier, settings)
        # The tasks get only its predictions.
        if prefix and prefix.is_needed_whole(settings):
            raise UnsupportedError("on Spark, xgb_model works with neither DART nor a linear model")
        had = prefix.features["names"] if prefix else None
        if had and features["names"] and list(had) != features["names"]:
            raise ArgumentError(
                f"feature_names mismatch: xgb_model has {had!r:.200}, and the rows have "
                f"{features['names']!r:.200}"
            )
        names = Columns(
            features=tuple(given(self, "features_cols")) or self.getFeaturesCol(),
            label=self.getLabelCol(),
            weight=given(self, "weightCol"),
            group=given(self, "qid_col"),
            validation=given(self, "validationIndicatorCol"),
            order=given(self, "order_col"),
            missing=float(self.getOrDefault("missing")),
            margin=given(self, "base_margin_col"),
            earlier_model=prefix.text if prefix and prefix.rounds else None,
        )
        blocks = make_blocks(dataset, names, given(self, "num_workers"))
        try:
            model = self._train(blocks, features, prefix, rounds, length)
        finally:
            blocks.rdd.unpersist()
        return self._copyValues(model._resetUid(self.uid))


class SparkXGBClassifier(_XGBEstimator, XGBClassifierParams):
    """Boosted trees for labels 0, 1 and so on, with the keywords of `xgboost.spark`'s class and
    with checkpoints. `explainParams` lists them."""

    __module__ = "covey.spark"
    _MODEL = SparkXGBClassifierModel

    def _check_kind(self) -> None:
        super()._check_kind()
        if given(self, "objective"):
            raise ArgumentError(
                "SparkXGBClassifier takes no custom 'objective'; the labels decide which it has"
            )

    def _complete(self, params: dict[str, Any], blocks: Blocks) -> dict[str, Any]:
        return with_classes(params, blocks, self.getLabelCol())


class SparkXGBRegressor(_XGBEstimator, XGBRegressorParams):
    """Boosted trees for quantities, with the keywords of `xgboost.spark`'s class."""

    __module__ = "covey.spark"
    _MODEL = SparkXGBRegressorModel


class SparkXGBRanker(_XGBEstimator, XGBRankerParams):
    """Boosted trees that order the rows of each value of `qid_col` by their labels, with the
    keywords of `xgboost.spark`'s class."""

    __module__ = "covey.spark"
    _MODEL = SparkXGBRankerModel

    def _check_kind(self) -> None:
        if not given(self, "qid_col"):
            raise ArgumentError("SparkXGBRanker needs a qid_col, with each row's query")
        if not str(objective := given(self, "objective")).startswith("rank:"):
            raise ArgumentError(f"SparkXGBRanker's objective must be a rank: one, not {objective}")
