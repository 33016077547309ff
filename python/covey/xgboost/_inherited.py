"""The parameters that XGBoost takes over from a model that it trains on from."""

import json
from typing import Any

import numpy as np
import xgboost

from covey.xgboost._params import Settings, main_name

# These describe the model, or do not shape its trees.
_NOT_INHERITED = {
    "base_score", "boost_from_average", "fail_on_invalid_gpu_id", "num_class", "num_target",
    "num_trees", "rng_state", "seed_per_iteration", "updater_seq", "validate_parameters",
}  # fmt: skip


def _values_in(part: dict[str, Any]) -> dict[str, str]:
    """The parameters in a part of XGBoost's configuration."""
    sections = (section for name, section in part.items() if name.endswith("_param"))
    return {name: value for section in sections for name, value in section.items()}


def _training_values(learner: dict[str, Any]) -> dict[str, str]:
    booster = learner["gradient_booster"]
    trees = booster.get("gbtree", booster)
    found = learner["generic_param"] | learner["learner_train_param"]
    found |= _values_in(booster) | _values_in(trees)
    for metric in learner["metrics"]:
        found |= {n: v for n, v in _values_in(metric).items() if not n.startswith("lambdarank")}
    if not trees.get("specified_updater"):
        found.pop("updater", None)
    return {main_name(n): value for n, value in found.items() if n not in _NOT_INHERITED}


def _configuration(booster: Any) -> dict[str, Any]:
    learner: dict[str, Any] = json.loads(booster.save_config())["learner"]
    return learner


def _inherited(learner: dict[str, Any]) -> Settings:
    """The objective of a configured booster, and whatever else is not as in a new one."""
    found = {"objective": learner["objective"]["name"]} | _values_in(learner["objective"])
    if (classes := learner["learner_model_param"]["num_class"]) != "0":
        found["num_class"] = classes
    row = xgboost.DMatrix(np.zeros((1, 1)), [1])
    new = xgboost.Booster(found | {"base_score": 0.5, "validate_parameters": False}, [row])
    # The default metric comes with the first evaluation, for which training must have begun.
    new.predict(row, training=True)
    new.eval_set([])
    usual = _configuration(new)
    defaults = _training_values(usual)
    changed = {n: v for n, v in _training_values(learner).items() if defaults.get(n) != v}
    metrics = [] if learner["metrics"] == usual["metrics"] else learner["metrics"]
    return (*(changed | found).items(), *(("eval_metric", one["name"]) for one in metrics))


def continued(booster: Any, params: Settings) -> Settings:
    """The parameters with which XGBoost would train on, if the booster were given `params`."""
    copy = booster.copy()
    copy.set_param([*params, ("validate_parameters", False)])
    if booster.num_boosted_rounds():
        # XGBoost keeps this once the model has trees.
        kept = _training_values(_configuration(copy))
        params = tuple((n, kept.get(n, v) if n == "num_parallel_tree" else v) for n, v in params)
    given = {main_name(name) for name, _ in params} - {"eval_metric"}
    inherited = [pair for pair in _inherited(_configuration(copy)) if pair[0] not in given]
    # The inherited metrics have the given ones among them, in the order that XGBoost uses.
    has_metrics = "eval_metric" in dict(inherited)
    return (*inherited, *(pair for pair in params if pair[0] != "eval_metric" or not has_metrics))
