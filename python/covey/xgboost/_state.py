"""The boosting state, which is a value."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import xgboost

from covey._arrays import Array, integer
from covey._errors import MismatchError
from covey._group import alone
from covey.xgboost._booster import NativeBooster, Piece
from covey.xgboost._margins import Run
from covey.xgboost._model import make_booster
from covey.xgboost._params import Params, Settings, as_settings

VERSION = 1
History = dict[str, dict[str, list[float]]]


def check_version(saved: Mapping[str, Any], what: str) -> None:
    if saved["version"] > VERSION:
        raise MismatchError(f"a later Covey pickled this {what}; upgrade to open it")


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class State:
    """The trees so far, each round's metrics, and the predictions for the matrices last used.

    It never changes, so any state can be trained on from. It can be pickled.
    """

    __module__ = "covey.xgboost"

    _params: Settings
    _patience: int
    rounds: int = 0
    best_round: int | None = None  # from 0, by the last metric of the last evaluation
    has_stopped: bool = False
    _metric_names: tuple[str, ...] = ()
    _metrics: Array = dataclasses.field(default_factory=lambda: np.empty((0, 0)))
    _outline: bytes = b""
    _pieces: tuple[Piece, ...] = ()
    _margins: tuple[Run, ...] = ()
    _changes: Settings = ()  # of the parameters, by callbacks
    _features: Any = None  # a Features, if the matrices had one
    _engine: Any = None  # the one that made it, which may still be at this round

    @property
    def history(self) -> History:
        """The metrics, by evaluation and name, as in XGBoost's `evals_result`."""
        history: History = {}
        for name, values in zip(self._metric_names, self._metrics.T, strict=True):
            evaluation, metric = name.split("-", 1)
            history.setdefault(evaluation, {})[metric] = values.tolist()
        return history

    def booster(self) -> "xgboost.Booster":
        """The model, after at least one round. With early stopping, it ends at the best round."""
        native = NativeBooster(alone(1), self._params, self._patience)
        native.add_rounds(self._outline, self._pieces)
        native.change(self._changes)
        return make_booster(native, self._features)

    def __repr__(self) -> str:
        return f"<covey.xgboost.State after {self.rounds} rounds>"

    def _but(self, **changes: Any) -> "State":
        changes.setdefault("_engine", None)
        return dataclasses.replace(self, **changes)

    def __getstate__(self) -> dict[str, Any]:
        """Of built-in types and arrays, so that a stored state names no private class."""
        saved = {name.lstrip("_"): value for name, value in vars(self).items() if name != "_engine"}
        lists = {name: list(map(tuple, saved[name])) for name in ["pieces", "margins"]}
        return saved | lists | {"version": VERSION}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        check_version(saved, "state")
        saved = saved | {"pieces": tuple(Piece(*piece) for piece in saved["pieces"])}
        saved |= {"margins": tuple(Run(*run) for run in saved["margins"]), "engine": None}
        for field in dataclasses.fields(self):
            object.__setattr__(self, field.name, saved[field.name.lstrip("_")])


def zero_state(params: Params | None = None, *, early_stopping_rounds: int | None = None) -> State:
    """The state before the first round, with the parameters of `xgboost.train`."""
    return State(
        as_settings(params), integer("early_stopping_rounds", early_stopping_rounds or 0, 0)
    )
