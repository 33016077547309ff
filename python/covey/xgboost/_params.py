"""XGBoost's parameters, from the forms that its Python package takes to text."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from covey._errors import ArgumentError

Params = Mapping[str, Any] | Iterable[tuple[str, Any]]
Settings = tuple[tuple[str, str], ...]

# XGBoost has two names for each of these. Where it is given both at once, the second wins.
_ALIASES = {
    "alpha": "reg_alpha",
    "eta": "learning_rate",
    "gamma": "min_split_loss",
    "lambda": "reg_lambda",
    "n_jobs": "nthread",
    "random_state": "seed",
}


def main_name(name: str) -> str:
    return _ALIASES.get(name, name)


def shaping_settings(settings: Settings) -> Settings:
    """Those that shape the trees or the history, in one order."""
    idle = {"nthread", "validate_parameters", "verbosity"}
    kept = (pair for pair in settings if main_name(pair[0]) not in idle)
    return tuple(sorted(kept, key=lambda pair: pair[0]))


def _number_of(feature: Any, names: Sequence[str]) -> int:
    if not isinstance(feature, str):
        return int(feature)
    if feature not in names:
        raise ArgumentError(
            f'a constraint is on the feature "{feature}", whose number is not known here'
        )
    return names.index(feature)


def _plain(name: str, value: Any, features: Sequence[str]) -> Any:
    if name == "monotone_constraints" and isinstance(value, Mapping):
        signs = {_number_of(feature, features): sign for feature, sign in value.items()}
        value = [signs.get(i, 0) for i in range(max(len(features), max(signs, default=0) + 1))]
    if name == "interaction_constraints" and not isinstance(value, str):
        return [[_number_of(feature, features) for feature in group] for group in value]
    if isinstance(value, np.ndarray | list | tuple):
        value = np.asarray(value).tolist()
        return tuple(value) if name == "monotone_constraints" else value
    return value


def as_settings(params: Params | None, features: Sequence[str] = ()) -> Settings:
    """`features` are the names by which constraints may go."""
    if not isinstance(params, Mapping | list | tuple | None):
        raise TypeError(f"params must be a dict or a list of pairs, not {type(params).__name__}")
    settings = []
    for name, value in params.items() if isinstance(params, Mapping) else params or []:
        repeats = name == "eval_metric" and isinstance(value, list | tuple)
        for one in value if repeats else [] if value is None else [value]:
            settings.append((str(name), str(_plain(name, one, features))))
    return tuple(settings)
