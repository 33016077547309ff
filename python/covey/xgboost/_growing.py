"""The model that callbacks get."""

import pickle
from typing import Any, NoReturn

import xgboost

from covey._errors import UnsupportedError
from covey.xgboost._engine import Engine
from covey.xgboost._features import Features
from covey.xgboost._model import Prefix, make_booster
from covey.xgboost._params import as_settings, main_name

# These shape the matrices, the predictions or the history, which a run keeps.
_FIXED = {
    "base_score", "booster", "device", "disable_default_eval_metric", "eval_metric", "max_bin",
    "multi_strategy", "n_jobs", "nthread", "num_class", "num_parallel_tree", "objective",
    "one_drop", "process_type", "rate_drop", "tree_method", "updater",
}  # fmt: skip


class Growing(xgboost.Booster):  # type: ignore[misc]
    """A booster with all the rounds so far, although XGBoost's live one has only those since the
    resume. It is loaded in the rounds in which a method needs the trees."""

    def __init__(self, engine: Engine, features: Features, prefix: Prefix | None) -> None:
        if prefix and prefix.rounds and not (prefix.has_plain_trees or engine.holds_earlier):
            raise UnsupportedError(
                "xgb_model must have plain trees here, and be neither DART nor linear"
            )
        self._engine, self._features, self._prefix = engine, features, prefix
        self._attributes: dict[str, str] = prefix.booster.attributes() if prefix else {}
        self._loaded: tuple[int, Any] = (-1, None)

    def __del__(self) -> None:
        pass

    def _whole(self) -> Any:
        engine, prefix = self._engine, self._prefix
        if self._loaded[0] != engine.rounds:
            if engine.rounds:
                booster = make_booster(engine, self._features, prefix)
            else:
                params = [*engine.params, *engine.changes.items(), ("num_feature", engine.columns)]
                booster = xgboost.Booster(params, model_file=prefix.booster if prefix else None)
                booster.set_param("validate_parameters", False)
                booster.feature_names = self._features["names"] or None
                booster.feature_types = self._features["types"] or None
            self._loaded = (engine.rounds, booster)
        booster = self._loaded[1]
        booster.set_attr(**dict.fromkeys(booster.attributes()) | self._attributes)
        return booster

    @property
    def handle(self) -> Any:
        return self._whole().handle

    def __getstate__(self) -> Any:
        return self._whole().__getstate__()

    def __reduce_ex__(self, _: object) -> tuple[Any, ...]:
        return pickle.loads, (pickle.dumps(self._whole()),)

    def num_boosted_rounds(self) -> int:
        return self._engine.rounds + (self._prefix.rounds if self._prefix else 0)

    def attributes(self) -> dict[str, str]:
        return dict(self._attributes)

    def attr(self, key: str) -> str | None:
        return self._attributes.get(key)

    def set_attr(self, **kwargs: Any) -> None:
        merged = self._attributes | kwargs
        self._attributes = {key: str(value) for key, value in merged.items() if value is not None}

    def set_param(self, params: Any, value: Any = None) -> None:
        given = {params: value} if isinstance(params, str) else dict(params)
        settings = as_settings(given, self._features["names"])
        if fixed := _FIXED.intersection(dict(settings)):
            raise UnsupportedError(f"a callback cannot change {', '.join(sorted(fixed))}")
        # After a resume, XGBoost gets these together with the given parameters, and they must win.
        settings = tuple((main_name(name), text) for name, text in settings)
        self._engine.change(settings)
        if self._loaded[0] == self._engine.rounds:
            self._loaded[1].set_param(settings)

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise UnsupportedError("a callback cannot add to the model's trees or replace them")

    boost = update = load_model = load_config = _refuse
