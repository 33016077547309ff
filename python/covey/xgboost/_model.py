"""Ordinary boosters, from the C library's text and any model that training started from."""

import json
import os
from typing import Any

import xgboost

from covey._errors import UnsupportedError
from covey.xgboost._booster import NativeBooster
from covey.xgboost._features import Features, features_of_model
from covey.xgboost._params import Settings


class Prefix:
    """The `xgb_model` of `train`. Its predictions are the new rounds' base margins."""

    def __init__(self, given: Any) -> None:
        source = os.fspath(given) if isinstance(given, os.PathLike) else given
        self.booster = xgboost.Booster(model_file=source)
        self.rounds = int(self.booster.num_boosted_rounds())
        self.text = bytes(self.booster.save_raw("json"))
        self.model = json.loads(self.text)
        booster = self.model["learner"]["gradient_booster"]
        if booster["name"] != "gbtree" or booster["model"].get("weight_drop"):
            raise UnsupportedError(
                "xgb_model must have plain trees, and be neither DART nor linear"
            )
        self.features = features_of_model(self.model)

    def complete(self, params: Settings) -> Settings:
        learner = self.model["learner"]
        sizes, objective = learner["learner_model_param"], learner["objective"]
        defaults = {"objective": objective["name"]}
        if dict(params).get("objective", objective["name"]) == objective["name"]:
            for section in (value for value in objective.values() if isinstance(value, dict)):
                defaults |= section
        if sizes["num_class"] != "0":
            defaults["num_class"] = sizes["num_class"]
        return (*defaults.items(), *params, ("base_score", sizes["base_score"]))


def make_booster(
    native: NativeBooster, features: Features | None, prefix: Prefix | None = None
) -> Any:
    earlier = prefix.text if prefix and prefix.rounds else None
    text = native.model(earlier, features["categories"] if features else None)
    booster = xgboost.Booster(model_file=text)
    booster.set_param([*native.params, *native.changes.items(), ("validate_parameters", False)])
    if features:
        booster.feature_names = features["names"] or None
        booster.feature_types = features["types"] or None
    return booster
