"""Ordinary boosters, from the C library's text and any model that training started from."""

import json
import os
from typing import Any

import xgboost

from covey._errors import UnsupportedError
from covey._group import alone
from covey.xgboost._engine import Engine
from covey.xgboost._features import Features, features_of_model, trees_of
from covey.xgboost._params import Settings
from covey.xgboost._state import State

_TREES = b'"trees":['


def _split(text: bytes) -> tuple[dict[str, Any], bytes]:
    """The model without its trees, and their text, which is far longer. No list that follows the
    trees has an object in it."""
    start = text.index(_TREES) + len(_TREES)
    end = text.index(b"}}]", start) + 2
    return json.loads(text[:start] + text[end:]), text[start:end]


class Prefix:
    """The `xgb_model` of `train`. Its predictions are the new rounds' base margins."""

    def __init__(self, given: Any) -> None:
        source = os.fspath(given) if isinstance(given, os.PathLike) else given
        self.booster = xgboost.Booster(model_file=source)
        self.rounds = int(self.booster.num_boosted_rounds())
        self.model = json.loads(self.booster.save_raw("json"))
        booster = self.model["learner"]["gradient_booster"]
        if booster["name"] != "gbtree" or booster.get("weight_drop"):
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

    def put_before(self, model: dict[str, Any], text: bytes) -> bytes:
        """Changes the lists of `model`, and returns the text of all the trees."""
        booster = model["learner"]["gradient_booster"]
        if booster["name"] != "gbtree" or booster.get("weight_drop"):
            raise UnsupportedError("DART cannot start from xgb_model")
        old, new = trees_of(self.model), trees_of(model)
        trees = [*old["trees"], *json.loads(b"[%s]" % text)]
        later = [len(old["trees"]) + start for start in new["iteration_indptr"][1:]]
        new["iteration_indptr"] = old["iteration_indptr"] + later
        new["tree_info"] = old["tree_info"] + new["tree_info"]
        new["gbtree_model_param"]["num_trees"] = str(len(trees))
        return json.dumps([tree | {"id": i} for i, tree in enumerate(trees)])[1:-1].encode()


def make_booster(
    text: bytes, params: Settings, features: Features | None, prefix: Prefix | None = None
) -> Any:
    model, trees = _split(text)
    if prefix:
        trees = prefix.put_before(model, trees)
    if features and features["categories"]:
        trees_of(model)["cats"] = features["categories"]
    frame = json.dumps(model, separators=(",", ":")).encode()
    booster = xgboost.Booster(model_file=bytearray(frame.replace(_TREES, _TREES + trees, 1)))
    booster.set_param([*params, ("validate_parameters", False)])
    if features:
        booster.feature_names = features["names"] or None
        booster.feature_types = features["types"] or None
    return booster


def booster_of(state: State) -> Any:
    engine = Engine(alone(1), state)
    engine.load(state._but(_margins=()))
    return make_booster(engine.model(), state._params + state._changes, state._features)
