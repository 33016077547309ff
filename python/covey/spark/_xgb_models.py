"""The models of `xgboost.spark`, by its names."""

import dataclasses
from typing import Any, ClassVar

import xgboost
from pyspark.ml import Model
from pyspark.sql import DataFrame

from covey._errors import ArgumentError
from covey.spark._params import given
from covey.spark._predicting import Predictor
from covey.spark._xgb_params import (
    XGBClassifierParams,
    XGBParams,
    XGBRankerParams,
    XGBRegressorParams,
)
from covey.spark._xgb_stored import Stored

_OUTPUTS = ["rawPredictionCol", "predictionCol", "probabilityCol", "pred_contrib_col"]


@dataclasses.dataclass
class TrainingSummary:
    """Each metric's value in each round."""

    train_objective_history: dict[str, list[float]]
    validation_objective_history: dict[str, list[float]]


class XGBModel(Model, XGBParams, Stored):
    _IN_SCIKIT_LEARN: ClassVar[str]

    def __init__(
        self, xgb_sklearn_model: Any = None, training_summary: TrainingSummary | None = None
    ) -> None:
        super().__init__()
        self._booster: Any = None
        self.training_summary = training_summary
        if xgb_sklearn_model is not None:
            self._booster = xgb_sklearn_model.get_booster()
            self._set(missing=xgb_sklearn_model.missing)

    def get_booster(self) -> "xgboost.Booster":
        """The model's own, so that a change to it shows in later predictions."""
        if self._booster is None:
            raise ArgumentError(f"this {type(self).__name__} has no trees; fit or load makes one")
        return self._booster

    def get_feature_importances(self, importance_type: str = "weight") -> dict[str, Any]:
        """By feature, as the booster's `get_score`."""
        return dict(self.get_booster().get_score(importance_type=importance_type))

    @property
    def _xgb_sklearn_model(self) -> Any:
        """Scripts read `best_score` and the like from this, although it is private."""
        kind = getattr(xgboost, self._IN_SCIKIT_LEARN)
        names = [name for name in kind().get_params() if given(self, name) is not None]
        model = kind(**{name: given(self, name) for name in names})
        model.set_params(**self.getOrDefault("arbitrary_params_dict"))
        model.load_model(self.get_booster().save_raw())
        return model

    def _transform(self, dataset: DataFrame) -> DataFrame:
        booster, columns = self.get_booster(), tuple(self.getOrDefault("features_cols"))
        # A model of several columns also takes them as one vector.
        is_assembled = self.getFeaturesCol() in dataset.columns and set(columns) - {
            *dataset.columns
        }
        best = booster.attr("best_iteration")
        until_best = (0, 0 if best is None else int(best) + 1)
        first, end = given(self, "iteration_range") or (0, 0)
        if not 0 <= first <= (end or first) <= booster.num_boosted_rounds():
            raise ArgumentError(
                f"iteration_range is {first} to {end}, and the model has "
                f"{booster.num_boosted_rounds()} rounds"
            )
        predictor = Predictor(
            features=columns if columns and not is_assembled else self.getFeaturesCol(),
            missing=float(self.getOrDefault("missing")),
            classifies=isinstance(self, XGBClassifierParams),
            margin=given(self, "base_margin_col"),
            rounds=(first, end) if end else until_best,
            explained_rounds=until_best if given(self, "pred_contrib_col") else None,
        )
        return predictor.add_columns(dataset, booster, {one: given(self, one) for one in _OUTPUTS})


class SparkXGBClassifierModel(XGBModel, XGBClassifierParams):
    """Adds the columns of the margins, the class and the probabilities."""

    __module__ = "covey.spark"
    _IN_SCIKIT_LEARN = "XGBClassifier"


class SparkXGBRegressorModel(XGBModel, XGBRegressorParams):
    """Adds a column of predictions, which are vectors if the model has several outputs."""

    __module__ = "covey.spark"
    _IN_SCIKIT_LEARN = "XGBRegressor"


class SparkXGBRankerModel(XGBModel, XGBRankerParams):
    """Adds a column of scores, of which the highest comes first."""

    __module__ = "covey.spark"
    _IN_SCIKIT_LEARN = "XGBRanker"
