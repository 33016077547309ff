"""Ordinary boosters, from the C library's text and any model that training started from."""

import json
from typing import Any

import xgboost

from covey.xgboost._booster import IS_OLD_PACKAGE, NativeBooster
from covey.xgboost._features import Features, features_of_model
from covey.xgboost._inherited import continued
from covey.xgboost._params import Settings


class Prefix:
    """The `xgb_model` of `train`. Its predictions are the new rounds' base margins. `params` may
    give it another objective or base score."""

    def __init__(self, given: Any, params: Settings = ()) -> None:
        self.booster = xgboost.Booster(model_file=given)
        self.booster.set_param([*params, ("validate_parameters", False)])
        self.rounds = int(self.booster.num_boosted_rounds())
        self.text = bytes(self.booster.save_raw("json"))
        model = json.loads(self.text)
        trees = model["learner"]["gradient_booster"]
        self.has_plain_trees = trees["name"] == "gbtree" and not trees["model"].get("weight_drop")
        self.features = features_of_model(model)
        self._sizes = model["learner"]["learner_model_param"]

    def complete(self, params: Settings) -> Settings:
        """Adds what the new rounds take from the model. One without rounds leaves its base score
        to be estimated, unless that was given."""
        settings = continued(self.booster, params)
        if self.rounds or self._sizes["boost_from_average"] == "0":
            settings += (("base_score", self._sizes["base_score"]),)
        return (*settings, ("covey_earlier_rounds", str(self.rounds)))

    def is_needed_whole(self, params: Settings) -> bool:
        """With DART or a linear model, its predictions cannot stand in for it."""
        every = dict(self.complete(params))
        rates = {every.get(name, "").lower().strip("0.") for name in ["rate_drop", "one_drop"]}
        drops = every.get("booster") == "dart" or not rates <= {"", "false"}
        return drops or not self.has_plain_trees


def for_package(text: bytes | bytearray) -> bytearray:
    """XGBoost 3.2 has DART as a booster of its own, and would ignore the trees' weights."""
    if IS_OLD_PACKAGE and b'"weight_drop"' in text:
        model = json.loads(text)
        trees = model["learner"]["gradient_booster"]
        if weights := trees.get("model", {}).pop("weight_drop", None):
            dart = {"name": "dart", "gbtree": trees, "weight_drop": weights}
            model["learner"]["gradient_booster"] = dart
            text = json.dumps(model).encode()
    return bytearray(text)


def make_booster(
    native: NativeBooster, features: Features | None, prefix: Prefix | None = None
) -> Any:
    earlier = prefix.text if prefix and prefix.rounds and not native.holds_earlier else None
    text = native.model(earlier, features["categories"] if features else None)
    booster = xgboost.Booster(model_file=for_package(text))
    # The model has a base score for each output, and takes no single one in their place.
    left_out = ["base_score", *["booster"] * IS_OLD_PACKAGE]
    params = [pair for pair in native.params if pair[0] not in left_out]
    booster.set_param([*params, *native.changes.items(), ("validate_parameters", False)])
    # XGBoost adds the default metric at the first evaluation, and training always has one.
    booster.eval_set([])
    booster.set_param("validate_parameters", True)
    if features:
        booster.feature_names = features["names"] or None
        booster.feature_types = features["types"] or None
    return booster
