"""The parameters of `xgboost.spark`'s classes, by its names and with its rules."""

from typing import Any, ClassVar, Self

import numpy as np
from pyspark.ml.param import Param, TypeConverters, shared
from xgboost.collective import Config

from covey._errors import ArgumentError, UnsupportedError
from covey.spark._params import new_param

# These go to XGBoost as they are.
OF_BOOSTER = [
    "base_score", "booster", "colsample_bylevel", "colsample_bynode", "colsample_bytree", "device",
    "eval_metric", "gamma", "grow_policy", "interaction_constraints", "learning_rate", "max_bin",
    "max_cat_threshold", "max_cat_to_onehot", "max_delta_step", "max_depth", "max_leaves",
    "min_child_weight", "monotone_constraints", "multi_strategy", "num_parallel_tree", "objective",
    "random_state", "reg_alpha", "reg_lambda", "sampling_method", "scale_pos_weight", "subsample",
    "tree_method", "validate_parameters", "verbosity",
]  # fmt: skip
# The keywords for the parameters that Spark ML defines.
KEYWORDS = {
    "features_col": "featuresCol",
    "label_col": "labelCol",
    "prediction_col": "predictionCol",
    "probability_col": "probabilityCol",
    "raw_prediction_col": "rawPredictionCol",
    "validation_indicator_col": "validationIndicatorCol",
    "weight_col": "weightCol",
}
# With what to do instead.
_REFUSED = {
    "arbitrary_params_dict": "give each of its entries by its own keyword",
    "enable_categorical": 'mark the categorical features with "c" in feature_types',
    "evals_result": "read the model's training_summary",
    "features_cols": "give the list as features_col",
    "output_margin": "read a classifier's raw_prediction_col",
    "validate_features": "the number of features is always checked",
    **dict.fromkeys(["base_margin", "base_margin_eval_set"], "use base_margin_col"),
    **dict.fromkeys(["eval_group", "eval_qid", "group", "qid"], "use qid_col"),
    **dict.fromkeys(["eval_set", "evals"], "use validation_indicator_col"),
    **dict.fromkeys(["n_jobs", "nthread"], "a worker has spark.task.cpus threads"),
    **dict.fromkeys(["sample_weight", "sample_weight_eval_set"], "use weight_col"),
    **{own: f"use {keyword}" for keyword, own in KEYWORDS.items()},
}
_IGNORED = "has no effect, since the rows are always dealt by their content."
_TEXT, _FLAG = TypeConverters.toString, TypeConverters.toBoolean


