"""Where training starts: its parameters, its features and any earlier model."""

import hashlib
from typing import Any

import xgboost

from covey.xgboost._features import features_of
from covey.xgboost._model import Prefix
from covey.xgboost._params import Params, as_settings


class Start:
    """`settings` are the given ones and those that come with `xgb_model`, which has `rounds`."""

    def __init__(self, params: Params | None, dtrain: Any, xgb_model: Any) -> None:
        self.features = features_of("the training matrix", dtrain)
        self.settings = self._given = as_settings(params, self.features["names"])
        self.prefix = prefix = None if xgb_model is None else Prefix(xgb_model, self._given)
        self._dtrain, self._xgb_model = dtrain, xgb_model
        self.rounds = prefix.rounds if prefix else 0
        if prefix:
            self.settings = prefix.complete(self._given)
            self.features = prefix.features if prefix.features["types"] else self.features

    @property
    def needs_whole_model(self) -> bool:
        """With DART, the earlier model's predictions cannot stand in for its trees."""
        given = dict(self.settings)
        rates = [given.get(name, "").lower().strip("0.") for name in ["rate_drop", "one_drop"]]
        drops = given.get("booster") == "dart" or any(rate not in ("", "false") for rate in rates)
        return bool(self.prefix and self.rounds and (drops or not self.prefix.has_plain_trees))

    def describe_model(self) -> tuple[str, str]:
        """As a setting of a run."""
        text = self.prefix.text if self.prefix else b""
        return "xgb_model's fingerprint", hashlib.blake2b(text, digest_size=8).hexdigest()

    def untrained(self) -> Any:
        """The booster that `xgboost.train` begins with."""
        return xgboost.Booster(list(self._given), [self._dtrain], self._xgb_model)
