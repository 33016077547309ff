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
        self.needs_whole_model = bool(
            prefix and self.rounds and prefix.is_needed_whole(self._given)
        )
        if prefix:
            self.settings = prefix.complete(self._given)
            # The model's own win, and it takes from the matrix whatever it lacks.
            earlier, own = prefix.features, self.features
            self.features = {
                "names": earlier["names"] or own["names"],
                "types": earlier["types"] or own["types"],
                "categories": earlier["categories"] or own["categories"],
            }

    def describe_model(self) -> tuple[str, str]:
        """As a setting of a run. The text ends with the package's version, which is left out so
        that an upgrade does not make it another run."""
        text = self.prefix.text.rpartition(b'"version"')[0] if self.prefix else b""
        return "xgb_model's fingerprint", hashlib.blake2b(text, digest_size=8).hexdigest()

    def untrained(self) -> Any:
        """The booster that `xgboost.train` begins with."""
        return xgboost.Booster(list(self._given), [self._dtrain], self._xgb_model)