def plain(value: Any) -> Any:
    """Without NumPy's types, which JSON lacks."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, dict):
        return {key: plain(one) for key, one in value.items()}
    return type(value)(map(plain, value)) if type(value) in (list, tuple) else value


_OWN: dict[str, tuple[str, Any]] = {
    "arbitrary_params_dict": ("the keywords that are no parameters of their own.", None),
    "base_margin_col": ("each row's margin before the first tree.", _TEXT),
    "callbacks": ("XGBoost's training callbacks, copies of which run on the driver.", None),
    "checkpoint_interval": ("the rounds in a link; -1 makes one link.", TypeConverters.toInt),
    "checkpoint_path": ("a folder on any of Hadoop's file systems.", _TEXT),
    "coll_cfg": ("an xgboost.collective.Config, which has no effect.", None),
    "early_stopping_rounds": ("stop after so many without a better validation score.", plain),
    "enable_sparse_data_optim": ("insists on missing=0, with which rows stay sparse.", _FLAG),
    "feature_names": ("a name for each feature.", TypeConverters.toList),
    "feature_types": ('a type for each feature, such as "c" for categories.', plain),
    "feature_weights": ("each feature's weight when columns are sampled.", plain),
    "features_cols": ("a column for each feature.", TypeConverters.toListString),
    "force_repartition": (_IGNORED, _FLAG),
    "importance_type": ("has no effect; get_feature_importances takes the type.", plain),
    "iteration_range": ("the first round to predict with, and the one after the last.", plain),
    "launch_tracker_on_driver": ("has no effect, since worker 0 runs the tracker.", _FLAG),
    "missing": ("the value that stands for none.", plain),
    "n_estimators": ("the number of rounds.", plain),
    "num_workers": ("tasks that train at once.", TypeConverters.toInt),
    "order_col": ("numbers to put the rows in order by.", _TEXT),
    "pred_contrib_col": ("a new column for each feature's share of the margin.", _TEXT),
    "qid_col": ("each row's query.", _TEXT),
    "repartition_random_shuffle": (_IGNORED, _FLAG),
    "verbose": ("whether to print the metrics, or every how many rounds.", plain),
    "xgb_model": ("a Booster to go on from.", None),
}
_WITHOUT_DEFAULT = {
    "base_margin_col", "checkpoint_path", "coll_cfg", "launch_tracker_on_driver", "order_col",
    "pred_contrib_col", "qid_col",
}  # fmt: skip


def _check_device(device: Any) -> None:
    if not isinstance(device, str | None):
        raise TypeError(f"device must be text, not {type(device).__name__}")
    if device and ":" in device:
        raise ArgumentError(f'device is "{device}", and on Spark it takes no ordinal')


class XGBParams(
    shared.HasFeaturesCol,
    shared.HasLabelCol,
    shared.HasPredictionCol,
    shared.HasValidationIndicatorCol,
    shared.HasWeightCol,
):
    _OBJECTIVE: ClassVar[str | None]

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(**dict.fromkeys({*OF_BOOSTER, *_OWN} - _WITHOUT_DEFAULT))
        self._setDefault(
            arbitrary_params_dict={},
            checkpoint_interval=100,
            device="cpu",
            enable_sparse_data_optim=False,
            features_cols=[],
            force_repartition=False,
            missing=float("nan"),
            n_estimators=100,
            num_workers=1,
            objective=self._OBJECTIVE,
            repartition_random_shuffle=False,
            verbose=True,
        )

    def set_coll_cfg(self, value: "Config") -> Self:
        if not isinstance(value, Config):
            raise TypeError(f"coll_cfg must be a collective Config, not {type(value).__name__}")
        return self._set(coll_cfg=value)

    def set_device(self, value: str) -> Self:
        _check_device(value)
        if value not in ("cpu", "cuda", "gpu"):
            raise ArgumentError(f'device is "{value}", and must be cpu, cuda or gpu')
        return self._set(device=value)

    def _take(self, keywords: dict[str, Any]) -> Self:
        for name in keywords.keys() & _REFUSED.keys():
            raise ArgumentError(f"{type(self).__name__} does not take {name}; {_REFUSED[name]}")
        _check_device(keywords.get("device"))
        if keywords.get("booster") == "gblinear":
            raise UnsupportedError("booster=gblinear grows no trees; use `covey train linear`")
        others = dict(self.getOrDefault("arbitrary_params_dict"))
        for keyword, value in keywords.items():
            is_list = keyword == "features_col" and isinstance(value, list | tuple)
            name = "features_cols" if is_list else KEYWORDS.get(keyword, keyword)
            if keyword == "features_col" and not is_list:
                self.clear(self.getParam("features_cols"))
            if self._has(name):
                self._set(**{name: value})
            else:
                others[name] = value
        return self._set(arbitrary_params_dict=others)

    def _has(self, name: str) -> bool:
        return isinstance(getattr(self, name, None), Param)


for _name, (_doc, _convert) in _OWN.items():
    setattr(XGBParams, _name, new_param(_name, _doc, _convert))
for _name in OF_BOOSTER:
    setattr(XGBParams, _name, new_param(_name, f"XGBoost's {_name}.", plain))


class XGBClassifierParams(XGBParams, shared.HasProbabilityCol, shared.HasRawPredictionCol):
    _OBJECTIVE = None


class XGBRegressorParams(XGBParams):
    _OBJECTIVE = "reg:squarederror"


class XGBRankerParams(XGBParams):
    _OBJECTIVE = "rank:ndcg"
