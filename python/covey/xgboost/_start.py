"""Where training starts: its parameters, its features and any earlier model."""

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
        self._dtrain, self.rounds = dtrain, prefix.rounds if prefix else 0
        if prefix:
            self.settings = prefix.complete(self._given)
            self.features = prefix.features if prefix.features["types"] else self.features

    def untrained(self) -> Any:
        """The booster that `xgboost.train` begins with."""
        earlier = self.prefix.booster if self.prefix else None
        return xgboost.Booster(list(self._given), [self._dtrain], earlier)
