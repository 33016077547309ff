"""The parameters that the estimators and their models share."""

from typing import Any, Self

from pyspark.ml import Estimator, Model
from pyspark.ml.param import Param, Params, TypeConverters, shared

# By their names here and in XGBoost. As parameters of their own, a grid can vary them one by one.
TUNED = {
    "colsampleByTree": ("colsample_bytree", TypeConverters.toFloat),
    "gamma": ("gamma", TypeConverters.toFloat),
    "learningRate": ("eta", TypeConverters.toFloat),
    "maxBin": ("max_bin", TypeConverters.toInt),
    "maxDepth": ("max_depth", TypeConverters.toInt),
    "minChildWeight": ("min_child_weight", TypeConverters.toFloat),
    "objective": ("objective", TypeConverters.toString),
    "regAlpha": ("alpha", TypeConverters.toFloat),
    "regLambda": ("lambda", TypeConverters.toFloat),
    "seed": ("seed", TypeConverters.toInt),
    "subsample": ("subsample", TypeConverters.toFloat),
}
_OF_MODELS = ["featuresCol", "missing", "predictionCol", "probabilityCol", "rawPredictionCol"]


def new_param(name: str, doc: str, convert: Any) -> Param[Any]:
    return Param(Params._dummy(), name, doc, convert)


def given(stage: Params, name: str) -> Any:
    """None for a parameter that is absent. Spark leaves a column out by an empty name too."""
    value = stage.getOrDefault(name) if stage.hasParam(name) and stage.isDefined(name) else None
    return None if isinstance(value, str) and not value else value


def _as_dict(value: Any) -> dict[str, Any]:
    return dict(value)


class BoostParams(
    shared.HasFeaturesCol,
    shared.HasLabelCol,
    shared.HasPredictionCol,
    shared.HasWeightCol,
    shared.HasValidationIndicatorCol,
    shared.HasMaxIter,
    shared.HasCheckpointInterval,
):
    numWorkers = new_param("numWorkers", "tasks that train at once.", TypeConverters.toInt)
    checkpointPath = new_param(
        "checkpointPath", "a folder on any of Hadoop's file systems.", TypeConverters.toString
    )
    earlyStoppingRounds = new_param(
        "earlyStoppingRounds",
        "stop after so many rounds without a better validation score; 0 never stops.",
        TypeConverters.toInt,
    )
    missing = new_param("missing", "the value that stands for none.", TypeConverters.toFloat)
    orderCol = new_param(
        "orderCol", "numbers to put the rows in order by.", TypeConverters.toString
    )
    xgboostParams = new_param("xgboostParams", "any of XGBoost's, by its own names.", _as_dict)

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(numWorkers=1, maxIter=100, checkpointInterval=100, earlyStoppingRounds=0)
        self._setDefault(missing=float("nan"), xgboostParams={})

    def __init_subclass__(cls) -> None:
        """Spark's convention is a getter and a setter for each that can still have an effect."""
        super().__init_subclass__()
        if not issubclass(cls, Estimator | Model):
            return
        for name in [name for name in dir(cls) if isinstance(getattr(cls, name, None), Param)]:
            title = name[0].upper() + name[1:]
            setattr(cls, f"get{title}", lambda self, *, _name=name: self.getOrDefault(_name))
            if issubclass(cls, Model) and name not in _OF_MODELS:
                continue
            setattr(
                cls, f"set{title}", lambda self, value, *, _name=name: self._set(**{_name: value})
            )

    def setParams(self, **params: Any) -> Self:
        for name in params:
            if not isinstance(getattr(type(self), name, None), Param):
                raise TypeError(
                    f"{type(self).__name__} has no parameter {name}; XGBoost's own names go into "
                    "xgboostParams"
                )
        return self._set(**{name: value for name, value in params.items() if value is not None})


for _name, (_theirs, _convert) in TUNED.items():
    setattr(BoostParams, _name, new_param(_name, f"XGBoost's {_theirs}.", _convert))


class ClassifierParams(BoostParams, shared.HasProbabilityCol, shared.HasRawPredictionCol):
    pass


class RankerParams(BoostParams):
    groupCol = new_param("groupCol", "each row's query.", TypeConverters.toString)

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(groupCol="group")
